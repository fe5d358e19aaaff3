"""Counts the tokens of a relayed reply as it passes, without decoding it."""

import re

from toolhop.replies import Usage
from toolhop.telemetry.traces.trace import Trace
from toolhop.tokens import tokens_in

EDGE_BYTES = 8192
"""Servers put `usage` at a reply's start or at its end."""

# Inside a JSON string the quotes would be escaped, so a model's own words cannot match.
_COUNT = re.compile(rb'"(prompt|completion|cached|total)_tokens"\s*:\s*(\d{1,12})')


class UsageCounter:
    def __init__(self, trace: Trace, request_bytes: int) -> None:
        self._trace = trace
        self._began = trace.elapsed()
        self._request_bytes = request_bytes
        self._head = self._tail = b""
        self._frames = 0

    def note(self, data: bytes) -> None:
        if len(self._head) < EDGE_BYTES:
            self._head += data[:EDGE_BYTES]
        self._tail = (self._tail + data[-EDGE_BYTES:])[-EDGE_BYTES:]
        self._frames += data.count(b"\ndata:")

    def close(self) -> None:
        """Where the reply has no `usage`, as when it is broken off, a frame counts as a token."""
        told = {kind: int(n) for kind, n in _COUNT.findall(self._head + b" " + self._tail)}
        usage = Usage(tokens_in(self._request_bytes), self._frames)
        if told:
            prompt = told.get(b"prompt", told.get(b"total", 0))
            usage = Usage(prompt, told.get(b"completion", 0), told.get(b"cached", 0))
        self._trace.add_round(usage, self._began, self._trace.elapsed() - self._began)
