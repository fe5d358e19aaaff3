"""Keeps the SDK's OAuth records in toolhop's store. The SDK locks a record while it refreshes."""

import msgspec
from mcp.client.oauth import OAuthError, StoreKey

from toolhop.catalog.accounts import Account
from toolhop.errors import WrongEncryptionKey
from toolhop.json_data import Json
from toolhop.store.encrypted import EncryptedStore, Place
from toolhop.telemetry.masking import conceal_tokens


class TokenStore:
    """Implements the SDK's `OAuthStore`, and has each token that passes through it masked."""

    def __init__(self, store: EncryptedStore) -> None:
        self._store = store

    async def get(self, key: StoreKey, /) -> str | None:
        try:
            value = await self._store.get(_place(key))
        except (
            WrongEncryptionKey
        ) as error:  # The SDK would pass on only the name of any other error.
            raise OAuthError(str(error)) from None
        _conceal(key, value)
        return None if value is None else value.decode()

    async def compare_and_set(
        self, key: StoreKey, expected: str | None, value: str | None, ttl: int | None, /
    ) -> bool:
        old, new = (None if text is None else text.encode() for text in (expected, value))
        found: list[bytes | None] = []

        def change(current: bytes | None) -> bytes | None:
            found.append(current)
            return new if current == old else current

        _conceal(key, new)
        try:
            await self._store.update(_place(key), change, ttl)
        except WrongEncryptionKey as error:
            raise OAuthError(str(error)) from None
        return found[-1] == old


def _place(key: StoreKey) -> Place:
    """The key holds a digest of the server's URL, so a token is never sent to another."""
    account = Account.parse(key.context.user_id) if key.context else Account("")
    return Place("accounts", str(key), account.key, account.id)


def _conceal(key: StoreKey, value: bytes | None) -> None:
    tokens: Json = (value and msgspec.json.decode(value).get("tokens")) or {}
    found = tokens | (tokens.get("client") or {}) | tokens.get("extra", {})
    names = "access_token", "refresh_token", "id_token", "client_secret"
    conceal_tokens(str(key), [found[name] for name in names if isinstance(found.get(name), str)])
