"""Cancellation for protocols before 2026, whose clients send a message and do not hang up.

The message names a request id, and every client counts from the same number. So each gets a session
id, which tells them apart and stands for no state. Only the replica that runs a call can stop it.
"""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager

import anyio
import msgspec
from mcp import MCPError
from mcp.server.streamable_http import MCP_SESSION_ID_HEADER, REQUEST_CANCELLED

from toolhop.server.context import RequestContext

Id = int | str | None

_running: dict[tuple[tuple[str, str], str, Id], anyio.CancelScope] = {}


class _Params(msgspec.Struct, frozen=True, rename="camel"):
    request_id: Id = None


class _Message(msgspec.Struct):
    method: str
    params: _Params = _Params()


def notice(context: RequestContext, body: bytes) -> None:
    """Act on a message that opens a session or cancels a call."""
    try:
        message = msgspec.json.decode(body, type=_Message)
    except (ValueError, RecursionError):
        return  # The SDK words the error.
    if message.method == "initialize":
        context.headers[MCP_SESSION_ID_HEADER] = secrets.token_hex(16)
    elif message.method == "notifications/cancelled" and (
        scope := _running.get(_key(context, message.params.request_id))
    ):
        scope.cancel()


@contextmanager
def cancellable(context: RequestContext, request_id: Id) -> Iterator[None]:
    key = _key(context, request_id)
    with anyio.CancelScope() as scope:
        if context.http.headers.get(MCP_SESSION_ID_HEADER):
            _running[key] = scope
        try:
            yield
        finally:
            _running.pop(key, None)
    if scope.cancelled_caught:
        raise MCPError(REQUEST_CANCELLED, "The call was cancelled.")


def _key(context: RequestContext, request_id: Id) -> tuple[tuple[str, str], str, Id]:
    session = context.http.headers.get(MCP_SESSION_ID_HEADER, "")
    return context.caller.account, session, request_id
