"""`toolhop keys`."""

import sys
import time
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from toolhop.cli import key_options as options
from toolhop.cli.accounts import disconnect_key
from toolhop.cli.key_options import Name
from toolhop.cli.options import ConfigFile, configured
from toolhop.cli.output import printable, table
from toolhop.cli.store_access import use_store
from toolhop.errors import SetupError
from toolhop.json_data import Json

if TYPE_CHECKING:
    from toolhop.config import Config, KeyConfig
    from toolhop.store import Store

T = TypeVar("T")

MAX_NAME = 64
TERM_COLUMNS = (
    "EXPIRES",
    "FORWARDS",
    "TOOLS",
    "MODELS",
    "RATE",
    "CONCURRENT",
    "DAILY TOKENS",
    "ADMIN",
)

app = typer.Typer(help="Manage the keys in the store.", no_args_is_help=True)


@app.command()
def add(
    name: Name,
    file: ConfigFile = None,
    tools: options.Tools = None,
    models: options.Models = None,
    rate: options.Rate = None,
    concurrent: options.Concurrent = None,
    daily_tokens: options.DailyTokens = None,
    expires: options.Expires = None,
    admin: options.Admin = None,
    forwards_users: options.ForwardsUsers = None,
    same_holder: Annotated[
        bool,
        typer.Option(
            "--same-holder",
            help="It replaces this person's revoked key: keep their memory and limits.",
        ),
    ] = False,
    reset_limits: Annotated[
        bool,
        typer.Option("--reset-limits", help="With --same-holder, keep none of the old limits."),
    ] = False,
) -> None:
    """Make a key and print it, this once."""
    from toolhop.auth import keys

    if not 0 < len(name) <= MAX_NAME or not name.isprintable() or name != name.strip():
        raise SetupError(
            f"A name has 1 to {MAX_NAME} printable characters, and no space around it."
        )
    given = options.given_terms(
        tools=tools,
        models=models,
        rate=rate,
        concurrent=concurrent,
        daily_tokens=daily_tokens,
        expires=expires,
        admin=admin,
        forwards_users=forwards_users,
    )
    key = options.checked(given)
    with configured(file) as config:
        if name in config.keys:
            raise SetupError(f'The config has a key called "{name}" already.')
        if name == "oidc" and config.oidc:
            raise SetupError('The identity provider\'s people are recorded under "oidc".')
        options.check_tools(config, given.get("tools"))
        kept = _kept_limits(config, name, key) if same_holder and not reset_limits else {}
        options.check_not_expired(key := options.checked(given | kept))
        _check_members(config, name, key)
        terms = keys.terms_of(key)
        secret = _change_keys(
            config, lambda db: keys.add(db, config.store, name, terms, same_holder=same_holder)
        )
    print(secret)
    print(f'That is the key "{name}". It cannot be shown again.', file=sys.stderr)
    if kept:
        print(f"It keeps the old key's {', '.join(map(options.flag, kept))}.", file=sys.stderr)


@app.command()
def edit(
    name: Name,
    file: ConfigFile = None,
    tools: options.Tools = None,
    models: options.Models = None,
    rate: options.Rate = None,
    concurrent: options.Concurrent = None,
    daily_tokens: options.DailyTokens = None,
    expires: options.Expires = None,
    admin: options.Admin = None,
    forwards_users: options.ForwardsUsers = None,
    clear: Annotated[
        list[str] | None,
        typer.Option(metavar="LIST", help=f"Limits to remove: {', '.join(options.CLEARABLE)}."),
    ] = None,
) -> None:
    """Change what a key may do. Its secret, and what you leave out, stay as they are."""
    from toolhop.auth import keys

    given = options.given_terms(
        tools=tools,
        models=models,
        rate=rate,
        concurrent=concurrent,
        daily_tokens=daily_tokens,
        expires=expires,
        admin=admin,
        forwards_users=forwards_users,
    )
    cleared = options.cleared_fields(clear or [], given)
    if not given and not cleared:
        raise SetupError("Give an option to change. `toolhop keys edit --help` lists them.")
    options.check_not_expired(options.checked(given))

    def changed(terms: Json) -> "KeyConfig":
        return options.checked({f: v for f, v in (terms | given).items() if f not in cleared})

    with configured(file) as config:
        _check_stored(config, name, "To change it, edit it there.")
        options.check_tools(config, given.get("tools"))
        _check_members(config, name, options.checked(given))
        key = _change_keys(config, lambda store: keys.edit(store, config.store, name, changed))
    print(table([("NAME", *TERM_COLUMNS), (name, *_term_cells(key))]))


@app.command()
def rotate(
    name: Name,
    file: ConfigFile = None,
    overlap: Annotated[
        str,
        typer.Option(metavar="TIME", help="How long the old secret still works, such as 1h or 7d."),
    ] = "0s",
    expires: options.Expires = None,
) -> None:
    """Give a key a new secret and print it, this once. All else stays."""
    from toolhop.auth import keys
    from toolhop.telemetry.audit import write_time

    given, until = options.given_terms(expires=expires), options.time_after("--overlap", overlap)

    def changed(terms: Json) -> "KeyConfig":
        options.check_not_expired(key := options.checked(terms | given))
        return key

    with configured(file) as config:
        _check_stored(config, name, "To rotate it, give it a new secret there.")
        secret = _change_keys(
            config, lambda store: keys.rotate(store, config.store, name, changed, until)
        )
    print(secret)
    end = f"works until {write_time(until, 'seconds')}" if until > time.time() else "has ended"
    print(f'That is the key "{name}". It cannot be shown again.', file=sys.stderr)
    print(f"The old secret {end}.", file=sys.stderr)


@app.command("list")
def list_keys(file: ConfigFile = None) -> None:
    """List the keys of the store and the config, without their secrets."""
    from toolhop.auth import keys
    from toolhop.auth.keys_required import KeysRequiredFile
    from toolhop.auth.revocations import Revocations
    from toolhop.telemetry.audit import write_time

    with configured(file) as config:
        entries = use_store(config, lambda store: keys.read(store, Revocations(config.store)))
    listed = [(name, "in the config", key) for name, key in config.keys.items()]
    notes = []
    for name, key in keys.stored_keys(entries).items():
        added = "hidden by the config" if name in config.keys else write_time(key.created)[:10]
        listed.append((name, added, key.config))
        if key.previous_until > time.time():
            until = write_time(key.previous_until, "seconds")
            notes.append(printable(f'The old secret of "{name}" works until {until}.'))
    used = keys.last_use(entries)
    rows = [(name, added, used.get(name, "-"), *_term_cells(key)) for name, added, key in listed]
    if rows:
        print(
            table([("NAME", "ADDED", "LAST USED", *TERM_COLUMNS), *sorted(rows)]), *notes, sep="\n"
        )
    else:
        required = KeysRequiredFile(config.store)
        locked = keys.locked(entries, required) or required.get()
        print("No keys, so nobody can come in." if locked else "No keys.")


@app.command()
def revoke(name: Name, file: ConfigFile = None) -> None:
    """End a key and its sign-ins. Once this returns, every replica refuses it."""
    from toolhop.auth import keys

    with configured(file) as config:
        revoked = name.isprintable() and _change_keys(
            config, lambda store: keys.revoke(store, config.store, name)
        )
    if name in config.keys:
        raise SetupError(f'The key "{name}" is in the config. To revoke it, delete it there.')
    if not revoked:
        raise keys.no_such_key(name)
    print(f'Revoked the key "{name}".')
    use_store(config, lambda store: disconnect_key(config, store, name))


@app.command()
def unlock(file: ConfigFile = None) -> None:
    """Go back to serving without keys, once all are revoked."""
    from toolhop.auth import keys

    with configured(file) as config:
        use_store(config, lambda store: keys.unlock(store, config.store))
    print("From its next start, toolhop asks for a key only if the config has some.")


def _check_stored(config: "Config", name: str, advice: str) -> None:
    if name in config.keys:
        raise SetupError(f'The key "{name}" is in the config. {advice}')


def _check_members(config: "Config", name: str, key: "KeyConfig") -> None:
    """Refuse a key that would make a group's member ambiguous, and so take them out of it."""
    from toolhop.auth import keys
    from toolhop.auth.groups import Groups
    from toolhop.auth.revocations import Revocations

    entries = use_store(config, lambda store: keys.read(store, Revocations(config.store)))
    stored = {each: found.config for each, found in keys.stored_keys(entries).items()}
    before = Groups(config, stored).bare_members()
    for member, readings in Groups(config, stored | {name: key}).bare_members().items():
        if len(before[member]) == 1 < len(readings):
            raise SetupError(
                f'With this key, "{member}" under `groups` could be several people. '
                f'Write "{before[member][0]}" there first.'
            )


def _kept_limits(config: "Config", name: str, key: "KeyConfig") -> dict[str, Any]:
    """The limits of the name's last key, except those that the new key states itself."""
    from toolhop.auth import keys

    given = keys.limits_of(key)
    former = use_store(config, lambda store: keys.former_limits(store, name))
    if former is None and not given:
        raise SetupError(
            f'--same-holder: the limits of an earlier key called "{name}" are not on record. '
            "Give them again, or add --reset-limits for a key without any."
        )
    return {field: value for field, value in (former or {}).items() if field not in given}


def _change_keys(config: "Config", work: Callable[["Store"], Awaitable[T]]) -> T:
    """Change the keys, and wait until every server's cached copy of them has expired."""
    from toolhop.auth.keyring import MAX_AGE_SECONDS

    result = use_store(config, work)
    time.sleep(MAX_AGE_SECONDS)
    return result


def _term_cells(key: "KeyConfig") -> tuple[str, ...]:
    expires = f"{key.expires:%Y-%m-%dT%H:%MZ}" if key.expires else "-"
    lists = ("all" if v is None else ",".join(v) or "none" for v in (key.tools, key.models))
    limits = (str(limit or "-") for limit in (key.rate, key.concurrent, key.daily_tokens))
    forwards, admin = ("yes" if switch else "no" for switch in (key.forwards_users, key.admin))
    return f"{expires} (expired)" if key.has_expired else expires, forwards, *lists, *limits, admin
