"""What happens in a turn, in order. Every dialect's reply and all telemetry are made from these.

Each round and each call has an event for its start and one for its end. A turn ends with `Done`,
unless it raises. The client's own calls come whole, after all text.
"""

from collections.abc import Awaitable, Callable
from typing import Literal

from msgspec import Struct

from toolhop.api import ToolResult
from toolhop.caller import Caller
from toolhop.errors import UpstreamError
from toolhop.json_data import Json
from toolhop.replies import Extras, Finish, Reply, Usage

EntryPoint = Literal["chat", "mcp", "http", "cli", "code"]
"""Where a call came from. `code` means that another tool made it."""
Status = Literal["ok", "cached", "error", "invalid", "refused", "not_started", "unknown"]
NOT_RUN: tuple[Status, ...] = "invalid", "refused", "not_started"


class AnswerStarted(Struct, frozen=True):
    """Names the model that answers. It comes once, before any text."""

    model: str
    fingerprint: str | None = None


class Reasoning(Struct, frozen=True):
    text: str
    extras: Extras | None = None


class Text(Struct, frozen=True):
    """A piece of the answer."""

    text: str
    extras: Extras | None = None


class Progress(Struct, frozen=True):
    """Fields that the model server sent without any text, such as `prompt_progress`."""

    extras: Extras


class OfferedTools(Struct, frozen=True):
    by_reason: dict[str, list[str]] = {}
    """The names of the tools in a prompt, under the reason why each is there."""
    left_out: int = 0
    """How many more tools the caller may use."""


class RoundStarted(Struct, frozen=True):
    """A request goes to the model server. If that is down, the round starts again on another."""

    body: Json
    tools: OfferedTools = OfferedTools()


class RoundFinished(Struct, frozen=True):
    reply: Reply
    seconds: float


class RoundFailed(Struct, frozen=True):
    error: UpstreamError


class CallStarted(Struct, frozen=True, kw_only=True):
    """A call to one of toolhop's tools has been checked, and is now run or refused."""

    id: str
    name: str
    source: str
    """Empty where the name is not that of one of the caller's tools."""
    arguments: Json
    written: str
    """The arguments as text, if they came so. Text that could not be read is found only here."""
    caller: Caller
    entry_point: EntryPoint
    private: bool = False
    """The tool acts in the account of whoever calls it, so its result is for them alone."""


class CallProgress(Struct, frozen=True):
    """A running tool, or one that it called, says what it is doing. The text is one masked line."""

    call: CallStarted
    text: str


class CallFinished(Struct, frozen=True):
    call: CallStarted
    status: Status
    result: ToolResult
    seconds: float
    uses: tuple[tuple[str, str], ...] = ()
    """The source and name of each tool that the result came from, if the call ran."""
    needs_sign_in: bool = False
    """It was refused, but would run once its user has signed in."""


class CallRestored(Struct, frozen=True):
    """A call that ended in an earlier request of this turn. It is not run again."""

    id: str
    name: str
    arguments: str
    result: str
    outcome: str
    """`finished`, `unknown` or `refused`."""


class ConfirmationAsked(Struct, frozen=True):
    """A call waits for the user's yes. The question itself follows as `Text`."""

    id: str
    name: str
    arguments: str


class Citation(Struct, frozen=True):
    """The answer's characters `start:end` name a page that a tool used.

    If the answer does not name it, both are the end of the model's text.
    """

    url: str
    title: str
    start: int
    end: int


class FileLink(Struct, frozen=True):
    """A file that a tool made for the user."""

    name: str
    media_type: str
    size: int
    url: str


class Picture(Struct, frozen=True):
    """A picture that a tool made for the user. It follows the text."""

    index: int
    data_url: str


class Done(Struct, frozen=True):
    finish: Finish
    usage: Usage
    """The last round's prompt, and the completions of all rounds."""
    total: Usage
    """Everything that the model server processed for this answer."""
    rounds: int
    citations: list[Citation] = []
    extras: Extras | None = None
    """The last round's closing fields, such as `timings`."""
    usage_extras: Json = {}
    is_context_full: bool = False
    """The answer was cut by the end of the model's context, and not by a token limit."""
    files: tuple[FileLink, ...] = ()
    pictures: tuple[str, ...] = ()
    """The tokens of the files that are also sent as a `Picture`."""


class ClientCall(Struct, frozen=True):
    """A call to one of the client's own tools, for the client to run."""

    id: str
    name: str
    arguments: str
    extras: Json | None = None


CallEvent = CallStarted | CallFinished
Event = (
    AnswerStarted
    | Reasoning
    | Text
    | Progress
    | RoundStarted
    | RoundFinished
    | RoundFailed
    | CallEvent
    | CallProgress
    | CallRestored
    | ConfirmationAsked
    | Picture
    | ClientCall
    | Done
)

Sink = Callable[[list[Event]], Awaitable[None]]
"""Takes the events that are ready together, so that they can share one write."""
