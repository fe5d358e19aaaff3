"""One remote server's sign-ins, as the SDK's `OAuthApp` gets, stores and refreshes them."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

import msgspec
from mcp.client.oauth import (
    AuthStatus,
    Challenge,
    OAuthApp,
    OAuthError,
    PreRegistrationRequiredError,
    RegisteredClient,
    ServerSettings,
    Tokens,
    UserAuth,
)

from toolhop.catalog.accounts import Account, AccountState, SignIn, SignInFailed
from toolhop.config import McpServerConfig
from toolhop.errors import StoreError
from toolhop.sources.mcp.accounts.tokens import TokenStore
from toolhop.store.encrypted import EncryptedStore, Place
from toolhop.telemetry.logs import log
from toolhop.telemetry.masking import mask

CLIENT_NAME = "toolhop"
EVERYONE = Account("shared")
CALLBACK_PATH = "/sign-in/callback/{issuer_hash}"
CHALLENGE_SECONDS = 30 * 86400
_SIGN_IN = "toolhop_sign_in"
"""The field that is added to a person's tokens, for their `SignIn`."""


class Login:
    """The sign-ins of one entry in `mcpServers`. Two entries with one `url` share none."""

    def __init__(
        self, name: str, config: McpServerConfig, store: EncryptedStore, base_url: str = ""
    ) -> None:
        """`base_url` is where the provider sends the browser back to."""
        self.name = name
        self.url = config.url or ""
        self.store = store
        self.base_url = base_url.rstrip("/")
        oauth = config.oauth
        client = RegisteredClient(**oauth.model_dump(exclude={"scopes"})) if oauth else None
        self.settings = ServerSettings(
            client=client,
            scopes=(oauth and oauth.scopes) or None,
            redirect_uri=base_url and self.base_url + CALLBACK_PATH,
            allow_insecure_http=True,  # This covers only the addresses that the owner wrote.
        )
        self._app = OAuthApp(
            CLIENT_NAME, store=TokenStore(store), server_settings={self.url: self.settings}
        )

    def auth(self, account: Account = EVERYONE) -> UserAuth:
        return self._app.auth(self.url, user_id=str(account), account=self.name)

    async def sign_in_of(self, account: Account) -> SignIn | None:
        """Read from the store each time, since the person may have signed out on any replica."""
        tokens = await self.auth(account).get_tokens()
        return sign_in_with(tokens) if tokens else None

    async def save(self, sign_in: SignIn, tokens: Tokens) -> None:
        extra = tokens.extra | {_SIGN_IN: msgspec.to_builtins(sign_in)}
        await self.auth(sign_in.account).set_tokens(tokens.model_copy(update={"extra": extra}))

    def digest(self, holder: Account | str) -> str:
        """Names an account or a browser on this server, and gives neither away."""
        named = msgspec.json.encode([str(holder), self.name, self.url])
        return hashlib.sha256(named).hexdigest()[:32]

    async def save_challenge(
        self, challenge: Challenge | None, account: Account = EVERYONE
    ) -> None:
        """Keep the server's last demand, as for more scopes, for the next sign-in."""
        value = challenge.model_dump_json().encode() if challenge else None
        with suppress(StoreError):
            await self.store.update(self._place(account), lambda _: value, CHALLENGE_SECONDS)

    async def saved_challenge(self, account: Account = EVERYONE) -> Challenge | None:
        value = await self.store.get(self._place(account))
        return Challenge.model_validate_json(value) if value else None

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """Log the SDK's errors for the owner, and raise them as `SignInFailed` for the person."""
        try:
            yield
        except OAuthError as error:
            log.warning("sign_in_failed", source=self.name, reason=explain(error))
            raise SignInFailed(explain(error)) from None

    def _place(self, account: Account) -> Place:
        return Place("accounts", f"challenge/{self.digest(account)}", account.key, account.id)


def sign_in_with(tokens: Tokens) -> SignIn | None:
    """Return None for a shared login."""
    sign_in: SignIn | None = msgspec.convert(tokens.extra.get(_SIGN_IN), SignIn | None)
    return sign_in


def state_and_scopes(status: AuthStatus) -> tuple[AccountState, Sequence[str]]:
    if status.state == "authorized":
        return "connected", status.scopes
    return "expired" if status.state == "expired" else "not_connected", ()


def explain(error: OAuthError) -> str:
    """Say why a sign-in failed, in terms of toolhop's settings."""
    if isinstance(error, PreRegistrationRequiredError):
        return (
            f"{error.issuer} does not let clients register themselves. Register toolhop there "
            f"with the redirect address {error.redirect_uri}, and add to the server's entry "
            f'oauth: {{issuer: "{error.issuer}", client_id: "…", client_secret: "…"}}.'
        )
    if error.reason == "access_denied":
        return "Access was declined."
    # Some of the SDK's messages go on to name its own arguments.
    sentences = [s for s in str(error).rstrip(".").split(". ") if "ServerSettings" not in s]
    return mask(f"{'. '.join(sentences)}.")
