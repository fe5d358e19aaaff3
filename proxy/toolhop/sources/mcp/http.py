"""The HTTP client under the SDK's streamable HTTP and SSE transports.

It sends with aiohttp, which takes less CPU than httpx2. Its errors tell whether a failed request
can have run, while the SDK reports most HTTP failures as if the server had sent a JSON-RPC error.
"""

import asyncio
import re
import urllib.request
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from contextvars import ContextVar
from typing import Any

import aiohttp
import anyio
import httpx2
import msgspec
from mcp.client.oauth import ClientCredentialsAuth, OAuthError, UserAuth
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from yarl import URL

from toolhop.config import McpServerConfig
from toolhop.sources.mcp.oversized import END_BYTES, MAX_MESSAGE_BYTES, TOO_LARGE, error_in_place_of
from toolhop.surrogates import repair_json

CONNECT_SECONDS = 10
KEEP_ALIVE_SECONDS = 4  # uvicorn and Node close an idle socket after five, so we close it first.
END_SESSION_SECONDS = 1
DRAIN_SECONDS = 0.25
JSON, EVENTS = "application/json", "text/event-stream"
EVENT_END = re.compile(rb"\n\r?\n|\r\r")
LINE_START = re.compile(rb"(?:^|[\r\n])(?:data:|(?:event|id|retry|):[^\r\n]*)")
"""What in an event is not its data."""

abort_signal: ContextVar[asyncio.Future[None] | None] = ContextVar("abort_signal", default=None)
"""Resolving this closes the current call's HTTP requests. Before protocol 2026, the SDK leaves
those of a cancelled call open for as long as the server does, which can be forever."""


class RequestFailed(OAuthError):
    """Extends `OAuthError`, the SDK's only public error that fails a call but not its session."""


class Unreachable(RequestFailed):
    """No connection was made, so nothing was sent."""


class StatusError(RequestFailed):
    def __init__(self, status: int, in_session: bool) -> None:
        super().__init__(f"HTTP {status} {httpx2.codes.get_reason_phrase(status)}".strip())
        self.status = status
        # The specification says 404. Servers built on the TypeScript SDK's example say 400.
        self.session_lost = in_session and status in (400, 404, 410)


@asynccontextmanager
async def transport(
    config: McpServerConfig, sse: bool, login: UserAuth | None
) -> AsyncIterator[Any]:
    url, client = config.url or "", _Client(config, sse, login)
    try:
        async with (
            sse_client(url, httpx_client_factory=lambda *_, **__: client, max_sse_event_size=None)
            if sse
            else streamable_http_client(
                url, http_client=client, max_sse_event_size=None, keep_open_on_network_error=True
            )
        ) as streams:
            yield streams
    finally:
        with anyio.CancelScope(shield=True):
            await client.aclose()


class _Client(httpx2.AsyncClient):
    """Raises for each response that holds no JSON-RPC reply, once OAuth has had its retry."""

    def __init__(self, config: McpServerConfig, sse: bool, login: UserAuth | None) -> None:
        url, oauth = config.url or "", config.oauth
        auth: httpx2.Auth | None = login if config.login else None
        if oauth and not config.login:
            auth = ClientCredentialsAuth(url, **oauth.model_dump())
        headers = httpx2.Headers({"user-agent": "toolhop"})
        headers.update({name: value.strip() for name, value in config.headers.items()})
        super().__init__(headers=headers, auth=auth, transport=_Aiohttp(URL(url)), trust_env=False)
        self._sse = sse
        self._login_if_asked = login if config.shares_login else None
        """An entry without `login` reads the store only once its server has asked for a token."""

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        is_anonymous = self.auth is None
        response = await super().send(request, **options)
        if response.status_code == 401 and is_anonymous and self._login_if_asked:
            await response.aclose()
            self.auth = self._login_if_asked
            response = await super().send(request, **options)
        if (self._sse or request.method == "POST") and (error := self._error(request, response)):
            await response.aclose()
            raise error
        return response

    def _error(self, request: httpx2.Request, response: httpx2.Response) -> RequestFailed | None:
        status, kind = response.status_code, response.headers.get("content-type", "").lower()
        method = request.headers.get("mcp-method")  # Sent only since protocol 2026.
        if method == "server/discover":  # The SDK handles each way in which old servers refuse it.
            return None
        if method and kind.startswith(JSON) and status in (400, 404):  # A JSON-RPC error.
            return None
        if status >= 400:
            return StatusError(status, self._sse or "mcp-session-id" in request.headers)
        if self._sse or status >= 300 or (status != 202 and kind.startswith((JSON, EVENTS))):
            return None
        needs_reply = {"id", "method"} <= msgspec.json.decode(request.content).keys()
        reason = f"it sent {kind or 'nothing'} with HTTP {status}, instead of a JSON-RPC reply"
        return RequestFailed(reason) if needs_reply else None


class _Aiohttp(httpx2.AsyncBaseTransport):
    """Sends httpx2's requests through one aiohttp connection pool."""

    def __init__(self, url: URL) -> None:
        direct = urllib.request.proxy_bypass(url.host or "")
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=KEEP_ALIVE_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(connect=CONNECT_SECONDS),
            proxy=None if direct else urllib.request.getproxies().get(url.scheme),
        )

    async def aclose(self) -> None:
        await self._session.close()

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        abort = abort_signal.get() or asyncio.Future()
        seconds = END_SESSION_SECONDS if request.method == "DELETE" else None
        try:
            with anyio.move_on_after(seconds) as wait:
                abort.add_done_callback(lambda _: wait.cancel())
                response = await self._session.request(
                    request.method,
                    URL(str(request.url), encoded=True).with_user(None),
                    headers=[h for h in request.headers.multi_items() if h[0] != "accept-encoding"],
                    data=await request.aread() or None,
                    allow_redirects=False,
                )
            if wait.cancelled_caught:
                raise TimeoutError
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            cause = getattr(error, "os_error", error)
            reason = "connection refused" if isinstance(cause, ConnectionRefusedError) else cause
            reason = "timed out" if isinstance(cause, TimeoutError) else reason
            host = request.url.netloc.decode()
            raise Unreachable(f"cannot connect to {host}: {reason}") from None
        except (aiohttp.ClientError, OSError) as error:
            # Only the class is named, since the message can hold the URL and its secrets.
            raise RequestFailed(f"the request broke off ({type(error).__name__})") from None
        abort.add_done_callback(lambda _: response.close())
        headers = [pair for pair in response.raw_headers if pair[0].lower() != b"content-encoding"]
        return httpx2.Response(response.status, headers=headers, stream=_Body(response))


class _Body(httpx2.AsyncByteStream):
    """A response's body, with each message limited in size and its surrogates repaired."""

    def __init__(self, response: aiohttp.ClientResponse) -> None:
        self._response = response

    async def __aiter__(self) -> AsyncIterator[bytes]:
        """Yield an event stream in whole events, and any other body whole."""
        held, is_stream = bytearray(), self._response.content_type == EVENTS
        try:
            while chunk := await self._response.content.readany():
                start = max(len(held) - 2, 0)  # An event's end can straddle two chunks.
                held += chunk
                if len(held) > MAX_MESSAGE_BYTES:
                    if not is_stream:  # A stream may carry other calls' replies, so it goes on.
                        raise RequestFailed(TOO_LARGE)
                    held, start = await self._replace_oversized(held, start), 0
                if is_stream and (ends := [end.end() for end in EVENT_END.finditer(held, start)]):
                    yield repair_json(bytes(held[: ends[-1]]))
                    del held[: ends[-1]]
            yield repair_json(bytes(held))
        except (aiohttp.ClientError, OSError) as error:
            raise RequestFailed(f"the reply broke off ({type(error).__name__})") from None

    async def _replace_oversized(self, held: bytearray, searched: int) -> bytearray:
        """Read past the rest of an event. Return one in its place, and what came after it."""
        start = bytes(held[:END_BYTES])
        while not (event_end := EVENT_END.search(held, searched)):
            if not (chunk := await self._response.content.readany()):
                raise RequestFailed(TOO_LARGE)
            held, searched = held[-END_BYTES:] + chunk, 0
        end = bytes(held[: event_end.start()][-END_BYTES:])
        error = error_in_place_of(LINE_START.sub(b"", start), LINE_START.sub(b"", end))
        return (
            bytearray(error and b"event: message\ndata: %b\n\n" % error) + held[event_end.end() :]
        )

    async def aclose(self) -> None:
        # The SDK stops reading at the result. Waiting for the stream's end keeps the socket usable.
        try:
            if not (self._response.closed or self._response.content.exception()):
                with suppress(aiohttp.ClientError, OSError):
                    async with asyncio.timeout(DRAIN_SECONDS):
                        await self._response.content.wait_eof()
        finally:
            self._response.close()
