"""The tools that one kind of request may use, and how they are put to the model."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from difflib import get_close_matches
from functools import cached_property
from typing import TYPE_CHECKING

import msgspec

from toolhop.catalog.tool import Refused, Tool
from toolhop.events import OfferedTools
from toolhop.tokens import tokens_in

if TYPE_CHECKING:
    from toolhop.catalog.finder import ToolFinder

NAMES_IN_ERRORS = 12


def definition(tool: Tool, *, with_instructions: bool = False) -> msgspec.Raw:
    description = tool.description
    if with_instructions and tool.instructions:
        description += f"\n\nFor all {tool.source} tools: {tool.instructions}"
    function = {"name": tool.name, "description": description, "parameters": tool.parameters}
    return msgspec.Raw(msgspec.json.encode({"type": "function", "function": function}))


def definitions(tools: Iterable[Tool], after: Iterable[Tool] = ()) -> list[msgspec.Raw]:
    """Define the tools that follow `after` in a prompt.

    A source's instructions go with its first tool, where they have no more weight than any
    description, and where they leave all that comes before them in the model server's cache.
    """
    sources, defined = {tool.source for tool in after}, []
    for tool in tools:
        defined.append(definition(tool, with_instructions=tool.source not in sources))
        sources.add(tool.source)
    return defined


def estimate_tokens(tools: Sequence[Tool]) -> int:
    return tokens_in(sum(map(len, definitions(tools))))


class Toolset:
    """Made once for each combination of rights, so that the prompt's start never varies."""

    def __init__(
        self,
        tools: Mapping[str, Tool],
        offered: Sequence[Tool],
        permits: Callable[[str, str], bool],
        helpers: Sequence[Tool] = (),
        finder: "ToolFinder | None" = None,
    ) -> None:
        self.tools = tools
        """What the caller may use, without toolhop's helper tools."""
        self.offered = offered
        """What every prompt holds."""
        self.permits = permits
        """Whether a source's tool is allowed, even while that source is down."""
        self.helpers = helpers
        """toolhop's own tools that a prompt holds only when they are of use."""
        self.finder = finder
        """Chooses the other tools for each chat, if there are too many to offer them all."""
        self.definitions = definitions(offered)
        self.size = sum(map(len, self.definitions))
        self.needs_record = any(tool.has_effect or tool.uses_account for tool in tools.values())
        """Whether a turn may have to be found again: for a retry, a yes or a sign-in code."""
        self._callable = {**tools, **{tool.name: tool for tool in (*offered, *helpers)}}

    @cached_property
    def signatures(self) -> dict[str, list[str]]:
        """The tools that other tools may call, with their parameters."""
        usable = (tool for tool in self.tools.values() if not tool.confirm)
        return {tool.name: list(tool.parameters.get("properties", ())) for tool in usable}

    @cached_property
    def reasons(self) -> OfferedTools:
        """Why each of the tools in every prompt is there."""
        by_reason: dict[str, list[str]] = {}
        for tool in self.offered:
            if tool.name not in self.tools:
                reason = "finds the others"
            else:
                reason = "in every prompt" if self.finder else "all tools fit"
            by_reason.setdefault(reason, []).append(tool.name)
        return OfferedTools(by_reason, len(self.tools.keys() - {t.name for t in self.offered}))

    def get(self, name: str) -> Tool | None:
        return self._callable.get(name)

    def resolve(self, name: str) -> Tool:
        """Find a call's tool, whether or not the prompt shows it."""
        if tool := self._callable.get(name):
            return tool
        for tool in self.tools.values():  # The model may know the name from before a sign-out.
            if tool.stands_for and name.startswith(tool.stands_for):
                return tool
        name, names = name[:80], list(self.tools)
        if len(names) > NAMES_IN_ERRORS:
            offered = [tool.name for tool in self.offered[-NAMES_IN_ERRORS:]]
            names = get_close_matches(name, names, cutoff=0.7) or offered
        advice = f"You can call: {', '.join(names)}." if names else "Answer without it."
        raise Refused(f'No tool is called "{name}". {advice}')
