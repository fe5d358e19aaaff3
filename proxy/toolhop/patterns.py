"""Matches tools against the config's lists of tool names, source names and globs."""

import fnmatch
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

Patterns = tuple[str, ...] | None
"""None stands for a list that the config leaves out, and matches everything."""


class ExactName(str):
    """A name that a list must spell out, as no glob matches it."""


@dataclass(frozen=True, slots=True)
class Reserved:
    """Matches everything, except what `reserved` matches and `granted` does not."""

    reserved: tuple[str, ...]
    granted: tuple[str, ...]


Lists = tuple[Patterns | Reserved, ...]
"""A tool must match each of them."""


def matches(patterns: Patterns | Reserved, *names: str) -> bool:
    if patterns is None:
        return True
    if isinstance(patterns, Reserved):
        return matches(patterns.granted, *names) or not matches(patterns.reserved, *names)
    match = _compile(patterns)
    return any(name in patterns if type(name) is ExactName else match(name) for name in names)


def is_glob(pattern: str) -> bool:
    return bool(re.search(r"[*?[]", pattern))


@lru_cache(maxsize=256)
def _compile(patterns: tuple[str, ...]) -> Callable[[str], object]:
    return re.compile("|".join(map(fnmatch.translate, patterns)) or "(?!)").match
