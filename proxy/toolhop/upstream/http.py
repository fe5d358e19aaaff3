"""HTTP to one model server."""

import asyncio
from typing import Any

import aiohttp
import msgspec
from yarl import URL

from toolhop.config import UpstreamConfig
from toolhop.errors import UpstreamDown, UpstreamError
from toolhop.json_data import Json
from toolhop.telemetry.otel import trace_headers
from toolhop.upstream.bodies import OllamaBody, WholeBody, open_body
from toolhop.upstream.failures import failure
from toolhop.upstream.kinds import ServerKind
from toolhop.upstream.ollama import to_ollama

CONNECT_SECONDS = 10
FETCH_SECONDS = 5
LOAD_SECONDS = 600
"""For a request that may have to wait until a model is loaded."""
IDLE_SECONDS = 2  # Less than the five after which llama-server drops a connection.
NO_LOADING = {"autoload": "false"}
"""The query that keeps llama-server's router from loading a model for a request."""


class UpstreamHttp:
    """Holds the connections to one model server, and translates their failures."""

    def __init__(self, config: UpstreamConfig) -> None:
        self.point_at(config.url)
        self.also_tried: list[str] = []
        """The other default addresses, while no server has been found at any."""
        self._authorization = f"Bearer {config.api_key}" if config.api_key else None
        self._pooled = _session(keepalive_timeout=IDLE_SECONDS)
        self._fresh = _session(force_close=True)

    def point_at(self, url: str) -> None:
        self.base = URL(url)
        self.root = self.base.parent if self.base.name == "v1" else self.base
        self.name = str(self.base.with_user(None).with_query(None))
        self._chat = self.base / "chat/completions"

    async def complete(
        self, request: Json, kind: ServerKind, authorization: str | None
    ) -> WholeBody:
        url, stream = self._chat, request["stream"]
        if kind.uses_ollama_api:
            url, request = self.root / "api/chat", to_ollama(request)
        body = msgspec.json.encode(request)
        response = await self.send("POST", url, body, authorization, last=stream)
        if response.status != 200:
            raise await self._failure(response)
        return (OllamaBody if kind.uses_ollama_api else open_body)(response, stream)

    async def fill_cache(
        self, task: str, request: Json, authorization: str | None, seconds: float
    ) -> Any:
        """Have llama-server read a prompt. A header tells proxies on the way what it is for."""
        body = {**request, "max_tokens": 1, "cache_prompt": True}
        url = self._chat if "messages" in request else self.root / "completion"
        return await self.fetch(url.update_query(NO_LOADING), authorization, body, seconds, task)

    async def fetch(
        self,
        url: URL,
        authorization: str | None,
        body: Json | None = None,
        seconds: float = FETCH_SECONDS,
        task: str = "",
    ) -> Any:
        """GET a small JSON document, or POST `body` for one."""
        method, data = ("GET", None) if body is None else ("POST", msgspec.json.encode(body))
        try:
            async with (
                asyncio.timeout(seconds),
                await self.send(method, url, data, authorization, task=task) as response,
            ):
                if response.status != 200:
                    raise await self._failure(response)
                return msgspec.json.decode(await response.read())
        except (TimeoutError, aiohttp.ClientError) as error:
            raise self._down("does not answer") from error
        except (msgspec.DecodeError, RecursionError) as error:
            raise failure(502, f"{url.path} is not JSON. Check `upstream`.") from error

    async def ping(self) -> None:
        """Raise unless the server is up. Any answer but an outage will do, and none needs a key."""
        try:
            await self.fetch(self.root / "health", None)
        except UpstreamDown:
            raise
        except UpstreamError:
            return

    async def send(
        self,
        method: str,
        url: URL,
        body: bytes | None,
        authorization: str | None,
        *,
        last: bool = False,
        task: str = "",
    ) -> aiohttp.ClientResponse:
        """Send a request. `last` keeps its connection out of the pool.

        llama-server closes the socket after a stream although it announced keep-alive.
        """
        headers = trace_headers()
        if task:
            headers["X-Toolhop-Task"] = task
        if not self.base.password and (credential := self._authorization or authorization):
            headers["Authorization"] = credential
        if last:
            headers["Connection"] = "close"
        data = None if body is None else aiohttp.BytesPayload(body, content_type="application/json")
        cause = None
        # A pooled connection may be dead, and the next one too, so try again on a new one.
        for session in self._pooled, self._fresh:
            try:
                return await session.request(
                    method, url, data=data, headers=headers, allow_redirects=False
                )
            except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
                raise self._down("cannot be reached") from error
            except aiohttp.ClientError as error:
                cause = error
        raise self._down("closed the connection without an answer") from cause

    async def close(self) -> None:
        await self._pooled.close()
        await self._fresh.close()

    async def _failure(self, response: aiohttp.ClientResponse) -> UpstreamError:
        try:
            async with response:
                error = failure(response.status, await response.text(errors="replace"))
        except aiohttp.ClientError:
            return self._down("broke off its answer")
        if response.status in (502, 504):  # A gateway reports that the server is gone.
            error = UpstreamDown(error.status, error.message, code=error.code)
        if wait := response.headers.get("Retry-After"):
            error.headers["Retry-After"] = wait
        return error

    def _down(self, what: str) -> UpstreamDown:
        advice = "Start llama-server there, or change `upstream`."
        message = (
            f"The model server at {' or '.join([self.name, *self.also_tried])} {what}. {advice}"
        )
        return UpstreamDown(502, message, code="upstream_unreachable")


def _session(**connector: Any) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, **connector),
        # No read timeout: even the status line waits until the whole prompt is processed.
        timeout=aiohttp.ClientTimeout(total=None, sock_connect=CONNECT_SECONDS),
        cookie_jar=aiohttp.DummyCookieJar(),
        headers={"User-Agent": "toolhop", "Accept-Encoding": "identity"},
    )
