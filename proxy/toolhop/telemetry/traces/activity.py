"""The record of recent requests, behind `/activity` and `toolhop trace`."""

import asyncio
import math
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable
from functools import partial

import msgspec
from msgspec import UNSET, Struct
from msgspec.structs import replace

from toolhop.caller import PERSON_MARK, Caller
from toolhop.config import AuditConfig
from toolhop.json_data import Json
from toolhop.offload import offload
from toolhop.patterns import matches
from toolhop.store.base import Line, Store
from toolhop.telemetry.journal import Journal, key_of, owner_of
from toolhop.telemetry.redaction import redact_text
from toolhop.telemetry.traces import prompts
from toolhop.telemetry.traces.access import Reader, drop_prompts, person_of, withhold
from toolhop.telemetry.traces.ids import read_id
from toolhop.telemetry.traces.trace import HUNG_UP, ToolStep, Trace

DAYS = 7
MEGABYTES = 64
BUCKETS = 60
MOST_EARLIER = 20
"""How many requests of one turn are read for its earlier calls."""

CALL_PROBLEMS = ("unknown", "error", "refused", "not_started", "invalid", "unconfirmed")
"""The outcomes of a call that did not succeed, gravest first."""
OUTCOMES = ("ok", "failed", "stopped", *CALL_PROBLEMS)


class TraceFilter(Struct, frozen=True, kw_only=True):
    key: str | None = None
    user: str | None = None
    """A person as the client names them, their verified e-mail address, or their own key's name."""
    tool: str | None = None
    """A tool's name, a source's or a glob."""
    outcome: str | None = None
    """The request's outcome, or that of one of its calls: of `tool`, if that is given."""
    search: str | None = None
    """An id, or a part of the name of a key, a person, a model or a tool that was called."""
    since: float = 0
    before: float | None = None

    def admits(self, trace: Trace) -> bool:
        calls = trace.calls
        if self.tool:
            calls = [call for call in calls if matches((self.tool,), call.name, call.source)]
        outcomes = [call.outcome for call in calls if self.tool or call.outcome != "ok"]
        if not self.tool or trace.outcome in ("failed", "stopped"):
            outcomes.append(trace.outcome or "")
        names = [trace.key, trace.user, trace.email or "", trace.model]
        names += (call.name for call in trace.calls)
        return (
            self.user in (None, trace.email, trace.user or trace.key, *trace.user.split("/"))
            and (not self.tool or bool(calls))
            and self.outcome in (None, *outcomes)
            and (not self.search or self.search.casefold() in "\n".join(names).casefold())
        )


class _Totals(Struct, gc=False):
    """The fields of a stored `Trace` that the summary needs."""

    error: str | None
    seconds: float
    prompt_tokens: int
    completion_tokens: int


_decode_totals = msgspec.json.Decoder(_Totals).decode
_decode = msgspec.json.Decoder(Trace).decode


class Activity(Journal):
    """The journal that holds each finished request's `Trace`."""

    def __init__(self, store: Store, bounds: AuditConfig) -> None:
        super().__init__(store, "requests", min(DAYS, bounds.days), min(MEGABYTES, bounds.max_mb))
        self._last_prompts = prompts.LastPrompts()
        self._copying: set[asyncio.Task[None]] = set()
        self._running: Counter[str] = Counter()
        """The number of calls in progress, by their request's id."""
        self._delayed: dict[str, Callable[[], None]] = {}

    def call_started(self, trace: Trace) -> None:
        self._running[trace.id] += 1

    def call_finished(self, trace: Trace) -> None:
        self._running[trace.id] -= 1
        if self._running[trace.id] <= 0:
            del self._running[trace.id]
            if record := self._delayed.pop(trace.id, None):
                record()

    def record(self, trace: Trace, caller: Caller, transcript: prompts.Transcript | None) -> None:
        if trace.id in self._running:  # A call with a side effect outlasts a client that hangs up.
            self._delayed[trace.id] = partial(self.record, trace, caller, transcript)
            return
        if person := caller.verified:
            trace.person = person_of(caller)
            trace.email = redact_text(person.email, 200) if person.email else UNSET
        if transcript is None:
            self.add(Line(trace.at, owner_of(caller), msgspec.json.encode(trace)))
        else:
            task = asyncio.create_task(self._record_in_full(trace, caller, transcript))
            self._copying.add(task)
            task.add_done_callback(self._copying.discard)

    async def close(self) -> None:
        if self._copying:
            await asyncio.wait(self._copying)
        await super().close()

    async def recent(self, wanted: TraceFilter, limit: int, reader: Reader | None) -> list[Trace]:
        """List requests, newest first, without their results and prompts."""
        # A person's id can look like a request's, so a search that finds no request goes on.
        if trace := await self._by_id(wanted.search or "", wanted, reader):
            return [_without_content(trace)]
        found: list[Trace] = []
        async for trace in self._find(wanted, limit, reader):
            found.append(_without_content(trace))
            if len(found) == limit:
                break
        return found

    async def get(
        self, any_id: str, reader: Reader | None, key: str | None = None, since: float = 0
    ) -> Trace | None:
        """Return a request by its own id or its reply's, with what it needs of earlier ones."""
        wanted = TraceFilter(key=key, since=since)
        if trace := await self._by_id(any_id, wanted, reader):
            await self._make_first_prompt_whole(trace)
            trace.earlier_calls = await self._earlier_calls(trace, wanted, reader) or UNSET
        return trace

    async def erase(self, person: Caller) -> int:
        """Erase a person's traces, also where their key only named them. Return how many."""
        name = redact_text(person.user, 200)

        def is_theirs(line: Line) -> bool:
            if PERSON_MARK in line.owner:
                return line.owner == person.share
            return key_of(line) == person.key and _decode(line.value).user == name

        await self._trim()  # Reading skips what is too old, and no server may have dropped that.
        lines = [line async for line in self.read(None) if is_theirs(line)]
        await self._store.erase_lines("requests", lines)
        return len(lines)

    async def summary(self, key: str | None, since: float, seconds: int) -> Json:
        """Sum up the last `seconds`, in all, by time and by key."""
        # Buckets start at multiples of their width, so that they do not shift between polls.
        width = math.ceil(seconds / BUCKETS)
        last = int(time.time() // width)
        first = last - math.ceil(seconds / width) + 1
        times: dict[int, list[float]] = {number: [] for number in range(first, last + 1)}
        errors: Counter[int] = Counter()
        keys: dict[str, list[int]] = {}
        async for line in self.read(key, max(since, first * width), (last + 1) * width):
            request, number = _decode_totals(line.value), int(line.at // width)
            times[number].append(request.seconds)
            errors[number] += request.error is not None
            sums = keys.setdefault(key_of(line), [0, 0, 0])
            sums[0] += 1
            sums[1] += request.prompt_tokens
            sums[2] += request.completion_tokens
        fields = ("key", "requests", "prompt_tokens", "completion_tokens")
        every = [each for bucket in times.values() for each in bucket]
        return {
            "total": _bucket(first * width, sorted(every), errors.total()),
            "buckets": [_bucket(n * width, sorted(times[n]), errors[n]) for n in times],
            "keys": [dict(zip(fields, (name, *keys[name]), strict=True)) for name in sorted(keys)],
        }

    async def _record_in_full(
        self, trace: Trace, caller: Caller, transcript: prompts.Transcript
    ) -> None:
        size = transcript.size * len(transcript.rounds) + sum(map(len, transcript.answer))
        chat = await offload(caller, size, prompts.chat_of, transcript, caller)
        last = self._last_prompts.get(chat)
        last = await offload(caller, size, prompts.add_prompts, trace, transcript, last)
        self._last_prompts.put(chat, last)
        self.record(trace, caller, None)

    async def _make_first_prompt_whole(self, trace: Trace) -> None:
        if first := next((step.prompt for step in trace.model_rounds if step.prompt), None):
            if earlier := await self._by_id(first.follows, TraceFilter(), None):
                await self._make_first_prompt_whole(earlier)
            before = prompts.last_messages(earlier) if earlier else []
            first.messages, first.follows = prompts.whole_messages(first, before), ""

    async def _earlier_calls(
        self, trace: Trace, wanted: TraceFilter, reader: Reader | None
    ) -> list[ToolStep]:
        calls: list[ToolStep] = []
        for _ in range(MOST_EARLIER):
            if not (earlier := await self._by_id(trace.continues or "", wanted, reader)):
                break
            calls, trace = earlier.calls + calls, earlier
        return calls

    async def _by_id(self, any_id: str, wanted: TraceFilter, reader: Reader | None) -> Trace | None:
        if not (parsed := read_id(any_id)):
            return None
        request_id, since, before = parsed
        wanted = replace(
            wanted, search=None, since=max(wanted.since, since), before=before or wanted.before
        )
        start = b'{"id":"%b"' % request_id.encode()
        return await anext(self._find(wanted, 1, reader, start), None)

    async def _find(
        self, wanted: TraceFilter, limit: int, reader: Reader | None, start: bytes = b""
    ) -> AsyncIterator[Trace]:
        """Only lines that begin with `start` are decoded."""
        async for line in self.read(wanted.key, wanted.since, wanted.before, limit + 1):
            if not line.value.startswith(start):
                continue
            trace = _decode(line.value)
            trace.outcome = _outcome(trace)
            if wanted.admits(trace):
                if reader:
                    withhold(trace, line, reader)
                trace.person = trace.uses = trace.has_hidden_text = UNSET
                yield trace


def _without_content(trace: Trace) -> Trace:
    drop_prompts(trace)
    for call in trace.calls:
        call.result = None
    return trace


def _outcome(trace: Trace) -> str:
    if trace.status == HUNG_UP:
        return "stopped"
    outcomes = {step.outcome for step in trace.steps if isinstance(step, ToolStep)}
    problem = next((each for each in CALL_PROBLEMS if each in outcomes), None)
    # `/tools/NAME` reports a call's failure as its own, and the call's outcome says more.
    return "failed" if trace.error and (trace.rounds or not problem) else problem or "ok"


def _bucket(at: int, times: list[float], errors: int) -> Json:
    p50, p95 = (times[math.ceil(len(times) * q) - 1] if times else None for q in (0.5, 0.95))
    return {
        "at": at,
        "requests": len(times),
        "errors": errors,
        "p50_seconds": p50,
        "p95_seconds": p95,
    }
