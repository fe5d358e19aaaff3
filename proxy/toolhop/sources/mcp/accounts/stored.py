"""Everyone's sign-ins, for toolhop's owner. Some may be for servers that the config has lost."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from mcp.client.oauth import StoredTokens

from toolhop.catalog.accounts import Account, AccountState, SignInFailed
from toolhop.config import Config, McpServerConfig
from toolhop.errors import StoreError
from toolhop.sources.mcp.accounts.links import SignInLinks
from toolhop.sources.mcp.accounts.login import EVERYONE, Login, sign_in_with, state_and_scopes
from toolhop.store import Store
from toolhop.store.encrypted import EncryptedStore


@dataclass(frozen=True, slots=True)
class StoredAccount:
    login: Login
    account: Account
    since: float | None
    """When the person signed in. A shared login does not record that."""
    state: AccountState
    scopes: Sequence[str]
    has_entry: bool
    """The config still has its server, with the same `url` and kind of `login`."""

    @property
    def is_shared(self) -> bool:
        return self.account == EVERYONE

    async def disconnect(self) -> bool:
        """Erase the tokens, and return whether the provider has revoked them too."""
        try:
            return await SignInLinks(self.login).sign_out(self.account)
        except SignInFailed as error:  # Only the store's failure stops a sign-out.
            raise StoreError(str(error)) from None


async def stored_accounts(config: Config, store: Store) -> list[StoredAccount]:
    encrypted = EncryptedStore(store, config.store, config.encryption_key)

    def entry_of(name: str, url: str) -> McpServerConfig | None:
        entry = config.mcp_servers.get(name)
        return entry if entry and entry.url == url else None

    @cache
    def login_of(name: str, url: str) -> Login:
        return Login(name, entry_of(name, url) or McpServerConfig(url=url), encrypted)

    found = []
    for key, value in (await encrypted.items("accounts")).items():
        if "/tokens/" not in key:  # The SDK names a record's kind in its key.
            continue
        record = StoredTokens.model_validate_json(value)
        if record.tokens is None:
            continue
        server = record.context.account or "", record.context.server_url
        entry, sign_in = entry_of(*server), sign_in_with(record.tokens)
        account, since = (sign_in.account, sign_in.at) if sign_in else (EVERYONE, None)
        has_entry = entry is not None and (entry.login == "user" if sign_in else entry.shares_login)
        state, scopes = state_and_scopes(record.status)
        found.append(StoredAccount(login_of(*server), account, since, state, scopes, has_entry))
    return found
