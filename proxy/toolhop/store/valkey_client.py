"""Runs the store's script on a Valkey or Redis server, and fails fast while the server is down.

It uses the library's connections without its client, whose retries could run a command twice.
"""

import asyncio
import hashlib
import re
import time
from collections.abc import Callable
from contextlib import suppress
from importlib.resources import files
from typing import Any
from urllib.parse import parse_qs, urlsplit

from valkey import exceptions
from valkey.asyncio import ConnectionPool
from valkey.asyncio.connection import AbstractConnection

from toolhop.errors import SetupError, StoreError
from toolhop.store.format import FORMAT, newer_format

SCRIPT = files(__package__).joinpath("valkey.lua").read_bytes()
SCRIPT_ID = hashlib.sha1(SCRIPT, usedforsecurity=False).hexdigest()

CONNECTIONS = 16
TIMEOUT_SECONDS = 2.0
SLOWEST_BYTES_PER_SECOND = 5e6
PROBE_SECONDS = 0.1
TRUSTED_SECONDS = 0.05  # No server restarts sooner, so a connection this fresh needs no ping.
STALE_SECONDS = 60.0  # Firewalls drop idle connections without a word.

_OPTIONS = {"db", "username", "password"}
_TLS_OPTIONS = {"ssl_ca_certs", "ssl_certfile", "ssl_keyfile", "ssl_check_hostname"}
_REMEDIES: list[tuple[type[Exception], str]] = [
    (exceptions.AuthenticationError, "Check the user and password in `store`."),
    (exceptions.NoPermissionError, "Let the user run scripts on the keys `toolhop:*`."),
    (exceptions.OutOfMemoryError, "Raise its `maxmemory`, or lower `memory.max_mb`."),
    (exceptions.ReadOnlyError, "Point `store` at the primary."),
    (exceptions.BusyLoadingError, "Wait for it to start."),
    (exceptions.ResponseError, "See its log. toolhop needs Valkey or Redis 6+, not a cluster."),
    (Exception, "Start the server, or change `store`."),
]


def _parse(url: str) -> ConnectionPool:
    """No message quotes the URL: where it is malformed, any part of it may be the password."""
    with suppress(ValueError):
        parts = urlsplit(url)
        tls = parts.scheme in ("rediss", "valkeys")
        options = _OPTIONS | _TLS_OPTIONS if tls else _OPTIONS
        known = parse_qs(parts.query, keep_blank_values=True).keys() <= options
        if known and parts.hostname and re.fullmatch(r"/?\d*", parts.path) and not parts.fragment:
            # The library does not check the certificate's name unless it is told to.
            checks: dict[str, Any] = {"ssl_check_hostname": True} if tls else {}
            return ConnectionPool.from_url(url, socket_timeout=None, **checks)
    raise SetupError(
        "`store` is not a valid URL. Write it like redis://user:password@host:6379/0, and "
        "percent-encode any of / ? # [ ] in the password. Its options can be "
        f"{', '.join(sorted(_OPTIONS))} and, with rediss://, {', '.join(sorted(_TLS_OPTIONS))}."
    )


class Client:
    def __init__(self, url: str) -> None:
        pool = _parse(url)
        self._new_connection: Callable[[], AbstractConnection] = pool.make_connection
        settings = pool.connection_kwargs
        self._address = f"{settings['host']}:{settings.get('port', 6379)}"
        self._password: str | None = settings.get("password")
        self._idle: list[tuple[AbstractConnection, float]] = []
        self._permits = asyncio.Semaphore(CONNECTIONS)
        self._outage: str | None = None
        self._prober: asyncio.Task[None] | None = None
        self._closed = False

    async def run(self, *arguments: bytes | str | float, size: int = 0) -> Any:
        """Run one of the script's operations, at most once. It sends about `size` bytes."""
        async with self._permits:
            if self._closed:
                raise StoreError(f"The store at {self._address} is closed.")
            if self._outage:
                raise StoreError(self._outage)
            try:
                return await self._send(arguments, size)
            except (exceptions.ValkeyError, OSError) as error:
                problem = self._explain(error)
                if not isinstance(error, exceptions.ResponseError) and not self._outage:
                    self._outage = str(problem)
                    self._prober = asyncio.create_task(self._probe())
                raise problem from None

    async def close(self) -> None:
        self._closed = True
        if self._prober:
            self._prober.cancel()
            await asyncio.wait([self._prober])
        await self._drop_idle()

    async def _probe(self) -> None:
        """Wait for the server to come back, so that no request has to."""
        await self._drop_idle()
        while not self._closed:
            try:
                with suppress(exceptions.ResponseError):
                    await self._send(("get", "keys"), 0)  # A lookup of nothing.
            except (exceptions.ValkeyError, OSError) as error:
                self._outage = str(self._explain(error))
                await asyncio.sleep(PROBE_SECONDS)
            else:
                self._outage = None
                return

    async def _send(self, arguments: tuple[bytes | str | float, ...], size: int) -> Any:
        connection, used = self._idle.pop() if self._idle else (self._new_connection(), 0.0)
        keep = False
        try:
            async with asyncio.timeout(TIMEOUT_SECONDS + size / SLOWEST_BYTES_PER_SECOND):
                if connection.is_connected and not await _alive(connection, used):
                    await connection.disconnect(nowait=True)
                try:
                    reply = await _ask(connection, "EVALSHA", SCRIPT_ID, 0, FORMAT, *arguments)
                except exceptions.NoScriptError:
                    reply = await _ask(connection, "EVAL", SCRIPT, 0, FORMAT, *arguments)
            keep = not self._closed
            return reply
        finally:
            # Even an error reply drops the connection: a new one may reach a new primary.
            if keep:
                self._idle.append((connection, time.monotonic()))
            else:
                await connection.disconnect(nowait=True)

    async def _drop_idle(self) -> None:
        while self._idle:
            await self._idle.pop()[0].disconnect(nowait=True)

    def _explain(self, error: Exception) -> StoreError:
        cause = str(error).rstrip(".") or "it does not answer in time"
        if cause.startswith("FORMAT "):
            return newer_format(self._address, cause.split()[1])
        if self._password:  # A server that knows no AUTH repeats its arguments.
            cause = cause.replace(self._password, "***")
        remedy = next(remedy for kind, remedy in _REMEDIES if isinstance(error, kind))
        return StoreError(f"Cannot use the store at {self._address}: {cause}. {remedy}")


async def _ask(connection: AbstractConnection, *command: bytes | str | float) -> Any:
    await connection.send_command(*command)
    return await connection.read_response()


async def _alive(connection: AbstractConnection, used: float) -> bool:
    """Check before sending: if a command breaks off, nobody can tell whether it ran."""
    idle = time.monotonic() - used
    with suppress(exceptions.ConnectionError):
        if idle < TRUSTED_SECONDS:
            return not await connection.can_read_destructive()  # type: ignore[no-untyped-call]
        return idle < STALE_SECONDS and await _ask(connection, "PING") == b"PONG"
    return False
