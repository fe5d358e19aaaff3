"""The conditions for passing, each judged from what the clients, the tools and the log recorded."""

import re
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, pairwise

from benchmarks.soak import conversation
from benchmarks.soak.clients import Exchange, Turn
from benchmarks.soak.resources import ResourceUsage
from toolhop.json_data import Json
from toolhop.loop.confirmation import CANNOT_ASK, CANNOT_TELL

PEAK_MIB = 300
STORE_SOCKETS = 16
BLOCKS_SLACK = 0.05
RESIDENT_SLACK = 0.15
CAUSES = {"model server": "upstream", "store": "store"}
"""Words in an error's message, each with the component whose outage would explain it."""
REFUSALS_WITHOUT_STORE = f"Error: {CANNOT_ASK}", f"Error: {CANNOT_TELL}"
"""While the store is down, toolhop refuses a call that it cannot ask about or may have made."""

Exchanges = list[Exchange]


@dataclass(frozen=True)
class Condition:
    claim: str
    figures: str
    violations: list[str]


@dataclass(frozen=True)
class Recording:
    """All that was recorded during the soak."""

    conversations: list[Exchanges]
    runs: list[str]
    """A line for each run of a tool that began."""
    ends: list[str]
    """The same, for those that reached their end."""
    log: list[Json]
    was_down: Callable[[str, float, float], bool]
    """Whether this component was down at any moment between two times."""

    @cached_property
    def run_counts(self) -> Counter[str]:
        return Counter(self.runs)

    @cached_property
    def exchanges(self) -> list[Exchange]:
        return [exchange for exchanges in self.conversations for exchange in exchanges]


def endings(recording: Recording) -> Condition:
    """Check how each request ended. An error passes only if what it blames was in fact down."""
    violations = [
        f"{exchange.case} ({_course(exchanges)}): {problem}"
        for exchanges in recording.conversations
        for exchange in exchanges
        if (problem := _problem(exchange, exchanges[0].start, recording))
    ]
    violations += [
        f"{result}: reported by {count} turns, with fewer runs"
        for result, count in _fresh_results(recording).items()
        if count > max(1, recording.run_counts[result])
    ]
    counts = Counter(exchange.ending for exchange in recording.exchanges)
    figures = _listed([("requests", len(recording.exchanges)), *counts.most_common()])
    return Condition("Every request ends in a right answer or a clear error", figures, violations)


def _course(exchanges: Exchanges) -> str:
    return ", ".join(f"{each.turn.kind} {each.ending}" for each in exchanges)


def _problem(exchange: Exchange, since: float, recording: Recording) -> str | None:
    if exchange.ending == "unclear":
        return exchange.text
    if exchange.ending == "error":
        causes = [component for words, component in CAUSES.items() if words in exchange.text]
        excused = any(
            recording.was_down(component, exchange.start, exchange.end) for component in causes
        )
        return None if excused else f"an error without cause: {exchange.text}"
    if exchange.ending == "answer" and not _is_right(exchange, since, recording):
        return f"a wrong answer: {exchange.text}"
    return None


def _is_right(exchange: Exchange, since: float, recording: Recording) -> bool:
    turn, store_failed = exchange.turn, recording.was_down("store", since, exchange.end)
    if conversation.CONFIRMATION in exchange.text:
        # Without the store, toolhop may not know what an earlier request did, and then it asks.
        return turn.kind == "asks" or store_failed
    *results, filler = exchange.text.split(conversation.SEPARATOR)
    if filler != exchange.filler:
        return False
    opened = recording.run_counts[conversation.tool_result(conversation.FIRST_TOOL, exchange.case)]
    if turn.kind == "opening" and results == [conversation.OPENED]:
        return bool(opened)
    if turn.kind == "asks":
        return store_failed and results[-1] in REFUSALS_WITHOUT_STORE

    def is_true(tool: str, result: str) -> bool:
        ran = recording.run_counts[expected := conversation.tool_result(tool, exchange.case)]
        if result == expected:
            return bool(ran)
        if result in REFUSALS_WITHOUT_STORE:
            return store_failed
        if tool == conversation.LAST_TOOL and result.startswith("Not run"):
            return store_failed or (turn.kind == "no" and not ran)
        if tool == conversation.FIRST_TOOL and turn.after_stop and not ran:
            return "unknown" not in result
        # A resent request reports a call as interrupted if the store missed its result.
        cause = "store" if "interrupted" in result else tool
        return result.startswith("Error: ") and recording.was_down(cause, since, exchange.end)

    expected = [[*turn.recalled, *turn.tools]]
    if turn.first_is_dropped or (turn.after_stop and not opened):
        expected.append(expected[0][1:])
    if store_failed:  # Earlier results may be forgotten, and so may the call that a yes is for.
        kept = turn.tools if turn.kind == "plain" else ()
        optional = expected[0][: len(expected[0]) - len(kept)]
        count = max(0, len(results) - len(kept))
        expected += ([*tools, *kept] for tools in combinations(optional, count))
    return any(len(results) == len(t) and all(map(is_true, t, results)) for t in expected)


def _fresh_results(recording: Recording) -> Counter[str]:
    """Count the results of the turns that were answered at once, which no retry may have replayed.

    A regenerated or edited turn is new, so each of these stands for a run of its own.
    """
    attempts = Counter(exchange.turn for exchange in recording.exchanges)
    return Counter(
        result
        for exchange in recording.exchanges
        if exchange.ending == "answer" and attempts[exchange.turn] == 1
        for result in _asked_for(exchange.turn, exchange.case)
        if result in exchange.text or exchange.text.startswith(conversation.OPENED)
    )


def _asked_for(turn: Turn, case: str) -> list[str]:
    """The runs that the user has asked for with this turn."""
    return [conversation.tool_result(tool, case) for tool in turn.tools if turn.kind != "no"]


def _extra_runs(recording: Recording) -> Counter[str]:
    turns = {exchange.turn: exchange.case for exchange in recording.exchanges}
    return recording.run_counts - Counter(run for t in turns.items() for run in _asked_for(*t))


def once_only(recording: Recording) -> Condition:
    unexplained = _extra_runs(recording) - _resent_without_store(recording)
    violations = [f"{run}, {recording.run_counts[run]} times" for run in unexplained]
    counts = sorted(Counter(run.split()[0] for run in recording.runs).items())
    return Condition("No tool runs twice, or without its confirmation", _listed(counts), violations)


def once_only_without_store(recording: Recording) -> Condition:
    """Judged on its own, since a retry learns from the store which calls have run."""
    resent = _resent_without_store(recording)
    violations = [f"{run}, again" for run in sorted(resent & _extra_runs(recording))]
    figures = _listed([("calls at stake", resent.total()), ("run again", len(violations))])
    return Condition("Nor for a request that is resent around a store outage", figures, violations)


def _resent_without_store(recording: Recording) -> Counter[str]:
    return Counter(
        run
        for exchanges in recording.conversations
        for first, second in pairwise(exchanges)
        if first.turn is second.turn and recording.was_down("store", first.start, second.end)
        for run in _asked_for(first.turn, first.case)
    )


def whole_calls(recording: Recording) -> Condition:
    """MCP calls are left out, since their servers are killed."""
    began = Counter(run for run in recording.runs if not run.startswith(conversation.MCP_TOOLS))
    violations = [f"{run}, but not to its end" for run in began - Counter(recording.ends)]
    figures = _listed([("Python calls", began.total())])
    return Condition("No call is cut in half", figures, violations)


def no_foreign_cases(recording: Recording) -> Condition:
    violations = [f"{e.case} got {other}" for e in recording.exchanges for other in e.foreign_cases]
    figures = _listed([("conversations", len(recording.conversations))])
    return Condition("No answer holds another conversation's marker", figures, violations)


def clean_log(recording: Recording) -> Condition:
    counts = Counter(line["event"] for line in recording.log)
    errors = (line for line in recording.log if line["level"] == "error")
    violations = [str(line)[-600:] for line in errors if line["event"] != "reload_failed"]
    violations += [] if counts["reloaded"] else ["nothing was reloaded"]
    figures = _listed(
        (name, counts[name]) for name in ("reloaded", "reload_failed", "round_retried")
    )
    return Condition("toolhop reloads, and logs no error of its own", figures, violations)


CHECKS = endings, once_only, once_only_without_store, whole_calls, no_foreign_cases, clean_log


def resource_conditions(before: ResourceUsage, after: ResourceUsage) -> list[Condition]:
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


def error_kinds(recording: Recording) -> Counter[str]:
    errors = (exchange.text for exchange in recording.exchanges if exchange.ending == "error")
    return Counter(re.sub(r":\d+/", ":PORT/", text) for text in errors)


def _listed(counts: Iterable[tuple[str, int]]) -> str:
    return ", ".join(f"{name}: {count:,}" for name, count in counts)
