"""Tells an MCP client when its list of tools has changed.

Such a stream stays open for days, so it is a response's body, which is written after the request
has left the middleware. It does not count toward a key's limits, or keep an old `App` open.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import suppress

import msgspec
from aiohttp import web
from mcp import types
from mcp.shared.subscriptions import SUBSCRIPTION_ID_META_KEY

from toolhop.app import AppVersions
from toolhop.auth.people import Headers
from toolhop.errors import ApiError
from toolhop.server.answers import STREAM_HEADERS
from toolhop.server.context import RequestContext
from toolhop.server.tool_api.mcp_server import Subscription, listing
from toolhop.server.tool_api.scope import toolset_of

WORKERS_LAG_SECONDS = 1
"""Each worker reloads by itself, and the client may ask another one for the list."""


async def for_subscription(context: RequestContext, subscription: Subscription) -> web.Response:
    """Since 2026, the reply to `subscriptions/listen` is the stream."""
    meta = {SUBSCRIPTION_ID_META_KEY: subscription.id}
    granted = types.SubscriptionFilter(tools_list_changed=subscription.wants_tools or None)
    params = types.SubscriptionsAcknowledgedNotificationParams(notifications=granted, _meta=meta)
    opening = _frame(types.SubscriptionsAcknowledgedNotification(params=params))
    notice = _frame(types.ToolListChangedNotification(params=types.NotificationParams(_meta=meta)))
    return await _stream(context, opening, notice if subscription.wants_tools else None)


async def for_session(context: RequestContext) -> web.Response:
    """An older client reconnects without listing again, so it is told at once, just in case."""
    notice = _frame(types.ToolListChangedNotification())
    return await _stream(context, notice, notice)


def _frame(notification: types.ServerNotification) -> bytes:
    message = notification.model_dump(by_alias=True, exclude_none=True)
    return b"data: %b\n\n" % msgspec.json.encode({"jsonrpc": "2.0", **message})


async def _stream(context: RequestContext, opening: bytes, notice: bytes | None) -> web.Response:
    tools = listing(await toolset_of(context.app, context.caller))
    checks = _checks(context.versions, context.http.headers, tools)

    async def frames() -> AsyncIterator[bytes]:
        yield opening
        async for changed in checks:
            yield notice if changed and notice else b": ping\n\n"

    return web.Response(body=frames(), headers=context.headers | STREAM_HEADERS)


async def _checks(versions: AppVersions, headers: Headers, known: object) -> AsyncIterator[bool]:
    """At each change or heartbeat, yield whether the tools differ. End if the key is revoked."""
    while not versions.stopping:
        changed, config = versions.changed, versions.current.config
        try:
            caller = await versions.current.access.identify(headers)
        except ApiError:
            return
        tools = listing(await toolset_of(versions.current, caller))
        yield tools is not known and tools != known  # The first spares a walk through the list.
        known = tools
        with suppress(TimeoutError):
            async with asyncio.timeout(config.limits.heartbeat_seconds):
                await changed.wait()
            await asyncio.sleep(WORKERS_LAG_SECONDS if config.workers > 1 else 0)
