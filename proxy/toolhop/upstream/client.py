"""HTTP to one model server."""

import asyncio
from typing import Any

import aiohttp
import msgspec
from yarl import URL

from toolhop.config import UpstreamConfig
from toolhop.errors import UpstreamDown, UpstreamError
from toolhop.json_data import Json
from toolhop.upstream.deltas import Delta, read_delta, read_token
from toolhop.upstream.failures import failure
from toolhop.upstream.sse import EventDecoder
from toolhop.upstream.surrogates import Surrogates

CONNECT_SECONDS = 10
QUESTION_SECONDS = 5
IDLE_SECONDS = 2  # Less than the five after which llama-server drops a connection.

_JSON = "application/json"


class Completion:
    """A reply that is arriving. Closing it stops the model."""

    def __init__(self, response: aiohttp.ClientResponse, asked_to_stream: bool) -> None:
        self._response = response
        self._failure: UpstreamError | None = None
        kind = response.headers.get("Content-Type", "")
        streamed = "event-stream" in kind or (
            asked_to_stream and not kind.startswith((_JSON, "text/html"))
        )
        self._decoder = EventDecoder() if streamed else None
        self.whole = not streamed
        self.ended = False
        """Nothing more will come."""
        self.sealed = False
        """The server itself marked the end."""

    async def read(self) -> list[Delta]:
        """Wait for more of it. Cancelling this loses nothing."""
        if self._failure:
            raise self._failure
        try:
            if self._decoder is None:
                return [self._read_whole(await self._response.read())]
            data = await self._response.content.readany()
            if self._decoder.is_between_events and (token := read_token(data)):
                return [token]
        except aiohttp.ClientError:
            data = b""  # Whether enough has come is for the reader to judge.
        events = self._decoder.feed(data) if self._decoder else []
        self.sealed = bool(self._decoder and self._decoder.done)
        self.ended = self.sealed or not data
        deltas = []
        try:
            for event in events:
                deltas.append(read_delta(event))
        except UpstreamError as error:  # What came before it counts, however it was cut.
            self._failure, self.ended = error, False
        return deltas

    def close(self) -> None:
        self._response.close()

    def _read_whole(self, body: bytes) -> Delta:
        self.ended = self.sealed = True
        text = body.decode(errors="replace")
        try:
            return read_delta(msgspec.json.decode(text, type=Json))
        except msgspec.DecodeError as error:
            if (mended := Surrogates(streamed=False).mend(body)) != body:
                return self._read_whole(mended)
            raise failure(502, f"its reply is not JSON: {text[:100]}") from error


class Client:
    def __init__(self, config: UpstreamConfig) -> None:
        self.base = URL(config.url)
        self.root = self.base.parent if self.base.name == "v1" else self.base
        self.name = str(self.base.with_user(None).with_query(None))
        self._chat = self.base / "chat/completions"
        self._authorization = f"Bearer {config.api_key}" if config.api_key else None
        self._pooled = _session(keepalive_timeout=IDLE_SECONDS)
        self._fresh = _session(force_close=True)

    async def complete(self, body: bytes, stream: bool, authorization: str | None) -> Completion:
        response = await self.send("POST", self._chat, body, authorization, last=stream)
        if response.status != 200:
            raise await self._failure(response)
        return Completion(response, stream)

    async def ask(
        self,
        url: URL,
        authorization: str | None,
        body: Json | None = None,
        seconds: float = QUESTION_SECONDS,
    ) -> Any:
        """GET a small JSON document, or POST `body` for one."""
        method, data = ("GET", None) if body is None else ("POST", msgspec.json.encode(body))
        try:
            async with (
                asyncio.timeout(seconds),
                await self.send(method, url, data, authorization) as response,
            ):
                if response.status != 200:
                    raise await self._failure(response)
                return msgspec.json.decode(await response.read())
        except (TimeoutError, aiohttp.ClientError) as error:
            raise self._down("does not answer") from error
        except msgspec.DecodeError as error:
            raise failure(502, f"{url.path} is not JSON. Check `upstream`.") from error

    async def send(
        self,
        method: str,
        url: URL,
        body: bytes | None,
        authorization: str | None,
        *,
        last: bool = False,
    ) -> aiohttp.ClientResponse:
        """Send a request. `last` keeps its connection out of the pool.

        llama-server closes the socket after a stream although it announced keep-alive.
        """
        headers = {}
        if not self.base.password and (credential := self._authorization or authorization):
            headers["Authorization"] = credential
        if last:
            headers["Connection"] = "close"
        data = None if body is None else aiohttp.BytesPayload(body, content_type=_JSON)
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
        if response.status in (502, 504):  # A gateway in front of it says that it is gone.
            error = UpstreamDown(error.status, error.message, code=error.code)
        if wait := response.headers.get("Retry-After"):
            error.headers["Retry-After"] = wait
        return error

    def _down(self, what: str) -> UpstreamDown:
        advice = "Start llama-server there, or change `upstream`."
        message = f"The model server at {self.name} {what}. {advice}"
        return UpstreamDown(502, message, code="upstream_unreachable")


def _session(**connector: Any) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, **connector),
        # No read timeout: even the status line waits until the whole prompt is processed.
        timeout=aiohttp.ClientTimeout(total=None, sock_connect=CONNECT_SECONDS),
        cookie_jar=aiohttp.DummyCookieJar(),
        headers={"User-Agent": "toolhop", "Accept-Encoding": "identity"},
    )
