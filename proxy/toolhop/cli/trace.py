"""`toolhop trace`."""

import sys
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from toolhop.cli.options import ConfigFile, configured, key_option
from toolhop.cli.output import printable
from toolhop.cli.period import Before, Since, read_period
from toolhop.cli.store_access import use_store
from toolhop.errors import SetupError

if TYPE_CHECKING:
    from toolhop.config import Config
    from toolhop.store import Store
    from toolhop.telemetry.traces.activity import TraceFilter
    from toolhop.telemetry.traces.trace import Trace

Outcome = Literal[
    "ok",
    "failed",
    "stopped",
    "unknown",
    "error",
    "refused",
    "not_started",
    "invalid",
    "unconfirmed",
]


def trace(
    wanted_id: Annotated[
        str | None,
        typer.Argument(metavar="[ID]", help="A request's id, or its reply's. Left out, list them."),
    ] = None,
    file: ConfigFile = None,
    key: Annotated[
        str | None, key_option("List only the requests of this key and its people.")
    ] = None,
    user: Annotated[
        str | None,
        typer.Option(
            "--user",
            "--person",
            metavar="NAME",
            help="Only this person's, by id or e-mail address.",
        ),
    ] = None,
    tool: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only those that called this tool or source.")
    ] = None,
    outcome: Annotated[
        Outcome | None, typer.Option(help="How the request or one of its calls ended.")
    ] = None,
    since: Since = None,
    before: Before = None,
    limit: Annotated[int, typer.Option(metavar="N", min=1, help="The newest N.")] = 20,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    case: Annotated[
        bool, typer.Option("--case", help="Print the request as a case for `toolhop eval`.")
    ] = False,
    ask: Annotated[
        list[str] | None,
        typer.Option(
            metavar="TEXT",
            help="The case's question, if the trace lacks it. Repeat it for several turns.",
        ),
    ] = None,
) -> None:
    """Show what a request did: its tools, rounds, calls and results."""
    import msgspec

    from toolhop.cli import trace_report
    from toolhop.telemetry.journal import WholeKey
    from toolhop.telemetry.traces.activity import TraceFilter

    if wanted_id is None and (case or ask):
        raise SetupError("A case is made from one request. Give its id.")
    if wanted_id is not None and any((key, user, tool, outcome, since, before)):
        raise SetupError("Give an id to show one request, or filters to list some, but not both.")
    start, end = read_period(since, before)
    wanted = TraceFilter(
        key=key and WholeKey(key), user=user, tool=tool, outcome=outcome, since=start, before=end
    )
    with configured(file) as config:
        traces = use_store(config, lambda store: _read(store, config, wanted_id, wanted, limit))
    if case or ask:
        text = _case(traces[0], ask or [])
    elif as_json:
        text = msgspec.json.format(msgspec.json.encode(traces[0] if wanted_id else traces)).decode()
    else:
        text = trace_report.whole(traces[0]) if wanted_id else trace_report.listing(traces)
    print(printable(text))


async def _read(
    store: "Store", config: "Config", wanted_id: str | None, wanted: "TraceFilter", limit: int
) -> "list[Trace]":
    from toolhop.telemetry.traces.activity import DAYS, Activity

    activity = Activity(store, config.audit)
    if wanted_id is None:
        return await activity.recent(wanted, limit, None)
    if found := await activity.get(wanted_id.strip(), None):
        return [found]
    raise SetupError(
        f'No request has the id "{wanted_id[:80]}". Traces are kept for {DAYS} days at most, in '
        "the config's `store`. `toolhop trace` lists the latest."
    )


def _case(found: "Trace", ask: list[str]) -> str:
    from toolhop.evaluation.from_trace import NoCase, NoQuestion, case_from

    try:
        return case_from(found, [text for text in ask if text.strip()])
    except NoQuestion as error:
        if not sys.stdin.isatty():
            raise SetupError(f"{error} Give it with --ask.") from None
        print(error, file=sys.stderr)
        return _case(found, [typer.prompt("What was asked", err=True)])
    except NoCase as error:
        raise SetupError(str(error)) from None
