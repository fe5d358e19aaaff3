"""Gives MCP and OpenAPI tools names that every model server accepts."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable

MAX_LENGTH = 64
DIGEST_LENGTH = 8


def tool_names(source: str, originals: Iterable[str]) -> dict[str, str]:
    """Map each original to a legal, unique `<source>_<tool>`, whatever order they come in."""
    prefix = _legal(source)
    return _unique({name: _prefixed(prefix, _legal(name)) for name in sorted(originals)})


def prefix_of(source: str) -> str:
    return f"{_legal(source)}_"[: MAX_LENGTH - DIGEST_LENGTH - 1]


def bare_names(originals: Iterable[str]) -> dict[str, str]:
    """Like `tool_names`, without the source's name."""
    return _unique({name: _legal(name) for name in sorted(originals)})


def _unique(wanted: dict[str, str]) -> dict[str, str]:
    counts = Counter(wanted.values())
    names: dict[str, str] = {}
    taken: set[str] = set()
    # Assign names without a clash first. In a clash, a tool whose name was already legal keeps it.
    for original in sorted(wanted, key=lambda original: counts[wanted[original]] > 1):
        name = wanted[original]
        loses_clash = counts[name] > 1 and _legal(original) != original
        while loses_clash or name in taken or len(name) > MAX_LENGTH:
            name, loses_clash = _with_digest(wanted[original], f"{name}/{original}"), False
        names[original] = name
        taken.add(name)
    return names


def _legal(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]+", "_", name)


def _prefixed(prefix: str, name: str) -> str:
    repeated = re.match(rf"{re.sub('[-_]', '[-_]', prefix)}[-_](?=.)", name, re.IGNORECASE)
    return f"{prefix}_{name[repeated.end() :] if repeated else name}"


def _with_digest(name: str, seed: str) -> str:
    digest = hashlib.sha256(seed.encode(errors="replace")).hexdigest()[:DIGEST_LENGTH]
    return f"{name[: MAX_LENGTH - DIGEST_LENGTH - 1]}_{digest}"
