"""Who a request is from. `auth.access` works this out once, and nothing changes it afterwards."""

import hashlib
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from toolhop.patterns import Lists

if TYPE_CHECKING:
    from toolhop.config import KeyConfig

OIDC = "oidc"
"""Stands where a key's name would, for people who come with the identity provider's token."""
PERSON_MARK = "\n"
"""Stands between a key's name and a person in `Caller.share`."""
GROUPS_PENDING = "your groups change with a config that the server has not loaded yet."


class Rights(Struct, frozen=True, eq=False):
    """What a caller may use, and the credentials that are used on their behalf."""

    tools: Lists = ()
    """Lists of names and globs. A tool must match every list that is not None."""
    models: tuple[str, ...] | None = None
    admin: bool = False
    limits: "KeyConfig | None" = None
    """The caller's key with their groups' limits, if any limits rate, concurrency or tokens."""
    settings: Mapping[str, Mapping[str, Any]] = {}
    """The key's and the groups' settings for each tool source."""
    upstream_authorization: str | None = None
    """The client's `Authorization` header, where it is meant for the model server."""
    forwards_users: bool = False
    """The caller's key vouches for the people whom its headers name."""
    groups_pending: bool = False
    """A config that is not applied yet changes the caller's groups.

    A hook or a tool may use a group to allow or to deny, so neither list of groups is safe to use.
    """

    def __repr__(self) -> str:
        return "Rights(…)"  # The fields hold secrets.


_UNSTATED = Rights()


class Person(Struct, frozen=True):
    """Someone whose identity has been checked. The id and who vouches for it go together."""

    id: str
    vouched_by: str
    """`key` for a key's own holder, `key:NAME` for a key that forwards users, or `oidc`."""
    name: str = ""
    email: str = ""
    """Empty unless it is verified."""
    issuer: str = ""
    """The identity provider's address. Another provider may give the same id to someone else."""
    groups: tuple[str, ...] = ()
    """The groups that the identity provider names, whether or not the config has them."""

    @property
    def store_key(self) -> str:
        """Stands for this person in the store. A new secret, token, name or e-mail keeps it."""
        identity = msgspec.json.encode([self.vouched_by, self.issuer, self.id])
        return hashlib.sha256(identity).hexdigest()[:32]


class Caller(Struct, frozen=True):
    """Who is asking. A field is empty where the request does not say."""

    key: str = ""
    """The name of the toolhop key."""
    user: str = ""
    """The person, as the client names them. Clients can claim any name, so see `verified`."""
    chat: str = ""
    """The chat, as the client names it."""
    credential: str = ""
    """A digest of the bearer token, which tells callers apart without revealing it."""
    rights: Rights = _UNSTATED
    """For toolhop's own use. The `Caller` that a tool gets does not hold them."""
    verified: Person | None = None
    """The person, if their identity has been checked. Only this can grant anything."""
    groups: tuple[str, ...] = ()
    """The config's groups that the caller is in."""

    @property
    def forwarded(self) -> Person | None:
        """The verified person, if they are one of many behind a key or the identity provider."""
        person = self.verified
        return person if person and person.vouched_by != "key" else None

    @property
    def recorded_user(self) -> str:
        """The `user` for records. Beside a key's verified holder, it is only a client's session."""
        return "" if self.verified and not self.forwarded else self.user

    @property
    def account(self) -> tuple[str, str]:
        """Who has limits and a fair share of their own: a forwarded person, a key or a token."""
        if person := self.forwarded:
            return self.key, person.id
        return self.key, "" if self.key else self.credential

    @property
    def share(self) -> str:
        """The name under which limits and records are kept: the key's, with a forwarded person."""
        person = self.forwarded
        return f"{self.key}{PERSON_MARK}{person.issuer} {person.id}" if person else self.key

    @property
    def person(self) -> tuple[str, str, str]:
        """Whose stored data this caller may read. Keys in the store are made from it.

        Turning on `forwards_users` does not change it, so people keep their memory.
        """
        if not (person := self.forwarded):
            return *self.account, self.user
        # Without the id, the person "a/b" would be the person "a" with "b" as the body's user.
        scope = f"{person.issuer} {person.id}" if person.issuer or "/" in person.id else ""
        return self.key, scope, self.user

    @property
    def holder(self) -> bytes:
        """Marks a person's entries in the store, for fair shares and for erasing.

        It can be worked out from the key and the person's id alone. A forwarded person has one,
        whomever their requests name.
        """
        if self.forwarded:
            return hashlib.sha256(self.share.encode()).digest()[:8]
        named = (self.key, "", self.user) if self.user else self.person
        return hashlib.sha256(msgspec.json.encode(named)).digest()[:8]

    def with_user(self, user: str) -> "Caller":
        """Add the person that a request's body names to the one that its headers name."""
        if not user or user == self.user:
            return self
        # Behind a key that forwards users, a body alone must not name one of them.
        if self.user or self.rights.forwards_users:
            user = f"{self.user}/{user}"
        return replace(self, user=user, verified=self.forwarded)

    def without_rights(self) -> "Caller":
        return replace(self, rights=_UNSTATED)
