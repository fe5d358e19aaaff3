"""Reads a request's body, within the limits on its size, its pace and the memory for all bodies."""

import asyncio
import io
import sys
import time
from collections.abc import Callable
from contextlib import suppress

from aiohttp import web

from toolhop.caller import Caller
from toolhop.catalog.call import Call
from toolhop.config.settings import Limits
from toolhop.errors import ApiError, TooLarge
from toolhop.offload import INLINE_BYTES, offload
from toolhop.server.body_memory import BodyMemory
from toolhop.server.body_size import BodyLimits, likely_weight, weigh
from toolhop.telemetry.traces.trace import Trace

STALL_SECONDS = 9
LEAST_BYTES_PER_SECOND = 2048
UNSTATED_STEPS = (512 << 10, 16 << 20)
"""A chunked or compressed body waits for room for each of these sizes in turn, as it grows."""


class Uploads:
    """What the uploads of one process share."""

    def __init__(self) -> None:
        self.memory = BodyMemory()
        self.awaited: dict[asyncio.Timeout, str] = {}
        """The time limit and the holder of each upload that waits for its client, longest first."""

    def end_slowest(self, may_end: Callable[[str], bool]) -> bool:
        """End the upload that has been silent longest among some holders, and say if any was."""
        for limit, holder in self.awaited.items():
            if may_end(holder) and not limit.expired():
                del self.awaited[limit]
                limit.reschedule(0)
                return True
        return False


class Upload:
    """One request's body, and the memory that stays reserved for it until its reply is sent."""

    __slots__ = ("_call", "_http", "_reserved", "_stored", "_trace", "_uploads", "seconds")

    def __init__(self, http: web.Request, uploads: Uploads, trace: Trace) -> None:
        self.seconds = 0.0
        """How long the body took to arrive."""
        self._http = http
        self._uploads = uploads
        self._trace = trace
        self._reserved: int | None = None
        self._call: Call | None = None
        self._stored = 0

    async def read(self, caller: Caller, limits: Limits, takes: BodyLimits) -> bytes:
        content = self._http.content
        try:
            if content.is_eof() and content.total_bytes <= INLINE_BYTES:  # As with most requests.
                _check_size(len(body := content.read_nowait()), limits, takes)
                return body
            body = await self._receive(caller.share, limits, takes)
        except web.RequestPayloadError as error:
            raise ApiError(400, "The request body is broken.", code="invalid_request") from error
        if len(body) > INLINE_BYTES:
            self._reserve(max(len(body), self._reserved or 0), caller.share, limits)
            work = len(body) // 16  # Weighing is much quicker than decoding.
            weight = await offload(caller, work, weigh, body, takes)
            self._reserve(weight, caller.share, limits)
        return body

    def hold_more(self, size: int, holder: str, limits: Limits) -> None:
        """Count stored data that the request has fetched as part of its body."""
        self._stored += size
        if self._stored > INLINE_BYTES:
            self._reserve((self._reserved or 0) + self._stored, holder, limits)
            self._stored = 0

    def keep_for(self, call: Call) -> Call:
        """Keep the memory reserved for a call too, since a side effect outlasts a hang-up."""
        self._call = call
        return call

    async def _receive(self, holder: str, limits: Limits, takes: BodyLimits) -> bytes:
        http, body = self._http, io.BytesIO()
        stated = 0 if "Content-Encoding" in http.headers else http.content_length or 0
        _check_size(stated, limits, takes)
        began = time.monotonic()
        end, stalls_at = began + limits.answer_seconds, began + STALL_SECONDS
        room = INLINE_BYTES
        try:
            while not http.content.at_eof():
                part = await self._next_part(holder, min(stalls_at, end))
                _check_size(size := body.tell() + len(part), limits, takes)
                # Data buys time, so that a client cannot hold its place with a byte now and then.
                now = time.monotonic()
                stalls_at = min(stalls_at + len(part) / LEAST_BYTES_PER_SECOND, now + STALL_SECONDS)
                if size > room:
                    room = await self._grow(size, stated, holder, limits, end - now)
                    stalls_at += time.monotonic() - now
                body.write(part)
        except TimeoutError:
            message = "The request's body arrived too slowly. Send it again."
            if time.monotonic() > end - 0.01:
                message = (
                    f"The request's body did not arrive within {limits.answer_seconds:g} seconds, "
                    "which is `limits.answer_seconds`."
                )
            raise ApiError(408, message, code="upload_timeout") from None
        self.seconds = time.monotonic() - began
        return body.getvalue()

    async def _next_part(self, holder: str, until: float) -> bytes:
        if part := self._http.content.read_nowait():
            await asyncio.sleep(0)  # A compressed body can go on for long without any waiting.
            return part
        async with asyncio.timeout(until - time.monotonic()) as limit:
            self._uploads.awaited[limit] = holder
            try:
                part = await self._http.content.readany()
            finally:
                was_ended = self._uploads.awaited.pop(limit, None) is None
        if was_ended:  # Just as data came. Another request has its place already.
            raise TimeoutError
        return part

    async def _grow(
        self, size: int, stated: int, holder: str, limits: Limits, seconds: float
    ) -> int:
        """Reserve room for a body that has reached `size`. Return the length that it is for."""
        if length := stated or next((step for step in UNSTATED_STEPS if step >= size), 0):
            # Once the body is in memory, it can no longer wait for more room.
            wanted = int(min(likely_weight(length), limits.request_mb * 2**20))
            self._reserve(0, holder, limits)  # Waiters that held some room could block each other.
            await self._uploads.memory.wait_for(holder, wanted, limits, seconds)
            self._reserved = wanted
            if not stated and length == UNSTATED_STEPS[-1]:
                with suppress(ApiError):  # So that of several huge bodies, one is sure to fit.
                    self._reserve(int(min(limits.request_mb * 2**20, sys.maxsize)), holder, limits)
        elif size > (self._reserved or 0):  # So much must not stay uncounted, so it cannot wait.
            self._reserve(size, holder, limits)
        return length or size

    def _reserve(self, size: int, holder: str, limits: Limits) -> None:
        """Change what is reserved, without waiting."""
        if self._reserved is None and (task := asyncio.current_task()):
            self._reserved = 0
            # aiohttp runs each request in a task, which ends when the reply has been written.
            task.add_done_callback(lambda _: self._release(holder))
        self._uploads.memory.resize(holder, self._reserved or 0, size, limits)
        self._reserved = size

    def _release(self, holder: str) -> None:
        memory, size = self._uploads.memory, self._reserved or 0
        if self._call and self._call.task and not self._call.task.done():
            self._call.task.add_done_callback(lambda _: self._release(holder))
        elif self._trace.error or self._call:  # Over MCP, a failed call is a 200.
            # A little later, when aiohttp has let go of the request's task.
            asyncio.get_running_loop().call_later(0.01, memory.release_failed, holder, size)
        else:
            memory.release(holder, size)


def _check_size(size: int, limits: Limits, takes: BodyLimits) -> None:
    if size > (megabytes := limits.request_mb) * 2**20:
        raise TooLarge(
            f"The request is larger than {megabytes:g} MB, which is `limits.request_mb`."
        )
    if size > takes.megabytes * 2**20:
        raise TooLarge(
            f"The request is larger than the {takes.megabytes:g} MB that this path takes."
        )
