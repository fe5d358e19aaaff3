"""A person's sign-in, from the link to the code. Any replica can take any step.

Whoever opens the link can sign in at the provider, so the tokens are only set aside then. They take
effect once the person for whom the link was made sends the code that the callback's page shows.
"""

import hashlib
import secrets
import time
from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

import msgspec
from mcp.client.oauth import Challenge, OAuthSteps, PendingAuthorization, StepContext, Tokens
from msgspec import Struct

from toolhop.catalog.accounts import Account, SignIn
from toolhop.sign_in_codes import LINK_PATH, LINK_SECONDS, new_code
from toolhop.sources.mcp.accounts.browsers import Browsers
from toolhop.sources.mcp.accounts.login import CLIENT_NAME, Login
from toolhop.store.encrypted import Place
from toolhop.telemetry.masking import conceal_tokens

T = TypeVar("T")

MOST_KEPT = 8
"""Of one person's links, visits to the provider and codes, the latest this many work."""
MOST_WRONG_CODES = 5

_steps = OAuthSteps()


class _Visit(Struct):
    """One browser's trip to the provider. Its callback fills in the fields with defaults."""

    state: str
    authorization: str
    expires: float
    callback_digest: str = ""
    code: str = ""
    tokens: str = ""
    browser: str = ""
    wrong_codes: int = 0
    """Counted for each visit, so that finishing another gives no more guesses at this one."""


class _Progress(Struct):
    """One person's unfinished sign-in to one server. The field names are stored."""

    account: Account
    links: dict[str, float] = {}
    """When each link's secret expires."""
    visits: list[_Visit] = []


class SignInLinks:
    def __init__(self, login: Login) -> None:
        self._login = login
        self.browsers = Browsers(login)

    async def new_link(self, account: Account) -> str:
        digest, secret = self._login.digest(account), secrets.token_hex(16)
        conceal_tokens(f"link {digest}", [secret])

        def add(progress: _Progress) -> None:
            links = [*progress.links.items(), (secret, time.time() + LINK_SECONDS)]
            progress.links = dict(links[-MOST_KEPT:])

        await self._change(account, add)
        return f"{self._login.base_url}{LINK_PATH}{digest}{secret}"

    async def open(self, token: str) -> str | None:
        """Return the provider's address, or None if this server has no such link any more."""
        digest, secret = token[:32], token[32:]
        progress = await self._read(digest)
        if progress is None or progress.links.get(secret, 0) < time.time():
            return None
        with self._login.reporting():
            pending = await self._start(progress)
        # The callback has only the state to find this record by.
        state = f"{digest}{pending.state}"
        url = pending.url.replace(f"state={pending.state}", f"state={state}")
        pending = pending.model_copy(update={"state": state, "url": ""})
        visit = _Visit(state, pending.model_dump_json(), time.time() + LINK_SECONDS)

        def add(progress: _Progress) -> None:
            finished = [each for each in progress.visits if each.code][-MOST_KEPT:]
            begun = [each for each in progress.visits if not each.code]
            progress.visits = [*finished, *[*begun, visit][-MOST_KEPT:]]

        await self._change(progress.account, add)
        return url

    async def finish(
        self, state: str, path: str, query: str, browser: str
    ) -> tuple[Account, str] | None:
        """Take the provider's callback. Return whose sign-in it is, and the code to show.

        None means that it is not for this server, or has expired.
        """
        progress = await self._read(state[:32])
        visit = next((v for v in progress.visits if v.state == state), None) if progress else None
        if progress is None or visit is None:
            return None
        callback_digest = hashlib.sha256(query.encode(errors="replace")).hexdigest()
        if visit.code:  # Knowing the state is not enough, since the link's sender can know it.
            is_reload = visit.callback_digest == callback_digest
            return (progress.account, visit.code) if is_reload else None
        pending = PendingAuthorization.model_validate_json(visit.authorization)
        with self._login.reporting():
            url = f"{self._login.base_url}{path}?{query}"
            tokens = await _steps.finish_authorization(self._context(), pending, url)
        expires, set_aside = time.time() + LINK_SECONDS, tokens.model_dump_json()
        done = _Visit(state, "", expires, callback_digest, new_code(), set_aside, browser)

        def add(progress: _Progress) -> None:
            progress.visits = [*(each for each in progress.visits if each.state != state), done]

        await self._change(progress.account, add)
        return progress.account, done.code

    async def redeem(self, account: Account, code: str) -> bool:
        """Put a sign-in into effect, if the code is this person's."""

        def check(progress: _Progress) -> _Visit | None:
            finished = [visit for visit in progress.visits if visit.code]
            for visit in finished:
                if secrets.compare_digest(visit.code.encode(), code.encode()):
                    return visit
            for visit in finished:
                visit.wrong_codes += 1
            progress.visits = [v for v in progress.visits if v.wrong_codes < MOST_WRONG_CODES]
            return None

        if not await self._read(self._login.digest(account)):
            return False
        if not (found := await self._change(account, check)):
            return False
        sign_in = SignIn(account, secrets.token_hex(16), time.time())
        await self.browsers.add(found.browser, sign_in)
        with self._login.reporting():
            await self._login.save(sign_in, Tokens.model_validate_json(found.tokens))
        await self._cancel(account)
        return True

    async def sign_out(self, account: Account) -> bool:
        """End a sign-in, finished or not. Return whether the provider has revoked its tokens."""
        await self._cancel(account)
        with self._login.reporting():
            return await self._login.auth(account).delete_tokens()

    async def _cancel(self, account: Account) -> None:
        await self._login.store.update(self._place(account), lambda _: None, None)
        await self._login.save_challenge(None, account)

    async def _start(self, progress: _Progress) -> PendingAuthorization:
        challenge = await self._login.saved_challenge(progress.account)
        context = self._context(challenge, await self._login.auth(progress.account).get_tokens())
        discovery = await _steps.discover(context)
        scopes = await _steps.select_scopes(context, discovery)
        for visit in progress.visits:  # Fetching the link again must not register another client.
            if visit.authorization:
                earlier = PendingAuthorization.model_validate_json(visit.authorization)
                if (earlier.discovery, [*earlier.scopes]) == (discovery, scopes):
                    context = replace(context, reusable_client=earlier.client)
        client = await _steps.get_client(context, discovery, scopes)
        return await _steps.start_authorization(context, discovery, client, scopes)

    def _context(
        self, challenge: Challenge | None = None, tokens: Tokens | None = None
    ) -> StepContext:
        return StepContext(
            server_url=self._login.url,
            settings=self._login.settings,
            client_name=CLIENT_NAME,
            challenge=challenge,
            tokens=tokens,
        )

    async def _read(self, digest: str) -> _Progress | None:
        if not (digest.isascii() and digest.isalnum()):
            return None
        value = await self._login.store.get(Place("memory", f"sign-in/{digest}"))
        progress = _decode(value) if value else None
        return progress if progress and self._login.digest(progress.account) == digest else None

    async def _change(self, account: Account, change: Callable[[_Progress], T]) -> T:
        results: list[T] = []

        def apply(value: bytes | None) -> bytes:
            progress = _decode(value) if value else _Progress(account)
            results.append(change(progress))
            return msgspec.json.encode(progress)

        await self._login.store.update(self._place(account), apply, LINK_SECONDS)
        return results[-1]

    def _place(self, account: Account) -> Place:
        """It is in `memory`, so that it is erased with the rest of what the caller left."""
        return Place("memory", f"sign-in/{self._login.digest(account)}", account.key, account.id)


def _decode(value: bytes) -> _Progress:
    progress = msgspec.json.decode(value, type=_Progress)
    progress.visits = [visit for visit in progress.visits if visit.expires > time.time()]
    return progress
