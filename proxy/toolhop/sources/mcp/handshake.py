"""Connects the SDK's client over a transport and a protocol version that the server accepts."""

import sys
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any, Self
from urllib.parse import urlsplit

from mcp import Client, ConnectionClosedError, types
from mcp.client.oauth import AuthorizationRequiredError, UserAuth
from mcp.client.session import MessageHandlerFnT
from pydantic import ValidationError

from toolhop.config import McpServerConfig
from toolhop.sources.mcp import http, protocol
from toolhop.sources.mcp.stdio import ServerProcess
from toolhop.sources.mcp.unreadable import recover

Transport = AbstractAsyncContextManager[Any]


async def connect(
    stack: AsyncExitStack,
    config: McpServerConfig,
    process: ServerProcess,
    login: UserAuth | None,
    on_message: MessageHandlerFnT,
    on_close: Callable[[], None],
) -> Client:
    """Try each candidate in turn. If all fail, raise the error of the first."""
    errors: list[Exception] = []
    for transport, mode in _candidates(config, process, login):
        client = Client(
            _observed(transport, on_close),
            mode=mode,
            client_info=types.Implementation(name="toolhop", version=version("toolhop")),
            message_handler=on_message,
            middleware=[protocol.tolerate_flaws, protocol.guard_continuation],
            validate_tool_results=False,  # A model can use a result that breaks its output schema.
            input_required_max_rounds=sys.maxsize,  # The call's time limit ends them.
        )
        try:
            return await stack.enter_async_context(client)
        except Exception as error:
            errors.append(error)
            server_is_down = ConnectionClosedError | OSError | http.Unreachable
            if isinstance(protocol.first_cause(error), server_is_down):
                break
            if isinstance(protocol.first_cause(error), AuthorizationRequiredError):
                raise
    raise errors[0]


def _candidates(
    config: McpServerConfig, process: ServerProcess, login: UserAuth | None
) -> list[tuple[Transport, str]]:
    """The transports to try, likeliest first, each with the SDK's mode of version negotiation."""
    if config.command:  # Older servers ignore the probe that "auto" sends, or crash on it.
        return [(process.transport(), "legacy"), (process.transport(), "auto")]
    streamable = http.transport(config, sse=False, login=login), "auto"
    sse = http.transport(config, sse=True, login=login), "legacy"
    if config.type:
        return [sse if config.type == "sse" else streamable]
    named_sse = urlsplit(config.url or "").path.rstrip("/").endswith("/sse")
    return [sse, streamable] if named_sse else [streamable, sse]


@asynccontextmanager
async def _observed(transport: Transport, on_close: Callable[[], None]) -> AsyncIterator[Any]:
    async with transport as (incoming, outgoing):
        yield _IncomingMessages(incoming, on_close), outgoing


@dataclass
class _IncomingMessages:
    """Does what the SDK does not: reports the end of the stream, and recovers unread messages."""

    stream: Any
    on_close: Callable[[], None]

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> object:
        message = await anext(self.stream)
        return recover(message) if isinstance(message, ValidationError) else message

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.on_close()
        await self.stream.aclose()
