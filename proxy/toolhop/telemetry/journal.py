"""Writes one of the store's journals in batches, keeps it within bounds, and reads it back."""

import asyncio
import contextvars
import math
import time
from collections import deque
from collections.abc import AsyncIterator
from contextlib import suppress
from itertools import islice

from toolhop.caller import PERSON_MARK, Caller
from toolhop.errors import StoreError
from toolhop.store.base import JournalName, Line, Store
from toolhop.telemetry.log_output import dropped_lines
from toolhop.telemetry.logs import log

BATCH_SECONDS = 0.1
TRIM_SECONDS = 60
BATCH_LINES = 400
MAX_WAITING_BYTES = 16 << 20
WITHHELD = "[another caller's; see `toolhop audit`]"

_NO_KEY = " "  # Marks an owner as a digest, since no key's name begins with a space.


class WholeKey(str):
    """A key's name, to read its own lines together with those of the people that it forwards."""


def owner_of(caller: Caller) -> str:
    """The key or forwarded person or, without keys, a digest of any `Authorization` header."""
    return caller.share or (caller.credential and _NO_KEY + caller.credential[:16])


def key_of(line: Line) -> str:
    """Return the name of the key that a line was recorded under, or "" if there was none."""
    return "" if line.owner.startswith(_NO_KEY) else line.owner.partition(PERSON_MARK)[0]


def is_withheld(line: Line, reader: Caller | None) -> bool:
    """Whether to hide a line's arguments. Without keys, callers see each other's lines."""
    return reader is not None and not reader.key and line.owner not in ("", owner_of(reader))


class Journal:
    """Queues lines, so that requests never wait for the write and lines outlast a store outage.

    Writing each line by itself would cost about a tenth more CPU per request.
    """

    def __init__(self, store: Store, name: JournalName, days: float, megabytes: float) -> None:
        self._store = store
        self._name: JournalName = name
        self._seconds = days * 86400
        self._max_bytes = int(megabytes * 2**20)
        self._waiting: deque[Line] = deque()
        self._waiting_bytes = 0
        self._untrimmed_bytes = 0
        self._dropped = 0
        self._failing = False
        self._has_lines = asyncio.Event()
        self._writing = asyncio.Lock()
        self._writer: asyncio.Task[None] | None = None

    def start(self) -> None:
        if self._writer is None:
            self._writer = asyncio.create_task(self._keep_writing(), context=contextvars.Context())

    def add(self, line: Line) -> None:
        if self._waiting_bytes > MAX_WAITING_BYTES:
            self._dropped += 1
            dropped_lines[self._name] += 1
            return
        self._waiting.append(line)
        self._waiting_bytes += len(line.value)
        self._has_lines.set()

    async def read(
        self, owner: str | None, since: float = 0, before: float | None = None, page: int = 1000
    ) -> AsyncIterator[Line]:
        """Yield lines, newest first, including those that this process still had queued."""
        await asyncio.shield(self._flush())
        since = max(since, time.time() - self._seconds)
        key = owner if isinstance(owner, WholeKey) else None
        while True:
            lines = await self._store.read(
                self._name, owner=None if key else owner, since=since, before=before, limit=page
            )
            # A full page may end among lines of equal time, so leave all of those to the next.
            last = lines[-1].at if len(lines) == page else -math.inf
            for line in lines:
                if line.at > last and (not key or key_of(line) == key):
                    yield line
            if len(lines) < page:
                return
            before = math.nextafter(last, math.inf)
            page = page * 2 if lines[0].at == last else max(page, 1000)

    async def close(self) -> None:
        if self._writer:
            async with self._writing:  # A write that was cancelled midway would be repeated.
                self._writer.cancel()
            await asyncio.wait([self._writer])
        await self._flush()
        if self._untrimmed_bytes:
            await self._trim()
        self._dropped += len(self._waiting)
        self._report_dropped()

    async def _keep_writing(self) -> None:
        trimmed = time.monotonic()
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout(TRIM_SECONDS):
                    await self._has_lines.wait()
            await asyncio.sleep(BATCH_SECONDS * (5 if self._failing else 1))
            await self._flush()
            grown = self._untrimmed_bytes > self._max_bytes / 50
            if grown or time.monotonic() - trimmed > TRIM_SECONDS:
                trimmed = time.monotonic()
                await self._trim()

    async def _flush(self) -> None:
        async with self._writing:
            for _ in range(0, len(self._waiting), BATCH_LINES):
                batch = list(islice(self._waiting, BATCH_LINES))
                try:
                    await self._store.append(self._name, batch)
                except StoreError as error:
                    if not self._failing:
                        log.warning("journal_delayed", journal=self._name, reason=str(error))
                    self._failing = True
                    return
                size = sum(len(self._waiting.popleft().value) for _ in batch)
                self._waiting_bytes -= size
                self._untrimmed_bytes += size
                self._failing = False
            self._report_dropped()
            if not self._waiting:
                self._has_lines.clear()

    async def _trim(self) -> None:
        with suppress(StoreError):
            await self._store.trim(self._name, seconds=self._seconds, max_bytes=self._max_bytes)
            self._untrimmed_bytes = 0

    def _report_dropped(self) -> None:
        if self._dropped:
            log.error("journal_lines_lost", journal=self._name, lines=self._dropped)
            self._dropped = 0
