"""Commands that change one key at the same moment act as if one had come after the other."""

import asyncio

import pytest

from toolhop.auth import key_lock, keys
from toolhop.auth.revocations import Revocations
from toolhop.config import KeyConfig
from toolhop.errors import SetupError, StoreError


def changing(**fields):
    return lambda terms: KeyConfig(key="-", **terms | fields)


@pytest.fixture
async def secret(store, location):
    return await keys.add(store, location, "cy", {}, same_holder=False)


async def stored(store, location):
    return keys.stored_keys(await keys.read(store, Revocations(location)))


@pytest.fixture
async def rotation(location, connect, secret, monkeypatch):
    """A rotation in another process, which has read the key and is slow to write it."""
    other, is_writing = connect(location), asyncio.Event()
    put = other.put

    async def put_late(*args, **kwargs):
        is_writing.set()
        await asyncio.sleep(0.1)
        await put(*args, **kwargs)

    monkeypatch.setattr(other, "put", put_late)
    task = asyncio.create_task(keys.rotate(other, location, "cy", changing(), until=0))
    await is_writing.wait()
    return task


async def test_a_rotation_does_not_bring_back_a_revoked_key(store, location, rotation):
    assert await keys.revoke(store, location, "cy")
    await rotation

    assert await stored(store, location) == {}


async def test_a_rotation_does_not_undo_an_edit(store, location, rotation):
    await keys.edit(store, location, "cy", changing(concurrent=2))
    new = await rotation

    key = (await stored(store, location))["cy"]
    assert (key.digest, key.terms) == (keys.digest(new), {"concurrent": 2})


async def test_a_failed_command_frees_the_lock_and_a_killed_one_loses_it(store, location, secret):
    with pytest.raises(SetupError):
        await keys.edit(store, location, "nobody", changing())
    assert await store.add("keys", {key_lock.ENTRY: b"1"}, owner="", seconds=0.2) == {}

    assert await keys.revoke(store, location, "cy")


async def test_a_revocation_holds_here_though_the_store_takes_no_writes(
    store, location, secret, monkeypatch
):
    async def refuse(*args, **kwargs):
        raise StoreError("The store is read-only.")

    for method in "add", "put", "take":
        monkeypatch.setattr(store, method, refuse)

    with pytest.raises(StoreError):
        await keys.revoke(store, location, "cy")

    assert await stored(store, location) == {}
