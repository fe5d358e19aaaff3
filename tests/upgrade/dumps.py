"""Saves a whole store as text, and loads it again as if it had been saved `age` seconds ago.

Both work below toolhop's store interface, so that they mean the same in every release.
"""

import json
import re
import sqlite3
import time
from contextlib import closing

from valkey import Valkey

_SQLITE_TIMES = {"expires", "at", "pinned_until"}
_VALKEY_TIMES = {"toolhop:expiry": 1000, "toolhop:pins": 1000, "toolhop:times:": 1}
"""The sorted sets whose scores are times, each with its units per second."""
_TIME_IN_MEMORY = re.compile(r"(?<![\w.])\d{10}(?=\.\d)")


def dump_sqlite(path):
    with closing(sqlite3.connect(path)) as db:
        names = "journal_mode", "application_id", "user_version"
        pragmas = [f"PRAGMA {n} = {db.execute(f'PRAGMA {n}').fetchone()[0]};" for n in names]
        # Some versions of SQLite write infinity, a key's expiry, in a form that none can read.
        rows = (line.replace(",Inf,", ",9e999,") for line in db.iterdump())
        return "\n".join([*pragmas, *rows, ""])


def load_sqlite(path, dump, saved_at, age):
    shift = _shift(saved_at, age)
    path.touch(mode=0o600)
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        db.executescript(dump)
        for table in "entries", "usage", "lines":
            columns = {row[1] for row in db.execute(f"PRAGMA table_info({table})")}
            for name in columns & _SQLITE_TIMES:
                db.execute(f"UPDATE {table} SET {name} = {name} + ? WHERE {name}", [shift])
        db.create_function(
            "moved", 1, lambda v: _moved(v.decode("latin-1"), shift).encode("latin-1")
        )
        db.execute(
            "UPDATE entries SET value = moved(value) WHERE space = 'memory' AND value != x''"
        )


def dump_valkey(url):
    """One line of JSON for each key. Bytes are written as Latin-1, which keeps text readable."""
    lines = []
    with Valkey.from_url(url, encoding="latin-1", decode_responses=True) as client:
        readers = {
            "string": client.get,
            "hash": client.hgetall,
            "zset": lambda key: dict(client.zrange(key, 0, -1, withscores=True)),
        }
        for key in sorted(client.scan_iter()):
            kind = client.type(key)
            entry = [key, kind, client.pexpiretime(key), readers[kind](key)]
            lines.append(f"{json.dumps(entry)}\n")
    return "".join(lines)


def load_valkey(url, dump, saved_at, age):
    shift = _shift(saved_at, age)
    with Valkey.from_url(url, encoding="latin-1") as client:
        client.flushall()
        for key, kind, expires, value in map(json.loads, dump.splitlines()):
            if kind == "string":
                client.set(key, value)
            elif kind == "hash":
                if key.startswith("toolhop:entry:memory:"):
                    value["value"] = _moved(value["value"], shift)
                client.hset(key, mapping=value)
            else:
                unit = sum(unit for start, unit in _VALKEY_TIMES.items() if key.startswith(start))
                client.zadd(key, {member: score + shift * unit for member, score in value.items()})
            if expires > 0:
                client.pexpireat(key, expires + shift * 1000)


def _moved(value, shift):
    """Shift the times inside an entry of memory, such as a confirmation's deadline."""
    return _TIME_IN_MEMORY.sub(lambda seconds: str(int(seconds[0]) + shift), value)


def _shift(saved_at, age):
    return int(time.time() - age - saved_at)
