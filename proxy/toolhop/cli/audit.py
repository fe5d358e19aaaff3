"""`toolhop audit`."""

import asyncio
import json
import sys
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from toolhop.cli.options import ConfigFile, configured, key_option
from toolhop.cli.output import printable, table
from toolhop.cli.period import Before, Since, read_period

if TYPE_CHECKING:
    from toolhop.config import Config
    from toolhop.telemetry.audit import AuditEntry, AuditFilter

SHOWN = 50
SHOWN_CHARACTERS = 100
COLUMNS = ("TIME", "KEY", "USER", "DOOR", "TOOL", "OUTCOME", "SECONDS", "ARGUMENTS")


def audit(
    file: ConfigFile = None,
    key: Annotated[str | None, key_option("Only this key's calls.")] = None,
    user: Annotated[str | None, typer.Option(metavar="NAME", help="Only this user's.")] = None,
    person: Annotated[
        str | None,
        typer.Option(metavar="ID", help="Only this verified person's, by id or e-mail address."),
    ] = None,
    tool: Annotated[
        str | None, typer.Option(metavar="NAME", help="A tool, a source or a glob.")
    ] = None,
    outcome: Annotated[
        Literal["ok", "cached", "error", "invalid", "refused", "not_started", "unknown"] | None,
        typer.Option(help="How the call ended."),
    ] = None,
    since: Since = None,
    before: Before = None,
    limit: Annotated[
        int | None,
        typer.Option(
            metavar="N", min=1, help=f"The newest N. Default: {SHOWN}; in an export, all."
        ),
    ] = None,
    form: Annotated[
        Literal["table", "jsonl", "csv"], typer.Option("--format", help="How to print them.")
    ] = "table",
) -> None:
    """Show who called which tool, newest first."""
    from toolhop.telemetry.audit import AuditFilter
    from toolhop.telemetry.journal import WholeKey

    key = key and WholeKey(key)
    limit = limit or (SHOWN if form == "table" else None)
    start, end = read_period(since, before)
    with configured(file) as config:
        wanted = AuditFilter(key, user, tool, outcome, start, end, limit, person)
        asyncio.run(_print(config, wanted, form))


async def _print(config: "Config", wanted: "AuditFilter", form: str) -> None:
    from toolhop.cli.components import open_configured_store
    from toolhop.telemetry.audit import EXPORTS, Audit

    async with open_configured_store(config) as store:
        entries = Audit(store, config.audit).find(wanted)
        if form == "table":
            rows = [_row(entry) async for entry in entries]
            print(table([COLUMNS, *rows]) if rows else "No calls.")
            return
        _, header, line = EXPORTS[form]
        export(header)
        async for entry in entries:
            export(line(entry))


def export(text: str) -> None:
    if sys.stdout.isatty():
        print(printable(text), end="")
    else:
        sys.stdout.buffer.write(text.encode())


def _row(entry: "AuditEntry") -> tuple[str, ...]:
    from toolhop.telemetry.audit import write_time

    arguments = json.dumps(entry.arguments, ensure_ascii=False)
    if len(arguments) > SHOWN_CHARACTERS:
        arguments = f"{arguments[:SHOWN_CHARACTERS]}…"
    who = entry.key or "-", entry.email or entry.user or "-", entry.door
    what = entry.tool, entry.outcome, f"{entry.seconds:.3f}", arguments
    return write_time(entry.at, "seconds"), *who, *what
