"""Makes a source for each entry in the config. A new kind of source is added here."""

from collections.abc import Callable, Iterator
from functools import partial

from toolhop.catalog.tool import ToolSource
from toolhop.config import Config, Section
from toolhop.sources.python.source import load_python_sources
from toolhop.store import Store
from toolhop.telemetry.child_output import Show


async def build_sources(
    config: Config, show: Show | None = None, store: Store | None = None
) -> list[ToolSource]:
    remote = [make() for _, _, make in remote_sources(config, store)]
    return [*await load_python_sources(config, show), *remote]


def remote_sources(
    config: Config, store: Store | None
) -> Iterator[tuple[str, Section, Callable[[], ToolSource]]]:
    """Yield the name, settings and constructor of each source outside this process.

    Their packages are slow to import, so that happens only for those in use.
    """
    for name, server in config.mcp_servers.items():
        if not server.disabled:
            from toolhop.sources.mcp import make_source

            yield name, server, partial(make_source, name, config, store)
    for name, service in config.openapi.items():
        from toolhop.sources.openapi import OpenApiSource

        yield name, service, partial(OpenApiSource, name, service)
