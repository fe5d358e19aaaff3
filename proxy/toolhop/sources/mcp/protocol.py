"""The requests that toolhop makes through the SDK's client, and the meaning of their errors."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from contextvars import ContextVar
from typing import Any

from mcp import Client, ConnectionClosedError, MCPError, types
from mcp.client.oauth import AuthorizationRequiredError
from mcp.types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import ValidationError

from toolhop.catalog.progress import StepsCallback
from toolhop.json_data import Json
from toolhop.sources.mcp.http import StatusError
from toolhop.sources.mcp.results import normalize_result

MAX_PAGES = 1000
MAX_TOOLS = 10_000
CLOSED = "the connection closed"

_page_as_sent: ContextVar[list[Json]] = ContextVar("page_as_sent")
"""The tools in the current task's latest `tools/list` reply, before the SDK validated it."""
on_progress: ContextVar[StepsCallback | None] = ContextVar("on_progress", default=None)
"""Takes the progress notifications for the current task's call."""


class InputNeeded(Exception):
    """The server wants an answer from the user or from a model, and toolhop can ask neither."""


class _ResultOrTask(types.CallToolResult):
    task: Json | None = None


async def guard_continuation(request: Any, call_next: Callable[[Any], Awaitable[Json]]) -> Json:
    """SDK middleware. A server may reply with a state alone, which the SDK sends back to go on."""
    if request.method != "tools/call":
        return await call_next(request)
    try:
        result = await call_next(request)
    except Exception as error:
        if request.params.get("requestState") is None or type(error) is MCPError:
            raise
        # The call has started, so it must not be taken for one that can be sent afresh.
        raise ConnectionClosedError(types.CONNECTION_CLOSED, "it could not be continued") from error
    unfinished = result.get("resultType") == "input_required"
    if unfinished and (result.get("inputRequests") or result.get("requestState") is None):
        raise InputNeeded
    return result


async def tolerate_flaws(request: Any, call_next: Callable[[Any], Awaitable[Json]]) -> Json:
    """SDK middleware. Without it, one invalid tool or content block fails the whole reply."""
    result = await call_next(request)
    if request.method in ("tools/call", "tasks/result"):
        return result if result.get("resultType") == "input_required" else normalize_result(result)
    if request.method != "tools/list":
        return result
    listed, cursor = result.get("tools"), result.get("nextCursor")
    tools = [tool for tool in listed if isinstance(tool, dict)] if isinstance(listed, list) else []
    _page_as_sent.set(tools)
    # The SDK needs the schemas only since 2026, to learn which arguments to repeat in headers.
    for_sdk = [
        {"name": tool["name"], "inputSchema": tool["inputSchema"] | {"type": "object"}}
        for tool in (tools if request.context.protocol_version in MODERN_PROTOCOL_VERSIONS else ())
        if isinstance(tool.get("name"), str) and isinstance(tool.get("inputSchema"), dict)
    ]
    next_cursor = str(cursor) if type(cursor) in (str, int) else None  # Even "" is a cursor.
    page = types.ListToolsResult(tools=[], next_cursor=next_cursor)
    return page.model_dump(by_alias=True, exclude_none=True) | {"tools": for_sdk}


async def list_tools(client: Client) -> list[Json]:
    """Some servers mean an empty cursor as the end. Sent back, it is refused or starts again."""
    tools: list[Json] = []
    cursors: list[str | None] = [None]
    while len(cursors) <= MAX_PAGES and len(tools) <= MAX_TOOLS:
        try:
            page = await client.list_tools(cursor=cursors[-1])
        except (MCPError, StatusError) as error:
            if cursors[-1] == "" and type(error) in (MCPError, StatusError):  # The server replied.
                return tools
            unknown = isinstance(error, MCPError) and error.code == types.METHOD_NOT_FOUND
            if unknown and not client.server_capabilities.tools:
                return tools
            raise
        listed = _page_as_sent.get()
        if cursors[-1] == "" and listed and _names(listed) <= _names(tools):
            return tools
        tools += listed
        if page.next_cursor in cursors:
            return tools[:MAX_TOOLS]
        cursors.append(page.next_cursor)
    raise ValueError(f"its tool list runs past {MAX_TOOLS} tools or {MAX_PAGES} pages")


def _names(tools: list[Json]) -> set[str]:
    return {str(tool.get("name")) for tool in tools}


async def call_tool(client: Client, params: types.CallToolRequestParams) -> types.CallToolResult:
    progress = on_progress.get()
    if params.task is None:
        return await client.call_tool(params.name, params.arguments, progress_callback=progress)
    # `Client.call_tool` cannot start a task, and some tools run only as one.
    result = await client.session.send_request(
        types.CallToolRequest(params=params), _ResultOrTask, progress_callback=progress
    )
    if result.task is None:
        return result
    try:
        task = types.GetTaskPayloadRequestParams(task_id=result.task["taskId"])
        request = types.GetTaskPayloadRequest(params=task)
        return await client.session.send_request(request, types.CallToolResult)
    except Exception as error:  # The call has started, so any failure leaves its outcome unknown.
        raise ConnectionClosedError(types.CONNECTION_CLOSED, "its task was lost") from error


async def ping(client: Client) -> Exception | None:
    """Return why no reply came, or None. Even an error reply shows that the server is alive."""
    try:
        with suppress(ValidationError):
            await client.session.send_ping()
    except Exception as error:
        return None if type(error) is MCPError else error
    return None


def describe(error: BaseException) -> str:
    """Say why a session or a request failed, as part of a sentence."""
    match error := first_cause(error):
        case ConnectionClosedError():
            return CLOSED
        case MCPError(code=types.PARSE_ERROR):
            return "its reply is not valid JSON-RPC"
        case AuthorizationRequiredError(reason="insufficient_scope"):
            return "it asks for more permissions than its sign-in has"
        case AuthorizationRequiredError():
            return "it asks for a sign-in (HTTP 401)"
        case TimeoutError():
            return "it did not answer in time"
    return str(error) or type(error).__name__


def first_cause(error: BaseException) -> BaseException:
    return first_cause(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error
