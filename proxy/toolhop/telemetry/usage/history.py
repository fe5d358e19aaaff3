"""Usage in the store, as three journals that hold the same totals by second, hour and day.

Each process appends what it has counted to the first. Any process sums a finished hour into one
line of the second, and a finished day into one of the third. So nothing has to be dropped for
size, and a long period is read from few lines. Two processes may sum the same hour, and a write
may be repeated, so a reader takes each line once.
"""

import asyncio
import math
import time
import zlib
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable
from operator import add
from typing import NamedTuple

import msgspec

from toolhop.store.base import JournalName, Line, Store
from toolhop.telemetry.journal import Journal

HOUR, DAY = 3600, 86400
EXACT_SECONDS = 2 * HOUR
"""Times before this long ago are known only to the hour."""
LATE_SECONDS = 900
"""An hour is summed this long after its end, to allow for slow writes and clocks that differ."""
MAX_CLAIMED = 500
OTHERS = "(others)"

_JOURNALS: tuple[JournalName, ...] = "usage", "usage_hours", "usage_days"
_WIDTHS = 0, HOUR, DAY
_NO_SIZE_LIMIT = 2**50


class Subject(NamedTuple):
    """What a row counts. The order of the fields is part of the stored format."""

    key: str
    holder: float
    """Since when the key's name was its holder's, which tells a later holder from this one."""
    person: str
    """The id that was verified or claimed. Empty if the request named nobody."""
    person_key: str
    """`Person.store_key`, if a forwarding key or the identity provider vouched for them."""
    name: str
    """Their e-mail address or full name, if known."""
    source: str
    tool: str
    """Empty in the row for requests and tokens."""


COUNTS = (
    *("requests", "prompt_tokens", "completion_tokens", "cached_tokens"),
    *("calls", "failed_calls", "call_microseconds"),
)
Counts = tuple[int, ...]
"""A number for each of `COUNTS`."""
Row = tuple[Subject, Counts]
ZERO: Counts = (0,) * len(COUNTS)

_decode = msgspec.json.Decoder(list[Row]).decode


def plus(first: Counts, second: Counts) -> Counts:
    return tuple(map(add, first, second))


class Totals:
    """Sums rows. A client can claim any number of names, so only some are kept for each key."""

    def __init__(self) -> None:
        self.rows: dict[Subject, Counts] = {}
        self._claimed: defaultdict[str, set[str]] = defaultdict(set)

    def add(self, rows: Iterable[Row]) -> None:
        for subject, counts in rows:
            kept = subject if subject in self.rows else self._within_bound(subject)
            self.rows[kept] = plus(self.rows.get(kept, ZERO), counts)

    def line(self, at: float) -> Line:
        return Line(at, "", zlib.compress(msgspec.json.encode([*self.rows.items()])))

    def _within_bound(self, subject: Subject) -> Subject:
        if subject.person_key or not subject.person:
            return subject
        if len(names := self._claimed[subject.key]) < MAX_CLAIMED:
            names.add(subject.person)
        return subject if subject.person in names else subject._replace(person=OTHERS)


class UsageHistory:
    """Appends to, sums up and reads the three journals."""

    def __init__(self, store: Store, days: float) -> None:
        self._store = store
        self._seconds = days * DAY

    async def append(self, line: Line) -> None:
        await self._store.append("usage", [line])

    async def holds(self, line: Line) -> bool:
        end = math.nextafter(line.at, math.inf)
        return line in await self._store.read("usage", since=line.at, before=end)

    def period(self, since: float, before: float | None) -> tuple[float, float]:
        """The period that can be reported: within `audit.days`, and in whole hours where old."""
        now = time.time()
        since = min(max(since, now - self._seconds, 0), now)
        before = now if before is None else min(max(before, since), now)
        if before == since:
            return since, before
        exact = now - EXACT_SECONDS
        return (
            since if since > exact else _floor(since, HOUR),
            before if before > exact else _ceil(before, HOUR),
        )

    async def summed_until(self) -> list[float]:
        """For each journal, the time up to which it is complete."""
        ends = [math.inf]
        for journal, width in zip(_JOURNALS[1:], _WIDTHS[1:], strict=True):
            latest = await self._store.read(journal, limit=1)
            ends.append(latest[0].at + width if latest else 0)
        return ends

    async def read(
        self, since: float, before: float, ends: list[float], level: int = 2
    ) -> AsyncIterator[tuple[float, list[Row]]]:
        """Yield a period's rows with their time, newest first, from the fewest lines."""
        if since >= before:
            return
        if level == 0:
            parts = [self._lines(0, since, before)]
        else:
            width = _WIDTHS[level]
            start = min(_ceil(since, width), before)
            end = max(min(_floor(before, width), ends[level]), start)
            parts = [
                self.read(end, before, ends, level - 1),
                self._lines(level, start, end),
                self.read(since, start, ends, level - 1),
            ]
        for part in parts:
            async for line in part:
                yield line

    async def compact(self) -> None:
        """Sum up the hours and days that have ended, and then drop what is no longer needed."""
        settled = time.time() - LATE_SECONDS
        for level in 1, 2:
            width, start = _WIDTHS[level], (await self.summed_until())[level]
            totals: defaultdict[float, Totals] = defaultdict(Totals)
            async for at, rows in self._lines(level - 1, start, _floor(settled, width)):
                totals[_floor(at, width)].add(rows)
            if (await self.summed_until())[level] != start:
                return  # Another process was quicker, and may have dropped lines under this one.
            if totals:
                lines = [totals[at].line(at) for at in sorted(totals)]
                await self._store.append(_JOURNALS[level], lines)
        # A period that ends inside an hour needs that hour's lines from its start.
        needed = EXACT_SECONDS + HOUR, self._seconds + HOUR, self._seconds + DAY
        for journal, seconds in zip(_JOURNALS, needed, strict=True):
            kept = seconds + LATE_SECONDS  # For reads that are under way.
            await self._store.trim(journal, seconds=kept, max_bytes=_NO_SIZE_LIMIT)

    async def _lines(
        self, level: int, since: float, before: float
    ) -> AsyncIterator[tuple[float, list[Row]]]:
        seen: set[object] = set()
        journal = Journal(self._store, _JOURNALS[level], days=math.inf, megabytes=0)
        async for line in journal.read(None, since, before):
            if (identity := line.at if level else (line.at, hash(line.value))) not in seen:
                seen.add(identity)
                yield line.at, _decode(zlib.decompress(line.value))
                await asyncio.sleep(0)


def _floor(at: float, width: int) -> float:
    return at // width * width


def _ceil(at: float, width: int) -> float:
    return -_floor(-at, width)
