"""`/mcp`: hands one message to the SDK's streamable HTTP transport.

Each request gets a server of its own, which lives in the request's task. So any replica can answer,
a hang-up cancels a read-only call, and no server outlives a reload.
"""

import asyncio
from collections.abc import MutableMapping
from typing import Any, cast

from aiohttp import web
from mcp.server import Server
from mcp.server.streamable_http import MCP_SESSION_ID_HEADER
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.server.transport_security import TransportSecuritySettings

from toolhop.errors import ApiError
from toolhop.server.body_size import TOOL_CALL
from toolhop.server.context import RequestContext
from toolhop.server.tool_api import mcp_cancelling, mcp_notices
from toolhop.server.tool_api.mcp_progress import ProgressStream
from toolhop.server.tool_api.mcp_server import Subscription, make_server

Message = MutableMapping[str, Any]

_CHECKED_BY_MIDDLEWARE = TransportSecuritySettings(enable_dns_rebinding_protection=False)


async def serve(context: RequestContext) -> web.StreamResponse:
    if context.http.method == "GET":
        # A client of the SSE transport begins with a GET, and would wait on this stream for good.
        if MCP_SESSION_ID_HEADER not in context.http.headers:
            message = "/mcp speaks streamable HTTP, which begins with a POST."
            raise ApiError(405, message, code="bad_method", headers={"Allow": "POST"})
        return await mcp_notices.for_session(context)
    body = await context.body(TOOL_CALL)
    mcp_cancelling.notice(context, body)
    subscriptions: list[Subscription] = []
    progress = ProgressStream(context)
    try:
        reply = await _exchange(
            context, body, await make_server(context, progress, subscriptions.append)
        )
    finally:
        progress.stop()
    if progress.reports:
        return await progress.end_with(cast(bytes, reply.body))
    return await mcp_notices.for_subscription(context, subscriptions[0]) if subscriptions else reply


async def _exchange(context: RequestContext, body: bytes, server: Server[Any]) -> web.Response:
    manager = StreamableHTTPSessionManager(
        server,
        stateless=True,
        json_response=True,  # The SDK's own client refuses an event of more than 1 MiB.
        security_settings=_CHECKED_BY_MIDDLEWARE,
        max_request_body_size=len(body) + 1,
    )
    response = web.Response(headers=context.headers)
    unread = [body]
    parts: list[bytes] = []

    async def receive() -> Message:
        if not unread:
            await asyncio.Future()  # All that can follow is a hang-up, which cancels this task.
        return {"type": "http.request", "body": unread.pop()}

    async def send(message: Message) -> None:
        if message["type"] == "http.response.start":
            response.set_status(message["status"])
            response.headers.update({k.decode(): v.decode() for k, v in message["headers"]})
        parts.append(message.get("body", b""))

    async with manager.run():
        await manager.handle_request(_asgi_scope(context.http), receive, send)
    response.body = b"".join(parts)
    return response


def _asgi_scope(http: web.Request) -> Message:
    headers = [(name.lower(), value) for name, value in http.raw_headers]
    return {"type": "http", "method": http.method, "path": http.path, "headers": headers}
