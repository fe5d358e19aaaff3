"""toolhop's own tools, such as the one that searches for others."""

from collections.abc import Awaitable, Callable, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, cast

from toolhop.api import Context, ToolResult
from toolhop.catalog.tool import Tool
from toolhop.catalog.validation import validator
from toolhop.json_data import Json

if TYPE_CHECKING:
    from toolhop.catalog.context import CallContext

HELPER_SOURCE = "toolhop"
SEARCH_TOOL = f"{HELPER_SOURCE}_search_tools"
SOURCES_NAMED = 20


def helper(
    name: str,
    description: str,
    invoke: Callable[[Any, Context], Awaitable[ToolResult]],
    properties: Json,
) -> Tool:
    """The model is asked for all `properties`."""
    schema = {"type": "object", "properties": properties, "required": list(properties)}
    check = cache(lambda: validator(schema))
    return Tool(
        name=f"{HELPER_SOURCE}_{name}",
        source=HELPER_SOURCE,
        description=description,
        parameters=schema,
        schema=schema,
        validate=lambda arguments: check()(arguments),
        invoke=invoke,
        read_only=True,
    )


def search_tool(search: Callable[[str], Sequence[str]], sources: Sequence[str]) -> Tool:
    """`search` returns names. The loop reads the call's record, and adds them to the prompt."""

    async def invoke(arguments: Json, context: Context) -> ToolResult:
        allowed = cast("CallContext", context).scope.toolset.tools  # A reload may have cut it.
        if not (found := [name for name in search(arguments["query"]) if name in allowed]):
            return ToolResult("No tool matches. Search with other words, or answer without.")
        return ToolResult(f"You can now call: {', '.join(found)}")

    named = ", ".join(sources[:SOURCES_NAMED])
    description = f"Find more tools ({named}), if none here fits the task."
    query = {"type": "string", "description": "What the tool should do, in English"}
    return helper("search_tools", description, invoke, {"query": query})
