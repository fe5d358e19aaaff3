"""`toolhop serve`."""

import asyncio
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from toolhop.cli.options import ConfigFile, OpenAccess, ToolItems, Upstreams, configured
from toolhop.cli.output import printable, public_url, remarks
from toolhop.errors import StoreError

if TYPE_CHECKING:
    from toolhop.app import App
    from toolhop.config import Config

MAX_NAMES = 20


def serve(
    file: ConfigFile = None,
    upstream: Upstreams = None,
    host: Annotated[
        str | None,
        typer.Option(
            "--host", metavar="HOST", help="The address to listen on. Default: 127.0.0.1."
        ),
    ] = None,
    port: Annotated[
        int | None,
        typer.Option("--port", metavar="N", help="The port; 0 takes a free one. Default: 8081."),
    ] = None,
    tools: ToolItems = None,
    workers: Annotated[
        int | None,
        typer.Option("--workers", metavar="N", help="Processes that share the port. Default: 1."),
    ] = None,
    open_access: OpenAccess = False,
) -> None:
    """Run the proxy."""
    flags = {"upstream": upstream, "host": host, "port": port, "tools": tools, "workers": workers}
    with configured(file, **flags) as config:
        from toolhop.process import serving
        from toolhop.process.reload import ConfigLoader

        loader = ConfigLoader(file, flags)
        # Not into a pipe or a file, since a service's log has other readers than its owner.
        is_terminal = sys.stdout and sys.stdout.isatty()
        describe = partial(_describe, asyncio.run(_owner_token(config)) if is_terminal else "")
        if config.workers == 1:
            serving.serve(
                config, loader, open_access=open_access, ready=partial(_announce, describe)
            )
        else:
            from toolhop.process.workers import serve as serve_in_workers

            serve_in_workers(config, loader, open_access=open_access, describe=describe)


async def _owner_token(config: "Config") -> str:
    from toolhop.auth.owner import new_link_token
    from toolhop.cli.components import closing
    from toolhop.store import store_of

    with suppress(StoreError):  # The server reports that itself, and starts all the same.
        async with closing(store_of(config)) as store:
            return await new_link_token(store)
    return ""


def _announce(describe: Callable[[str, "App"], str], url: str, app: "App") -> None:
    from toolhop.telemetry.logs import announce

    announce(describe(url, app))


def _describe(owner_token: str, url: str, app: "App") -> str:
    catalog = app.catalog
    names = list(catalog.tools)
    if len(names) > MAX_NAMES:
        names[MAX_NAMES:] = [f"and {len(names) - MAX_NAMES} more"]
    lines = [
        f"toolhop is listening on {url}",
        f"  upstream: {_upstreams(app)}",
        f"  tools: {', '.join(names) or 'none'}",
        *(f"  {source.name}: {text}" for source in catalog.sources for text in remarks(source)),
    ]
    if owner_token and not app.access.keys_required:
        address = (app.config.public_url or url).rstrip("/")
        lines.append(f"  traces: {address}/#/activity/owner-{owner_token} (works once)")
    return printable("\n".join(lines))


def _upstreams(app: "App") -> str:
    if not (candidates := app.config.upstream_candidates):
        return ", ".join(public_url(upstream.url) for upstream in app.config.upstream)
    (upstream,) = app.pool.upstreams
    return f"none yet at {' or '.join(candidates)}" if upstream.is_lost else upstream.name
