"""Limits how often a tool's progress is passed on. Workers import this too."""

import asyncio
import threading
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

SHORTEST_PAUSE_SECONDS = 0.2
LONGEST_PAUSE_SECONDS = 5
PAUSE_SHARE = 0.05
"""The pause grows with the time that has passed, since some clients keep every report."""
MAX_REPORT_CHARACTERS = 20_000
"""Far more than is shown. Secrets are masked later, and a cut could leave half of one."""

StepsCallback = Callable[..., Coroutine[Any, Any, None]]


class ProgressThrottle:
    """Passes on a report at once, and after each pause only the latest one that came meanwhile."""

    def __init__(self, send: Callable[[str], None]) -> None:
        self._send = send
        self._loop = asyncio.get_running_loop()
        self._thread = threading.get_ident()
        self._began = self._loop.time()
        self._latest = self._sent = ""
        self._is_pausing = self._is_closed = False

    def report(self, text: object) -> None:
        """Take a report from any thread."""
        self._latest = str.__str__(str(text))[:MAX_REPORT_CHARACTERS]  # No subclass of `str`.
        if self._is_pausing or self._is_closed:
            return
        self._is_pausing = True
        if threading.get_ident() == self._thread:
            self._end_pause()  # At once, since an async tool may go on to block the loop.
        else:
            with suppress(RuntimeError):  # The loop has been closed.
                self._loop.call_soon_threadsafe(self._end_pause)

    def close(self) -> None:
        """Pass on the last report, and ignore any later ones."""
        self._send_latest()
        self._is_closed = True

    def _end_pause(self) -> None:
        self._is_pausing = False
        if self._send_latest():
            self._is_pausing = True
            pause = max((self._loop.time() - self._began) * PAUSE_SHARE, SHORTEST_PAUSE_SECONDS)
            self._loop.call_later(min(pause, LONGEST_PAUSE_SECONDS), self._end_pause)

    def _send_latest(self) -> bool:
        if self._is_closed or (text := self._latest) == self._sent:
            return False
        self._sent = text
        self._send(text)
        return True


def steps_to(report: Callable[[str], None]) -> StepsCallback:
    """Make the callback for an MCP client that puts a server's progress into words."""

    async def callback(done: float, total: float | None, message: str | None) -> None:
        count = f"{done:.10g} of {total:.10g}" if total else f"Step {done:.10g}"
        report(f"{message} ({count})" if message and total else message or count)

    return callback
