"""`toolhop accounts`."""

import asyncio
from typing import TYPE_CHECKING, Annotated

import typer

from toolhop.cli.options import ConfigFile, configured, key_option
from toolhop.cli.output import counted, table
from toolhop.cli.store_access import use_store
from toolhop.errors import SetupError

if TYPE_CHECKING:
    from toolhop.catalog.accounts import Account
    from toolhop.config import Config
    from toolhop.sources.mcp.accounts.stored import StoredAccount
    from toolhop.store import Store

DISCONNECTS_AT_ONCE = 8
WHOSE_COLUMNS = "SERVER", "KEY", "PERSON", "NAME"

Key = Annotated[str | None, key_option("Only those made with this key.")]
Person = Annotated[
    str | None, typer.Option(metavar="ID", help="Only this person's, by id or e-mail address.")
]
Server = Annotated[str | None, typer.Option(metavar="NAME", help="Only those on this server.")]
Unused = Annotated[bool, typer.Option("--unused", help="Only those whose key or server is gone.")]

app = typer.Typer(help="Manage people's sign-ins to MCP servers.", no_args_is_help=True)


@app.command("list")
def list_accounts(
    file: ConfigFile = None,
    key: Key = None,
    person: Person = None,
    server: Server = None,
    unused: Unused = False,
) -> None:
    """List who is signed in to which server."""
    from toolhop.telemetry.audit import write_time

    with configured(file) as config:
        found = use_store(config, lambda store: _find(config, store, key, person, server, unused))
    rows = [
        (
            *_whose(each),
            write_time(each.since)[:10] if each.since else "-",
            state,
            ",".join(each.scopes) or "-",
        )
        for each, state in found
    ]
    print(table([(*WHOSE_COLUMNS, "SINCE", "STATE", "SCOPES"), *rows]) if rows else "No sign-ins.")


@app.command()
def disconnect(
    file: ConfigFile = None,
    key: Key = None,
    person: Person = None,
    server: Server = None,
    unused: Unused = False,
) -> None:
    """Erase the tokens of those that `list` shows, and have them revoked."""

    if key is None and person is None and server is None and not unused:
        raise SetupError("Say which: give --person, --key, --server or --unused.")

    async def work(store: "Store") -> str:
        if found := await _find(config, store, key, person, server, unused):
            return await _disconnect([each for each, _ in found])
        raise SetupError("No sign-in matches. `toolhop accounts list` shows them.")

    with configured(file) as config:
        print(use_store(config, work))


async def disconnect_key(config: "Config", store: "Store", key: str) -> None:
    """End the sign-ins of a key that was revoked, and say which they were."""
    if not await store.items("accounts"):  # The MCP SDK is slow to import.
        return
    try:
        if found := await _find(config, store, key):
            print(await _disconnect([each for each, _ in found]))
    finally:
        await store.clear("accounts", key)  # Also what this machine cannot decrypt.


async def _find(
    config: "Config",
    store: "Store",
    key: str | None = None,
    person: str | None = None,
    server: str | None = None,
    unused: bool = False,
) -> list[tuple["StoredAccount", str]]:
    """Return the matching sign-ins in order, each with the state to show."""
    from toolhop.auth import keys
    from toolhop.auth.revocations import Revocations
    from toolhop.caller import OIDC
    from toolhop.sources.mcp.accounts.stored import stored_accounts

    stored_keys = keys.stored_keys(await keys.read(store, Revocations(config.store)))
    key_names = {"", *config.keys, *stored_keys, *([OIDC] if config.oidc else [])}
    found: list[tuple[StoredAccount, str]] = []
    for each in sorted(await stored_accounts(config, store), key=_whose):
        account = each.account
        is_unused = not (each.has_entry and account.key in key_names)
        if (
            key in (None, account.key)
            and server in (None, each.login.name)
            and (person is None or _belongs_to(account, person))
            and (is_unused or not unused)
        ):
            found.append((each, "unused" if is_unused else each.state))
    return found


def _belongs_to(account: "Account", named: str) -> bool:
    """As under a group's `members`, an id matches exactly, and an address in any case."""
    if not (named and (person := account.person)):
        return False
    return named == person.id or named.lower() == person.email.lower()


async def _disconnect(accounts: list["StoredAccount"]) -> str:
    slots = asyncio.Semaphore(DISCONNECTS_AT_ONCE)

    async def row(each: "StoredAccount") -> tuple[str, ...]:
        async with slots:
            return *_whose(each), "yes" if await each.disconnect() else "no"

    rows = await asyncio.gather(*map(row, accounts))
    lines = [table([(*WHOSE_COLUMNS, "REVOKED"), *rows])]
    lines.append(f"Erased the tokens of {counted(len(rows), 'sign-in')}.")
    if any(revoked == "no" for *_, revoked in rows):
        lines.append("Where the provider has not revoked them, use its own settings to do that.")
    return "\n".join(lines)


def _whose(stored: "StoredAccount") -> tuple[str, str, str, str]:
    server, account = stored.login.name, stored.account
    if person := account.person:
        return server, account.key, person.id, f"{person.name} {person.email}".strip() or "-"
    return server, "-", "(everyone)" if stored.is_shared else "(owner)", "-"
