"""A caller whose call overruns or crashes a worker cannot do the same to the next one."""

import asyncio

import psutil
import pytest

from tests.python_workers.calling import TROUBLE, call, has_ended, worker_of
from tests.support.client import eventually
from tests.team.people import ANN, BOB, keys
from toolhop.sources.python import quarantine, workers


def person(key, name):
    return key | {"X-Toolhop-User": name}


async def crash(proxy, headers):
    assert "exit status 3" in await call(proxy, "crash", headers, how="exit")


@pytest.mark.parametrize("fault", ["regex", "crash", "with_slow_validator"])
async def test_a_key_at_fault_leaves_the_shared_worker(start, fault, tmp_path, monkeypatch):
    monkeypatch.setattr(workers, "MIN_WAIT_SECONDS", 0.3)
    proxy = await start(tools=[TROUBLE], keys=keys(), overrides={fault: {"timeout": 0.3}})
    arguments = {"regex": {"mark": str(tmp_path / "mark")}, "crash": {"how": "exit"}}
    arguments = arguments.get(fault, {"text": "a"})
    assert await worker_of(proxy, ANN) == await worker_of(proxy, BOB)

    await call(proxy, fault, person(BOB, "one"), **arguments)
    shared, own = await worker_of(proxy, ANN), await worker_of(proxy, BOB)
    assert own.nice() > shared.nice()
    await call(proxy, fault, person(BOB, "two"), **arguments)
    await eventually(lambda: has_ended(own))
    assert await worker_of(proxy, ANN) == shared


async def test_the_calls_that_wait_behind_a_hog_are_parted_too(start, begin):
    proxy = await start(tools=[TROUBLE], keys=keys(), overrides={"blocking": {"timeout": 0.5}})
    await worker_of(proxy, ANN)
    hogging = await begin(proxy, "blocking", BOB)
    bobs, anns = await asyncio.gather(worker_of(proxy, BOB), worker_of(proxy, ANN))
    assert bobs != anns and "timed out" in await hogging


async def test_a_call_that_waited_gets_its_whole_limit_in_the_new_worker(start, begin, tmp_path):
    limits = {"blocking": {"timeout": 1}, "wait": {"timeout": 2}}
    proxy = await start(tools=[TROUBLE], overrides=limits)
    hogging = await begin(proxy, "blocking")
    waiting = await begin(proxy, "wait", until=str(tmp_path / "never"))
    _, pending = await asyncio.wait([hogging, waiting], timeout=1)
    assert pending == {waiting}  # Over two seconds after it was made.
    assert "timed out after 2 seconds" in await waiting


@pytest.mark.parametrize(("settings", "key", "faults"), [({}, {}, 1), ({"keys": keys()}, BOB, 2)])
async def test_a_person_at_fault_leaves_their_keys_worker(start, settings, key, faults):
    proxy = await start(tools=[TROUBLE], **settings)
    await worker_of(proxy, ANN if settings else person(key, "good"))
    for _ in range(faults):
        await crash(proxy, person(key, "bad"))
    worker = await worker_of(proxy, person(key, "good"))
    await crash(proxy, person(key, "bad"))
    assert await worker_of(proxy, person(key, "good")) == worker


async def test_a_lone_caller_is_not_moved(start):
    proxy = await start(tools=[TROUBLE], keys=keys())
    await crash(proxy, BOB)
    assert await worker_of(proxy, BOB) == await worker_of(proxy, ANN)


async def test_a_crash_is_blamed_on_the_call_that_started_last(start, begin, tmp_path):
    proxy = await start(tools=[TROUBLE], keys=keys() | {"cy": {"key": "cy-secret"}})
    waiting = await begin(proxy, "wait", ANN, until=str(tmp_path / "never"))
    await crash(proxy, BOB)
    await waiting
    shared = await worker_of(proxy, {"Authorization": "Bearer cy-secret"})
    assert await worker_of(proxy, ANN) == shared != await worker_of(proxy, BOB)


async def test_past_the_limit_a_caller_joins_the_one_longest_without_a_fault(start, monkeypatch):
    monkeypatch.setattr(quarantine, "MAX_WORKERS", 2)
    proxy = await start(tools=[TROUBLE])
    await worker_of(proxy, person({}, "good"))
    for name in "often", "once", "often", "new":
        await crash(proxy, person({}, name))
    workers = [await worker_of(proxy, person({}, n)) for n in ("new", "once", "often", "good")]
    assert workers[0] == workers[1] and len(set(workers)) == 3


async def test_a_caller_returns_in_the_end_and_its_worker_stops(start, monkeypatch):
    monkeypatch.setattr(quarantine, "QUARANTINE_SECONDS", 2)
    before = set(psutil.Process().children())
    proxy = await start(tools=[TROUBLE], keys=keys())
    await worker_of(proxy, ANN)
    await crash(proxy, BOB)
    shared, _ = await asyncio.gather(worker_of(proxy, ANN), worker_of(proxy, BOB))

    await eventually(lambda: len(set(psutil.Process().children()) - before) == 2)  # And a watchdog.
    assert await worker_of(proxy, BOB) == shared


@pytest.mark.parametrize("order", [(ANN, BOB), (BOB, ANN)])
async def test_files_that_only_one_process_can_load_go_on_serving_everyone(start, write, order):
    file = """
        import fcntl, os, toolhop
        fcntl.flock(lock := open(__file__), fcntl.LOCK_EX | fcntl.LOCK_NB)

        @toolhop.tool
        def pid(): return os.getpid()

        @toolhop.tool
        def crash(how: str): os._exit(3)
    """
    proxy = await start(tools=[write("locked.py", file)], keys=keys())
    await worker_of(proxy, ANN)
    await crash(proxy, BOB)
    for key in order:
        await worker_of(proxy, key)
    assert await worker_of(proxy, ANN) == await worker_of(proxy, BOB)
