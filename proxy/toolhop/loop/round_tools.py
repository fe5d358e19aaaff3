"""One request's tools, and which of them each round offers under its `tool_choice`."""

from collections.abc import Iterable, Mapping, Sequence

from msgspec import Raw

from toolhop.catalog.call import Scope
from toolhop.catalog.finder import Needs
from toolhop.catalog.helpers import SEARCH_TOOL
from toolhop.catalog.runner import Runner
from toolhop.catalog.toolset import Toolset, definition, definitions
from toolhop.errors import BadRequest
from toolhop.events import OfferedTools
from toolhop.history.history import History
from toolhop.history.records import Round
from toolhop.json_data import Json
from toolhop.loop.chat_tools import added_tools
from toolhop.loop.request import Request
from toolhop.replies import ToolCall
from toolhop.telemetry.redaction import redact_text

SHARE_OF_FULL_CONTEXT = 0.25


class RoundTools:
    def __init__(
        self, request: Request, history: History, runner: Runner, scope: Scope, allowed: Toolset
    ) -> None:
        self.runner = runner
        self.scope = scope
        self.allowed = allowed
        """All that the caller may use, of which `tool_choice` may offer only a part."""
        self._request = request
        self._history = history
        self._toolset = toolset = scope.toolset
        self._theirs = request.client_tools
        self._named: dict[str, Raw] | None = None
        self._added: dict[str, Raw] = {}
        """The tools that this chat has come to need."""
        self._why_added: dict[str, str] = {}
        self.translated: Mapping[str, Needs] = {}
        """What the messages in other languages call for, by their digests."""
        self._share = 1.0
        choice = request.choice
        if choice.names is not None:
            self._named = {name: self._definition(name) for name in choice.names}
            if choice.only:
                self._theirs = {n: raw for n, raw in self._named.items() if n in self._theirs}
        elif choice.mode == "required" and not (self._theirs or toolset.tools):
            raise BadRequest('tool_choice is "required", but no tool is on offer.', "tool_choice")

    def update(self, rounds: Sequence[Round]) -> None:
        """Add the tools that the history and this turn's `rounds` call for."""
        toolset = self._toolset
        added = added_tools(toolset, self._history, rounds, self.translated, self._share)
        if added or self._added:
            self._why_added = {tool.name: reason for tool, reason in added}
            defined = definitions((tool for tool, _ in added), toolset.offered)
            self._added = dict(zip(self._why_added, defined, strict=True))

    def shrink(self, rounds: Sequence[Round]) -> bool:
        """Keep only a chat's latest tools, for a full context. Return whether that saved room."""
        before, self._share = self.size(), SHARE_OF_FULL_CONTEXT
        self.update(rounds)
        return self.size() < before

    def size(self) -> int:
        return self._toolset.size + sum(map(len, [*self._theirs.values(), *self._added.values()]))

    def forced(self, first: bool) -> dict[str, Raw] | None:
        """The tools of which one must be called. Only in the first round, so an answer follows."""
        if not first or self._request.choice.mode != "required":
            return None
        if self._named is not None:
            return self._named
        if self._theirs:
            return self._theirs
        names = (tool.name for tool in self._toolset.offered)
        ours = dict(zip(names, self._toolset.definitions, strict=True)) | self._added
        # A search would satisfy the model server, but is not what the client wants called.
        return {name: raw for name, raw in ours.items() if name != SEARCH_TOOL} or ours

    def may_call_ours(self, first: bool) -> bool:
        forced = self.forced(first)
        if forced is None:
            return bool(self._toolset.tools)
        return any(name not in self._request.client_tools for name in forced)

    def fields(self, first: bool) -> Json:
        if forced := self.forced(first):
            # llama-server reads a named choice as "auto", so offer that tool alone.
            return {"tools": list(forced.values()), "tool_choice": "required"}
        # What changes during a chat goes last, so that the rest stays in the server's cache.
        tools = [*self._toolset.definitions, *self._theirs.values(), *self._added.values()]
        if tools and self._request.choice.mode == "none":
            return {"tools": tools, "tool_choice": "none"}
        return {"tools": tools} if tools else {}

    def reasons(self, body: Json) -> OfferedTools:
        """Say which tools a request to the model holds, and why."""
        always, allowed = self._toolset.reasons, self.allowed.tools
        if "tools" not in body:
            return OfferedTools({}, len(allowed))
        if body.get("tool_choice") == "required" and (forced := self.forced(first=True)):
            by_reason = {"required by `tool_choice`": _masked(forced)}
        elif self._theirs or self._added or self._toolset is not self.allowed:
            by_reason = dict(always.by_reason)
            if self._theirs:
                by_reason["the client's own"] = _masked(self._theirs)
            for name, reason in self._why_added.items():
                by_reason[reason] = [*by_reason.get(reason, ()), name]
        else:
            return always
        shown = sum(name in allowed for names in by_reason.values() for name in names)
        return OfferedTools(by_reason, len(allowed) - shown)

    def split(self, calls: Sequence[ToolCall]) -> tuple[list[ToolCall], list[ToolCall]]:
        """Return the calls that toolhop is to run, and those of the client's own tools."""
        theirs = self._request.client_tools
        return [c for c in calls if c.name not in theirs], [c for c in calls if c.name in theirs]

    def names(self) -> list[str]:
        offered = (tool.name for tool in self._toolset.offered)
        return [*offered, *self._request.client_tools, *self._added]

    def _definition(self, name: str) -> Raw:
        if name in self._request.client_tools:
            return self._request.client_tools[name]
        if tool := self._toolset.get(name):
            return definition(tool, with_instructions=True)
        raise BadRequest(f'tool_choice names "{name}", which is not on offer.', "tool_choice")


def _masked(names: Iterable[str]) -> list[str]:
    """Mask and bound names that a client chose."""
    return redact_text("\n".join(names)).split("\n")
