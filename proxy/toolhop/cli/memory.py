"""`toolhop memory`."""

import asyncio
from typing import TYPE_CHECKING, Annotated

import typer

from toolhop.cli.options import ConfigFile, configured, key_option
from toolhop.cli.output import counted, printable
from toolhop.cli.store_access import use_store
from toolhop.errors import SetupError

if TYPE_CHECKING:
    from toolhop.config import Config
    from toolhop.history.erasing import Erased
    from toolhop.store import Store

app = typer.Typer(help="Manage what is remembered of conversations.", no_args_is_help=True)


@app.command()
def clear(
    file: ConfigFile = None,
    key: Annotated[str | None, key_option("Only what this key's callers left.")] = None,
    person: Annotated[
        str | None,
        typer.Option(metavar="ID", help="Only what this person left, by id or e-mail address."),
    ] = None,
) -> None:
    """Forget stored tool results, files, responses and traces. The audit trail stays."""
    from toolhop.history.erasing import erase_key

    if person is not None and not (person and person.isprintable()):
        raise typer.BadParameter("nobody can have this id.", param_hint="--person")
    with configured(file) as config:
        if person:
            erased, whose = use_store(config, lambda store: _erase(store, config, key, person))
        else:
            erased = use_store(config, lambda store: erase_key(store, key))
            whose = "" if key is None else f' of the key "{key}"'
    rounds = f"{counted(erased.memories, 'record')} of tool rounds"
    others = f"{counted(erased.responses, 'response')} and {counted(erased.traces, 'trace')}"
    print(printable(f"Forgot {rounds}, {others}{whose}."))


async def _erase(
    store: "Store", config: "Config", key: str | None, name: str
) -> tuple["Erased", str]:
    """Erase the one person whom `name` stands for. Also return who that was."""
    from toolhop.history.erasing import erase_person

    people = await _people_called(store, config, key, name)
    if len(people) > 1:
        listed = "".join(f"\n  {_describe(*each)}" for each in people)
        advice = "Give the id of one, with --key."
        raise SetupError(printable(f'"{name}" stands for several people. {advice}{listed}'))
    # What a person left can outlast the record of their usage.
    found = people[0] if people else (key or "", name)
    erased = await erase_person(store, config, *found)
    if not (people or any(erased)):
        raise SetupError(
            f'Found nothing of "{name}". `toolhop usage --by person` lists people. '
            "For someone who is not listed, give their id, with --key."
        )
    return erased, f" of {_describe(*found)}"


async def _people_called(
    store: "Store", config: "Config", key: str | None, name: str
) -> list[tuple[str, str]]:
    """Return the key and the id of each person whom `toolhop usage --person` would show."""
    from toolhop.telemetry.usage.history import UsageHistory
    from toolhop.telemetry.usage.recorder import WRITE_SECONDS
    from toolhop.telemetry.usage.reports import UsageFilter, report

    await asyncio.sleep(WRITE_SECONDS)  # A server may not have written its latest counts yet.
    usage = await report(UsageHistory(store, config.audit.days), UsageFilter(key, name), ["person"])
    return [(row["key"], row["person"]) for row in usage.rows]


def _describe(key: str, person_id: str) -> str:
    return f'the person "{person_id}"' + (key and f' under the key "{key}"')
