"""`toolhop check`."""

import asyncio
from typing import Annotated

import typer

from toolhop.cli.options import ConfigFile, OpenAccess, ToolItems, Upstreams, configured


def check(
    file: ConfigFile = None,
    upstream: Upstreams = None,
    tools: ToolItems = None,
    model: Annotated[
        str | None,
        typer.Option(
            "--model", metavar="NAME", help="The model to check, where the upstream has several."
        ),
    ] = None,
    open_access: OpenAccess = False,
) -> None:
    """Check the config, the store, the upstream and the tools."""
    with configured(file, upstream=upstream, tools=tools) as config:
        from toolhop.cli.checkup import Checkup
        from toolhop.config.loading import config_path

        checkup = Checkup(config, model)
        asyncio.run(checkup.run(config_path(file), open_access))
    raise typer.Exit(1 if checkup.problems else 0)
