"""`toolhop usage`."""

import asyncio
import time
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from toolhop.cli.audit import export
from toolhop.cli.options import ConfigFile, configured, key_option
from toolhop.cli.output import table
from toolhop.cli.period import Before, Since, read_period
from toolhop.errors import SetupError
from toolhop.json_data import Json

if TYPE_CHECKING:
    from toolhop.config import Config
    from toolhop.telemetry.usage.reports import Report, UsageFilter

HEADINGS = {
    "prompt_tokens": "TOKENS IN",
    "completion_tokens": "TOKENS OUT",
    "cached_tokens": "CACHED",
    "failed_calls": "FAILED",
    "call_seconds": "CALL SECONDS",
}


def usage(
    file: ConfigFile = None,
    by: Annotated[
        str | None,
        typer.Option(metavar="LIST", help="One or more of day, key, person and tool, with commas."),
    ] = None,
    key: Annotated[str | None, key_option("Only this key's usage.")] = None,
    person: Annotated[
        str | None, typer.Option(metavar="ID", help="Only this person's, by id or e-mail address.")
    ] = None,
    tool: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only calls of a tool, a source or a glob.")
    ] = None,
    since: Since = None,
    before: Before = None,
    form: Annotated[
        Literal["table", "jsonl", "csv"], typer.Option("--format", help="How to print it.")
    ] = "table",
) -> None:
    """Show tokens and calls by key, person and tool."""
    began = time.monotonic()
    from toolhop.telemetry.audit import write_time
    from toolhop.telemetry.usage.recorder import WRITE_SECONDS
    from toolhop.telemetry.usage.reports import DEFAULT_GROUPING, UsageFilter, read_grouping

    try:
        grouping = read_grouping(by) if by is not None else None
    except ValueError as error:
        raise SetupError(f"--by: {error}.") from None
    wanted = UsageFilter(key, person, tool, *read_period(since, before))
    groupings = [grouping or DEFAULT_GROUPING]
    if form == "table" and not grouping:
        groupings = [("person",), ("tool",)]
    with configured(file) as config:
        # Let the servers write what they had counted when this command was given.
        time.sleep(max(began + WRITE_SECONDS - time.monotonic(), 0))
        reports = asyncio.run(_reports(config, wanted, groupings))
    first = reports[0]
    if form != "table":
        export("".join(first.export(form)))
        return
    period = f"from {write_time(first.since, 'seconds')} to {write_time(first.before, 'seconds')}"
    heading = f"Usage {period}" if first.rows else f"No usage {period}."
    print(heading, *filter(None, map(_table, reports)), sep="\n\n")


async def _reports(
    config: "Config", wanted: "UsageFilter", groupings: list[tuple[str, ...]]
) -> list["Report"]:
    from toolhop.cli.components import open_configured_store
    from toolhop.telemetry.usage.history import UsageHistory
    from toolhop.telemetry.usage.reports import report

    async with open_configured_store(config) as store:
        history = UsageHistory(store, config.audit.days)
        return [await report(history, wanted, by) for by in groupings]


def _table(report: "Report") -> str:
    rows, columns = report.rows, report.columns
    if columns[0] == "tool":  # Requests and tokens belong to no one tool.
        rows, columns = [row for row in rows if row["tool"]], ["tool", *columns[-3:]]
    if not any(row.get("name") for row in rows):
        columns = [column for column in columns if column != "name"]
    total = [report.total | {columns[0]: "(total)"}] if len(rows) > 1 else []
    headings = [HEADINGS.get(column, column.upper()) for column in columns]
    cells = [[_cell(row, column) for column in columns] for row in (*rows, *total)]
    return table([headings, *cells]) if rows else ""


def _cell(row: Json, column: str) -> str:
    value = row.get(column, " ")
    return (value or "-") if isinstance(value, str) else f"{value:,}"
