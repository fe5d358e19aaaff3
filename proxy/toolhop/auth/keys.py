"""Reads and writes the store's `keys` space, which has these kinds of entry.

key:NAME      A key that `toolhop keys add` made, with a digest in place of its secret.
holder:NAME   Which secret has or last had this name, for keys from the config too. When a name
              passes to another person, they must not see the earlier one's data.
revoked:ID    A key that must never work again, even if an older copy of the store brings it back.
locked        1 once any key was added, so that revoking the last one does not open the server.
              0 after `toolhop keys unlock`.
unlocked_at   When `toolhop keys unlock` last ran.
plain_ids     Whose ids `${caller:user}` gives as they are. See user_names.py.
"""

import hashlib
import secrets
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import TypeVar
from urllib.parse import quote

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from toolhop.auth.keys_required import KeysRequiredFile
from toolhop.auth.revocations import Revocations
from toolhop.config import KeyConfig
from toolhop.errors import SetupError, StoreError
from toolhop.json_data import Json
from toolhop.store import Store
from toolhop.telemetry.redaction import KEY_PREFIX

T = TypeVar("T")

_KEY, _HOLDER, _REVOKED = b"key:", b"holder:", b"revoked:"
_LOCKED, _UNLOCKED_AT = b"locked", b"unlocked_at"


class StoredKey(Struct):
    """The value of `key:NAME`. The field names are part of the stored format."""

    digest: str
    created: float
    terms: Json
    """The fields of `KeyConfig`, except the secret."""

    @property
    def config(self) -> KeyConfig:
        return KeyConfig(key=self.digest, **self.terms)

    @property
    def holder(self) -> "Holder":
        return Holder(self.digest[:8], limits=limits_of(self.config))


class Holder(Struct):
    """The value of `holder:NAME`. The field names are part of the stored format."""

    mark: str
    """The start of the secret's digest: enough to tell two apart, too little to guess one."""
    since: float = 0
    """When the name passed to this person. Earlier records under it are someone else's."""
    configured: bool = False
    """Whether the name was in the config that a server last loaded."""
    limits: Json | None = None
    """The last key's limits, for one that replaces it. Format 1 did not record them."""


def digest(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="surrogateescape")).hexdigest()


def limits_of(key: KeyConfig) -> Json:
    """The fields that restrict a key, as opposed to those that give it something."""
    return key.model_dump(mode="json", exclude={"key", "admin", "settings"}, exclude_defaults=True)


async def read(store: Store, revocations: Revocations) -> dict[bytes, bytes]:
    """Read the entries. The store and this machine each get the revocations that they lack."""
    entries = await store.items("keys")
    recorded = {key.removeprefix(_REVOKED) for key in entries if key.startswith(_REVOKED)}
    known = revocations.merge(recorded | _revoked_in_format_1(entries))
    if lost := {_REVOKED + each: b"1" for each in known - recorded}:
        with suppress(StoreError):  # They hold here even so, and the next read tries again.
            await store.add("keys", lost, owner="", seconds=None)
    return entries | lost


def revocation_id(name: str, key_digest: str) -> bytes:
    return f"{key_digest[:8]}:{quote(name)}".encode()


def stored_keys(entries: Mapping[bytes, bytes]) -> dict[str, StoredKey]:
    """The keys that have not been revoked."""
    return {
        name: key
        for name, key in _decode_entries(entries, _KEY, StoredKey).items()
        if _REVOKED + revocation_id(name, key.digest) not in entries
    }


def holders(entries: Mapping[bytes, bytes]) -> dict[str, Holder]:
    return _decode_entries(entries, _HOLDER, Holder)


def locked(entries: Mapping[bytes, bytes], file: KeysRequiredFile) -> bool | None:
    """Whether keys are required. None if the store has never had any, or has lost its data."""
    if entries.get(_LOCKED) != b"0":
        return True if _LOCKED in entries else None
    # If this machine saw keys after the unlock, the store has lost the writes that added them.
    return None if file.is_newer_than(float(entries.get(_UNLOCKED_AT, 0))) else False


async def former_limits(store: Store, name: str) -> Json | None:
    """The limits of the last key with this name, or None if they are not on record."""
    entries = await store.items("keys")
    if key := _decode_entries(entries, _KEY, StoredKey).get(name):
        return limits_of(key.config)
    holder = holders(entries).get(name)
    return holder.limits if holder else None


async def add(store: Store, location: str, name: str, terms: Json, *, same_holder: bool) -> str:
    """Make a key, and return its secret."""
    secret = KEY_PREFIX + secrets.token_hex(24)
    key, entry = StoredKey(digest(secret), time.time(), terms), _KEY + name.encode()
    await store.put("keys", _LOCKED, b"1", owner="", seconds=None)
    KeysRequiredFile(location).set(True)
    entries = await read(store, Revocations(location))
    if entry in entries and name not in stored_keys(entries):  # It is revoked.
        await store.take("keys", entry)
    if await store.add("keys", {entry: msgspec.json.encode(key)}, owner=name, seconds=None):
        raise SetupError(f'There is a key called "{name}" already. Revoke it first.')
    await _set_holder(store, name, key.holder, holders(entries).get(name), same_holder)
    return secret


async def revoke(store: Store, location: str, name: str) -> bool:
    """Return whether there was such a key."""
    revocations = Revocations(location)
    entries = await read(store, revocations)
    if not (key := stored_keys(entries).get(name)):
        return False
    revoked = revocation_id(name, key.digest)
    revocations.merge({revoked})
    await store.put("keys", _REVOKED + revoked, b"1", owner="", seconds=None)
    former = holders(entries).get(name)
    if former is None or former.mark == key.holder.mark:  # Else the config has taken the name.
        await _set_holder(store, name, key.holder, former, True)
    await store.take("keys", _KEY + name.encode())
    return True


async def unlock(store: Store, location: str) -> None:
    if names := list(stored_keys(await read(store, Revocations(location)))):
        raise SetupError(f"Revoke these keys first: {', '.join(sorted(names))}.")
    await store.put("keys", _UNLOCKED_AT, str(time.time()).encode(), owner="", seconds=None)
    # Write 0, since other machines would take a missing entry for a loss of data.
    await store.put("keys", _LOCKED, b"0", owner="", seconds=None)
    KeysRequiredFile(location).set(False)


async def record_configured(store: Store, configured: Mapping[str, KeyConfig]) -> None:
    """Record the holders of the config's keys.

    A new secret under an old name is the same person's only if the name never left the config.
    """
    known = holders(await store.items("keys"))
    for name, key in configured.items():
        holder = Holder(digest(key.key)[:8], configured=True, limits=limits_of(key))
        former = known.pop(name, None)
        same_holder = bool(former and (former.configured or former.mark == holder.mark))
        await _set_holder(store, name, holder, former, same_holder)
    for name, former in known.items():
        await _set_holder(store, name, replace(former, configured=False), former, True)


def _revoked_in_format_1(entries: Mapping[bytes, bytes]) -> set[bytes]:
    """Format 1 recorded no revocations. A revoked key left only its holder behind."""
    return {
        revocation_id(name, holder.mark)
        for name, holder in holders(entries).items()
        if holder.limits is None and not holder.configured and _KEY + name.encode() not in entries
    }


async def _set_holder(
    store: Store, name: str, holder: Holder, former: Holder | None, same: bool
) -> None:
    """Record who holds a name. For a new person, erase all that was stored under it."""
    if former and same:
        holder.since = former.since
    elif former:
        holder.since = time.time()
        await store.clear("memory", name)
        await store.clear("responses", name)
        await store.clear("accounts", name)
    if holder != former:
        value = msgspec.json.encode(holder)
        await store.put("keys", _HOLDER + name.encode(), value, owner=name, seconds=None)


def _decode_entries(entries: Mapping[bytes, bytes], prefix: bytes, kind: type[T]) -> dict[str, T]:
    return {
        key.removeprefix(prefix).decode(): msgspec.json.decode(value, type=kind)
        for key, value in entries.items()
        if key.startswith(prefix)
    }
