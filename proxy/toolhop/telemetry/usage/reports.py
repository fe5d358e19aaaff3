"""Sums up usage by key, person, tool or day, for `toolhop usage` and `/usage`."""

from collections.abc import Iterator, Sequence

import msgspec
from msgspec import Struct

from toolhop.json_data import Json
from toolhop.patterns import matches
from toolhop.telemetry.audit import csv_line, write_time
from toolhop.telemetry.usage.history import COUNTS, DAY, ZERO, Counts, Subject, UsageHistory, plus

GROUPINGS = ("day", "key", "person", "tool")
DEFAULT_GROUPING = ("key", "person", "tool")
FIGURES = (*COUNTS[:-1], "call_seconds")


class UsageFilter(Struct, frozen=True):
    key: str | None = None
    person: str | None = None
    """An id, or an e-mail address or full name in any case."""
    tool: str | None = None
    """A tool's name, a source's or a glob."""
    since: float = 0
    before: float | None = None
    reader: tuple[float, str] | None = None
    """For a reader who is no admin: the `holder` and `person_key` of their own rows."""

    def admits(self, subject: Subject) -> bool:
        return (
            self.key in (None, subject.key)
            and (
                self.person is None
                or self.person == subject.person
                or self.person.lower() == subject.name.lower()
            )
            and self.reader in (None, (subject.holder, subject.person_key))
            and (
                self.tool is None
                or bool(subject.tool and matches((self.tool,), subject.tool, subject.source))
            )
        )


class Report(Struct):
    since: float
    before: float
    columns: list[str]
    rows: list[Json]
    total: Json

    def export(self, form: str) -> Iterator[str]:
        """Yield the lines of the form `jsonl` or `csv`."""
        if form == "csv":
            yield csv_line(self.columns)
            yield from (csv_line(map(str, row.values())) for row in self.rows)
        else:
            yield from (f"{msgspec.json.encode(row).decode()}\n" for row in self.rows)


def read_grouping(text: str) -> tuple[str, ...]:
    names = {name.strip() for name in text.split(",")}
    if not names.issubset(GROUPINGS):
        raise ValueError(f"expected one or more of {', '.join(GROUPINGS)}, with commas")
    return tuple(names)


async def report(history: UsageHistory, wanted: UsageFilter, by: Sequence[str]) -> Report:
    # The same id behind two keys is two people.
    fields = [name for name in GROUPINGS if name in by or (name == "key" and "person" in by)]
    period, ends = history.period(wanted.since, wanted.before), await history.summed_until()
    while True:
        sums = _Sums(wanted, fields)
        async for at, rows in history.read(*period, ends):
            sums.add(at, rows)
        if (latest := await history.summed_until()) == ends:
            return Report(*period, sums.columns, sums.rows(), _figures(sums.total()))
        ends = latest  # Lines were summed up and dropped during the read.


class _Sums:
    """The totals for each combination of the fields that a report is grouped by."""

    def __init__(self, wanted: UsageFilter, fields: list[str]) -> None:
        self._wanted = wanted
        self._by_day = "day" in fields
        self._fields = [name for name in fields if name != "day"]
        self._groups: dict[Subject, tuple[str, ...] | None] = {}
        self._names: dict[tuple[str, str], str] = {}
        self._sums: dict[tuple[str, ...], Counts] = {}
        self._labels = fields
        self.columns = [*fields, *(["name"] if "person" in fields else []), *FIGURES]

    def add(self, at: float, rows: list[tuple[Subject, Counts]]) -> None:
        day = (write_time(at // DAY * DAY)[:10],) if self._by_day else ()
        for subject, counts in rows:
            if subject not in self._groups:
                self._groups[subject] = self._group_of(subject)
            if (group := self._groups[subject]) is not None:
                self._sums[day + group] = plus(self._sums.get(day + group, ZERO), counts)

    def rows(self) -> list[Json]:
        rows = []
        for group, counts in sorted(self._sums.items()):
            row: Json = dict(zip(self._labels, group, strict=True))
            if "person" in row:
                row["name"] = self._names.get((row["key"], row["person"]), "")
            rows.append(row | _figures(counts))
        return rows

    def total(self) -> Counts:
        return tuple(map(sum, zip(ZERO, *self._sums.values(), strict=True)))

    def _group_of(self, subject: Subject) -> tuple[str, ...] | None:
        if not self._wanted.admits(subject):
            return None
        if subject.name:  # The newest comes first.
            self._names.setdefault((subject.key, subject.person), subject.name)
        return tuple(getattr(subject, field) for field in self._fields)


def _figures(counts: Counts) -> Json:
    return dict(zip(FIGURES, (*counts[:-1], round(counts[-1] / 1e6, 3)), strict=True))
