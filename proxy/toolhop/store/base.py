"""What toolhop needs from a store. Every method raises `StoreError` when the store fails."""

from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple, Protocol

from toolhop.store.quota import QuotaDecision, QuotaRequest

Space = Literal["memory", "responses", "routes", "accounts", "owner", "keys"]
"""A namespace of entries. Those in `keys` stay until they are deleted. The other spaces share one
size limit, past which entries are evicted by the rules in format.py."""

JournalName = Literal["audit", "requests", "usage", "usage_hours", "usage_days"]
"""A journal is a list of records, which is appended to and read by time."""


class Line(NamedTuple):
    """One record of a journal: when it happened, whose it is, and its content."""

    at: float
    owner: str
    value: bytes


class Write(NamedTuple):
    """One change to an entry, as part of `Store.write`."""

    key: bytes
    value: bytes
    owner: str
    seconds: float
    keep: int = 0
    """If set, `value` is added to the entry's end, of which the last `keep` bytes are kept."""
    person: bytes = b""
    """Tells apart the people who share the owner's key."""
    pin: float = 0
    """For this many seconds, or until it is written again, the entry is never evicted."""


class Condition(NamedTuple):
    """Holds unless the entry under `key` exists and begins with something other than `prefix`."""

    key: bytes
    prefix: bytes


class Store(Protocol):
    @property
    def files(self) -> "Store":
        """A second store beside this one for tools' files, so that they evict nothing else."""

    async def get(self, space: Space, keys: Sequence[bytes]) -> dict[bytes, bytes]:
        """Look up any number of keys at once. Missing and expired ones are left out."""

    async def put(
        self, space: Space, key: bytes, value: bytes, *, owner: str, seconds: float | None
    ) -> None:
        """Write an entry that lasts `seconds` and, once this returns, survives a crash."""

    async def add(
        self, space: Space, entries: Mapping[bytes, bytes], *, owner: str, seconds: float | None
    ) -> dict[bytes, bytes]:
        """Write each entry whose key is unused, atomically. Return the other keys' values."""

    async def write(
        self, space: Space, writes: Sequence[Write], condition: Condition | None = None
    ) -> bool:
        """Make the changes in order, if the condition holds, and return whether it did.

        With a condition, the check and all the changes are one atomic step. This raises
        `NoRoomToPin`, and changes nothing, if the writer has pinned too much. All pinned writes
        must be one person's.
        """

    async def take(self, space: Space, key: bytes) -> bytes | None:
        """Delete an entry and return it. If several calls race, only one gets it."""

    async def items(self, space: Space) -> dict[bytes, bytes]:
        """Read a whole space into memory. Use this only for small spaces."""

    async def clear(
        self, space: Space, owner: str | None = None, people: Sequence[bytes] = ()
    ) -> int:
        """Erase a space, or one owner's entries in it. Return how many were erased.

        With `people`, only the owner's entries whose `Write.person` is among them are erased.
        """

    async def claim(self, process: str, requests: Sequence[QuotaRequest]) -> list[QuotaDecision]:
        """Run `QuotaCounters.apply` on each request's key, atomically."""

    async def append(self, journal: JournalName, lines: Sequence[Line]) -> None: ...

    async def read(
        self,
        journal: JournalName,
        *,
        owner: str | None = None,
        since: float = 0,
        before: float | None = None,
        limit: int = 1000,
    ) -> list[Line]:
        """Return lines with `since <= at < before`, newest first."""

    async def trim(self, journal: JournalName, *, seconds: float, max_bytes: int) -> None:
        """Drop a journal's oldest lines until it is within both bounds.

        For the audit trail's size, they are the oldest of whichever owner holds most.
        """

    async def erase(self, journal: JournalName, owner: str | None = None) -> int:
        """Erase a journal, or one owner's lines in it. Return how many were erased.

        That includes the owner's people, whose names are the owner's, a line break and an id.
        """

    async def erase_lines(self, journal: JournalName, lines: Sequence[Line]) -> None:
        """Erase lines that `read` has returned."""

    async def close(self) -> None: ...
