"""A server object of the MCP SDK or FastMCP, which its own library's client calls in memory.

The listing and the results go to toolhop's server as they are. It reads them like any MCP server's.
"""

import asyncio
import json
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, nullcontext, suppress
from importlib import import_module
from types import ModuleType
from typing import Any, NamedTuple

from toolhop.api import MARK, ToolResult
from toolhop.catalog.progress import steps_to
from toolhop.catalog.tool import OutcomeUnknown
from toolhop.errors import SetupError
from toolhop.json_data import Json
from toolhop.sources.python.frameworks.found import FoundTools, imported_classes, listed
from toolhop.sources.python.functions import Description
from toolhop.sources.python.signature import AnyFunction

HAS = "has an MCP server"
FASTMCP = "fastmcp.server.server.FastMCP"
SDK = "mcp.server.mcpserver.MCPServer", "mcp.server.fastmcp.FastMCP", "mcp.server.lowlevel.Server"
MAIN_NAMES = "mcp", "server", "app"
"""The variables in which `mcp run` and `fastmcp run` look for a file's server."""

_sessions: set[asyncio.Task[None]] = set()
_closing = asyncio.Event()


class _Client(NamedTuple):
    session: Any
    call: Callable[..., Awaitable[Any]]
    progress_keyword: str = "progress_callback"


def find(module: ModuleType) -> dict[str, Any]:
    kinds = imported_classes(FASTMCP, *SDK)
    return {name: value for name, value in vars(module).items() if isinstance(value, kinds)}


def marked_functions(module: ModuleType) -> list[AnyFunction]:
    """What `toolhop.tool` marks beneath FastMCP 2's decorator, which hides the function."""
    kinds = imported_classes("fastmcp.tools.FunctionTool")
    tools: list[Any] = [value for value in vars(module).values() if isinstance(value, kinds)]
    return [tool.fn for tool in tools if hasattr(tool.fn, MARK)]


async def offer(module: ModuleType, found: dict[str, Any], settings: Json) -> FoundTools:
    name = next((name for name in MAIN_NAMES if name in found), next(iter(found)))
    server = found[name]
    others = [other for other in found if found[other] is not server]
    if others and name not in MAIN_NAMES:
        problem = f"{module.__file__} has several MCP servers: {listed(found)}."
        raise SetupError(f"{problem} Call the main one `mcp`.")
    client = await _open(server)
    instructions = str(getattr(server, "instructions", None) or "")
    entries = await _all(client.session.list_tools, "tools")
    result = FoundTools([McpTool(client, entry, instructions) for entry in entries])
    if others:
        result.notes.append(f"Offered only where `{name}` mounts them: {listed(others)}.")
    for kind in "resources", "resource_templates", "prompts":
        with suppress(Exception):  # A server that has none may not know the request.
            if items := await _all(getattr(client.session, f"list_{kind}"), kind):
                names = listed(item["name"] for item in items)
                result.notes.append(f"Its {kind.replace('_', ' ')} are not offered: {names}.")
    if getattr(vars(server).get("settings", server), "auth", None):
        result.notes.append("Its `auth` does not apply. toolhop's keys decide who may call it.")
    return result


class McpTool:
    def __init__(self, client: _Client, entry: Json, instructions: str) -> None:
        self._client = client
        self.description = Description(
            entry["name"],
            "",
            {},
            is_async=True,
            takes_context=True,
            mcp_entry=entry,
            instructions=instructions,
        )

    def validate(self, arguments: Json) -> Json:
        return arguments

    async def invoke(self, values: Json, context: Any) -> ToolResult:
        progress = {self._client.progress_keyword: steps_to(context.progress)}
        try:
            result = await self._client.call(self.description.name, values, **progress)
        except Exception as error:
            raise OutcomeUnknown(f"Its MCP server failed: {error}") from error
        return ToolResult("", json=json.dumps(_as_sent(result)))


async def close_sessions(seconds: float) -> None:
    """Let the servers' lifespans clean up, which they may not do if their tasks are cancelled."""
    _closing.set()
    if _sessions:
        await asyncio.wait(_sessions, timeout=seconds)


async def _open(server: Any) -> _Client:
    """Hold a session, and with it the server's lifespan, until `close_sessions`."""
    opened: asyncio.Future[_Client] = asyncio.get_running_loop().create_future()

    async def hold() -> None:
        async with _connect(server) as client:
            opened.set_result(client)
            await _closing.wait()

    _sessions.add(session := asyncio.create_task(hold()))
    either: list[asyncio.Future[Any]] = [opened, session]
    await asyncio.wait(either, return_when="FIRST_COMPLETED")
    if session.done():
        session.result()
    return opened.result()


@asynccontextmanager
async def _connect(server: Any) -> AsyncIterator[_Client]:
    if isinstance(server, imported_classes(FASTMCP)):
        # The client of version 2 would end the lifespan by cancelling it.
        lifespan = getattr(server, "_lifespan_manager", nullcontext)
        async with lifespan(), import_module("fastmcp").Client(server) as client:
            yield _Client(client, client.call_tool_mcp, "progress_handler")
    elif hasattr(sdk := import_module("mcp"), "Client"):
        async with sdk.Client(server) as client:
            yield _Client(client, client.call_tool)
    else:  # Version 1 of the SDK, whose own helper cancels the server in place of closing it.
        server = getattr(server, "_mcp_server", server)
        streams = import_module("mcp.shared.memory").create_client_server_memory_streams()
        async with streams as ((read, write), its_ends), asyncio.TaskGroup() as tasks:
            tasks.create_task(server.run(*its_ends, server.create_initialization_options()))
            async with write, sdk.ClientSession(read, write) as session:
                await session.initialize()
                yield _Client(session, session.call_tool)


async def _all(list_page: Callable[..., Awaitable[Any]], kind: str) -> list[Json]:
    page = await list_page()
    if isinstance(page, list):  # FastMCP's client turns the pages itself.
        return [*map(_as_sent, page)]
    key = "resourceTemplates" if kind == "resource_templates" else kind
    items, cursors = [], {None}
    while True:
        sent = _as_sent(page)
        items += sent[key]
        if (cursor := sent.get("nextCursor")) in cursors:
            return items
        cursors.add(cursor)
        page = await list_page(cursor=cursor)


def _as_sent(model: Any) -> Json:
    sent: Json = model.model_dump(mode="json", by_alias=True, exclude_none=True)
    return sent
