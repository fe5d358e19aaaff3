"""The options that `toolhop keys add` and `toolhop keys edit` share, and their checks."""

import asyncio
import re
import sys
import time
from contextlib import redirect_stdout
from typing import TYPE_CHECKING, Annotated, Any

import typer

from toolhop.errors import SetupError
from toolhop.json_data import Json

if TYPE_CHECKING:
    from toolhop.config import Config, KeyConfig

CLEARABLE = ("tools", "models", "rate", "concurrent", "daily-tokens", "expires")


def _list_option(name: str, what: str) -> Any:
    return typer.Option(
        name, metavar="LIST", help=f"{what}, or none. Separate several with commas."
    )


Name = Annotated[str, typer.Argument(metavar="NAME", help="Whose key it is.")]
Tools = Annotated[list[str] | None, _list_option("--tools", "Only these tools, sources or globs")]
Models = Annotated[list[str] | None, _list_option("--models", "Only these models or globs")]
Rate = Annotated[str | None, typer.Option(metavar="N/PERIOD", help="Requests, such as 60/minute.")]
Concurrent = Annotated[int | None, typer.Option(metavar="N", help="Requests in progress at once.")]
DailyTokens = Annotated[
    int | None, typer.Option(metavar="N", help="Tokens of all rounds, per UTC day.")
]
Expires = Annotated[
    str | None,
    typer.Option(metavar="WHEN", help="When it stops working: in 90d or 12h, or a date in UTC."),
]
Admin = Annotated[
    bool | None,
    typer.Option("--admin/--no-admin", help="May see everyone's activity and the metrics."),
]
ForwardsUsers = Annotated[
    bool | None,
    typer.Option(
        "--forwards-users/--no-forwards-users",
        help="Believe this client when its headers name the person.",
    ),
]


def given_terms(**options: Any) -> Json:
    """The options that were given, as the fields of `KeyConfig`."""
    readers: Json = {"tools": split, "models": split, "expires": _expiry}
    return {
        field: readers[field](value) if field in readers else value
        for field, value in options.items()
        if value is not None
    }


def checked(terms: Json) -> "KeyConfig":
    from pydantic import ValidationError

    from toolhop.config import KeyConfig

    try:
        return KeyConfig(key="not-made-yet", **terms)
    except ValidationError as error:
        first = error.errors()[0]
        problem = first["msg"].removeprefix("Value error, ")
        raise SetupError(f"{flag(str(first['loc'][0]))}: {problem}") from None


def check_not_expired(key: "KeyConfig") -> None:
    if key.has_expired:
        raise SetupError(
            f"--expires: {key.expires:%Y-%m-%d %H:%M} UTC has passed, so the key would not work. "
            "Give a later time."
        )


def check_tools(config: "Config", patterns: list[str] | None) -> None:
    from toolhop.cli.components import open_catalog

    async def check(patterns: list[str]) -> None:
        async with open_catalog(config) as catalog:
            if problems := [problem for problem in map(catalog.cannot_match, patterns) if problem]:
                raise SetupError(f"--tools: {problems[0]}")

    if patterns:
        with redirect_stdout(sys.stderr):  # Tool files may print, and stdout is for the key.
            asyncio.run(check(patterns))


def cleared_fields(values: list[str], given: Json) -> set[str]:
    fields = set()
    for name in split(values):
        if name.replace("_", "-") not in CLEARABLE:
            raise SetupError(f'--clear: "{name}" is not one of {", ".join(CLEARABLE)}.')
        if (field := name.replace("-", "_")) in given:
            raise SetupError(f"--clear: {flag(field)} is given too. Leave one of them out.")
        fields.add(field)
    return fields


def split(values: list[str]) -> list[str]:
    items = (item.strip() for value in values for item in value.split(","))
    return [item for item in items if item not in ("", "none")]


def flag(field: str) -> str:
    return f"--{field.replace('_', '-')}"


def time_after(option: str, duration: str, other_form: str = "") -> float:
    """The time at which a duration such as `2h`, counted from now, ends."""
    from toolhop.config.values import duration_seconds

    seconds = duration_seconds(duration)
    if seconds is None or seconds > 100 * 365 * 86400:
        raise SetupError(
            f"{option}: write it like 30m, 12h or 7d, for up to 100 years{other_form}."
        )
    return time.time() + seconds


def _expiry(text: str) -> str:
    from toolhop.telemetry.audit import write_time

    if re.match(r"\d{4}-", text):
        return text
    return write_time(time_after("--expires", text, ", or as a date like 2030-01-31"), "seconds")
