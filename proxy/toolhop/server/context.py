"""One request, as a handler gets it."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TypeVar

import msgspec
from aiohttp import web

from toolhop.app import App, AppVersions
from toolhop.caller import Caller
from toolhop.offload import offload
from toolhop.server.body_size import CONVERSATION, BodyLimits
from toolhop.server.public_url import address_of
from toolhop.server.upload import Upload
from toolhop.store.files import FileStore
from toolhop.telemetry.traces.prompts import Transcript
from toolhop.telemetry.traces.trace import Trace

T = TypeVar("T")


@dataclass(slots=True)
class RequestContext:
    http: web.Request
    app: App
    versions: AppVersions
    """For a reply that outlasts the version that it began on."""
    caller: Caller
    headers: dict[str, str]
    """What every reply to it carries: the request's id, and CORS."""
    trace: Trace
    upload: Upload
    deadline: asyncio.Timeout | None = None
    """The time limit on its turn, while that runs."""
    is_shutting_down: bool = False
    transcript: Transcript | None = None
    """Its turn's prompts and answers, under `traces: full`."""

    def end_for_shutdown(self) -> None:
        """End its answer now, since the server is stopping."""
        self.is_shutting_down = True
        if self.deadline and not self.deadline.expired():
            self.deadline.reschedule(0)

    @property
    def file_store(self) -> FileStore:
        return self.app.file_store

    def base_url(self) -> str:
        """The address with which toolhop's links begin."""
        return (self.app.config.public_url or address_of(self.http)).rstrip("/")

    def body(self, takes: BodyLimits = CONVERSATION) -> Awaitable[bytes]:
        return self.upload.read(self.caller, self.app.config.limits, takes)

    async def read(self, decode: Callable[[bytes], T], takes: BodyLimits = CONVERSATION) -> T:
        """Read the body and decode it, in a thread if it is large."""
        body = await self.body(takes)
        return await offload(self.caller, len(body), decode, body)

    def json(self, value: object, status: int = 200) -> web.Response:
        """Reply with a value, or with bytes that are JSON already."""
        body = value if isinstance(value, bytes) else msgspec.json.encode(value)
        return web.Response(
            body=body, status=status, headers=self.headers, content_type="application/json"
        )


Handler = Callable[[RequestContext], Awaitable[web.StreamResponse]]
