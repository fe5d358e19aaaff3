"""The store in a SQLite file, which the processes of one machine can share.

In the queries, `+expires` keeps SQLite from choosing the index by expiry over the one by key.
"""

import asyncio
import math
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from sqlite3 import Connection

import msgspec

from toolhop.errors import StoreError
from toolhop.store import sqlite_shares
from toolhop.store.base import Condition, JournalName, Line, Space, Write
from toolhop.store.format import OVERHEAD, check_fit, no_room_to_pin
from toolhop.store.quota import DAY, QuotaCounters, QuotaDecision, QuotaRequest
from toolhop.store.sqlite_database import Database, T, Work, require_thread_if_large, sync_wal
from toolhop.store.sqlite_shares import EVICTABLE, largest_holder, pin_charge, row_size

SWEEP_SECONDS = 60.0
BATCH_ROWS = 500
BATCH_BYTES = 2 << 20
EVICTION_STEPS = 16
"""A person loses one part in this many, or one entry, before the holders are compared again."""

# `substr` gives NULL for an empty value.
_CHANGED = """SELECT 1 FROM entries WHERE space = ?1 AND key = ?2
    AND ifnull(substr(value, 1, length(?3)), x'') != ?3 AND +expires > ?4"""
# A replaced row gets a new id, and so is evicted last.
_WRITE = """REPLACE INTO entries (space, key, owner, expires, person, pinned_until, value)
    VALUES (?1, ?2, ?4, ?9 + ?5, ?7, (?8 > 0) * (?9 + ?8),
    ifnull((SELECT substr(CAST(value || ?3 AS BLOB), -?6) FROM entries
        WHERE ?6 AND space = ?1 AND key = ?2 AND +expires > ?9), ?3))"""
_UNPIN = "UPDATE entries SET pinned_until = 0"

_decode_counters = msgspec.json.Decoder(QuotaCounters).decode


class SqliteStore:
    """Implements `Store`, and erases expired entries in a background task."""

    def __init__(self, path: Path, max_bytes: int, file_bytes: int = 0) -> None:
        self._max_bytes, self._file_bytes = max_bytes, file_bytes
        self._files_path = Path(f"{path.absolute()}.files")
        self._files: SqliteStore | None = None
        self._database = Database(path.absolute())
        self._sweeper: asyncio.Task[None] | None = None

    @property
    def files(self) -> "SqliteStore":
        self._files = self._files or SqliteStore(self._files_path, self._file_bytes)
        return self._files

    async def get(self, space: Space, keys: Sequence[bytes]) -> dict[bytes, bytes]:
        return await self._db.run(lambda db: _find(db, space, keys))

    async def put(
        self, space: Space, key: bytes, value: bytes, *, owner: str, seconds: float | None
    ) -> None:
        entries = {key: value}
        size = check_fit(space, [(key, value, owner)], self._max_bytes)
        await self._change(space, lambda db: self._insert(db, space, entries, owner, seconds), size)

    async def add(
        self, space: Space, entries: Mapping[bytes, bytes], *, owner: str, seconds: float | None
    ) -> dict[bytes, bytes]:
        def work(db: Connection) -> dict[bytes, bytes]:
            taken = _find(db, space, list(entries))
            free = {key: value for key, value in entries.items() if key not in taken}
            self._insert(db, space, free, owner, seconds)
            return taken

        size = check_fit(space, [(*entry, owner) for entry in entries.items()], self._max_bytes)
        return await self._change(space, work, size)

    async def write(
        self, space: Space, writes: Sequence[Write], condition: Condition | None = None
    ) -> bool:
        def work(db: Connection) -> bool:
            now = time.time()
            if condition and db.execute(_CHANGED, (space, *condition, now)).fetchone():
                return False
            charged = pin_charge(db, pinned) if pinned else 0
            rows = [(space, w.key, w.value[-w.keep :], *w[2:], now) for w in writes]
            db.executemany(_WRITE, rows)
            if pinned and pin_charge(db, pinned) > max(charged, self._max_bytes):
                raise no_room_to_pin()
            self._evict(db, space)
            return True

        pinned = next((write for write in writes if write.pin), None)
        size = check_fit(space, [write[:3] for write in writes], self._max_bytes)
        return await self._change(space, work, size)

    async def take(self, space: Space, key: bytes) -> bytes | None:
        def work(db: Connection) -> bytes | None:
            value = _find(db, space, [key]).get(key)
            db.execute("DELETE FROM entries WHERE space = ? AND key = ?", (space, key))
            return value

        return await self._change(space, work)

    async def items(self, space: Space) -> dict[bytes, bytes]:
        query = "SELECT key, value FROM entries WHERE space = ? AND +expires > ?"
        return await self._db.run(lambda db: _collect(db, query, (space, time.time())))

    async def clear(
        self, space: Space, owner: str | None = None, people: Sequence[bytes] = ()
    ) -> int:
        await self._delete("entries", "space = ? AND +expires <= ?", space, time.time())
        where = "space = ? AND owner = ifnull(?, owner)"
        if people:
            where += f" AND person IN ({','.join('?' * len(people))})"
        gone = await self._delete("entries", where, space, owner, *people)
        await self._db.write(sqlite_shares.delete_empty, large=True)
        await self._erase_copies()
        return gone

    async def claim(self, process: str, requests: Sequence[QuotaRequest]) -> list[QuotaDecision]:
        return await self._db.write(lambda db: [_apply(db, process, each) for each in requests])

    async def append(self, journal: JournalName, lines: Sequence[Line]) -> None:
        statement = "INSERT INTO lines (journal, at, owner, value) VALUES (?, ?, ?, ?)"
        rows = [(journal, *line) for line in lines]
        size = sum(len(line.value) + 1024 for line in lines)
        await self._db.write(lambda db: db.executemany(statement, rows).close(), size)

    async def read(
        self,
        journal: JournalName,
        *,
        owner: str | None = None,
        since: float = 0,
        before: float | None = None,
        limit: int = 1000,
    ) -> list[Line]:
        query = f"""SELECT at, owner, value FROM lines WHERE {_lines_of(owner)}
            AND at >= ? AND at < ? ORDER BY at DESC, id DESC LIMIT ?"""
        values = (journal, owner, since, math.inf if before is None else before, limit)
        return await self._db.run(
            lambda db: [Line(*row) for row in db.execute(query, values)], large=True
        )

    async def trim(self, journal: JournalName, *, seconds: float, max_bytes: int) -> None:
        def shrink(owner: str | None, size: int, db: Connection) -> int:
            before = _size(db, journal)
            if (size := min(size, before - max_bytes)) > 0:  # Another process may have trimmed.
                _change_some(
                    db, "lines", f"{_lines_of(owner)} ORDER BY at, id", (journal, owner), size
                )
            return before - _size(db, journal)

        def plan(db: Connection) -> Mapping[str | None, int]:
            if (excess := _size(db, journal) - max_bytes) <= 0:
                return {}
            return sqlite_shares.audit_cuts(db, excess) if journal == "audit" else {None: excess}

        await self._delete("lines", "journal = ? AND at < ?", journal, time.time() - seconds)
        for owner, size in (await self._db.run(plan, large=True)).items():
            left = size
            while freed := await self._db.write(partial(shrink, owner, left), BATCH_BYTES):
                left -= freed
                await _let_others_write()

    async def erase(self, journal: JournalName, owner: str | None = None) -> int:
        where = "journal = ? AND ifnull(instr(owner || char(10), ? || char(10)) = 1, TRUE)"
        gone = await self._delete("lines", where, journal, owner)
        await self._erase_copies()
        return gone

    async def erase_lines(self, journal: JournalName, lines: Sequence[Line]) -> None:
        statement = "DELETE FROM lines WHERE journal = ? AND at = ? AND owner = ? AND value = ?"
        rows = [(journal, *line) for line in lines]
        await self._db.write(lambda db: db.executemany(statement, rows).close(), large=True)
        await self._erase_copies()

    async def close(self) -> None:
        if self._sweeper:
            self._sweeper.cancel()
            await asyncio.wait([self._sweeper])
        if self._files:
            await self._files.close()
        await self._database.close()

    @property
    def _db(self) -> Database:
        """The database. Its first use starts the sweeper, as an event loop is running by then."""
        if not self._sweeper:
            self._sweeper = asyncio.create_task(self._keep_sweeping())
        return self._database

    async def _erase_copies(self) -> None:
        """Deleted rows are zeroed, but not the copies that SQLite leaves when it moves rows."""
        await self._db.run(lambda db: db.execute("VACUUM").fetchall(), large=True)
        await self._db.erase_wal()

    async def _change(self, space: Space, work: Work[T], size: int = 0) -> T:
        result = await self._db.write(work, size)
        if space == "keys":  # A revoked key must not come back even after a power cut.
            await self._db.run(sync_wal, large=True)
        return result

    def _insert(
        self,
        db: Connection,
        space: Space,
        entries: Mapping[bytes, bytes],
        owner: str,
        seconds: float | None,
    ) -> None:
        expires = math.inf if seconds is None else time.time() + seconds
        db.executemany(
            "REPLACE INTO entries (space, key, owner, expires, value) VALUES (?, ?, ?, ?, ?)",
            [(space, key, owner, expires, value) for key, value in entries.items()],
        )
        self._evict(db, space)

    def _evict(self, db: Connection, space: Space) -> None:
        while space != "keys" and (excess := _size(db, "entries") - self._max_bytes) > 0:
            require_thread_if_large(db, 4 * excess)  # Small entries may each need a step.
            if not (holder := largest_holder(db)):
                break
            oldest = f"owner = ? AND person = ? AND {EVICTABLE} ORDER BY id"
            size = min(excess, holder[2] // EVICTION_STEPS)
            if not _change_some(db, "entries", oldest, holder[:2], size):
                break

    async def _delete(self, table: str, where: str, *values: object) -> int:
        return await self._in_batches(
            partial(_change_some, table=table, where=where, values=values, size=BATCH_BYTES)
        )

    async def _in_batches(self, work: Work[int]) -> int:
        """Change any number of rows, in transactions short enough for others to write between."""
        total = 0
        while gone := await self._db.write(work, BATCH_BYTES):
            total += gone
            await _let_others_write()
        return total

    async def _keep_sweeping(self) -> None:
        await asyncio.sleep(SWEEP_SECONDS / 20)  # A CLI command exits before the first sweep.
        while True:
            with suppress(StoreError):  # Requests will hit the same error and report it.
                await self._database.disconnect_if_upgraded()
                await self._delete("entries", "expires <= ?", time.time())
                await self._in_batches(_unpin_some)
                await self._database.write(_delete_expired_counters, large=True)
                await self._database.write(sqlite_shares.delete_empty, large=True)
                await self._database.erase_wal()
                if not self._files and self._files_path.exists():
                    await self.files.get("memory", [])  # Its first use starts its own sweeper.
            await asyncio.sleep(SWEEP_SECONDS)


async def _let_others_write() -> None:
    await asyncio.sleep(0.003)


def _lines_of(owner: str | None) -> str:
    """A condition whose values are a journal and the owner. None stands for all owners."""
    return f"journal = ? AND {'? IS NULL' if owner is None else 'owner = ?'}"


def _size(db: Connection, name: str) -> int:
    """A journal that only its age limits has no row in `sizes`."""
    row = db.execute("SELECT bytes FROM sizes WHERE name = ?", (name,)).fetchone()
    return int(row[0]) if row else 0


def _apply(db: Connection, process: str, request: QuotaRequest) -> QuotaDecision:
    row = db.execute("SELECT value FROM usage WHERE key = ?", (request.key,)).fetchone()
    counters, now = _decode_counters(row[0]) if row else QuotaCounters(), time.time()
    decision = counters.apply(process, request, now)
    values = request.key, now + DAY, msgspec.json.encode(counters)
    db.execute("REPLACE INTO usage VALUES (?, ?, ?)", values)
    return decision


def _find(db: Connection, space: Space, keys: Sequence[bytes]) -> dict[bytes, bytes]:
    require_thread_if_large(db, len(keys) * 512)  # A key costs about as much as 512 bytes do.
    found: dict[bytes, bytes] = {}
    for start in range(0, len(keys), BATCH_ROWS):
        batch = keys[start : start + BATCH_ROWS]
        query = f"""SELECT key, value FROM entries
            WHERE space = ? AND key IN ({",".join("?" * len(batch))}) AND +expires > ?"""
        found |= _collect(db, query, (space, *batch, time.time()))
    return found


def _collect(db: Connection, query: str, values: Sequence[object]) -> dict[bytes, bytes]:
    found, size = {}, 0
    for key, value in db.execute(query, values):
        found[key] = value
        size += len(value) + OVERHEAD
        require_thread_if_large(db, size)
    return found


def _change_some(
    db: Connection, table: str, where: str, values: Sequence[object], size: int, change: str = ""
) -> int:
    """Delete or else `change` the first rows that match, up to a batch or `size` bytes."""
    query = f"SELECT id, {row_size(table, table)} FROM {table} WHERE {where} LIMIT {BATCH_ROWS}"
    rows = db.execute(query, values)
    ids, size = [], min(size, BATCH_BYTES)
    for row_id, freed in rows:
        ids.append((row_id,))
        size -= freed
        if size <= 0:
            break
    rows.close()
    db.executemany(f"{change or f'DELETE FROM {table}'} WHERE id = ?", ids)
    return len(ids)


def _unpin_some(db: Connection) -> int:
    lapsed = "pinned_until > 0 AND pinned_until <= ?"
    return _change_some(db, "entries", lapsed, (time.time(),), BATCH_BYTES, _UNPIN)


def _delete_expired_counters(db: Connection) -> None:
    db.execute("DELETE FROM usage WHERE expires <= ?", (time.time(),))
