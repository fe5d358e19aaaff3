"""What happens around every handler: access, limits, CORS, errors and the request's record."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass

from aiohttp import web

from toolhop.app import AppVersions
from toolhop.caller import Caller
from toolhop.config import KeyConfig
from toolhop.dialects import chat
from toolhop.errors import ApiError, StoreError, StoreUnavailable
from toolhop.server.allowance import Allowance, overloaded
from toolhop.server.context import Handler, RequestContext
from toolhop.server.upload import Upload, Uploads
from toolhop.telemetry.logs import log, request_id
from toolhop.telemetry.redaction import redact_text
from toolhop.telemetry.traces import trace
from toolhop.telemetry.traces.ids import new_request_id

RESERVED_PLACES = 1 / 15
_UNIDENTIFIED = Caller()
_READING = ("GET", "HEAD")


@dataclass(frozen=True, slots=True)
class Route:
    method: str
    path: str
    handler: Handler
    public: bool = False
    """It needs no key."""
    error_body: Callable[[ApiError], bytes] = chat.error_body
    exempt_from_overload: bool = False
    is_link: bool = False
    """Its path is a secret. So that is not logged, and it works under any host name."""


class RequestMiddleware:
    """Wraps every handler, and tracks the requests in progress so that a stop can wait."""

    def __init__(self, versions: AppVersions) -> None:
        self._versions = versions
        self._requests: dict[asyncio.Task[None], RequestContext] = {}
        self._places = Allowance(RESERVED_PLACES)
        self._uploads = Uploads()

    def is_serving(self, connection: asyncio.Task[None] | None) -> bool:
        """Whether a request is in progress on the connection that has this task."""
        return connection in self._requests

    async def handle(self, route: Route, http: web.Request) -> web.StreamResponse:
        request_id.set(identifier := new_request_id(now := time.time()))
        trace.current.set(record := trace.Trace(identifier, now))
        app, task = self._versions.enter(), http.task
        headers, upload = {"X-Request-Id": identifier}, Upload(http, self._uploads, record)
        context = RequestContext(http, app, self._versions, _UNIDENTIFIED, headers, record, upload)
        self._requests[task] = context
        app.metrics.began()
        try:
            response = await self._respond(route, context)
            record.status = record.status or response.status
            if self._versions.stopping:
                response.force_close()
            return response
        finally:
            del self._requests[task]
            record.seconds = record.elapsed()
            asyncio.get_running_loop().call_soon(self._finish, route, context)  # After the reply.

    def _finish(self, route: Route, context: RequestContext) -> None:
        try:
            _record(route, context)
        finally:
            self._versions.leave(context.app)

    async def drain(self, seconds: float) -> None:
        """Wait for the requests in progress. Then end the rest, with an error where one fits."""
        self._versions.stop()
        await self._wait(seconds)
        for context in self._requests.values():
            context.end_for_shutdown()
        await self._wait(0.5)
        for task in self._requests:
            task.cancel()
        await self._wait(2)

    async def _wait(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        while self._requests and time.monotonic() < end:  # noqa: ASYNC110
            await asyncio.sleep(0.02)

    async def _respond(self, route: Route, context: RequestContext) -> web.StreamResponse:
        app, headers = context.app, context.http.headers
        access = app.access
        if (origin := headers.get("Origin")) and access.allows_origin(origin):
            context.headers |= {
                "Access-Control-Allow-Origin": origin,
                "Access-Control-Allow-Credentials": "true",
                "Access-Control-Expose-Headers": "X-Request-Id, Retry-After, X-Should-Retry",
                "Vary": "Origin",
            }
        try:
            if route.public:
                if not route.is_link:
                    access.check_site(headers)
                return await route.handler(context)
            context.caller = caller = await access.identify(headers)
            context.trace.key, context.trace.user = caller.key, caller.user
            share = caller.share
            if not route.exempt_from_overload:
                self._check_place(caller, app.config.limits.requests)
            self._places.add(share, 1)
            try:
                if caller.rights.limits is None or context.http.method in _READING:
                    return await route.handler(context)
                return await _within_limits(route, context, caller.rights.limits)
            finally:
                self._places.add(share, -1)
        except Exception as cause:
            if isinstance(cause, ConnectionError) and context.http.transport is None:
                raise asyncio.CancelledError from cause
            error = reported(cause)
            context.headers |= error.headers
            return context.json(route.error_body(error), error.status)

    def _check_place(self, caller: Caller, most: int) -> None:
        """Raise unless the key or person has a place, or a stalled upload gives up its own."""
        places, share = self._places, caller.share
        # Without keys there is nobody to keep places for.
        if places.has_room(share, 1, most) if share else places.total < most:
            return
        if not self._uploads.end_slowest(lambda other: places.held(other) >= places.held(share)):
            own = "You have your share of" if caller.forwarded else "This key has its share of"
            whose = "toolhop is busy with" if places.total >= most else own
            raise overloaded(f"{whose} {most:,} requests, which is `limits.requests`.")


async def _within_limits(
    route: Route, context: RequestContext, limits: KeyConfig
) -> web.StreamResponse:
    await context.app.limits.acquire(context.caller.share, limits)
    try:
        return await route.handler(context)
    finally:
        tokens = context.trace.prompt_tokens + context.trace.completion_tokens
        await context.app.limits.release(context.caller.share, tokens)


def _record(route: Route, context: RequestContext) -> None:
    record, http = context.trace, context.http
    if not record.status:
        record.status, record.error = trace.HUNG_UP, "The client hung up."
    elif record.status >= 400 and record.error is None:
        record.error = f"HTTP {record.status}"
    context.app.metrics.ended(route.path, record)
    # GETs and requests that were not let in would crowd the others out of the activity list.
    if context.caller is not _UNIDENTIFIED and http.method not in _READING:
        context.app.usage.count_request(context.caller, record)
        record.path = route.path if route.path == http.path else redact_text(http.path, 200)
        record.user = record.user and redact_text(record.user, 200)
        record.model = record.model and redact_text(record.model, 200)
        context.app.activity.record(record, context.caller, context.transcript)
    quiet = record.status < 400 and (route.public or http.method in _READING)
    milliseconds = round(record.seconds * 1000, 1)
    path = route.path if route.is_link else http.path
    (log.debug if quiet else log.info)(
        "request_finished", path=path, status=record.status, duration_ms=milliseconds
    )


def reported(error: Exception) -> ApiError:
    """Log and record an error, and return what the client is to be told of it."""
    if isinstance(error, StoreError):
        log.warning("store_failed", effect="a request was refused", reason=str(error))
        error = StoreUnavailable()
    elif isinstance(error, ApiError):
        write = log.warning if error.status >= 500 else log.info
        write("request_failed", status=error.status, reason=error.message)
    else:
        log.error("request_crashed", exc_info=error)
        message = f"toolhop failed. Its log has the cause, under the request id {request_id.get()}."
        error = ApiError(500, message, code="internal_error")
    if record := trace.current.get():
        record.fail(error)
    return error


async def preflight(context: RequestContext) -> web.Response:
    asked = context.http.headers
    if "Access-Control-Allow-Origin" not in context.headers:
        message = "That page is not allowed. Add it to `origins` in the config."
        raise ApiError(403, message, code="origin_not_allowed")
    granted = {
        "Access-Control-Allow-Methods": "GET, POST, DELETE",
        "Access-Control-Allow-Headers": asked.get("Access-Control-Request-Headers", ""),
        "Access-Control-Allow-Private-Network": "true",
        "Access-Control-Max-Age": "600",
    }
    return web.Response(status=204, headers=context.headers | granted)
