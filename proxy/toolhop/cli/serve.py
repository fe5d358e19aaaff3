"""`toolhop serve`."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from toolhop.cli.options import ConfigFile, OpenAccess, ToolItems, Upstreams, configured
from toolhop.cli.output import printable, remarks, without_credentials

if TYPE_CHECKING:
    from toolhop.app import App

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
        from toolhop.cli.owner_link import owner_link_path
        from toolhop.process import serving
        from toolhop.process.reload import ConfigLoader

        loader = ConfigLoader(file, flags)
        describe = partial(_describe, owner_link_path(config))
        if config.workers == 1:
            serving.serve(
                config, loader, open_access=open_access, ready=partial(_announce, describe)
            )
        else:
            from toolhop.process.workers import serve as serve_in_workers

            serve_in_workers(config, loader, open_access=open_access, describe=describe)


def _announce(describe: Callable[[str, "App"], str], url: str, app: "App") -> None:
    from toolhop.telemetry.logs import announce

    announce(describe(url, app))


def _describe(owner_path: str, url: str, app: "App") -> str:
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
    if owner_path and not app.access.keys_required:
        address = (app.config.public_url or url).rstrip("/")
        lines.append(f"  traces: {address}{owner_path} (works once)")
    return printable("\n".join(lines))


def _upstreams(app: "App") -> str:
    if not (candidates := app.config.upstream_candidates):
        return ", ".join(without_credentials(upstream.url) for upstream in app.config.upstream)
    (upstream,) = app.pool.upstreams
    return f"none yet at {' or '.join(candidates)}" if upstream.is_lost else upstream.name
