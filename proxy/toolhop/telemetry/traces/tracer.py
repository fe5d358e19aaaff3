"""Turns the events of a turn and of its calls into the steps of the request's trace."""

import msgspec

from toolhop.api import ToolResult
from toolhop.config import TraceLevel
from toolhop.errors import ApiError
from toolhop.events import (
    CallFinished,
    CallStarted,
    ClientCall,
    ConfirmationAsked,
    Done,
    Event,
    OfferedTools,
    Reasoning,
    RoundFailed,
    RoundFinished,
    RoundStarted,
    Text,
)
from toolhop.replies import Reply, Usage
from toolhop.telemetry.audit import AuditEntry
from toolhop.telemetry.redaction import CUT, redact, redact_text
from toolhop.telemetry.traces.prompts import Transcript
from toolhop.telemetry.traces.trace import RoundStep, ToolStep, Trace, describe_error
from toolhop.tokens import tokens_in

MAX_RESULT = 8000
MAX_CONTENT = 64_000
"""Once a trace's calls hold this many characters, later ones keep only `SHORT_TEXT` of each."""
SHORT_TEXT = 300
MAX_NAMES = 100

NOT_TRACED = "Not traced, because of `traces: off` or `memory: false`."
PRIVATE = "Not traced, because it comes from a person's own account."


class TurnTracer:
    """Adds a turn's rounds and its time to the first token to the request's trace."""

    def __init__(self, trace: Trace, level: TraceLevel, transcript: Transcript | None) -> None:
        self.made_calls = False
        self._trace = trace
        self._level = level
        self._transcript = transcript
        self._round: RoundStarted | None = None
        self._round_began = 0.0
        self._offered: OfferedTools | None = None
        self._characters = 0
        self._context_tokens = 0

    def note(self, events: list[Event]) -> None:
        trace = self._trace
        if self._transcript:
            self._transcript.answer += (event.text for event in events if type(event) is Text)
        for event in events:
            if type(event) is Text or type(event) is Reasoning:
                self._characters += len(event.text)
            elif type(event) is not ClientCall:
                self._note_step(event)
                continue
            if trace.first_token_seconds is None:
                trace.first_token_seconds = trace.elapsed()

    def broke_off(self, prompt_characters: int, *, abandoned: bool) -> None:
        """Estimate the usage of a round that never reported it, if the model had to work for it."""
        if self._round and (abandoned or self._characters):
            prompt = self._context_tokens or tokens_in(prompt_characters)
            usage = Usage(prompt, tokens_in(self._characters))
            self._end_round(self._trace.add_round(usage, self._round_began, self._seconds()), None)

    def _note_step(self, event: Event) -> None:
        trace = self._trace
        if type(event) is RoundStarted:
            self._round, self._round_began, self._characters = event, trace.elapsed(), 0
        elif type(event) is RoundFinished:
            reply = event.reply
            # The event may come late, and its time includes the wait for a slot.
            seconds = min(event.seconds, self._seconds())
            step = trace.add_round(reply.usage, self._round_began, seconds)
            step.finish = reply.finish
            if reply.calls:
                step.calls = tuple(redact_text(call.name, 100) for call in reply.calls[:MAX_NAMES])
            self._end_round(step, reply)
            self._context_tokens = reply.usage.prompt_tokens + reply.usage.completion_tokens
        elif type(event) is Done:
            trace.status = 200  # Answered, even if the client leaves before the last frame.
        elif type(event) is CallStarted:
            self.made_calls = True
        elif type(event) is RoundFailed and not self._characters:  # Else it `broke_off`.
            self._fail_round(event.error)
        elif type(event) is ConfirmationAsked:
            step_of_call = ToolStep(trace.elapsed(), 0, event.name, "unconfirmed", "")
            if self._level != "off":
                step_of_call.arguments = _written_arguments(event.arguments)
            trace.add(step_of_call)

    def _fail_round(self, error: ApiError) -> None:
        if self._round:
            step = RoundStep(self._round_began, round(self._seconds(), 6), 0, 0, 0)
            step.error = describe_error(error)
            self._trace.add(step)
            self._end_round(step, error)

    def _seconds(self) -> float:
        return self._trace.elapsed() - self._round_began

    def _end_round(self, step: RoundStep, end: Reply | ApiError | None) -> None:
        started, self._round = self._round, None
        if started is None or self._level == "off":
            return
        if (offered := started.tools) != self._offered:
            self._offered = offered
            step.tools, step.tools_left_out = offered.by_reason, offered.left_out
        if self._transcript:
            self._transcript.rounds.append((step, started.body, end))


def add_call(
    trace: Trace, event: CallFinished, entry: AuditEntry, level: TraceLevel, is_private: bool
) -> None:
    """Add a call of any entry point. `entry` has its name and arguments, already masked."""
    call, text = event.call, _as_text(event.result)
    start, is_inner = max(round(entry.at - trace.at, 6), 0), call.entry_point == "code"
    step = ToolStep(start, entry.seconds, entry.tool, entry.outcome, "", call.source, is_inner)
    is_full = sum(len(s.arguments) + len(s.result or "") for s in trace.calls) > MAX_CONTENT
    trace.add(step)
    step.uses = event.uses or (((call.source, call.name),) if call.source else ())
    if level == "off":
        step.note = NOT_TRACED
        return
    if call.written and not call.arguments:
        step.arguments = _written_arguments(call.written)
    else:
        step.arguments = msgspec.json.encode(entry.arguments).decode()
    if is_full and len(step.arguments) > SHORT_TEXT:
        step.arguments = step.arguments[:SHORT_TEXT] + CUT
    # A refusal, such as the need to sign in, is in toolhop's own words.
    if is_private and level != "full" and event.status != "refused":
        step.note = PRIVATE
        return
    most = SHORT_TEXT if is_full else MAX_RESULT
    step.result, step.result_length = redact_text(text, most), len(text) * (len(text) > most)


def _as_text(result: ToolResult) -> str:
    if not (result.files or result.images):
        return result.text
    files = (f'[File: "{f.name}" ({f.media_type}, {len(f.data):,} bytes)]' for f in result.files)
    images = (f"[Image: {image.media_type}]" for image in result.images)
    return "\n".join(filter(None, [result.text, *files, *images]))


def _written_arguments(text: str) -> str:
    try:
        return msgspec.json.encode(redact(msgspec.json.decode(text, type=dict))).decode()
    except (ValueError, RecursionError):
        return redact_text(text)
