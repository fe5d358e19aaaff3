"""Which browser made which sign-in. People who have no key can see and end theirs there."""

import hashlib

import msgspec

from toolhop.catalog.accounts import BROWSER_SECONDS, Account, SignIn
from toolhop.sources.mcp.accounts.login import Login
from toolhop.store.encrypted import Place

MOST_PER_BROWSER = 16


class Browsers:
    """A browser is named by a digest of its cookie."""

    def __init__(self, login: Login) -> None:
        self._login = login

    async def add(self, browser: str, new: SignIn) -> None:
        def change(value: bytes | None) -> bytes:
            others = [each for each in _decode(value) if each.account.id != new.account.id]
            return msgspec.json.encode([*others, new][-MOST_PER_BROWSER:])

        await self._login.store.update(self._place(browser, new.account), change, BROWSER_SECONDS)

    async def sign_ins(self, browser: str) -> list[SignIn]:
        """Some of them may have ended since."""
        return _decode(await self._login.store.get(self._place(browser, Account(""))))

    def _place(self, browser: str, account: Account) -> Place:
        digest = hashlib.sha256(f"{browser} {self._login.url}".encode()).hexdigest()[:32]
        return Place("accounts", f"browser/{digest}", account.key, account.id)


def _decode(value: bytes | None) -> list[SignIn]:
    return msgspec.json.decode(value or b"[]", type=list[SignIn])
