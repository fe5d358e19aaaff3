"""Closes the connections that hold an open file without a request in progress."""

import asyncio
from collections import defaultdict
from typing import Any

from aiohttp import web
from aiohttp.http import HttpProcessingError

from toolhop.server.middleware import RequestMiddleware
from toolhop.telemetry.logs import log

SILENT_SECONDS = 9
"""For the headers of a connection's first request to arrive."""
IDLE_SECONDS = 3600
"""Between requests. A pool must drop its connection first, or a request can cross the close."""
READ_BUFFER_BYTES = 64 << 10
CLOSED_SHARE = 1 / 16


class Connections:
    """Holds the open connections, oldest first, and keeps their number within a limit."""

    def __init__(self, server: web.Server, middleware: RequestMiddleware, most: int) -> None:
        self.open: dict[_Connection, asyncio.Transport] = {}
        self._server = server
        self._middleware = middleware
        self._most = most

    def new(self) -> asyncio.Protocol:
        if len(self.open) >= self._most:
            self._make_room()
        return _Connection(self._server, self)

    def _make_room(self) -> None:
        """Close the oldest of whichever are most: unused, idle, or only getting a reply.

        The last kind are MCP's streams of notices, and replies that the client is slow to read.
        """
        kinds: defaultdict[tuple[bool, bool], list[_Connection]] = defaultdict(list)
        for each in self.open:
            if not self._middleware.is_serving(each.task):
                kinds[each.was_used, each.is_replying].append(each)
        for each in max(kinds.values(), key=len, default=[])[: int(self._most * CLOSED_SHARE) + 1]:
            self.open.pop(each).abort()


class _Connection(web.RequestHandler):
    __slots__ = ("_connections",)

    def __init__(self, server: web.Server, connections: Connections) -> None:
        super().__init__(
            server,
            loop=asyncio.get_running_loop(),
            access_log=None,  # type: ignore[arg-type]
            keepalive_timeout=SILENT_SECONDS,
            lingering_time=SILENT_SECONDS,
            read_bufsize=READ_BUFFER_BYTES,
        )
        self._connections = connections

    @property
    def task(self) -> asyncio.Task[None] | None:
        return self._task_handler

    @property
    def was_used(self) -> bool:
        return self._request_count > 0

    @property
    def is_replying(self) -> bool:
        return self._request_in_progress

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        assert self.transport
        self._connections.open[self] = self.transport

    def connection_lost(self, exc: BaseException | None) -> None:
        self._connections.open.pop(self, None)
        super().connection_lost(exc)

    def log_exception(self, *arguments: Any, **options: Any) -> None:
        """The parser's error quotes the line at fault, which may hold a key or a token."""
        if isinstance(error := options.get("exc_info"), HttpProcessingError):
            log.info("request_failed", status=error.code, reason=type(error).__name__)
        else:
            super().log_exception(*arguments, **options)

    def _process_keepalive(self) -> None:
        """aiohttp has one time limit for new and for idle connections, so put off the second."""
        idle_until = self._next_keepalive_close_time - SILENT_SECONDS + IDLE_SECONDS
        if self.was_used and self._loop.time() < idle_until:
            self._keepalive_handle = self._loop.call_at(idle_until, self._process_keepalive)
        else:
            super()._process_keepalive()
