"""A table of measurements: what goes in each cell, the targets, and the figures once taken."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import median
from typing import Any

import msgspec

from benchmarks.client import RequestSpec
from benchmarks.scenarios import Scenario
from benchmarks.subjects import Subject


class Target(msgspec.Struct, frozen=True):
    """A column's figure is at most `limit`, or that many times the figure of another."""

    column: str
    limit: float
    against: str | None = None
    added: bool = False
    """The limit is on the difference from the other figure, not on the ratio."""


@dataclass(frozen=True)
class Column:
    heading: str
    subject: Subject
    spec: Mapping[str, Any] = field(default_factory=dict)
    """Changes to each row's request."""
    figure: str | None = None
    compared: bool = True
    """Whether the report shows its ratio to the first column."""


@dataclass(frozen=True)
class Trial:
    """One measurement. Cells with an equal trial share its run, and each takes one figure."""

    subject: Subject
    scenario: Scenario
    spec: RequestSpec


@dataclass(frozen=True)
class Row:
    label: str
    scenario: Scenario
    figure: str
    spec: RequestSpec = field(default_factory=RequestSpec)
    targets: Sequence[Target] = ()
    subjects: Mapping[str, Subject | None] = field(default_factory=dict)
    """By heading: what stands in for a column's subject. `None` leaves the cell empty."""

    def trial(self, column: Column) -> Trial | None:
        subject = self.subjects.get(column.heading, column.subject)
        spec = msgspec.structs.replace(self.spec, **column.spec)
        return Trial(subject, self.scenario, spec) if subject else None


@dataclass(frozen=True)
class Table:
    title: str
    columns: Sequence[Column]
    rows: Sequence[Row]


class Measure(msgspec.Struct):
    """A row's figures."""

    label: str
    runs: dict[str, list[float | None]]
    """By heading, a figure per repeat. `None` where the repeat failed."""
    targets: Sequence[Target] = ()

    def value(self, heading: str) -> float | None:
        runs = [run for run in self.runs.get(heading, ()) if run is not None]
        return median(runs) if runs else None

    def met(self, target: Target) -> bool | None:
        """`None` where there is nothing to compare. A failed repeat of ours is a miss."""
        ours = self.value(target.column)
        base = self.value(target.against) if target.against else 1
        if ours is None or None in self.runs[target.column]:
            return False
        if base is None:
            return None
        return ours <= (target.limit + base if target.added else target.limit * base)


class Result(msgspec.Struct):
    title: str
    headings: list[str]
    measures: list[Measure]
    failures: list[str] = []
    uncompared: list[str] = []
