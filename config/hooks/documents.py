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


def before_turn(text: str, ctx: toolhop.Context) -> str | None:
    folder = Path(ctx.settings["folder"]).expanduser().resolve(strict=True)
    files = sorted(file for file in folder.rglob("*") if file.suffix in (".md", ".txt"))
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
    paragraphs = file.read_text("utf-8", "replace").split("\n\n")
    return [(f"[{file.name}] {each.strip()}", _words(each)) for each in paragraphs]


def _words(text: str) -> set[str]:
    return {word[:6] for word in re.findall(r"\w{4,}", text.casefold())}
