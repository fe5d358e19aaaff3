"""A server's copy of the stored keys, so that a request needs no lookup in the store.

While the store answers, no request is checked against a copy older than `MAX_AGE_SECONDS`. A
command that changes keys waits that long before it returns, so the change then holds everywhere.
"""

import asyncio
import contextvars
import time
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime

from toolhop.auth import keys
from toolhop.auth.keys_required import KeysRequiredFile
from toolhop.auth.revocations import Revocations
from toolhop.config import KeyConfig
from toolhop.errors import StoreError
from toolhop.store import Store
from toolhop.telemetry.logs import log

MAX_AGE_SECONDS = 0.5


class Keyring:
    """Holds the keys as last read from the store, and reads them again in the background."""

    def __init__(self, store: Store, location: str) -> None:
        self.keys: dict[str, tuple[str, KeyConfig]] = {}
        """Each key's name and settings, by the digest of its secret."""
        self.holders: dict[str, keys.Holder] = {}
        self.locked: bool | None = None
        """Whether the store requires keys, or None if unknown. Only a restart resets True."""
        self.failing = False
        """Whether the last read of the store failed."""
        self.never_seen_keys = False
        """Whether the store is failing and this machine has never seen it with keys."""
        self.used: set[str] = set()
        """The names of the keys that requests have come with, until their date is recorded."""
        self._last_use: dict[str, str] = {}
        self._fresh_until = 0.0
        self._store = store
        self._required_file = KeysRequiredFile(location)
        self._revocations = Revocations(location)
        self._latest: dict[bytes, bytes] | None = None
        self._entries: dict[bytes, bytes] | None = None
        self._configured: Mapping[str, KeyConfig] | None = None
        self._recorded: Mapping[str, KeyConfig] | None = None
        self._reading = asyncio.Lock()
        self._refresher: asyncio.Task[None] | None = None

    @property
    def entries(self) -> Mapping[bytes, bytes]:
        """The store's `keys` space, as last read."""
        return self._entries or {}

    def held_since(self, name: str) -> float:
        """When a key's name passed to its present holder, or 0 if it never had another."""
        holder = self.holders.get(name)
        return holder.since if holder else 0

    async def follow(self, configured: Mapping[str, KeyConfig]) -> None:
        """Record the config's keys in the store, and keep the copy fresh from now on."""
        self._configured = dict(configured)
        await self.read()
        if self._refresher is None:
            self._refresher = asyncio.create_task(self._keep_fresh(), context=contextvars.Context())

    async def renew(self) -> None:
        """Read the store if the copy is too old. Requests that arrive together share one read."""
        if time.monotonic() >= self._fresh_until:
            async with self._reading:
                if time.monotonic() >= self._fresh_until:
                    await self._read()

    async def read(self) -> None:
        async with self._reading:
            await self._read()

    async def close(self) -> None:
        if self._refresher:
            self._refresher.cancel()
            await asyncio.wait([self._refresher])
        await self._record_use()

    async def _keep_fresh(self) -> None:
        # Read while idle too, as the last copy before an outage is used until the outage ends.
        while True:
            await asyncio.sleep(MAX_AGE_SECONDS * 0.8)
            await self.read()
            await self._record_use()

    async def _record_use(self) -> None:
        """Write today's date for the keys that lack it, which is one write a day for each."""
        today = datetime.now(UTC).date().isoformat()
        self.used = {name for name in self.used if self._last_use.get(name, "") < today}
        with suppress(StoreError):  # They are still in `used` next time.
            await keys.record_use(self._store, names := [*self.used], today)
            self.used.difference_update(names)

    async def _read(self) -> None:
        began = time.monotonic()
        try:
            self._load(await keys.read(self._store, self._revocations))
            configured = self._configured
            # A store that has lost its data needs the config's names again.
            lost = configured and configured.keys() - self.holders.keys()
            if configured is not None and (lost or configured is not self._recorded):
                await keys.record_configured(self._store, configured)
                self._load(await keys.read(self._store, self._revocations))
                self._recorded = configured
        except StoreError as error:
            if not self.failing:
                log.warning("keys_unreadable", effect="only known keys work", reason=str(error))
            self.failing, began = True, time.monotonic()
            self._fall_back_to_files()
        else:
            self.failing = self.never_seen_keys = False
        self._fresh_until = began + MAX_AGE_SECONDS

    def _load(self, entries: dict[bytes, bytes]) -> None:
        if entries == self._latest:
            return
        self._latest, self._last_use = entries, keys.last_use(entries)
        # A new date of last use is no reason to build every key again.
        entries = {key: value for key, value in entries.items() if not key.startswith(keys.USED)}
        if entries == self._entries:
            return
        if (locked := keys.locked(entries, self._required_file)) is not None:
            self._required_file.set(locked)
        elif (locked := bool(self._required_file.get())) and (self.keys or not self.locked):
            # The file says that there were keys, so the store has lost its data.
            log.error("keys_lost", remedy="Add them again, or run `toolhop keys unlock`.")
        self.locked = self.locked or locked
        self.holders = keys.holders(entries)
        self.keys = {
            digest: (name, config)
            for name, key in keys.stored_keys(entries).items()
            for digest, config in key.secrets.items()
        }
        self._entries = entries

    def _fall_back_to_files(self) -> None:
        """While the store is failing, go by what this machine's processes have seen in it."""
        revoked = self._revocations.merge()
        self.keys = {
            digest: (name, key)
            for digest, (name, key) in self.keys.items()
            if keys.revocation_id(name, digest) not in revoked
        }
        required = self._required_file.get()
        self.never_seen_keys = required is False
        if required or (self.never_seen_keys and self._required_file.is_shared):
            self.locked = self.locked or required
