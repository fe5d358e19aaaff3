"""Erases what is stored for everyone, a key or one person: memory, files, responses and traces."""

from collections.abc import Sequence
from typing import NamedTuple

from toolhop.caller import OIDC, Caller, Person
from toolhop.catalog.accounts import Account
from toolhop.config import Config
from toolhop.store.base import Store
from toolhop.telemetry.traces.activity import Activity


class Erased(NamedTuple):
    memories: int = 0
    responses: int = 0
    traces: int = 0


async def erase_key(store: Store, key: str | None) -> Erased:
    """Erase what a key's callers left. None stands for everyone."""
    return Erased(*await _clear(store, key), await store.erase("requests", key))


async def erase_person(store: Store, config: Config, key: str, person_id: str) -> Erased:
    """Erase what a person left under one key, whether it vouched for them or only named them."""
    issuer = config.oidc.issuer if key == OIDC and config.oidc else ""
    person = Person(person_id, OIDC if issuer else f"key:{key}", issuer=issuer)
    verified, named = Caller(key, person_id, verified=person), Caller(key, person_id)
    holders = [verified.holder, named.holder]
    if account := Account.of(verified):  # For their unfinished sign-ins.
        holders.append(account.id.encode())
    entries = await _clear(store, key, holders)
    return Erased(*entries, await Activity(store, config.audit).erase(verified))


async def _clear(store: Store, key: str | None, holders: Sequence[bytes] = ()) -> tuple[int, int]:
    await store.files.clear("memory", key, holders)
    return await store.clear("memory", key, holders), await store.clear("responses", key, holders)
