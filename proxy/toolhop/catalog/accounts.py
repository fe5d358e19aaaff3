"""Sources in which each person has an account, and so may have tools of their own."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Protocol, runtime_checkable

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from toolhop.caller import Caller, Person
from toolhop.catalog.tool import Tool, ToolSource

AccountState = Literal["connected", "expired", "not_connected"]
BROWSER_SECONDS = 400 * 86400
"""How long a browser is known to have made a sign-in. Browsers keep no cookie for longer."""
NOBODY = (
    "toolhop cannot tell which person is asking. Each needs a key of their own, sent with no "
    "user's name, or to be named by a key that has `forwards_users`."
)


class Account(Struct, frozen=True):
    """Whose sign-in it is. The field names are stored, and only the first two identify it."""

    id: str
    key: str = ""
    """The key that they came with. Its sign-ins are erased if its name passes to someone else."""
    person: Person | None = None
    """Who they were when they signed in, to show to them and to toolhop's owner."""

    @classmethod
    def of(cls, caller: Caller) -> "Account | None":
        if person := caller.verified:
            return cls(person.store_key, caller.key, replace(person, groups=()))
        if caller.key or caller.user:  # Anyone can claim a name.
            return None
        # Without keys the caller is the owner. Each token for the model server is kept apart.
        return cls(hashlib.sha256(msgspec.json.encode(caller.person)).hexdigest()[:32])

    @classmethod
    def parse(cls, text: str) -> "Account":
        id, _, key = text.partition("/")
        return cls(id, key)

    @property
    def label(self) -> str:
        return self.person.name or self.person.email or self.person.id if self.person else ""

    def __str__(self) -> str:
        return f"{self.id}/{self.key}"


class SignIn(Struct, frozen=True):
    """The field names are stored."""

    account: Account
    id: str
    """It is new for each sign-in, and a refresh keeps it."""
    at: float


class SignInFailed(Exception):
    """Its message is for the person who is signing in."""


@dataclass(frozen=True, slots=True, eq=False)
class Listing:
    """A source's tools for one person. People who are offered the same ones share this object."""

    source: str
    tools: Sequence[Tool]


class SignInLinks(Protocol):
    async def new_link(self, account: Account) -> str: ...

    async def open(self, token: str) -> str | None:
        """Return the provider's address, or None if this source has no such link any more."""

    async def finish(
        self, state: str, path: str, query: str, browser: str
    ) -> tuple[Account, str] | None:
        """Take the provider's callback. Return whose sign-in it is, and the code to show."""

    async def redeem(self, account: Account, code: str) -> bool:
        """Put a sign-in into effect, if the code is this person's."""


@runtime_checkable
class PersonalSource(ToolSource, Protocol):
    """Its `tools` are those for someone who has not signed in."""

    @property
    def links(self) -> SignInLinks: ...

    async def listing_for(self, account: Account) -> Listing | None:
        """Return None unless the person has signed in, and their tools could be listed."""

    async def state_of(self, account: Account) -> tuple[AccountState, Sequence[str]]:
        """Return the state of a person's sign-in, and the scopes that it has."""

    async def made_in(self, browser: str) -> list[SignIn]:
        """Return the sign-ins in effect whose callback came to this browser."""

    async def sign_out(self, account: Account) -> bool:
        """Erase a person's tokens, and return whether the provider has revoked them too."""
