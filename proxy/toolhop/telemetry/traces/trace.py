"""What one request did: its rounds, calls, tokens and times.

These structs are stored. A field may be added with a default, but not renamed or removed.
"""

import time
from contextvars import ContextVar
from typing import Any

from msgspec import UNSET, Struct, UnsetType

from toolhop.errors import ApiError, UpstreamError
from toolhop.json_data import Json
from toolhop.replies import Usage
from toolhop.telemetry.redaction import redact_text

MAX_STEPS = 200
HUNG_UP = 499

Uses = tuple[tuple[str, str], ...]
"""Tools, each as its source and its name there."""


class Prompt(Struct, omit_defaults=True, gc=False):
    """What a round sent to the model server, less what the prompt before it held too."""

    messages: list[Any]
    """Each is a message, None for one that there was no room for, or `[start, stop]` for a run of
    the messages in the prompt before."""
    fields: Json = {}
    """The request's other fields, where they differ from the round before."""
    follows: str = ""
    """In a first round, the id of the request whose last prompt is the one before."""


class RoundStep(Struct, tag="round", omit_defaults=True, gc=False):
    start: float
    seconds: float
    prompt_tokens: int
    completion_tokens: int
    cached_tokens: int
    finish: str = ""
    error: str = ""
    tools: dict[str, list[str]] | None = None
    """The tools in the prompt, by the reason for each. None if they are as in the round before."""
    tools_left_out: int = 0
    """How many more tools the caller may use."""
    calls: tuple[str, ...] = ()
    """The tools that the model called, the client's own included."""
    prompt: Prompt | None = None
    reply: Json | None = None


class ToolStep(Struct, tag="tool", omit_defaults=True, gc=False):
    start: float
    seconds: float
    name: str
    outcome: str
    arguments: str
    source: str = ""
    inner: bool = False
    """Another tool made the call."""
    result: str | None = None
    """The result's text, or the error's."""
    result_length: int = 0
    """Its length in characters, if only its start is kept."""
    uses: Uses = ()
    """The tools that the result came from."""
    note: str = ""
    """Why there is no result."""


class Trace(Struct, gc=False):
    id: str
    at: float
    key: str = ""
    user: str = ""
    model: str = ""
    path: str = ""
    status: int = 0
    error: str | None = None
    seconds: float = 0
    first_token_seconds: float | None = None
    prompt_tokens: int = 0
    completion_tokens: int = 0
    cached_tokens: int = 0
    rounds: int = 0
    steps: list[RoundStep | ToolStep] = []
    reply_id: str | UnsetType = UNSET
    continues: str | UnsetType = UNSET
    """The request whose turn this one replays, resumes or confirms, and which has its start."""
    person: str | UnsetType = UNSET
    """A digest of the verified person who asked, unless that is a key's own holder."""
    email: str | UnsetType = UNSET
    """That person's verified address."""
    answer: str | UnsetType = UNSET
    """The text that the client was sent. Like the prompts, it is kept under `traces: full`."""
    uses: Uses | UnsetType = UNSET
    """The tools whose results the prompts and the answer may hold."""
    has_hidden_text: bool | UnsetType = UNSET
    """The rounds may hold what the client is not to see: a hook's text, or hidden reasoning."""

    # These are worked out for a reader, and not stored.
    outcome: str | UnsetType = UNSET
    note: str | UnsetType = UNSET
    """Why there are no prompts, although they were traced."""
    earlier_calls: list[ToolStep] | UnsetType = UNSET
    """The calls of the requests that this one continues, oldest first."""

    @property
    def calls(self) -> list[ToolStep]:
        return [step for step in self.steps if isinstance(step, ToolStep)]

    @property
    def model_rounds(self) -> list[RoundStep]:
        return [step for step in self.steps if isinstance(step, RoundStep)]

    def elapsed(self) -> float:
        return max(round(time.time() - self.at, 6), 0)

    def add(self, step: RoundStep | ToolStep) -> None:
        if len(self.steps) < MAX_STEPS:
            self.steps.append(step)

    def add_round(self, usage: Usage, start: float, seconds: float) -> RoundStep:
        counts = usage.prompt_tokens, usage.completion_tokens, usage.cached_tokens
        prompt, completion, cached = counts if min(counts) >= 0 else (0, 0, 0)
        self.rounds += 1
        self.prompt_tokens += prompt
        self.completion_tokens += completion
        self.cached_tokens += cached
        self.add(step := RoundStep(start, round(seconds, 6), prompt, completion, cached))
        return step

    def fail(self, error: ApiError) -> None:
        self.status, self.error = error.status, describe_error(error)


def describe_error(error: ApiError) -> str:
    if type(error) is UpstreamError:  # Unlike its subclasses, it can quote the conversation.
        return "The model server reported an error. The log has it, under this id."
    return redact_text(error.message, 300)


current: ContextVar[Trace | None] = ContextVar("trace", default=None)


def note_earlier_request(request_id: str) -> None:
    """Note that the current request goes on with a turn that another one began."""
    if request_id and (trace := current.get()):
        trace.continues = request_id
