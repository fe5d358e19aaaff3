"""Opens those of the server's components that a command needs without a server."""

import sys
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import TYPE_CHECKING, Protocol, TypeVar

from toolhop.cli.output import printable
from toolhop.config import Config
from toolhop.errors import StoreError
from toolhop.store import Store, store_of
from toolhop.telemetry import logs

if TYPE_CHECKING:
    from toolhop.catalog.catalog import Catalog
    from toolhop.catalog.hooks import Hooks


class Closable(Protocol):
    async def close(self) -> None: ...


Component = TypeVar("Component", bound=Closable)


@asynccontextmanager
async def closing(component: Component) -> AsyncIterator[Component]:
    try:
        yield component
    finally:
        await component.close()


@asynccontextmanager
async def open_catalog(config: Config) -> AsyncIterator["Catalog"]:
    from toolhop.catalog.catalog import Catalog
    from toolhop.sources.loading import build_sources

    quiet_logs(config)
    async with AsyncExitStack() as stack:
        store = None
        if any(server.url for server in config.mcp_servers.values()):  # For their sign-ins.
            store = await stack.enter_async_context(closing(store_of(config)))
        catalog = Catalog(config, await build_sources(config, _show, store))
        stack.push_async_callback(catalog.close)
        await catalog.start()
        yield catalog


@asynccontextmanager
async def open_hooks(config: Config, catalog: "Catalog") -> AsyncIterator["Hooks"]:
    from toolhop.sources.python.hooks import check_names, load_hooks

    async with closing(await load_hooks(config, _show)) as hooks:
        check_names(config, hooks, catalog)
        yield hooks


@asynccontextmanager
async def open_configured_store(config: Config) -> AsyncIterator[Store]:
    """Also brings this machine's record of the keys up to date, for when the store fails."""
    from toolhop.auth import keys
    from toolhop.auth.keys_required import KeysRequiredFile
    from toolhop.auth.revocations import Revocations

    quiet_logs(config)
    async with closing(store_of(config)) as store:
        with suppress(StoreError):  # The command itself will report it.
            entries = await keys.read(store, Revocations(config.store))
            if (locked := keys.locked(entries, file := KeysRequiredFile(config.store))) is not None:
                file.set(locked)
        yield store


def _show(line: str) -> None:
    print(printable(line), file=sys.stderr)


def quiet_logs(config: Config) -> None:
    """A command reports in its own words, so only tracebacks are logged, unless more is asked."""
    logs.configure("debug" if config.log_level == "debug" else "error")
