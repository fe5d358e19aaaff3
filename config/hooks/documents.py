"""Gives the model the paragraphs of a folder's documents that best match the user's message.

settings:
  documents: {folder: /srv/handbook}
"""

import math
import re
from collections import Counter
from functools import lru_cache
from pathlib import Path

import toolhop

MOST_PARAGRAPHS = 3
# A paragraph that shares only such words with the question would mislead the model.
COMMON = re.compile(
    "the|and|for|are|was|you|your|our|can|does|has|have|not|with|from|this|that|there|about"
    "|who|what|when|where|which|why|how|please"
)


def before_turn(text: str, ctx: toolhop.Context) -> str | None:
    folder = Path(ctx.settings["folder"]).expanduser().resolve(strict=True)
    files = sorted(f for f in folder.rglob("*") if f.suffix in (".md", ".txt") and f.is_file())
    paragraphs = [each for file in files for each in _read(file, file.stat().st_mtime_ns)]
    asked = _words(text)
    counts = Counter(word for _, words in paragraphs for word in words & asked)
    # A word counts for more, the fewer paragraphs have it.
    scores = {
        paragraph: sum(math.log(1 + len(paragraphs) / counts[word]) for word in words & asked)
        for paragraph, words in paragraphs
        if words & asked
    }
    best = sorted(scores, key=scores.__getitem__, reverse=True)[:MOST_PARAGRAPHS]
    # Small models overlook the passages unless the instruction comes last.
    lines = ["From the documents:", *best, "Answer the question above with these facts."]
    return "\n\n".join(lines) if best else None


@lru_cache(maxsize=4096)
def _read(file: Path, modified: int) -> list[tuple[str, set[str]]]:
    paragraphs = re.split(r"\n\s*\n", file.read_text("utf-8-sig", "replace"))
    return [(f"[{file.name}] {each.strip()}", _words(each)) for each in paragraphs]


def _words(text: str) -> set[str]:
    words = re.findall(r"\w{3,}", text.casefold())
    return {word[:6] for word in words if not COMMON.fullmatch(word)}
