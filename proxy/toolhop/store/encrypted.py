"""Entries that are encrypted under a key which is not in the store."""

import hashlib
import os
import secrets
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import NamedTuple

import platformdirs
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from toolhop.errors import WrongEncryptionKey
from toolhop.store.base import Condition, Space, Store, Write

NONCE_BYTES = 12
FOREVER = 20 * 365 * 86400
DELETED = b"deleted"
"""Replaces a value for a while, since a `Condition` would also hold for a missing entry."""
DELETED_SECONDS = 3600
_FINGERPRINT = b"key-fingerprint"


class Place(NamedTuple):
    """Where an entry is, and whose share of the store it takes."""

    space: Space
    key: str
    owner: str = ""
    person: str = ""


class EncryptedStore:
    """Its entries are pinned, so the store's size limit never evicts them."""

    def __init__(self, store: Store, location: str, secret: str | None) -> None:
        self._store = store
        self._secret = secret
        is_file = "://" not in location
        beside = location if is_file else platformdirs.user_state_path("toolhop") / "store"
        self._key_file = Path(f"{beside}.secret")
        self._may_differ = not (secret or is_file)
        """Whether another machine may be using this store with a key file of its own."""

    async def get(self, place: Place) -> bytes | None:
        """A value that was written under another key counts as missing."""
        return await self._decrypt(place, await self._read(place))

    async def items(self, space: Space) -> dict[str, bytes]:
        """Read a whole space, as `get` would."""
        stored = await self._store.items(space)
        stored.pop(_FINGERPRINT, None)
        return {
            key.decode(): value
            for key, encrypted in stored.items()
            if (value := await self._decrypt(Place(space, key.decode()), encrypted))
        }

    async def update(
        self, place: Place, change: Callable[[bytes | None], bytes | None], seconds: float | None
    ) -> None:
        """Replace a value with `change(value)`, atomically. None stands for no value."""
        while True:
            stored = await self._read(place)
            old = await self._decrypt(place, stored)
            if (new := change(old)) == old:
                return
            await self._check_key()
            lifetime = DELETED_SECONDS if new is None else seconds or FOREVER
            key, nonce = place.key.encode(), secrets.token_bytes(NONCE_BYTES)
            value = DELETED if new is None else nonce + self._cipher.encrypt(nonce, new, key)
            write = Write(key, value, place.owner, lifetime, 0, place.person.encode(), lifetime)
            if await self._store.write(place.space, [write], Condition(key, stored[:NONCE_BYTES])):
                return

    async def _read(self, place: Place) -> bytes:
        key = place.key.encode()
        return (await self._store.get(place.space, [key])).get(key, DELETED)

    async def _decrypt(self, place: Place, stored: bytes) -> bytes | None:
        if stored == DELETED:
            return None
        await self._check_key()
        nonce, encrypted = stored[:NONCE_BYTES], stored[NONCE_BYTES:]
        try:
            return self._cipher.decrypt(nonce, encrypted, place.key.encode())
        except InvalidTag:
            return None

    async def _check_key(self) -> None:
        """Replicas with different keys would each take the others' sign-ins for missing."""
        if not self._may_differ:
            return
        own = hashlib.sha256(self._key).digest()
        write = Write(_FINGERPRINT, own, "", FOREVER, pin=FOREVER)
        if not await self._store.write("accounts", [write], Condition(_FINGERPRINT, own)):
            raise WrongEncryptionKey(
                "The store's sign-ins were encrypted on another machine. Give all replicas the "
                f"same `encryption_key`, such as the text of that machine's {self._key_file.name}."
            )
        self._may_differ = False

    @cached_property
    def _cipher(self) -> AESGCM:
        return AESGCM(self._key)

    @cached_property
    def _key(self) -> bytes:
        try:
            secret = self._secret or _read_or_create(self._key_file)
        except OSError as error:
            why = f"Cannot use {self._key_file}: {error.strerror}. Set `encryption_key`."
            raise WrongEncryptionKey(why) from error
        return hashlib.sha256(secret.strip().encode()).digest()


def _read_or_create(file: Path) -> str:
    if not file.exists():
        file.parent.mkdir(0o700, parents=True, exist_ok=True)
        # Linked into place, so that workers which start together all read one whole key.
        with NamedTemporaryFile("w", dir=file.parent) as new:
            print(secrets.token_hex(32), file=new, flush=True)
            os.fsync(new.fileno())
            with suppress(FileExistsError):
                file.hardlink_to(new.name)
    return file.read_text()
