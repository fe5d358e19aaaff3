"""The conditions, each judged from what the clients, the tools and the log recorded."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from benchmarks.soak import story
from benchmarks.soak.census import Census
from benchmarks.soak.clients import Exchange
from toolhop.json_data import Json

PEAK_MIB = 300
STORE_SOCKETS = 16
BLOCKS_SLACK = 0.05
RESIDENT_SLACK = 0.15
CAUSES = {"model server": "upstream", "store": "store"}
"""The words by which an error blames a part."""

Conversation = list[Exchange]


@dataclass(frozen=True)
class Condition:
    claim: str
    figures: str
    breaches: list[str]


@dataclass(frozen=True)
class Record:
    conversations: list[Conversation]
    runs: list[str]
    log: list[Json]
    was_down: Callable[[str, float, float], bool]
    """Whether this part was down at any moment between two times."""

    @cached_property
    def run_counts(self) -> Counter[str]:
        return Counter(self.runs)

    @cached_property
    def exchanges(self) -> list[Exchange]:
        return [exchange for conversation in self.conversations for exchange in conversation]


def endings(record: Record) -> Condition:
    """An error counts as clear only if something was in fact down."""
    breaches = [
        f"{exchange.case}: {problem}"
        for conversation in record.conversations
        for exchange in conversation
        if (problem := _problem(exchange, conversation[0].start, record))
    ]
    counts = Counter(exchange.ending for exchange in record.exchanges)
    figures = _listed([("requests", len(record.exchanges)), *counts.most_common()])
    return Condition("Every request ends in a right answer or a clear error", figures, breaches)


def _problem(exchange: Exchange, since: float, record: Record) -> str | None:
    if exchange.ending == "unclear":
        return exchange.text
    if exchange.ending == "error":
        causes = [part for words, part in CAUSES.items() if words in exchange.text]
        excused = any(record.was_down(part, exchange.start, exchange.end) for part in causes)
        return None if excused else f"an error without cause: {exchange.text}"
    if exchange.ending == "answer" and not _is_right(exchange, since, record):
        return f"a wrong answer: {exchange.text}"
    return None


def _is_right(exchange: Exchange, since: float, record: Record) -> bool:
    *results, filler = exchange.text.split(story.SEPARATOR)
    if filler != exchange.filler:
        return False
    if exchange.opening:
        ran = record.run_counts[story.receipt(story.OPENER, exchange.case)]
        return results == [story.OPENED] and bool(ran)
    tools = [story.OPENER, *(tool for calls in story.ROUNDS for tool in calls)]
    if len(results) == len(tools) - 1 and record.was_down("store", since, exchange.end):
        del tools[0]  # Without the store, the first turn's result is forgotten.

    def is_true(tool: str, result: str) -> bool:
        if result == story.receipt(tool, exchange.case):
            return bool(record.run_counts[result])
        # A resent request reports a call as interrupted if the store missed its result.
        cause = "store" if "interrupted" in result else tool
        return result.startswith("Error: ") and record.was_down(cause, since, exchange.end)

    return len(results) == len(tools) and all(map(is_true, tools, results))


def once_only(record: Record) -> Condition:
    resent = _resent_without_store(record)
    breaches = [
        f"{run}, {n} times" for run, n in record.run_counts.items() if n > 1 + (run in resent)
    ]
    counts = sorted(Counter(run.split()[0] for run in record.runs).items())
    return Condition("No tool runs twice", _listed(counts), breaches)


def once_only_without_store(record: Record) -> Condition:
    """Judged on its own, since a retry learns from the store which calls have run."""
    resent = sorted(_resent_without_store(record))
    breaches = [f"{run}, again" for run in resent if record.run_counts[run] > 1]
    figures = _listed([("calls at stake", len(resent)), ("run again", len(breaches))])
    return Condition("Nor for a request that is resent around a store outage", figures, breaches)


def _resent_without_store(record: Record) -> set[str]:
    return {
        story.receipt(tool, first.case)
        for conversation in record.conversations
        for first, second in pairwise(conversation)
        if first.ending == "error" and record.was_down("store", first.start, second.end)
        for tool in ([story.OPENER] if first.opening else [story.PYTHON_TOOL, *story.MCP_TOOLS])
    }


def no_strangers(record: Record) -> Condition:
    breaches = [f"{e.case} got {other}" for e in record.exchanges for other in e.strangers]
    figures = _listed([("conversations", len(record.conversations))])
    return Condition("No answer holds another conversation's marker", figures, breaches)


def sound_log(record: Record) -> Condition:
    counts = Counter(line["event"] for line in record.log)
    errors = (line for line in record.log if line["level"] == "error")
    breaches = [str(line)[-600:] for line in errors if line["event"] != "reload_failed"]
    breaches += [] if counts["reloaded"] else ["nothing was reloaded"]
    figures = _listed(
        (name, counts[name]) for name in ("reloaded", "reload_failed", "round_retried")
    )
    return Condition("toolhop reloads, and logs no error of its own", figures, breaches)


CHECKS = endings, once_only, once_only_without_store, no_strangers, sound_log


def resources(before: Census, after: Census) -> list[Condition]:
    def returns(name: str, field: str, slack: float = 0, most: int = 0) -> Condition:
        began, ended = getattr(before, field), getattr(after, field)
        bound = most or int(began * (1 + slack))
        figures = f"{began:,} before, {ended:,} after"
        return Condition(name, figures, [f"over {bound:,}"] if ended > bound else [])

    peak = [f"{after.peak_mib} MiB"] if after.peak_mib >= PEAK_MIB else []
    return [
        returns("Tasks return", "tasks"),
        returns("Sockets, pipes and files return", "sockets"),
        returns(
            f"The store's pool stays within {STORE_SOCKETS}", "store_sockets", most=STORE_SOCKETS
        ),
        returns(f"Python's memory blocks return, to {BLOCKS_SLACK:.0%}", "blocks", BLOCKS_SLACK),
        returns(f"Resident MiB return, to {RESIDENT_SLACK:.0%}", "resident_mib", RESIDENT_SLACK),
        Condition(f"The peak stays under {PEAK_MIB} MiB", f"{after.peak_mib} MiB", peak),
    ]


def error_kinds(record: Record) -> Counter[str]:
    errors = (exchange.text for exchange in record.exchanges if exchange.ending == "error")
    return Counter(re.sub(r":\d+/", ":PORT/", text) for text in errors)


def _listed(counts: Iterable[tuple[str, int]]) -> str:
    return ", ".join(f"{name}: {count:,}" for name, count in counts)
