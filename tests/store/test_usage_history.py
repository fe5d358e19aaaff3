"""Usage stays whole and is counted once, as it is summed up by hour and by day."""

import asyncio
import random
import time
import zlib

import pytest

from toolhop.caller import Caller
from toolhop.config import AuditConfig
from toolhop.errors import StoreError
from toolhop.store.base import Line
from toolhop.telemetry.traces.trace import Trace
from toolhop.telemetry.usage import recorder as recording
from toolhop.telemetry.usage.history import DAY, HOUR, MAX_CLAIMED, Subject, Totals, UsageHistory
from toolhop.telemetry.usage.recorder import UsageRecorder
from toolhop.telemetry.usage.reports import UsageFilter, report


def requests_at(at, count):
    (totals := Totals()).add([(Subject("ann", 0, "", "", "", "", ""), (count, 0, 0, 0, 0, 0, 0))])
    return totals.line(at)


async def test_any_period_has_the_same_total_before_and_after_summing_up(store):
    history, now, chance = UsageHistory(store, 5), time.time(), random.Random(1)
    ages = [chance.uniform(0, most) for most in 40 * [7 * DAY] + 20 * [4 * HOUR]]
    counts = {now - age: 1 << bit for bit, age in enumerate(ages)}  # A sum shows what is in it.
    lines = [requests_at(*each) for each in counts.items()]
    await store.append("usage", lines + lines[::3])  # As after writes that were repeated.
    times = [at for at in counts if at > now - 4.9 * DAY]
    oldest_exact = now - DAY, now - 2 * HOUR + 300
    periods = [(0, None), oldest_exact, *(sorted(chance.sample(times, 2)) for _ in range(20))]

    for _ in "before", "after":
        for since, before in periods:
            found = await report(history, UsageFilter(since=since, before=before), ["day"])
            within = [n for at, n in counts.items() if found.since <= at < found.before]
            assert found.total["requests"] == sum(within) > 0
            assert 0 <= max(since, time.time() - 5 * DAY) - found.since < HOUR + 60
            assert 0 <= found.before - (before or now) < HOUR
        await asyncio.gather(history.compact(), UsageHistory(store, 5).compact())

    assert min(line.at for line in await store.read("usage")) > now - 3.3 * HOUR
    assert min(line.at for line in await store.read("usage_days")) > now - 6.1 * DAY


@pytest.mark.parametrize("arrives", [False, True])
@pytest.mark.parametrize("late_seconds", [900, 0])
async def test_a_failed_write_is_counted_once(store, monkeypatch, arrives, late_seconds):
    recorder, append = UsageRecorder(store, AuditConfig()), store.append

    async def fail(*arguments):
        if arrives:
            await append(*arguments)
        raise StoreError("No reply.")

    monkeypatch.setattr(recording, "LATE_SECONDS", late_seconds)
    for write in fail, fail, append:
        monkeypatch.setattr(store, "append", write)
        recorder.count_request(Caller("ann"), Trace("id", 0, prompt_tokens=7))
        await recorder.flush()
    assert (await report(recorder.history, UsageFilter(), ["key"])).total["prompt_tokens"] == 21


async def test_claimed_names_are_bounded_and_still_counted(store):
    recorder = UsageRecorder(store, AuditConfig())
    for number in range(MAX_CLAIMED + 3):
        recorder.count_request(Caller("ann"), Trace("id", 0, user=f"user{number}"))
    await recorder.close()
    first, *rest = (await report(recorder.history, UsageFilter(), ["person"])).rows
    assert (first["person"], first["requests"], len(rest)) == ("(others)", 3, MAX_CLAIMED)


async def test_format_of_a_line(store):
    rows = b'[[["webui",0,"cy","0a1b","cy@example.org","kit","echo"],[1,2,3,4,5,6,7000]]]'
    await store.append("usage_days", [Line(1_700_006_400, "", zlib.compress(rows))])
    found = await report(UsageHistory(store, 36500), UsageFilter(), ["day", "person", "tool"])
    labels = ["2023-11-15", "webui", "cy", "echo", "cy@example.org"]
    assert [[*row.values()] for row in found.rows] == [[*labels, 1, 2, 3, 4, 5, 6, 0.007]]
