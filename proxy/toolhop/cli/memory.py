"""`toolhop memory`."""

import asyncio
from typing import TYPE_CHECKING, Annotated

import typer

from toolhop.cli.options import ConfigFile, configured, key_option
from toolhop.cli.output import counted

if TYPE_CHECKING:
    from toolhop.config import Config

app = typer.Typer(help="Manage what is remembered of conversations.", no_args_is_help=True)


@app.command()
def clear(
    file: ConfigFile = None,
    key: Annotated[str | None, key_option("Only what this key's callers left.")] = None,
) -> None:
    """Forget stored tool results, files, responses and traces."""
    with configured(file) as config:
        memories, responses, traces = asyncio.run(_clear(config, key))
    whose = "" if key is None else f' of the key "{key}"'
    rounds = f"{counted(memories, 'record')} of tool rounds"
    print(
        f"Forgot {rounds}, {counted(responses, 'response')} and {counted(traces, 'trace')}{whose}."
    )


async def _clear(config: "Config", key: str | None) -> tuple[int, int, int]:
    from toolhop.cli.components import open_configured_store

    async with open_configured_store(config) as store:
        await store.files.clear("memory", key)
        memories, responses = await store.clear("memory", key), await store.clear("responses", key)
        return memories, responses, await store.erase("requests", key)
