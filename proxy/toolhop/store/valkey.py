"""The store in a Valkey or Redis server, which replicas share. valkey.lua has each operation."""

import asyncio
import io
import math
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from importlib.resources import files
from itertools import chain
from typing import Any, Literal, TypeVar

import msgspec
from valkey.asyncio import Valkey
from valkey.exceptions import ReadOnlyError, ResponseError, ValkeyError

from toolhop.errors import StoreError
from toolhop.store.base import Condition, JournalName, Line, Space, Write
from toolhop.store.format import FORMAT, OVERHEAD, check_fit, no_room_to_pin
from toolhop.store.quota import QuotaDecision, QuotaRequest
from toolhop.store.valkey_server import address, connection_pool, explain

T = TypeVar("T")

SCRIPT = files(__package__).joinpath("valkey.lua").read_text("utf-8")
FILES_SCRIPT = SCRIPT.replace("'toolhop:", "'toolhop:files:")
BATCH = 500  # A Lua call takes a few thousand arguments at most.
CONNECTIONS = 16
TIMEOUT_SECONDS = 2.0
SLOWEST_BYTES_PER_SECOND = 5e6
PROBE_SECONDS = 0.1
NO_ROOM_TO_PIN = -1  # From valkey.lua.


class ValkeyStore:
    """Implements `Store`. After a failed connection, calls fail at once until the server is back.

    Otherwise a server that hangs would make every request wait out the timeout.
    """

    def __init__(self, url: str, max_bytes: int, file_bytes: int = 0, script: str = SCRIPT) -> None:
        self._url, self._file_bytes = url, file_bytes
        self._files: ValkeyStore | None = None
        self._pool = connection_pool(url)
        self._script = Valkey(connection_pool=self._pool).register_script(script)
        self._max_bytes = max_bytes
        self._connections = asyncio.Semaphore(CONNECTIONS)
        self._closed = False
        self._outage: str | None = None
        """The error that calls get while the server is down."""
        self._prober: asyncio.Task[None] | None = None

    @property
    def files(self) -> "ValkeyStore":
        self._files = self._files or ValkeyStore(self._url, self._file_bytes, script=FILES_SCRIPT)
        return self._files

    async def get(self, space: Space, keys: Sequence[bytes]) -> dict[bytes, bytes]:
        found: dict[bytes, bytes] = {}
        for batch in _batches(keys):
            values = await self._run("get", space, *batch)
            found |= {k: value for k, value in zip(batch, values, strict=True) if value is not None}
        return found

    async def put(
        self, space: Space, key: bytes, value: bytes, *, owner: str, seconds: float | None
    ) -> None:
        await self._write(space, [(key, value, owner, seconds, 0, b"", 0)], "put")

    async def add(
        self, space: Space, entries: Mapping[bytes, bytes], *, owner: str, seconds: float | None
    ) -> dict[bytes, bytes]:
        writes = [(key, value, owner, seconds, 0, b"", 0) for key, value in entries.items()]
        return await self._write(space, writes, "add")

    async def write(
        self, space: Space, writes: Sequence[Write], condition: Condition | None = None
    ) -> bool:
        return not await self._write(space, writes, "put", condition)

    async def take(self, space: Space, key: bytes) -> bytes | None:
        value: bytes | None = await self._run("take", space, key)
        return value

    async def items(self, space: Space) -> dict[bytes, bytes]:
        return await self.get(space, await self._run("keys", space))

    async def clear(
        self, space: Space, owner: str | None = None, people: Sequence[bytes] = ()
    ) -> int:
        return await self._delete_all("clear", space, *_optional(owner), *people)

    async def claim(self, process: str, requests: Sequence[QuotaRequest]) -> list[QuotaDecision]:
        reply = await self._run("claim", process, msgspec.json.encode(requests))
        return [
            QuotaDecision(admitted, tokens, count, age / 1000)
            for admitted, tokens, count, age in reply
        ]

    async def append(self, journal: JournalName, lines: Sequence[Line]) -> None:
        for batch in _batches(lines):
            fields = (field for line in batch for field in line)
            size = sum(len(line.value) for line in batch)
            await self._run("append", journal, OVERHEAD, *fields, size=size)

    async def read(
        self,
        journal: JournalName,
        *,
        owner: str | None = None,
        since: float = 0,
        before: float | None = None,
        limit: int = 1000,
    ) -> list[Line]:
        lines: list[Line] = []
        span, after = (since, math.inf if before is None else before), b""
        while (wanted := min(limit - len(lines), BATCH)) > 0:
            reply = await self._run("read", journal, *span, after, wanted, *_optional(owner))
            page, values = msgspec.json.decode(reply[0]), io.BytesIO(reply[1])
            lines += [Line(float(at), by, values.read(size)) for _, at, by, size in page]
            if len(page) < wanted:
                break
            after = page[-1][0]
        return lines

    async def trim(self, journal: JournalName, *, seconds: float, max_bytes: int) -> None:
        while await self._run("trim", journal, time.time() - seconds, max_bytes):
            pass

    async def erase(self, journal: JournalName, owner: str | None = None) -> int:
        return await self._delete_all("erase", journal, *_optional(owner))

    async def erase_lines(self, journal: JournalName, lines: Sequence[Line]) -> None:
        for line in lines:
            await self._run("erase_line", journal, *line, size=len(line.value))

    async def close(self) -> None:
        self._closed = True
        if self._prober:
            self._prober.cancel()
            await asyncio.wait([self._prober])
        if self._files:
            await self._files.close()
        await self._disconnect(in_use=True)

    async def _write(
        self,
        space: Space,
        writes: Sequence[tuple[bytes, bytes, str, float | None, int, bytes, float]],
        mode: Literal["put", "add"],
        condition: Condition | None = None,
    ) -> dict[bytes, bytes]:
        """Return the entries that stood in the way."""
        size = check_fit(space, [write[:3] for write in writes], self._max_bytes)
        terms = (mode, space, *(condition or (b"", b"")), OVERHEAD, self._max_bytes)
        taken: dict[bytes, bytes] = {}
        is_atomic = condition or any(write[-1] for write in writes)  # Only one call is atomic.
        for batch in [writes] if is_atomic else _batches(writes):
            fields = (
                (key, value, owner, _milliseconds(seconds), keep, person, _milliseconds(pin))
                for key, value, owner, seconds, keep, person, pin in batch
            )
            full, *held = await self._run("write", *terms, *chain(*fields), size=size)
            if full == NO_ROOM_TO_PIN:
                raise no_room_to_pin()
            taken.update(zip(held[::2], held[1::2], strict=True))
            while full:
                full = await self._run("evict", self._max_bytes)
        return taken

    async def _delete_all(self, operation: str, name: str, *whose: str | bytes) -> int:
        """Repeat an operation that scans one batch, and return how much it deleted in all."""
        cursor, total = b"0", 0
        while True:
            cursor, gone = await self._run(operation, name, cursor, *whose)
            total += int(gone)
            if cursor == b"0":
                return total

    async def _run(self, *arguments: bytes | str | float, size: int = 0) -> Any:
        """Run one of the script's operations, at most once. It sends about `size` bytes."""
        async with self._connections:
            if self._closed:
                raise StoreError(f"The store at {address(self._pool)} is closed.")
            if self._outage:
                raise StoreError(self._outage)
            try:
                return await self._send(*arguments, size=size)
            except (ValkeyError, OSError) as error:
                problem = explain(self._pool, error)
                if isinstance(error, ReadOnlyError):
                    await self._disconnect()  # A new connection may reach the new primary.
                elif not isinstance(error, ResponseError) and not self._outage:
                    self._outage = str(problem)
                    self._prober = asyncio.create_task(self._wait_for_server())
                raise problem from None

    async def _send(self, *arguments: bytes | str | float, size: int = 0) -> Any:
        async with asyncio.timeout(TIMEOUT_SECONDS + size / SLOWEST_BYTES_PER_SECOND):
            return await self._script(args=[FORMAT, *arguments])

    async def _wait_for_server(self) -> None:
        await self._disconnect()
        while not self._closed:
            try:
                with suppress(ResponseError):
                    await self._send("get", "keys")  # Looks up no keys.
            except (ValkeyError, OSError) as error:
                self._outage = str(explain(self._pool, error))
                await asyncio.sleep(PROBE_SECONDS)
            else:
                self._outage = None
                return

    async def _disconnect(self, *, in_use: bool = False) -> None:
        with suppress(ValkeyError, OSError):
            async with asyncio.timeout(TIMEOUT_SECONDS):
                await self._pool.disconnect(inuse_connections=in_use)


def _batches(items: Sequence[T]) -> Iterator[Sequence[T]]:
    return (items[start : start + BATCH] for start in range(0, len(items), BATCH))


def _optional(owner: str | None) -> list[str]:
    return [] if owner is None else [owner]


def _milliseconds(seconds: float | None) -> int | str:
    """Cap the time at about a thousand years, since the server refuses a longer one."""
    return "" if seconds is None else math.ceil(min(seconds * 1000, 2**45))
