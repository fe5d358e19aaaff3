"""Starts the server, and stops it on a signal."""

import asyncio
import contextlib
import errno
import os
import signal
import socket
import sys
from collections.abc import AsyncIterator, Callable, Sequence
from typing import NamedTuple

from aiohttp import web

from toolhop.app import App, AppVersions, Flag
from toolhop.config import Config
from toolhop.errors import SetupError
from toolhop.process import heap
from toolhop.process.event_loop import new_event_loop
from toolhop.process.keep_warm import keep_warm
from toolhop.process.reload import ConfigLoader, LoadedConfig, Reloader
from toolhop.server.connections import Connections
from toolhop.server.middleware import RequestMiddleware
from toolhop.server.routes import make_web_app
from toolhop.telemetry import logs, otel
from toolhop.telemetry.reload_status import ReloadStatus

BACKLOG = 2048
SWITCH_SECONDS = 0.0005
"""How long a busy thread keeps the GIL from the event loop, after each of its system calls."""

Ready = Callable[[str, App], None]


class WorkerState(NamedTuple):
    """What the supervisor hands to a worker. A server without workers uses the defaults."""

    sockets: Sequence[socket.socket] = ()
    had_keys: Flag | None = None
    reload_status: ReloadStatus | None = None
    loaded: LoadedConfig | None = None
    """The config in use, which the file may no longer hold."""
    on_reload: Callable[[LoadedConfig], None] | None = None
    """Called with the config of each successful reload."""


NO_WORKERS = WorkerState()


def serve(
    config: Config,
    loader: ConfigLoader,
    *,
    open_access: bool,
    ready: Ready,
    shared: WorkerState = NO_WORKERS,
) -> None:
    """Serve until SIGINT or SIGTERM. `ready` gets the address once it accepts requests."""
    heap.use_one_arena()
    logs.configure(config.log_level, serving=True)
    sys.setswitchinterval(SWITCH_SECONDS)
    _raise_file_limit(4 * config.limits.requests)
    with (
        contextlib.suppress(KeyboardInterrupt),
        asyncio.Runner(loop_factory=new_event_loop) as loop,
    ):
        loop.run(_serve(config, loader, open_access, ready, shared))


@contextlib.asynccontextmanager
async def running(
    config: Config, open_access: bool = False, shared: WorkerState = NO_WORKERS
) -> AsyncIterator[tuple[str, AppVersions]]:
    async with contextlib.AsyncExitStack() as stack:
        export = stack.enter_context(otel.exporting(config))
        versions = AppVersions(open_access, shared.had_keys)
        stack.push_async_callback(versions.aclose)
        versions.reload_status = shared.reload_status or versions.reload_status
        await versions.switch(config)
        middleware = RequestMiddleware(versions)
        runner = web.AppRunner(
            make_web_app(middleware, export),
            handler_cancellation=True,  # A client that hangs up stops its answer.
            shutdown_timeout=1,  # For replies that are still being sent after `drain`.
        )
        await runner.setup()
        assert runner.server
        connections = Connections(runner.server, middleware, _most_connections(config))
        listeners: list[asyncio.Server] = []
        loop = asyncio.get_running_loop()
        warming = asyncio.create_task(keep_warm(versions))
        try:
            sockets = shared.sockets or listen(config)
            for each in sockets:
                listeners += [await loop.create_server(connections.new, sock=each, backlog=BACKLOG)]
            host = f"[{config.host}]" if ":" in config.host else config.host
            yield f"http://{host}:{sockets[0].getsockname()[1]}", versions
        finally:
            warming.cancel()
            await asyncio.wait([warming])
            for listener in listeners:
                listener.close()
            await middleware.drain(versions.current.config.limits.shutdown_seconds)
            await runner.cleanup()


def listen(config: Config) -> list[socket.socket]:
    """Bind each address that `host` stands for, all to one port."""
    port = config.port
    sockets: list[socket.socket] = []
    try:
        found = socket.getaddrinfo(config.host, port, type=socket.SOCK_STREAM)
        for family, host in dict.fromkeys((entry[0], entry[4][0]) for entry in found):
            try:
                sockets.append(socket.create_server((host, port), family=family, backlog=BACKLOG))
                port = sockets[0].getsockname()[1]
            except OSError as error:
                # `localhost` names ::1 even where IPv6 is turned off.
                if len(found) == 1 or error.errno not in (errno.EADDRNOTAVAIL, errno.EAFNOSUPPORT):
                    raise
        if not sockets:
            raise OSError(errno.EADDRNOTAVAIL, "")
    except OSError as error:
        for listener in sockets:
            listener.close()
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else error
        where = f"{config.host}:{config.port}"
        raise SetupError(f"Cannot listen on {where}: {reason}. Change `host` or `port`.") from error
    return sockets


async def _serve(
    config: Config, loader: ConfigLoader, open_access: bool, ready: Ready, shared: WorkerState
) -> None:
    stop = asyncio.Event()
    reloader = Reloader(loader, shared.loaded or loader.with_content(config), shared.on_reload)
    if sys.platform != "win32":
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop.set)
        asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, reloader.request)
    async with running(config, open_access, shared) as (url, versions):
        ready(url, versions.current)
        tasks = [asyncio.create_task(job) for job in (reloader.run(versions), heap.tune())]
        try:
            await stop.wait()
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)


def _most_connections(config: Config) -> int:
    """Leave half of the open files for the connections to model servers and tools."""
    most = 2 * max(config.limits.requests, BACKLOG)
    if sys.platform != "win32":
        import resource

        if (files := resource.getrlimit(resource.RLIMIT_NOFILE)[0]) > 0:
            return min(most, files // 2)
    return most


def _raise_file_limit(count: int) -> None:
    """Raise the limit on open files, often 1,024 or 256, as each stream takes two or three."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = count if hard == resource.RLIM_INFINITY else min(count, hard)
        if 0 <= soft < wanted:
            with contextlib.suppress(ValueError, OSError):  # The system has a bound of its own.
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
