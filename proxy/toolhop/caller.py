"""Who a request is from. `auth.access` works this out once, and nothing changes it afterwards."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from msgspec import Struct
from msgspec.structs import replace

if TYPE_CHECKING:
    from toolhop.config import KeyConfig


class Rights(Struct, frozen=True, eq=False):
    """What a caller may use, and the credentials that are used on their behalf."""

    tools: tuple[tuple[str, ...] | None, ...] = ()
    """Lists of names and globs. A tool must match every list that is not None."""
    models: tuple[str, ...] | None = None
    admin: bool = False
    limits: "KeyConfig | None" = None
    """The caller's key, if it limits their rate, concurrency or tokens."""
    settings: Mapping[str, Mapping[str, Any]] = {}
    """The key's own settings for each tool source."""
    upstream_authorization: str | None = None
    """The client's `Authorization` header, where it is meant for the model server."""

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


class Caller(Struct, frozen=True):
    """Who is asking. A field is empty where the request does not say."""

    key: str = ""
    """The name of the toolhop key."""
    user: str = ""
    """The person, as the client names them. Clients can claim any name."""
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
    def account(self) -> tuple[str, str]:
        """The key's name or, without keys, the token. A key stays the same with a new secret."""
        return self.key, "" if self.key else self.credential

    @property
    def person(self) -> tuple[str, str, str]:
        """Whose stored data this caller may read. Keys in the store are made from it."""
        return *self.account, self.user

    def with_user(self, user: str) -> "Caller":
        """Add the person that a request's body names to the one that its headers name."""
        if not user or user == self.user:
            return self
        return replace(self, user=f"{self.user}/{user}" if self.user else user)

    def without_rights(self) -> "Caller":
        return replace(self, rights=_UNSTATED)
