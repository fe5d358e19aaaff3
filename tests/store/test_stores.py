"""What both stores do alike."""

import asyncio
import random
import sys
import time

import pytest
from msgspec.structs import astuple, replace

from tests.store.counting import count
from toolhop.errors import StoreError
from toolhop.store.base import Line
from toolhop.store.format import OVERHEAD
from toolhop.store.quota import DAY, QuotaCounters, QuotaRequest

HOUR = {"owner": "ann", "seconds": 3600}
ODD = "å:'\"%*\0 \r\n"


def numbered(count, value=b"v"):
    return {b"%05d" % number: value for number in range(count)}


@pytest.mark.parametrize("size", [0, 256, 600_000, 20_000_000])
async def test_a_value_comes_back_byte_for_byte(store, size):
    key, value = bytes(range(256)), random.Random(size).randbytes(size)
    await store.put("memory", key, value, **HOUR)
    assert await store.get("memory", [b"missing", key, key]) == {key: value}
    assert await store.items("memory") == {key: value}
    assert await store.add("memory", {key: b"other"}, **HOUR) == {key: value}
    assert await store.take("memory", key) == value
    assert await store.take("memory", key) is None


async def test_spaces_do_not_share_keys(store):
    await store.put("memory", b"k", b"1", **HOUR)
    await store.put("routes", b"k", b"2", **HOUR)
    assert await store.take("memory", b"k") == b"1"
    assert await store.items("routes") == {b"k": b"2"}


@pytest.mark.parametrize("count", [0, 1, 9, 257, 10_000])
async def test_any_number_of_keys_is_written_and_read_at_once(store, count):
    assert await store.add("memory", numbered(count), **HOUR) == {}
    assert await store.get("memory", list(numbered(count + 3))) == numbered(count)
    assert await store.clear("memory") == count


async def test_add_writes_only_the_free_keys(store):
    await store.put("memory", b"a", b"old", **HOUR)
    assert await store.add("memory", {b"a": b"new", b"b": b"new"}, **HOUR) == {b"a": b"old"}
    assert await store.items("memory") == {b"a": b"old", b"b": b"new"}


async def test_an_expired_entry_is_gone_for_every_method(store, eventually):
    await store.add("memory", numbered(3), owner="ann", seconds=0.05)
    await eventually(lambda: store.items("memory"), {})
    assert await store.get("memory", [b"00000"]) == {}
    assert await store.take("memory", b"00000") is None
    assert await store.add("memory", {b"00001": b"new"}, **HOUR) == {}
    assert await store.clear("memory") == 1


async def test_put_replaces_the_value_the_owner_and_the_lifetime(store, eventually):
    await store.put("memory", b"k", b"old", owner="ann", seconds=0.1)
    await store.put("memory", b"k", b"new", owner="bob", seconds=None)
    await store.put("memory", b"clock", b"", owner="bob", seconds=0.1)
    await eventually(lambda: store.get("memory", [b"clock"]), {})
    await store.put("routes", b"a write tidies up", b"", **HOUR)
    assert await store.clear("memory", "ann") == 0
    assert await store.items("memory") == {b"k": b"new"}


async def test_clear_erases_one_owner_in_one_space(store):
    for owner in ("", ODD, "ann"):
        await store.put("memory", owner.encode(), b"v", owner=owner, seconds=None)
    await store.put("responses", b"k", b"v", owner=ODD, seconds=None)
    assert await store.clear("memory", ODD) == 1
    assert await store.clear("memory", "") == 1
    assert await store.items("memory") == {b"ann": b"v"}
    assert await store.items("responses") == {b"k": b"v"}


async def test_past_the_size_limit_the_oldest_go_but_never_keys(connect, location):
    store = connect(location, max_bytes=10 * (5 + 1000 + 3 + OVERHEAD))
    await store.put("keys", b"k", bytes(50_000), owner="ann", seconds=None)
    await store.put("routes", b"k", b"first", **HOUR)
    for key, value in numbered(30, bytes(1000)).items():
        await store.put("memory", key, value, **HOUR)
    assert sorted(await store.items("memory")) == list(numbered(30))[20:]
    assert await store.items("routes") == {}
    assert list(await store.items("keys")) == [b"k"]


async def test_entries_that_were_replaced_taken_or_cleared_free_their_room(connect, location):
    store = connect(location, max_bytes=3000)
    await store.put("routes", b"oldest", b"v", **HOUR)
    for _ in range(3):
        for _ in range(3):
            await store.put("memory", b"k", bytes(2000), **HOUR)
        await store.take("memory", b"k")
        await store.put("memory", b"k", bytes(2000), **HOUR)
        await store.clear("memory")
    assert await store.items("routes") == {b"oldest": b"v"}


async def test_a_lowered_limit_holds_from_the_next_write(store, connect, location):
    await store.add("memory", numbered(6000), **HOUR)
    await connect(location, max_bytes=200).put("memory", b"new", b"v", **HOUR)
    assert await store.items("memory") == {b"new": b"v"}


async def test_a_value_larger_than_the_store_is_refused_and_evicts_nothing(connect, location):
    store = connect(location, max_bytes=1000)
    await store.put("memory", b"a", b"v", **HOUR)
    with pytest.raises(StoreError, match=r"memory\.max_mb"):
        await store.put("memory", b"b", bytes(1000), **HOUR)
    assert await store.items("memory") == {b"a": b"v"}


async def admitted(store, process, **claim):
    (grant,) = await store.claim(process, [QuotaRequest(ODD, **claim)])
    return grant.admitted


async def test_a_period_ends_on_time_however_busy(store, eventually):
    assert await admitted(store, "a", wanted=5, rate=3, period=60) == 3
    assert await admitted(store, "b", wanted=1, rate=3, period=60) == 0
    await eventually(lambda: admitted(store, "b", wanted=5, rate=3, period=0.1), 3)


async def test_the_places_of_a_silent_process_lapse_alone(store, eventually):
    await admitted(store, "alive", wanted=1, concurrent=3)
    await admitted(store, "crashed", wanted=2, concurrent=3, lease=0.05)
    await eventually(lambda: admitted(store, "next", wanted=3, concurrent=3), 2)


async def test_claims_are_granted_by_the_one_rule(store):
    chance, models = random.Random(1), {ODD: QuotaCounters(), "bob": QuotaCounters()}
    for _ in range(300):
        process = chance.choice("abc")
        claims = [
            QuotaRequest(
                key,
                wanted=chance.randrange(4),
                busy=chance.randrange(3),
                tokens=chance.choice([0, 1, 2**33]),
                rate=chance.choice([0, 20, 100]),
                period=3600,
                concurrent=chance.randrange(8),
                daily_tokens=chance.choice([0, 2**38, 10**30]),
                lease=3600,
            )
            for key in models
        ]
        for claim, grant in zip(claims, await store.claim(process, claims), strict=True):
            expected = models[claim.key].apply(process, claim, time.time())
            assert astuple(grant)[:3] == astuple(expected)[:3]


def test_tokens_start_again_each_utc_day():
    usage, claim = QuotaCounters(), QuotaRequest("ann", wanted=1, daily_tokens=10)
    assert not usage.apply("a", replace(claim, tokens=10), DAY).admitted
    assert [usage.apply("a", claim, at).admitted for at in (2 * DAY - 1, 2 * DAY)] == [0, 1]


async def test_a_journal_is_read_newest_first_by_owner_and_time(store):
    start = time.time()
    lines = [Line(start + n / 7, ["", ODD][n % 2], bytes([n, 255])) for n in range(6)]
    await store.append("audit", lines[3:] + lines[:3])
    assert await store.read("audit") == lines[::-1]
    assert await store.read("audit", owner="") == lines[4::-2]
    assert await store.read("audit", owner=ODD, limit=2) == [lines[5], lines[3]]
    assert await store.read("audit", since=lines[1].at, before=lines[3].at) == [lines[2], lines[1]]
    assert await store.read("audit", limit=0) == await store.read("requests") == []


async def test_lines_of_one_instant_all_stay_in_order(store):
    lines = [Line(5.0, "ann", b"%d" % (n // 2)) for n in range(3000)]
    await store.append("audit", lines)
    assert await store.read("audit", limit=5000) == lines[::-1]


async def test_erase_takes_an_owners_lines_with_those_of_its_people(store):
    owners = ["ann", "ann\nzoe", "anna", "bob\nann", ""] * 600
    lines = [Line(time.time(), owner, b"line") for owner in owners]
    await store.append("requests", lines)
    await store.append("audit", lines[:1])
    assert await store.erase("requests", "ann") == 1200
    left = await store.read("requests", limit=3000)
    assert {line.owner for line in left} == {"anna", "bob\nann", ""}
    assert await store.erase("requests") == len(left) == 1800
    assert await store.read("requests") == []
    assert await store.read("audit") == lines[:1]


async def test_trim_drops_the_oldest_lines_by_age_and_by_size(store):
    now = time.time()
    lines = [Line(now - (2000 - n) * 100, "ann", bytes(97)) for n in range(2000)]
    await store.append("audit", lines)
    await store.append("requests", lines[:1])
    await store.trim("audit", seconds=100_099, max_bytes=1 << 30)
    assert await store.read("audit", limit=2000) == lines[:-1001:-1]
    await store.trim("audit", seconds=1e9, max_bytes=3 * (100 + OVERHEAD))
    assert await store.read("audit", owner="ann") == lines[:-4:-1]
    assert await store.read("requests") == lines[:1]


async def test_the_audit_trail_takes_its_room_from_those_who_hold_most(store):
    counts, start = {"ann": 5, "bob": 700, "eve": 1500}, time.time() - 5000
    owners = [owner for owner, count in counts.items() for _ in range(count)]
    lines = [Line(start + n, owner, bytes(97)) for n, owner in enumerate(owners)]
    await store.append("audit", lines)
    for room, kept in (1505, (5, 700, 800)), (105, (5, 50, 50)), (6, (2, 2, 2)), (0, (0, 0, 0)):
        await store.trim("audit", seconds=1e9, max_bytes=room * (100 + OVERHEAD))
        for owner, left in zip(counts, kept, strict=True):
            newest = [line for line in reversed(lines) if line.owner == owner][:left]
            assert await store.read("audit", owner=owner) == newest


async def test_racing_stores_have_one_winner(connect, location):
    stores = [connect(location) for _ in range(4)] * 10
    adds = [s.add("memory", {b"k": b"%d" % n}, **HOUR) for n, s in enumerate(stores)]
    assert (await asyncio.gather(*adds)).count({}) == 1
    assert (await asyncio.gather(*(s.take("memory", b"k") for s in stores))).count(None) == 39
    holds = [admitted(s, str(n), wanted=1, concurrent=3) for n, s in enumerate(stores)]
    assert sum(await asyncio.gather(*holds)) == 3


async def test_a_cancelled_call_never_answers_another(store):
    await store.add("memory", {b"a": bytes(600_000), b"b": b"2"}, **HOUR)
    for steps in range(20):
        task = asyncio.create_task(store.get("memory", [b"a"]))
        for _ in range(steps):
            await asyncio.sleep(0)
        task.cancel()
        await asyncio.wait([task])
        assert await store.get("memory", [b"b"]) == {b"b": b"2"}


async def test_a_closed_store_says_so(store):
    await count(store)
    await store.close()
    with pytest.raises(StoreError, match="closed"):
        await count(store)


WRITER = """
import asyncio, sys
from toolhop.store import open_store
from toolhop.store.quota import QuotaRequest

async def main():
    store = open_store(sys.argv[1], max_bytes=1 << 30)
    while True:
        number = (await store.claim("", [QuotaRequest("n", wanted=1, period=600)]))[0].requests
        await store.put("memory", b"%d" % number, bytes(3000), owner="", seconds=None)
        print(number, flush=True)

asyncio.run(main())
"""


async def test_processes_share_a_new_store_and_lose_nothing_when_killed(store, location):
    async def write_until_killed():
        process = await asyncio.create_subprocess_exec(
            sys.executable, "-c", WRITER, location, stdout=asyncio.subprocess.PIPE
        )
        try:
            return [b"%d" % int(await process.stdout.readline()) for _ in range(500)]
        finally:
            process.kill()
            await process.communicate()

    written = await asyncio.gather(*(write_until_killed() for _ in range(3)))
    keys = [key for some in written for key in some]
    assert len(await store.get("memory", keys)) == 1500
