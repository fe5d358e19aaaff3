"""The tools that one kind of request may use, and how they are put to the model."""

from collections.abc import Callable, Mapping, Sequence
from difflib import get_close_matches
from functools import cached_property
from typing import Any

import msgspec

from toolhop.api import ToolError
from toolhop.catalog.arguments import mend_values, read_arguments
from toolhop.catalog.helpers import CALL_TOOL
from toolhop.catalog.tool import Tool
from toolhop.json_data import Json
from toolhop.tokens import tokens_in

NAMES_IN_ERRORS = 12


class UnknownTool(ToolError):
    """No tool of that name exists, as far as this caller may know."""


class Invocation(msgspec.Struct, frozen=True):
    """A call whose tool is permitted and whose arguments are valid."""

    tool: Tool
    arguments: Json
    validated: Any


def definition(tool: Tool) -> msgspec.Raw:
    function = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
    return msgspec.Raw(msgspec.json.encode({"type": "function", "function": function}))


def estimate_tokens(tools: Sequence[Tool]) -> int:
    return tokens_in(sum(len(definition(tool)) for tool in tools))


class Toolset:
    """Made once per combination of permissions, so that its bytes never vary."""

    def __init__(
        self,
        tools: Mapping[str, Tool],
        offered: Sequence[Tool],
        permits: Callable[[str, str], bool],
    ) -> None:
        self.tools = tools
        """What the caller may use, without toolhop's helper tools."""
        self.offered = offered
        """What the prompt holds."""
        self.permits = permits
        """Whether a source's tool is allowed, even while that source is down."""
        self.definitions = [definition(tool) for tool in offered]
        self.size = sum(map(len, self.definitions))
        self.has_effects = any(tool.confirm or not tool.read_only for tool in tools.values())
        self._callable = {**tools, **{tool.name: tool for tool in offered}}

    @cached_property
    def signatures(self) -> dict[str, list[str]]:
        """The tools that other tools may call, with their parameters."""
        usable = (tool for tool in self.tools.values() if not tool.confirm)
        return {tool.name: list(tool.parameters.get("properties", ())) for tool in usable}

    def get(self, name: str) -> Tool | None:
        return self._callable.get(name)

    def resolve(self, name: str, arguments: Json) -> Invocation:
        """Check a call. A call through the search pair becomes that of its inner tool."""
        tool = self._callable.get(name)
        if tool is CALL_TOOL:
            outer = CALL_TOOL.validate(arguments)
            name, arguments = outer["name"], outer.get("arguments") or {}
            if isinstance(arguments, str):
                arguments, _ = read_arguments(arguments)
            tool = self.tools.get(name)
        if tool is None:
            raise UnknownTool(self._explain_unknown(name))
        try:
            return Invocation(tool, arguments, tool.validate(arguments))
        except ToolError:
            mended = mend_values(arguments, tool.parameters)
            if mended == arguments:
                raise
        return Invocation(tool, mended, tool.validate(mended))

    def _explain_unknown(self, name: str) -> str:
        name = name[:80]
        names = [tool.name for tool in self.offered]
        if len(self.tools) > NAMES_IN_ERRORS:
            names = get_close_matches(name, self.tools, cutoff=0.7) or names[-NAMES_IN_ERRORS:]
        advice = f"You can call: {', '.join(names)}." if names else "Answer without it."
        return f'No tool is called "{name}". {advice}'
