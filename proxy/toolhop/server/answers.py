"""Runs a turn for an HTTP client, in any dialect, streamed or whole."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Mapping

import msgspec
from aiohttp import web
from msgspec.structs import replace

from toolhop.caller import Caller
from toolhop.dialects import chat
from toolhop.dialects.base import Renderer, decode
from toolhop.errors import ApiError
from toolhop.events import Done, Event, Sink
from toolhop.history.digests import digest
from toolhop.history.messages import Message
from toolhop.history.retries import RetryHeaders
from toolhop.loop.background import is_background
from toolhop.loop.request import Request
from toolhop.offload import offload
from toolhop.server.context import RequestContext
from toolhop.server.hosted_tools import check_hosted
from toolhop.server.middleware import reported
from toolhop.server.stalls import write_or_disconnect
from toolhop.server.tool_api.scope import toolset_of
from toolhop.telemetry.traces.prompts import Transcript
from toolhop.telemetry.traces.tracer import TurnTracer

STREAM_HEADERS = {
    "Content-Type": "text/event-stream; charset=utf-8",
    "Cache-Control": "no-cache",
    "X-Accel-Buffering": "no",
}
LARGEST_NORMALISED_BYTES = 8 << 20
"""A larger request's messages are compared as sent, since decoding them would hold up others."""


async def chat_completions(context: RequestContext) -> web.StreamResponse:
    request = await context.read(chat.read_request)
    check_hosted(context, request, chat.take_hosted(request), needed=True)
    request.takes_pictures = True
    return await answer(context, request, chat.ChatRenderer(request, _wants_events(context)))


async def answer(
    context: RequestContext, request: Request, renderer: Renderer
) -> web.StreamResponse:
    headers, caller = context.http.headers, context.caller
    size = request.size if "Idempotency-Key" in headers else 0
    request.retry = await offload(caller, size, _retry_headers, headers, request, caller)
    task = headers.get("X-Toolhop-Task", "").strip().lower()
    request.background = is_background(request, declared=task not in ("", "none", "{{task}}"))
    request.wants_events = _wants_events(context)
    context.trace.reply_id = renderer.id
    if request.stream:
        return await _Stream(context, renderer).answer(request)
    events: list[Event] = []

    async def collect(more: list[Event]) -> None:
        events.extend(more)

    await _run(context, request, collect)
    return context.json(renderer.whole(events))


def _retry_headers(headers: Mapping[str, str], request: Request, caller: Caller) -> RetryHeaders:
    text = headers.get("X-Stainless-Retry-Count", "")
    count = int(text) if text.isdecimal() and len(text) < 9 else None
    if not (key := headers.get("Idempotency-Key")):
        return RetryHeaders(count)
    if request.size > LARGEST_NORMALISED_BYTES:
        digests = [Message.of("", digest(memoryview(each.raw))) for each in request.messages]
        request = msgspec.structs.replace(request, messages=digests)
    # Decoded first, so that the order of fields and the spacing do not count.
    content = decode(msgspec.json.decode, msgspec.json.encode([request, caller.chat]))
    del content[0]["size"], content[0]["takes_pictures"]
    body = digest(msgspec.json.encode(content, order="sorted"))
    return RetryHeaders(count, digest(key.encode(errors="surrogateescape")), body)


def _wants_events(context: RequestContext) -> bool:
    return context.http.headers.get("X-Toolhop-Events") == "1"


async def _run(context: RequestContext, request: Request, send: Sink) -> None:
    caller, level = context.caller.with_user(request.user), context.app.config.trace_level
    if request.user_is_session:
        caller = replace(caller, verified=context.caller.verified)
    if level == "full":
        tools = (await toolset_of(context.app, caller)).tools.values()
        allowed = tuple((tool.source, tool.listed.name) for tool in tools)
        hides = context.app.runner.has_turn_hooks or context.app.config.reasoning == "hide"
        context.transcript = Transcript(allowed, request.size, hides)
    tracer = TurnTracer(context.trace, level, context.transcript)
    context.trace.user, context.trace.model = caller.recorded_user, request.model

    def trace_and_send(events: list[Event]) -> Awaitable[None]:
        tracer.note(events)
        return send(events)

    seconds = context.app.config.limits.answer_seconds
    try:
        async with asyncio.timeout(seconds - context.upload.seconds) as context.deadline:
            await context.app.engine.answer(request, caller, trace_and_send, context)
    except BaseException as error:
        characters = sum(len(message.text) for message in request.messages)
        tracer.broke_off(characters, abandoned=not isinstance(error, ApiError))
        if tracer.made_calls:  # The OpenAI SDKs would try twice more on their own.
            context.headers["X-Should-Retry"] = "false"
        if not isinstance(error, TimeoutError):
            raise
        if context.is_shutting_down:
            message = "toolhop is shutting down. Send the request again."
            raise ApiError(503, message, code="shutting_down") from error
        message = f"No answer within {seconds:g} seconds, which is `limits.answer_seconds`."
        raise ApiError(504, message, code="timeout") from error
    finally:
        context.deadline = None


class StreamResponse(web.StreamResponse):
    """Keeps its last frames until the handler has returned, as a whole reply keeps its body.

    So a client that has them finds the turn stored and its tokens counted.
    """

    ending = b""

    async def write_eof(self, data: bytes = b"") -> None:
        await super().write_eof(self.ending + data)


class _Stream:
    """Sends its headers with its first frame, so that an early error is still an HTTP error."""

    def __init__(self, context: RequestContext, renderer: Renderer) -> None:
        self._context = context
        self._renderer = renderer
        self._response = StreamResponse(headers=context.headers | STREAM_HEADERS)
        self._has_begun = False
        self._interval = context.app.config.limits.heartbeat_seconds
        self._written_at = time.monotonic()
        self._timer = asyncio.get_running_loop().call_later(self._interval, self._check_silence)
        self._heartbeat_task: asyncio.Task[None] | None = None

    async def answer(self, request: Request) -> web.StreamResponse:
        try:
            await _run(self._context, request, self._send)
        except Exception as error:
            is_streamed = self._has_begun or self._renderer.is_streamed_failure(error)
            if not is_streamed or isinstance(error, ConnectionError):
                raise
            failure = self._renderer.failure(reported(error))
            self._response.ending = self._response.ending or failure
        finally:
            self._stop_heartbeats()
        return self._response

    def _send(self, events: list[Event]) -> Awaitable[None]:
        return self._write(self._renderer.stream(events), last=type(events[-1]) is Done)

    async def _write(self, data: bytes, *, last: bool = False) -> None:
        if last:
            self._stop_heartbeats()  # The turn may yet wait for the store.
            self._response.ending = data
        elif data:
            if not self._has_begun:
                await self._response.prepare(self._context.http)
                self._has_begun = True
            self._written_at = time.monotonic()
            await write_or_disconnect(self._context, data)

    def _check_silence(self) -> None:
        wait = self._written_at + self._interval - time.monotonic()
        if wait < self._interval / 10:
            wait = self._interval
            if self._heartbeat_task is None or self._heartbeat_task.done():
                self._heartbeat_task = asyncio.create_task(self._heartbeat())
        self._timer = asyncio.get_running_loop().call_later(wait, self._check_silence)

    def _stop_heartbeats(self) -> None:
        self._timer.cancel()
        if self._heartbeat_task:
            self._heartbeat_task.cancel()

    async def _heartbeat(self) -> None:
        with contextlib.suppress(ConnectionError):
            await self._write(self._renderer.heartbeat())
