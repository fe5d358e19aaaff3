"""Prepares callers' and models' text for the audit trail and traces: masks it and caps its size."""

import math
import re
from collections.abc import Callable, Mapping
from typing import Any

from toolhop.json_data import Json
from toolhop.surrogates import repair_text
from toolhop.telemetry.masking import MASK, SECRET_NAME, mask_start

KEY_PREFIX = "toolhop-"
"""Begins every key that `toolhop keys add` makes, so that a key can be recognised in any text."""

MAX_TEXT = 2000
MAX_TOTAL = 8000
MAX_DEPTH = 12
CUT = "…"

_SECRET_WORD = re.compile(
    r"(?i:passw(or)?d|passphrase|secret|credential|^(pwd|pass|auth|otp|pin)$)|[a-z](Key|Token)$"
)
_SECRET_TEXT = re.compile(
    rf"{KEY_PREFIX}[0-9a-f]{{48}}|(?<=[Bb]earer )[\w.~+/=-]{{8,}}|(?<=://)[^/\s@:]*:[^/\s@]+(?=@)"
)
# As in a command line, a header or JSON that is written inside a string.
_ASSIGNMENT = re.compile(
    r"((?:token|secret|pass(?:word|wd|phrase)|api[_-]?key)"
    r"""(?:=(?!=)|[\\"']*: ?)[\\"']*)[^\s&#"'\\]+""",
    re.IGNORECASE,
)
_URL_PARAMETER = re.compile(r"(?<=[?&])([\w.-]+)=[^&#\s]+")


def redact_text(text: str, max_length: int = MAX_TEXT) -> str:
    masked = mask_start(text, max_length + 500)
    text = masked[: max_length + 500]
    folded = text.casefold()
    for pattern, replacement, signs in _PATTERNS:
        if any(map(folded.__contains__, signs)):
            text = pattern.sub(replacement, text)
    if len(text) > max_length or len(masked) > max_length + 500:
        text = text[:max_length] + CUT
    return repair_text(text)


def redact(value: Mapping[str, Any], total: int = MAX_TOTAL, text: int = MAX_TEXT) -> Any:
    """Return a copy that is valid JSON without secrets, with bounds on its size and each text's."""
    return _RedactingCopier(total, text).copy(value, MAX_DEPTH)


def _is_secret(name: str) -> bool:
    return bool(SECRET_NAME.search(name) or _SECRET_WORD.search(name))


def _mask_url_parameter(found: re.Match[str]) -> str:
    return f"{found[1]}={MASK}" if _is_secret(found[1]) else found[0]


_PATTERNS: list[tuple[re.Pattern[str], Callable[[re.Match[str]], str], tuple[str, ...]]] = [
    (_SECRET_TEXT, lambda _: MASK, (KEY_PREFIX, "bearer ", "@")),
    (_URL_PARAMETER, _mask_url_parameter, ("=",)),
    (_ASSIGNMENT, lambda found: found[1] + MASK, ("token", "secret", "pass", "key")),
]
"""Each with the words of which a match holds one. Looking for those first is many times faster."""


class _RedactingCopier:
    """Copies nested values, and counts how many characters of `total` are left."""

    def __init__(self, total: int, longest_text: int) -> None:
        self._room = total
        self._longest_text = longest_text

    def copy(self, value: object, depth: int) -> Any:
        self._room -= 8
        if value is None or (isinstance(value, int) and abs(value) < 2**63):
            return value
        if isinstance(value, float) and math.isfinite(value):
            return value
        if isinstance(value, dict):
            return self._mapping(value, depth - 1) if depth else CUT
        if isinstance(value, list | tuple):
            return self._list(value, depth - 1) if depth else CUT
        # `str` raises for an integer with thousands of digits.
        text = CUT if isinstance(value, int) and value.bit_length() > 4096 else str(value)
        # Always allow 200 characters, so that long arguments cannot hide a later one.
        text = redact_text(text, min(max(self._room, 200), self._longest_text))
        self._room -= len(text)
        return text

    def _mapping(self, value: Mapping[object, object], depth: int) -> Json:
        copied: Json = {}
        for key, item in value.items():
            if self._room < 0 and (len(copied) >= 32 or depth < MAX_DEPTH - 1):
                return copied | {CUT: CUT}
            name = redact_text(str(key), 100)
            self._room -= len(name)
            copied[name] = MASK if _is_secret(name) else self.copy(item, depth)
        return copied

    def _list(self, value: list[object] | tuple[object, ...], depth: int) -> list[Any]:
        copied: list[Any] = []
        for item in value:
            if self._room < 0:
                return [*copied, CUT]
            copied.append(self.copy(item, depth))
        return copied
