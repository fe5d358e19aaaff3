"""Reads and writes the store's `keys` space, which has these kinds of entry.

key:NAME      A key that `toolhop keys add` made, with a digest in place of its secret.
holder:NAME   Which secret has or last had this name, for keys from the config too. When a name
              passes to another person, they must not see the earlier one's data.
used:NAME     The UTC date on which a request last came with this key.
revoked:ID    A key that must never work again, even if an older copy of the store brings it back.
locked        1 once any key was added, so that revoking the last one does not open the server.
              0 after `toolhop keys unlock`.
unlocked_at   When `toolhop keys unlock` last ran.
plain_ids     Whose ids `${caller:user}` gives as they are. See user_names.py.
changing      Exists while a command changes the keys. See key_lock.py.
"""

import hashlib
import secrets
import time
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from typing import TypeVar
from urllib.parse import quote

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from toolhop.auth.key_lock import key_lock
from toolhop.auth.keys_required import KeysRequiredFile
from toolhop.auth.revocations import Revocations
from toolhop.config import KeyConfig
from toolhop.errors import SetupError, StoreError
from toolhop.history.erasing import erase_key
from toolhop.json_data import Json
from toolhop.store import Store
from toolhop.telemetry.logs import log
from toolhop.telemetry.redaction import KEY_PREFIX

T = TypeVar("T")

_KEY, _HOLDER, _REVOKED = b"key:", b"holder:", b"revoked:"
USED = b"used:"
_LOCKED, _UNLOCKED_AT = b"locked", b"unlocked_at"


class StoredKey(Struct, omit_defaults=True):
    """The value of `key:NAME`. The field names are part of the stored format."""

    digest: str
    created: float
    terms: Json
    """The fields of `KeyConfig`, except the secret."""
    previous: str = ""
    """The digest of the secret before the last rotation."""
    previous_until: float = 0
    """When that secret stops working."""

    @property
    def config(self) -> KeyConfig:
        return KeyConfig(key=self.digest, **self.terms)

    @property
    def secrets(self) -> dict[str, KeyConfig]:
        """The key's settings by the digest of each secret. The previous one expires earlier."""
        config = self.config
        if self.previous_until <= time.time():
            return {self.digest: config}
        end = datetime.fromtimestamp(self.previous_until, UTC)
        ending = config.model_copy(update={"expires": min(end, config.expires or end)})
        return {self.previous: ending, self.digest: config}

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


def terms_of(key: KeyConfig) -> Json:
    return key.model_dump(mode="json", exclude={"key"}, exclude_defaults=True)


def limits_of(key: KeyConfig) -> Json:
    """The fields that restrict a key, as opposed to those that give it something."""
    grants = "admin", "settings", "forwards_users", "user_token_secret"
    return {field: value for field, value in terms_of(key).items() if field not in grants}


def no_such_key(name: str) -> SetupError:
    return SetupError(f'No key is called "{name}". `toolhop keys list` shows them.')


async def read(store: Store, revocations: Revocations) -> dict[bytes, bytes]:
    """Read the entries. The store and this machine each get the revocations that they lack."""
    entries = await store.items("keys")
    recorded = {key.removeprefix(_REVOKED) for key in entries if key.startswith(_REVOKED)}
    known = revocations.merge(recorded | _revoked_in_format_1(entries) | _rotated_out(entries))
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


def last_use(entries: Mapping[bytes, bytes]) -> dict[str, str]:
    return _decode_entries(entries, USED, str)


async def record_use(store: Store, names: Collection[str], date: str) -> None:
    for name in names:
        value = msgspec.json.encode(date)
        await store.put("keys", USED + name.encode(), value, owner=name, seconds=None)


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
    secret = _new_secret()
    key, entry = StoredKey(digest(secret), time.time(), terms), _KEY + name.encode()
    async with key_lock(store):
        await store.put("keys", _LOCKED, b"1", owner="", seconds=None)
        KeysRequiredFile(location).set(True)
        entries = await read(store, Revocations(location))
        if entry in entries and name not in stored_keys(entries):  # It is revoked.
            await store.take("keys", entry)
        if await store.add("keys", {entry: msgspec.json.encode(key)}, owner=name, seconds=None):
            raise SetupError(f'There is a key called "{name}" already. Rotate or revoke it.')
        await _set_holder(store, name, key.holder, holders(entries).get(name), same_holder)
    return secret


async def edit(
    store: Store, location: str, name: str, changed: Callable[[Json], KeyConfig]
) -> KeyConfig:
    """Give a key the settings that `changed` makes of its present ones, and return them."""
    async with key_lock(store):
        key = await _existing(store, location, name)
        key.terms = terms_of(changed(key.terms))
        await _save(store, name, key)
    return key.config


async def rotate(
    store: Store, location: str, name: str, changed: Callable[[Json], KeyConfig], until: float
) -> str:
    """Give a key a new secret, and return it. The present one works `until` then."""
    secret = _new_secret()
    async with key_lock(store):
        old = await _existing(store, location, name)
        terms = terms_of(changed(old.terms))
        if old.previous:
            await _revoke_secret(store, Revocations(location), name, old.previous)
        await _save(store, name, StoredKey(digest(secret), old.created, terms, old.digest, until))
    await read(store, Revocations(location))  # Without an overlap, this revokes the old secret.
    return secret


async def revoke(store: Store, location: str, name: str) -> bool:
    """Return whether there was such a key."""
    revocations = Revocations(location)
    async with key_lock(store):
        entries = await read(store, revocations)
        if not (key := stored_keys(entries).get(name)):
            return False
        for each in filter(None, (key.digest, key.previous)):
            await _revoke_secret(store, revocations, name, each)
        former = holders(entries).get(name)
        if former is None or former.mark == key.holder.mark:  # Else the config has taken the name.
            await _set_holder(store, name, key.holder, former, True)
        await store.take("keys", _KEY + name.encode())
    return True


async def unlock(store: Store, location: str) -> None:
    async with key_lock(store):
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
    entries = await store.items("keys")
    known, stored = holders(entries), stored_keys(entries)
    for name, key in configured.items():
        holder = Holder(digest(key.key)[:8], configured=True, limits=limits_of(key))
        # Once the name left the config, this key would come back, and get the new holder's data.
        if (replaced := stored.get(name)) and replaced.holder.mark != holder.mark:
            log.warning("key_revoked", key=name, reason="The config has a key of this name.")
            revoked = _REVOKED + revocation_id(name, replaced.digest)
            await store.put("keys", revoked, b"1", owner="", seconds=None)
        former = known.pop(name, None)
        same_holder = bool(former and (former.configured or former.mark == holder.mark))
        await _set_holder(store, name, holder, former, same_holder)
    for name, former in known.items():
        await _set_holder(store, name, replace(former, configured=False), former, True)


def _new_secret() -> str:
    return KEY_PREFIX + secrets.token_hex(24)


async def _existing(store: Store, location: str, name: str) -> StoredKey:
    if key := stored_keys(await read(store, Revocations(location))).get(name):
        return key
    raise no_such_key(name)


async def _save(store: Store, name: str, key: StoredKey) -> None:
    former = holders(await store.items("keys")).get(name)
    await store.put(
        "keys", _KEY + name.encode(), msgspec.json.encode(key), owner=name, seconds=None
    )
    await _set_holder(store, name, key.holder, former, True)


async def _revoke_secret(store: Store, revocations: Revocations, name: str, of: str) -> None:
    revoked = revocation_id(name, of)
    revocations.merge({revoked})
    await store.put("keys", _REVOKED + revoked, b"1", owner="", seconds=None)


def _rotated_out(entries: Mapping[bytes, bytes]) -> set[bytes]:
    """The previous secrets whose overlap has ended. Every read looks, so few keys are decoded."""
    rotated = {entry: value for entry, value in entries.items() if b'"previous"' in value}
    return {
        revocation_id(name, key.previous)
        for name, key in _decode_entries(rotated, _KEY, StoredKey).items()
        if key.previous and key.previous_until <= time.time()
    }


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
        await erase_key(store, name)
        await store.clear("accounts", name)
        await store.take("keys", USED + name.encode())
    if holder != former:
        value = msgspec.json.encode(holder)
        await store.put("keys", _HOLDER + name.encode(), value, owner=name, seconds=None)


def _decode_entries(entries: Mapping[bytes, bytes], prefix: bytes, kind: type[T]) -> dict[str, T]:
    return {
        key.removeprefix(prefix).decode(): msgspec.json.decode(value, type=kind)
        for key, value in entries.items()
        if key.startswith(prefix)
    }
