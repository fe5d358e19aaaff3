"""A tool, and a place that tools come from."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from toolhop.api import Context, ToolError, ToolResult
from toolhop.caller import Caller
from toolhop.json_data import Json
from toolhop.patterns import ExactName

Uses = tuple[tuple[str, str], ...]
"""The source and name of each tool whose output may be in a result."""
NewLink = Callable[[], Awaitable[str]]
"""Makes a link with which one person can sign in to one source."""


class InvalidCall(ToolError):
    """The call's arguments are wrong, so it did not run."""


class UnknownParameter(ToolError):
    """An argument is for no parameter. The runner adds those that the caller can use."""


class Refused(ToolError):
    """The call is not allowed, so it did not run."""


class ConfirmationNeeded(Exception):
    """The call does not run until the user agrees."""


class NotStarted(ToolError):
    """Nothing was wrong with the call, but its tool could not take it."""

    def __str__(self) -> str:
        return f"Not run: the call did not start, as {super().__str__()}"


class SignInNeeded(NotStarted):
    """The call did not run, as its tool needs the account of the person who is asking."""

    def __init__(self, message: str, new_link: NewLink | None = None) -> None:
        super().__init__(message)
        self.new_link = new_link
        """None if no sign-in would help."""

    def __str__(self) -> str:
        return str(self.args[0])


class OutcomeUnknown(ToolError):
    """The call was sent and no answer came, so it may have taken effect."""


def timed_out(name: str, seconds: float) -> OutcomeUnknown:
    return OutcomeUnknown(f"{name} timed out after {seconds:g} seconds.")


class RemoteError(Exception):
    """Stands for an exception in a worker process, whose class the server cannot import."""

    def __init__(self, kind: str, message: str, traceback: str) -> None:
        super().__init__(kind, message, traceback)
        self.kind, self.message, self.traceback = kind, message, traceback

    def __str__(self) -> str:
        return self.message


@dataclass(frozen=True, slots=True, eq=False, kw_only=True)
class Tool:
    name: str
    source: str
    description: str
    parameters: Json
    """The schema that the model sees, in a form that llama.cpp's grammar accepts."""
    schema: Json
    """The schema in full, for clients that run their own loop."""
    validate: Callable[[Json], Any]
    """Check arguments against the full schema and return what `invoke` takes, or raise
    `ToolError`."""
    invoke: Callable[[Any, Context], Awaitable[ToolResult]]
    check: Callable[[Caller, Any, float], Awaitable[None]] | None = None
    """Validation that has to wait for another process. It gets the caller, what `validate`
    returned, and the call's time limit."""
    enforces_timeout: bool = False
    """`invoke` keeps to the time limit itself, since only it knows when the call starts."""
    instructions: str = ""
    """Its source's advice on using its tools. A prompt needs it once for all of them."""
    timeout: float | None = None
    read_only: bool = False
    cache_seconds: float = 0
    shared: bool = False
    confirm: bool = False
    uses_account: bool = False
    """It acts in the account of whoever calls it."""
    stands_for: str = ""
    """The prefix of the tools that take its place once the caller has signed in."""
    own_name: str = ""
    """Its name on its MCP server."""
    short_name: str = ""
    """The name to show in place of a generated one, unless it is taken."""
    fixed: Json = field(default_factory=dict, repr=False)
    """The arguments that the config sets. The schemas lack them, and `validate` adds them."""
    original: "Tool | None" = None
    """What it was made from, if the config changes it."""

    @property
    def listed(self) -> "Tool":
        """The tool as its source lists it."""
        return self.original or self

    @property
    def names(self) -> tuple[str, ...]:
        """What a list in the config can match it by: its name, its old name and its source.

        A glob must fit the generated name, not the short one. Otherwise "*_get", which allows
        FastAPI's reads, would also allow a write whose function is called `bulk_get`.
        """
        if not self.short_name:
            return self.name, self.listed.name, self.source
        short = ExactName(self.short_name)
        return short if self.name == short else self.name, self.listed.name, self.source, short

    @property
    def hook_name(self) -> str:
        """The name that hooks see. It is the one that the tool has without `overrides`."""
        return self.listed.short_name or self.listed.name

    @property
    def has_effect(self) -> bool:
        """Whether a call must be neither repeated unasked nor cut short."""
        return self.confirm or not self.read_only


class ToolSource(Protocol):
    @property
    def name(self) -> str:
        """Its name in the config, so that errors can point back to it."""

    @property
    def kind(self) -> str:
        """One of `python`, `mcp` and `openapi`."""

    @property
    def tools(self) -> Sequence[Tool]:
        """What it offers now, in a stable order. An outage does not empty this."""

    @property
    def problem(self) -> str | None:
        """Why it cannot be used right now, and what to do about it."""

    @property
    def notes(self) -> Sequence[str]:
        """What its owner should know: a licence term, a tool that was skipped and why."""

    async def start(self, changed: Callable[[], None]) -> None:
        """Make a first, bounded attempt to list the tools, and call `changed` when they change.

        A source that is down sets `problem` and keeps trying; it does not raise.
        """

    async def close(self) -> None: ...
