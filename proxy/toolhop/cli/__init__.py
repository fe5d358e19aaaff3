"""The `toolhop` command. Each subcommand imports what it needs when it runs."""

import io
import sys
from typing import Annotated

import typer

from toolhop.cli import (
    accounts,
    audit,
    chat,
    check,
    demo,
    keys,
    login,
    memory,
    serve,
    tools,
    trace,
    usage,
)
from toolhop.cli.eval import evaluate
from toolhop.cli.output import printable
from toolhop.errors import SetupError, StoreError

app = typer.Typer(
    name="toolhop",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.command()(serve.serve)
app.command()(demo.demo)
app.command()(chat.chat)
app.command()(check.check)
app.command("eval")(evaluate)
app.add_typer(tools.app, name="tools")
app.add_typer(keys.app, name="keys")
app.command()(login.login)
app.add_typer(accounts.app, name="accounts")
app.command()(trace.trace)
app.command()(audit.audit)
app.command()(usage.usage)
app.add_typer(memory.app, name="memory")


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"toolhop {version('toolhop')}")
        raise typer.Exit


@app.callback()
def _toolhop(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """An OpenAI-compatible proxy that gives any client server-side tools."""


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="toolhop")
    except (SetupError, StoreError) as error:
        sys.exit(printable(str(error)))
