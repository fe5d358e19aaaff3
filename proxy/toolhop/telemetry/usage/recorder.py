"""Counts tokens and calls in memory, and writes the sums to the store once a second."""

import asyncio
import contextvars
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress

from toolhop.caller import Caller, Person
from toolhop.config import AuditConfig
from toolhop.errors import StoreError
from toolhop.events import CallFinished
from toolhop.store.base import Line, Store
from toolhop.telemetry.logs import log
from toolhop.telemetry.redaction import redact_text
from toolhop.telemetry.traces.trace import Trace
from toolhop.telemetry.usage.history import COUNTS, LATE_SECONDS, Subject, Totals, UsageHistory

WRITE_SECONDS = 1.0
COMPACT_SECONDS = 60
MAX_NAME = 100
UNKNOWN_TOOL = "(unknown)"

_Counted = tuple[str, Person | str, str, str]
"""A key, a verified person or a claimed name, a source and a tool."""


class UsageRecorder:
    """Holds what this process has counted and not yet written."""

    def __init__(
        self, store: Store, config: AuditConfig, held_since: Callable[[str], float] = lambda _: 0
    ) -> None:
        """`held_since` says when a key's name passed to its present holder."""
        self.history = UsageHistory(store, config.days)
        self._held_since = held_since
        self._counted: defaultdict[_Counted, list[int]] = defaultdict(lambda: [0] * len(COUNTS))
        self._totals = Totals()
        self._unconfirmed: Line | None = None
        """A line whose write failed, and which may have arrived all the same."""
        self._writing = asyncio.Lock()
        self._writer: asyncio.Task[None] | None = None

    def start(self) -> None:
        if self._writer is None:
            self._writer = asyncio.create_task(self._keep_writing(), context=contextvars.Context())

    def count_request(self, caller: Caller, trace: Trace) -> None:
        counts = self._counted[caller.key, caller.forwarded or trace.user, "", ""]
        counts[0] += 1
        counts[1] += trace.prompt_tokens
        counts[2] += trace.completion_tokens
        counts[3] += trace.cached_tokens

    def count_call(self, event: CallFinished) -> None:
        call, caller = event.call, event.call.caller
        tool = call.name if call.source else UNKNOWN_TOOL
        person = caller.forwarded or caller.recorded_user
        counts = self._counted[caller.key, person, call.source, tool]
        counts[4] += 1
        counts[5] += event.status not in ("ok", "cached")
        counts[6] += round(event.seconds * 1e6)

    async def flush(self) -> None:
        async with self._writing:
            counted, self._counted = self._counted, defaultdict(self._counted.default_factory)
            self._totals.add((self._subject(*what), tuple(n)) for what, n in counted.items())
            with suppress(StoreError):  # The counts stay here until the store is back.
                await self._write_unconfirmed()
                if self._totals.rows:
                    self._unconfirmed, self._totals = self._totals.line(time.time()), Totals()
                    await self._write_unconfirmed()

    async def close(self) -> None:
        if self._writer:
            async with self._writing:
                self._writer.cancel()
            await asyncio.wait([self._writer])
        await self.flush()
        if self._unconfirmed:
            log.error("usage_lost", reason="the store could not be written before the stop")

    async def _keep_writing(self) -> None:
        compacted = time.monotonic()
        while True:
            await asyncio.sleep(WRITE_SECONDS)
            await self.flush()
            if time.monotonic() - compacted > COMPACT_SECONDS:
                compacted = time.monotonic()
                with suppress(StoreError):
                    await self.history.compact()

    async def _write_unconfirmed(self) -> None:
        if (line := self._unconfirmed) is None:
            return
        # Its hour may have been summed up by now, so it counts for the present, unless it arrived.
        if time.time() - line.at > LATE_SECONDS / 3:
            if await self.history.holds(line):
                self._unconfirmed = None
                return
            self._unconfirmed = line = line._replace(at=time.time())
        await self.history.append(line)
        self._unconfirmed = None

    def _subject(self, key: str, who: Person | str, source: str, tool: str) -> Subject:
        if isinstance(who, str):
            person, person_key, name = who, "", ""
        else:
            person, person_key, name = who.id, who.store_key, who.email or who.name
        person, name = (text and redact_text(text, MAX_NAME) for text in (person, name))
        return Subject(key, self._held_since(key), person, person_key, name, source, tool)
