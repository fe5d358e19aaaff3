"""The value of `${caller:user}`: a name that stays a person's own, whatever is added later.

A service should see a person's plain id. But a key, a forwarding key and the identity provider can
each supply the id "ann". So plain ids go to the first voucher whose people need one, and to the
keys that exist by then. Everyone else's name ends in `~~` and who vouches for them.
"""

import hashlib

import msgspec
from msgspec import Struct

from toolhop.auth.keyring import Keyring
from toolhop.caller import Caller
from toolhop.catalog.placeholders import plain_word
from toolhop.catalog.tool import NotStarted
from toolhop.errors import StoreError
from toolhop.store import Store

ENTRY = b"plain_ids"


class PlainIds(Struct):
    """The value of `plain_ids` in the store's `keys` space. It is written once."""

    voucher: str
    keys: frozenset[str]


class UserNames:
    """Names people. It keeps its copy of `PlainIds`, so that names outlast a store outage."""

    def __init__(self, store: Store, keyring: Keyring) -> None:
        self._store = store
        self._keyring = keyring
        self._plain: PlainIds | None = None

    async def of(self, caller: Caller) -> str:
        """The name of a caller who is verified."""
        person = caller.forwarded
        voucher = self._key_label(caller.key)
        if person and person.issuer:
            voucher = f"_oidc{hashlib.sha256(person.issuer.encode()).hexdigest()[:8]}"
        try:
            plain = await self._plain_ids(voucher if person else None)
        except StoreError:
            raise NotStarted("the store, which has the people's user names, is down.") from None
        if person is None:
            return voucher if plain is None or caller.key in plain.keys else f"{voucher}~~_key"
        is_plain = plain and plain.voucher == voucher and person.id not in plain.keys
        return plain_word(person.id) + ("" if is_plain else f"~~{voucher}")

    async def close(self) -> None:
        pass

    def _key_label(self, name: str) -> str:
        """A key's name that has passed to a new holder stands for someone else."""
        since = self._keyring.held_since(name)
        return plain_word(name) + (f"~~_{since * 1000:.0f}" if since else "")

    async def _plain_ids(self, voucher: str | None) -> PlainIds | None:
        """Read who has the plain ids. If nobody has them yet, `voucher` gets them."""
        if self._plain is None and voucher:
            await self._keyring.read()  # So that the newest keys are among its holders.
            own = msgspec.json.encode(PlainIds(voucher, frozenset(self._keyring.holders)))
            taken = await self._store.add("keys", {ENTRY: own}, owner="", seconds=None)
            self._plain = msgspec.json.decode(taken.get(ENTRY, own), type=PlainIds)
        elif self._plain is None and (stored := self._keyring.entries.get(ENTRY)):
            self._plain = msgspec.json.decode(stored, type=PlainIds)
        return self._plain
