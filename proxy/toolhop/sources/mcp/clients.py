"""Clients that outlive a connection: the shared one, and one for each caller's name or token."""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from mcp import types
from pydantic import ValidationError
from yarl import URL

from toolhop.api import ToolError
from toolhop.config import McpServerConfig
from toolhop.json_data import Json
from toolhop.sources.mcp.connection import Connection, NotRun, Server
from toolhop.telemetry.logs import log

MAX_PERSONAL_PROCESSES = 16
MAX_PERSONAL_REMOTES = 256
IDLE_SECONDS = 600.0


class ReconnectingClient:
    """Holds the current connection to a server, and opens a new one if that has ended."""

    def __init__(self, server: Server) -> None:
        self._server = server
        self._closed = False
        self.current: Connection | None = None
        self.running_calls = 0

    def connection(self) -> Connection:
        if self.current is None or (self.current.problem and not self._closed):
            self.current = connection = Connection(self._server, self.current)
            connection.task.add_done_callback(lambda _: self._log_end(connection))
        return self.current

    async def call(
        self, params: types.CallToolRequestParams, seconds: float
    ) -> types.CallToolResult:
        self.running_calls += 1
        try:
            for _ in range(2):  # The current connection may turn out to be dead.
                earlier, connection = self.current, self.connection()
                with suppress(NotRun):
                    return await connection.call(params, seconds)
                if connection.refusal:
                    raise connection.refusal
                if connection is not earlier and not connection.opened:
                    break
        finally:
            self.running_calls -= 1
        raise ToolError(f'The server "{self._server.name}" is unavailable. The call did not run.')

    def close(self) -> None:
        self._closed = True
        if self.current:
            self.current.close()

    def _log_end(self, connection: Connection) -> None:
        is_expected = connection.refusal and self._server.config.login == "user"
        if not (self._closed or is_expected):
            remedy = {} if connection.opened else {"remedy": connection.advice}
            name = self._server.name
            log.warning("mcp_unavailable", source=name, problem=connection.problem, **remedy)


class PersonalClients:
    """Holds a client for each set of credentials in use, so that each person acts as themselves."""

    def __init__(self, server: Server) -> None:
        self._server = replace(server, on_tools_listed=lambda *_: None)
        self._limit = MAX_PERSONAL_PROCESSES if server.config.command else MAX_PERSONAL_REMOTES
        self._clients: dict[str, ReconnectingClient] = {}
        self._idle_timers: dict[str, asyncio.TimerHandle] = {}  # The least recently used is first.

    def get(self, settings: Mapping[str, Any], filled: Json) -> ReconnectingClient:
        """`filled` has those of the entry's own settings that name the caller."""
        credentials = {kind: settings[kind] for kind in ("headers", "env") if settings.get(kind)}

        def adapt(server: Server) -> Server:
            config = server.config.model_copy(update=filled)
            config = _with_credentials(config, credentials) if credentials else config
            return replace(server, config=config)

        return self.keep(repr((credentials, filled)), adapt)

    def keep(self, key: str, adapt: Callable[[Server], Server]) -> ReconnectingClient:
        """Return the client under a key. A new one gets the shared settings, after `adapt`."""
        if key not in self._clients:
            server = adapt(self._server)
            if len(self._clients) >= self._limit:
                self._evict()
            self._clients[key] = ReconnectingClient(server)
        self._restart_idle_timer(key)
        return self._clients[key]

    def discard(self, key: str) -> None:
        """Close a client now, unless it has calls to finish."""
        if key in self._clients:
            self._expire(key)

    def close(self) -> None:
        for key in list(self._clients):
            self._remove(key)

    def _evict(self) -> None:
        for key in self._idle_timers:
            if not self._clients[key].running_calls:
                return self._remove(key)
        raise ToolError("Too many people are using this server. The call did not run.")

    def _restart_idle_timer(self, key: str) -> None:
        if timer := self._idle_timers.pop(key, None):
            timer.cancel()
        loop = asyncio.get_running_loop()
        self._idle_timers[key] = loop.call_later(IDLE_SECONDS, self._expire, key)

    def _expire(self, key: str) -> None:
        if self._clients[key].running_calls:
            self._restart_idle_timer(key)
        else:
            self._remove(key)

    def _remove(self, key: str) -> None:
        self._idle_timers.pop(key).cancel()
        self._clients.pop(key).close()


def _with_credentials(config: McpServerConfig, credentials: Json) -> McpServerConfig:
    """Lay a caller's settings over the server's. Never use the shared credentials alone."""
    kind = "env" if config.command else "headers"
    try:
        own = McpServerConfig.model_validate({"command": "-", kind: credentials[kind]})
    except (KeyError, ValidationError):
        raise ToolError(
            f"The caller's settings for this server must give `{kind}`, with text values."
        ) from None
    if config.command:
        return config.model_copy(update={"env": config.env | own.env})
    headers = {name.lower(): value for name, value in config.headers.items()}
    personal = {name.lower(): value for name, value in own.headers.items()}
    changes: Json = {"headers": headers | personal}
    if "authorization" in personal:
        changes |= {"login": None, "oauth": None}
        changes |= {"url": str(URL(config.url or "", encoded=True).with_user(None))}
    return config.model_copy(update=changes)
