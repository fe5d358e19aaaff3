"""`--since` and `--before`, for the commands that report on a period."""

from typing import Annotated

import typer

from toolhop.errors import SetupError

Since = Annotated[
    str | None,
    typer.Option(metavar="TIME", help="An age such as 2h or 7d, or a date and time in UTC."),
]
Before = Annotated[str | None, typer.Option(metavar="TIME", help="The same, as an end.")]


def read_period(since: str | None, before: str | None) -> tuple[float, float | None]:
    start, end = _time("--since", since) or 0, _time("--before", before)
    if end is not None and end < start:
        raise SetupError("--since is later than --before. An age such as 7d counts back from now.")
    return start, end


def _time(flag: str, text: str | None) -> float | None:
    from toolhop.telemetry.audit import read_time

    try:
        return None if text is None else read_time(text)
    except ValueError as error:
        raise SetupError(f"{flag}: {error}.") from None
