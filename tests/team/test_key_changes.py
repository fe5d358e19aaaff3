"""Editing and rotating keys, their expiry, and the date of their last use."""

import time
from datetime import UTC, datetime

import pytest

from tests.support.client import assistant, eventually, user
from tests.support.upstream import calls, says
from tests.team.people import ANN, BOB, get, keys, listed, status
from tests.team.test_revocations import SqliteBackup
from toolhop.auth import keys as stored
from toolhop.config.loading import load_config
from toolhop.errors import SetupError
from toolhop.store import open_store


def bearer(secret):
    return {"Authorization": f"Bearer {secret.strip()}"}


@pytest.fixture
async def store(tmp_path):
    yield (store := open_store(str(tmp_path / "toolhop.db"), max_bytes=2**20))
    await store.close()


async def test_an_edit_changes_what_it_names_and_nothing_else(proxy, add_key, toolhop):
    cy = await add_key("cy", "--tools", "now", "--models", "mo*", "--admin", "--expires", "1d")
    assert await status(proxy, "/tools/ticket", cy, {}) == 404

    changes = "--clear", "tools,expires", "--rate", "1/hour", "--no-admin", "--forwards-users"
    _, shown, _ = await toolhop("keys", "edit", "cy", *changes)

    assert shown.splitlines()[1].split() == [
        "cy",
        "-",
        "yes",
        "all",
        "mo*",
        "1/hour",
        "-",
        "-",
        "no",
    ]
    assert [await status(proxy, "/tools/ticket", cy, {}) for _ in "ab"] == [200, 429]
    assert not (await get(proxy, "/me", cy))["admin"]
    assert (await get(proxy, "/me", cy | {"X-User-Id": "di"}))["person"]["id"] == "di"


async def test_rotation_changes_only_the_secret_and_outlasts_a_restored_backup(
    proxy, add_key, toolhop, upstream, tmp_path
):
    old = await add_key("cy", "--models", "mo*")
    upstream.script(calls("echo", text="kept"), says("Done."))
    await proxy.ask("Echo", headers=old)
    await listed(proxy, "/activity", old)
    (backup := SqliteBackup(tmp_path)).save()

    new = bearer((await toolhop("keys", "rotate", "cy"))[1])

    assert await status(proxy, "/me", old) == 401
    assert (await proxy.ask(headers=new, model="other")).status == 403
    await proxy.ask([user("Echo"), assistant("Done."), user("And?")], headers=new)
    assert "tool" in [message["role"] for message in upstream.last["messages"]]
    assert (await listed(proxy, "/audit", new))[0]["tool"] == "echo"

    async def is_refused():
        return await status(proxy, "/me", new) == 401

    backup.restore()
    await eventually(is_refused)
    assert await status(proxy, "/me", old) == 401


async def test_an_overlap_ends_with_the_next_rotation_or_a_revocation(proxy, add_key, toolhop):
    async def rotate():
        return bearer((await toolhop("keys", "rotate", "cy", "--overlap", "1h"))[1])

    async def statuses():
        return [await status(proxy, "/me", secret) for secret in secrets]

    secrets = [await add_key("cy"), await rotate()]
    assert await statuses() == [200, 200]
    secrets.append(await rotate())
    assert await statuses() == [401, 200, 200]
    await toolhop("keys", "revoke", "cy")
    assert await statuses() == [401, 401, 401]


async def test_format_of_a_rotated_key_whose_overlap_runs_out(start, store):
    entry = '{"digest":"%s","created":1.7e9,"terms":{"expires":"2099-01-01T00:00:00Z"},'
    entry += '"previous":"%s","previous_until":%f}'
    value = entry % (stored.digest("new"), stored.digest("old"), until := time.time() + 1)
    entries = {b"locked": b"1", b"key:cy": value.encode(), b"used:cy": b'"2001-02-03"'}
    await store.add("keys", entries, owner="cy", seconds=None)
    assert stored.last_use(await store.items("keys")) == {"cy": "2001-02-03"}
    proxy = await start()

    async def is_refused():
        return await status(proxy, "/me", bearer("old")) == 401

    await eventually(is_refused)
    assert time.time() >= until
    assert await status(proxy, "/me", bearer("new")) == 200


async def test_an_expired_key_is_told_so_and_the_list_shows_use(start, toolhop, store):
    config = {"keys": keys(expires="2020-01-31T18:30+02:00")}
    first, second = await start(**config), await start(**config)
    refused = await first.ask(headers=BOB)
    assert (refused.status, refused.error["code"]) == (401, "key_expired")
    assert "expired at 2020-01-31 16:30 UTC" in refused.error["message"]
    days = {datetime.now(UTC).date().isoformat()}
    await second.ask(headers=ANN)

    async def recorded():
        return stored.last_use(await store.items("keys"))

    await eventually(recorded)
    _, ann, bob = (await toolhop("keys", "list", **config))[1].splitlines()
    assert ann.split()[4] in days | {datetime.now(UTC).date().isoformat()}
    assert bob.split()[4:7] == ["-", "2020-01-31T16:30Z", "(expired)"]


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        (["edit", "bob", "--admin"], "is in the config"),
        (["edit", "x"], "Give an option"),
        (["edit", "x", "--rate", "1/hour", "--clear", "rate"], "--rate is given too"),
        (["edit", "x", "--clear", "key"], "is not one of tools"),
        (["rotate", "x"], 'No key is called "x"'),
        (["rotate", "x", "--overlap", "soon"], "--overlap: write it like"),
        (["add", "x", "--expires", "31.1.2030"], "or as a date like"),
        (["add", "x", "--expires", "2020-01-01"], "has passed"),
    ],
)
async def test_a_bad_change_is_explained(toolhop, arguments, problem):
    code, output, errors = await toolhop("keys", *arguments, keys=keys())
    assert (code, output) == (1, "")
    assert problem in errors


def test_an_expiry_in_the_config_must_be_a_date(write_config):
    with pytest.raises(SetupError, match=r"keys\.bob\.expires: write a date like"):
        load_config(write_config(keys=keys(expires=30)), {})
