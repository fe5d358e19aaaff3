"""The store in a Valkey or Redis server, which replicas share. valkey.lua has each operation."""

import io
import math
import time
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import Literal, TypeVar

import msgspec

from toolhop.store.base import Journal, Line, Space
from toolhop.store.format import OVERHEAD, check_fit
from toolhop.store.usage import Claim, Grant
from toolhop.store.valkey_client import Client

T = TypeVar("T")

BATCH = 500  # A Lua call takes a few thousand arguments at most.


class ValkeyStore:
    def __init__(self, url: str, max_bytes: int) -> None:
        self._client = Client(url)
        self._max_bytes = max_bytes

    async def get(self, space: Space, keys: Sequence[bytes]) -> dict[bytes, bytes]:
        found: dict[bytes, bytes] = {}
        for some in _batches(keys):
            values = await self._client.run("get", space, *some)
            found |= {k: value for k, value in zip(some, values, strict=True) if value is not None}
        return found

    async def put(
        self, space: Space, key: bytes, value: bytes, *, owner: str, seconds: float | None
    ) -> None:
        await self._write("put", space, {key: value}, owner, seconds)

    async def add(
        self, space: Space, entries: Mapping[bytes, bytes], *, owner: str, seconds: float | None
    ) -> dict[bytes, bytes]:
        return await self._write("add", space, entries, owner, seconds)

    async def take(self, space: Space, key: bytes) -> bytes | None:
        value: bytes | None = await self._client.run("take", space, key)
        return value

    async def items(self, space: Space) -> dict[bytes, bytes]:
        return await self.get(space, await self._client.run("keys", space))

    async def clear(self, space: Space, owner: str | None = None) -> int:
        cursor, total = b"0", 0
        while True:
            cursor, gone = await self._client.run("clear", space, cursor, *_optional(owner))
            total += int(gone)
            if cursor == b"0":
                return total

    async def claim(self, process: str, claims: Sequence[Claim]) -> list[Grant]:
        reply = await self._client.run("claim", process, msgspec.json.encode(claims))
        return [
            Grant(admitted, tokens, count, age / 1000) for admitted, tokens, count, age in reply
        ]

    async def append(self, journal: Journal, lines: Sequence[Line]) -> None:
        for some in _batches(lines):
            fields = (field for line in some for field in line)
            size = sum(len(line.value) for line in some)
            await self._client.run("append", journal, OVERHEAD, *fields, size=size)

    async def read(
        self,
        journal: Journal,
        *,
        owner: str | None = None,
        since: float = 0,
        before: float | None = None,
        limit: int = 1000,
    ) -> list[Line]:
        lines: list[Line] = []
        span, after = (since, math.inf if before is None else before), b""
        while (wanted := min(limit - len(lines), BATCH)) > 0:
            reply = await self._client.run("read", journal, *span, after, wanted, *_optional(owner))
            page, values = msgspec.json.decode(reply[0]), io.BytesIO(reply[1])
            lines += [Line(float(at), by, values.read(size)) for _, at, by, size in page]
            if len(page) < wanted:
                break
            after = page[-1][0]
        return lines

    async def trim(self, journal: Journal, *, seconds: float, max_bytes: int) -> None:
        while await self._client.run("trim", journal, time.time() - seconds, max_bytes):
            pass

    async def close(self) -> None:
        await self._client.close()

    async def _write(
        self,
        mode: Literal["put", "add"],
        space: Space,
        entries: Mapping[bytes, bytes],
        owner: str,
        seconds: float | None,
    ) -> dict[bytes, bytes]:
        size = check_fit(space, entries, owner, self._max_bytes)
        lifetime = "" if seconds is None else _milliseconds(seconds)
        terms = (mode, space, owner, lifetime, OVERHEAD, self._max_bytes)
        taken: dict[bytes, bytes] = {}
        for some in _batches(list(entries.items())):
            full, *held = await self._client.run("write", *terms, *chain(*some), size=size)
            taken.update(zip(held[::2], held[1::2], strict=True))
            while full:
                full = await self._client.run("evict", self._max_bytes)
        return taken


def _batches(items: Sequence[T]) -> Iterator[Sequence[T]]:
    return (items[start : start + BATCH] for start in range(0, len(items), BATCH))


def _optional(owner: str | None) -> list[str]:
    return [] if owner is None else [owner]


def _milliseconds(seconds: float) -> int:
    """Capped at about a thousand years, since the server refuses a huge or infinite time."""
    return math.ceil(min(seconds * 1000, 2**45))
