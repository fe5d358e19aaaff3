"""One call on its way through the middleware in `catalog.runner`, and how it ends."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from msgspec import Struct, json

from toolhop.api import ToolResult
from toolhop.caller import Caller
from toolhop.catalog.tool import NewLink, Tool, Uses
from toolhop.catalog.toolset import Toolset
from toolhop.events import CallEvent, CallProgress, CallStarted, EntryPoint, Status
from toolhop.json_data import Json
from toolhop.store.files import StoredFile

if TYPE_CHECKING:
    from toolhop.catalog.hooks import Hook


class Scope(Struct, frozen=True):
    """For whom calls are made, through which entry point, and which tools they may reach."""

    toolset: Toolset
    caller: Caller
    entry_point: EntryPoint


class Outcome(Struct, frozen=True):
    status: Status
    result: ToolResult
    uses: Uses = ()
    files: tuple[StoredFile, ...] = ()
    """The result's files as stored, in order. In a chat, its images follow."""

    @property
    def ok(self) -> bool:
        return self.status in ("ok", "cached")


class Supervisor:
    """Methods through which an entry point controls a call, and the calls that its tool makes.

    These defaults do nothing, and serve the entry points that have no user to ask.
    """

    async def approve(self, call: "Call") -> None:
        """Raise `Refused` or `ConfirmationNeeded` if a valid call must not run now."""

    async def started(self, call: "Call") -> None:
        """Act after a call's start event. If this raises or is cancelled, the tool does not run."""

    async def before_effect(self, call: "Call") -> None:
        """Act just before a tool with a side effect runs. A hang-up can no longer cancel it."""

    def finished(self, call: "Call", outcome: Outcome) -> None:
        """Receive a call's outcome, even if nobody is waiting for it any more."""

    def was_shown_mask(self) -> bool:
        """Whether the conversation that makes the call has seen a result with a masked secret."""
        return False

    def notify(self, event: CallEvent) -> None:
        """Receive the event for a call's start or end."""

    def progress(self, event: CallProgress) -> None:
        """Receive what a running tool reports, even if nobody is waiting for it any more."""


@dataclass(slots=True)
class Call:
    scope: Scope
    name: str
    arguments: Json = field(default_factory=dict)
    written: str = ""
    """The arguments as JSON text, which the middleware reads into `arguments`."""
    id: str = ""
    supervisor: Supervisor = Supervisor()  # noqa: RUF009
    parent: "Call | None" = None
    """The call whose tool made this one."""
    confirmed: bool = False
    """The user has agreed to it."""
    asked: str = ""
    """The arguments that the user was shown, as JSON, if a hook had changed them."""
    within: "tuple[Hook, ...]" = ()
    """Set where this stands for a hook that makes calls: that hook, and those that led to it."""

    # The middleware fills in the rest.
    tool: Tool = field(init=False)
    source: str = ""
    placeholders: dict[str, str] = field(default_factory=dict)
    """The value of each `${caller:…}` that the config has for this call."""
    depends_on_caller: bool = False
    """Its result, or that of a call that its tool made, may differ from one caller to the next."""
    validated: Any = None
    rewritten: Json | None = None
    """The arguments with secrets masked, if a hook has changed them."""
    is_refused_by_hook: bool = False
    started: CallStarted | None = None
    was_given_mask: bool = False
    """A call that its tool made had a masked secret in its result."""
    reason_to_ask: str = ""
    needs_sign_in: bool = False
    new_link: NewLink | None = None
    """Set if it did not run, but would once its user has signed in."""
    uses_account: bool = False
    """Its tool, or one that it called, acts in the account of the person who is asking."""
    effects: list[str] = field(default_factory=list)
    """Empty until a side effect starts. Then this tool, and the inner ones that led to any."""
    left_running: bool = False
    """Its tool stopped waiting for a call with a side effect."""
    task: asyncio.Task["Outcome"] | None = None

    @property
    def root(self) -> "Call":
        """The call that came through the entry point."""
        return self.parent.root if self.parent else self

    @property
    def shown(self) -> Json:
        """The arguments for the user and the audit trail."""
        return self.arguments if self.rewritten is None else self.rewritten

    @property
    def shown_text(self) -> str:
        return self.written if self.rewritten is None else json.encode(self.rewritten).decode()

    def note_caller_dependence(self) -> None:
        self.depends_on_caller = True
        if self.parent:
            self.parent.note_caller_dependence()

    def note_account_use(self) -> None:
        self.uses_account = True
        if self.parent:
            self.parent.note_account_use()

    def note_effect(self, *inner: str) -> None:
        self.effects += [name for name in (self.name, *inner) if name not in self.effects]
        if self.parent:
            self.parent.note_effect(*self.effects)


Handler = Callable[[Call], Awaitable[Outcome]]
Middleware = Callable[[Call, Handler], Awaitable[Outcome]]
"""One step of every call. It may change the call, pass it on, and change what comes back."""
