"""Sends a call's progress to an MCP client that asked for it.

The reply stays plain JSON unless the tool reports something. Only then does it become a stream.
"""

import asyncio
from contextlib import suppress

import msgspec
from aiohttp import web

from toolhop.catalog.call import Supervisor
from toolhop.events import CallProgress
from toolhop.server.answers import STREAM_HEADERS
from toolhop.server.context import RequestContext
from toolhop.server.stalls import write_or_disconnect


class ProgressStream(Supervisor):
    """Holds the notifications that are yet to be written, and the response that takes them."""

    def __init__(self, context: RequestContext) -> None:
        self.token: int | str | None = None
        """The client's `progressToken`. Without one, nothing is sent."""
        self.reports = 0
        self._context = context
        self._response = web.StreamResponse(headers=context.headers | STREAM_HEADERS)
        self._unsent: list[bytes] = []
        self._writer: asyncio.Task[None] | None = None

    def progress(self, event: CallProgress) -> None:
        accepted = self._context.http.headers.get("Accept", "")
        if self.token is None or "text/event-stream" not in accepted:
            return
        self.reports += 1
        params = {"progressToken": self.token, "progress": self.reports, "message": event.text}
        notice = {"jsonrpc": "2.0", "method": "notifications/progress", "params": params}
        self._unsent.append(msgspec.json.encode(notice))
        if not self._writer or self._writer.done():
            self._writer = asyncio.create_task(self._write())

    def stop(self) -> None:
        """Write no more, as a call with a side effect may outlive its request."""
        self.token = None
        if self._writer:
            self._writer.cancel()

    async def end_with(self, reply: bytes) -> web.StreamResponse:
        self._unsent.append(reply)
        await self._write()
        return self._response

    async def _write(self) -> None:
        with suppress(ConnectionError):
            await self._response.prepare(self._context.http)
            while self._unsent:
                messages, self._unsent = self._unsent, []
                frames = b"".join(b"data: %b\n\n" % message for message in messages)
                await write_or_disconnect(self._context, frames)
