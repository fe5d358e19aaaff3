"""Which browser made which sign-in. People who have no key can see and end theirs there."""

import msgspec

from toolhop.catalog.accounts import BROWSER_SECONDS, Account, SignIn
from toolhop.sources.mcp.accounts.login import Login
from toolhop.store.encrypted import Place

MOST_PER_BROWSER = 16


class Browsers:
    """A browser is named by a digest of its cookie. Its record has each account's sign-in id.

    The record outlasts the sign-ins, so it holds nobody's name.
    """

    def __init__(self, login: Login) -> None:
        self._login = login

    async def add(self, browser: str, new: SignIn) -> None:
        def change(value: bytes | None) -> bytes:
            ids, account = _decode(value), str(new.account)
            ids.pop(account, None)
            return msgspec.json.encode(dict([*ids.items(), (account, new.id)][-MOST_PER_BROWSER:]))

        place = Place("accounts", self._key(browser), new.account.key, new.account.id)
        await self._login.store.update(place, change, BROWSER_SECONDS)

    async def sign_ins(self, browser: str) -> list[SignIn]:
        """Return those that are still in effect."""
        ids = _decode(await self._login.store.get(Place("accounts", self._key(browser))))
        return [
            current
            for account, id in ids.items()
            if (current := await self._login.sign_in_of(Account.parse(account)))
            and current.id == id
        ]

    def _key(self, browser: str) -> str:
        return f"browser/{self._login.digest(browser)}"


def _decode(value: bytes | None) -> dict[str, str]:
    return msgspec.json.decode(value or b"{}", type=dict[str, str])
