"""Mends JSON text that holds half a surrogate pair, which no strict decoder takes.

A server that counts in UTF-16 may cut a pair between two deltas.
"""

import re

_ESCAPES = re.compile(
    rb"\\\\|\\ud[89ab]\w\w\\ud[c-f]\w\w"  # Valid, and matched only to be skipped.
    rb'|(?P<first>\\ud[89ab]\w\w)(?=")|(?<=")(?P<second>\\ud[c-f]\w\w)|(?P<stray>\\ud[89a-f]\w\w)',
    re.IGNORECASE,
)
_REPLACEMENT = rb"\ufffd"


class Surrogates:
    def __init__(self, *, streamed: bool) -> None:
        self._streamed = streamed
        self._first_half = b""

    def mend(self, json: bytes) -> bytes:
        """Move a half that ends a string to the string that starts with the other half."""
        return _ESCAPES.sub(self._mended, json)

    def _mended(self, escape: re.Match[bytes]) -> bytes:
        if escape["first"] and self._streamed:
            self._first_half = escape[0]
            return b""
        if escape["second"] and self._first_half:
            first, self._first_half = self._first_half, b""
            return first + escape[0]
        return _REPLACEMENT if escape.lastgroup else escape[0]
