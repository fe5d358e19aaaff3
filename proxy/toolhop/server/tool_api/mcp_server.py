"""One caller's tools, as an MCP server."""

from collections.abc import Callable
from typing import Any, NamedTuple

import msgspec
from mcp import MCPError, types
from mcp.server import NotificationOptions, Server, ServerRequestContext
from mcp.server.models import InitializationOptions
from mcp.shared.subscriptions import SUBSCRIPTION_ID_META_KEY

from toolhop.catalog.call import Call
from toolhop.catalog.results import characters_in
from toolhop.catalog.tool import Tool
from toolhop.catalog.toolset import Toolset
from toolhop.json_data import Json
from toolhop.offload import offload
from toolhop.server.context import RequestContext
from toolhop.server.tool_api.mcp_cancelling import cancellable
from toolhop.server.tool_api.mcp_progress import ProgressStream
from toolhop.server.tool_api.mcp_results import call_result
from toolhop.server.tool_api.scope import once_per_toolset, own_version, scope_of


class _RequiredShape(msgspec.Struct):
    """What MCP clients demand of a schema. One that differs makes them reject the whole list."""

    dialect: str = msgspec.field(default="", name="$schema")
    properties: dict[str, Json] = {}
    required: list[str] = []


class Subscription(NamedTuple):
    id: int | str | None
    wants_tools: bool


class _Server(Server[Any]):
    def create_initialization_options(self, *_: Any, **__: Any) -> InitializationOptions:
        """Without sessions of its own, the SDK would promise older clients no notices."""
        return super().create_initialization_options(NotificationOptions(tools_changed=True))


async def make_server(
    context: RequestContext, progress: ProgressStream, subscribed: Callable[[Subscription], None]
) -> Server[Any]:
    scope = await scope_of(context, "mcp")
    tools = scope.toolset.tools

    async def list_tools(_: object, __: object) -> types.ListToolsResult:
        return listing(scope.toolset)

    async def call_tool(
        request: ServerRequestContext[Any], call: types.CallToolRequestParams
    ) -> types.CallToolResult:
        progress.token = (request.meta or {}).get("progress_token")
        with cancellable(context, request.request_id):
            ours = context.upload.keep_for(
                Call(scope, call.name, call.arguments or {}, supervisor=progress)
            )
            outcome = await context.app.runner.run(ours)
        if call.name not in tools:
            raise MCPError(types.INVALID_PARAMS, outcome.result.text.removeprefix("Error: "))
        details = outcome, context.base_url(), request.protocol_version, progress.reports > 0
        return await offload(context.caller, characters_in(outcome.result), call_result, *details)

    async def listen(
        request: ServerRequestContext[Any], asked: types.SubscriptionsListenRequestParams
    ) -> types.SubscriptionsListenResult:
        subscribed(Subscription(request.request_id, bool(asked.notifications.tools_list_changed)))
        return types.SubscriptionsListenResult(_meta={SUBSCRIPTION_ID_META_KEY: request.request_id})

    return _Server(
        "toolhop",
        version=own_version(),
        instructions=_instructions(scope.toolset),
        on_list_tools=list_tools,
        on_call_tool=call_tool,
        on_subscriptions_listen=listen,
        # Without this, the SDK lists every tool before each call.
        get_tool_input_schema=lambda name: _schema(tools[name]) if name in tools else None,
    )


@once_per_toolset
def listing(toolset: Toolset) -> types.ListToolsResult:
    return types.ListToolsResult(tools=[_tool(tool) for tool in toolset.tools.values()])


@once_per_toolset
def _instructions(toolset: Toolset) -> str | None:
    """Pass on those of each MCP server of which the caller may use a tool."""
    texts = {t.source: t.instructions for t in toolset.tools.values() if t.instructions}
    return "\n\n".join(f"Tools of {name}:\n{text}" for name, text in texts.items()) or None


def _tool(tool: Tool) -> types.Tool:
    # Clients ask their user before a destructive tool, but not if it is also read-only. They take
    # a missing `destructiveHint` for true.
    hints = types.ToolAnnotations(
        read_only_hint=tool.read_only and not tool.confirm, destructive_hint=tool.confirm
    )
    return types.Tool(
        name=tool.name, description=tool.description, input_schema=_schema(tool), annotations=hints
    )


def _schema(tool: Tool) -> Json:
    try:
        msgspec.convert(tool.schema, _RequiredShape)
    except msgspec.ValidationError:
        return tool.parameters
    return tool.schema | {"type": "object"}
