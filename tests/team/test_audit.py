import asyncio
import csv
import io
import json
import time

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.conftest import KIT
from tests.support.client import eventually
from tests.support.upstream import calls, says
from tests.team.people import ANN, BOB, get, keys, listed, status
from toolhop.store import open_store
from toolhop.store.base import Line
from toolhop.telemetry.journal import Journal
from toolhop.telemetry.redaction import redact


async def test_a_call_is_recorded_with_who_what_and_how(start, upstream):
    proxy = await start(keys=keys())
    upstream.script(calls("add", a=1, b=2), says("3"))
    began = time.time()
    answer = await proxy.ask(headers=BOB | {"X-OpenWebUI-User-Id": "zoë", "X-Chat-Id": "c1"})

    (entry,) = await listed(proxy, "/audit", ANN)
    assert began <= entry.pop("at") <= time.time() - entry.pop("seconds")
    assert entry == {
        "key": "bob",
        "user": "zoë",
        "chat": "c1",
        "person": "",
        "email": "",
        "door": "chat",
        "source": "kit",
        "tool": "add",
        "outcome": "ok",
        "arguments": {"a": 1, "b": 2},
        "request_id": answer.headers["X-Request-Id"],
    }


async def test_admins_see_all_calls_and_others_their_own(start):
    proxy = await start(keys=keys(tools=["now"]))
    for headers, tool in (ANN, "ticket"), (BOB, "now"), (BOB, "ticket"):
        await status(proxy, f"/tools/{tool}", headers, {})

    async def seen(query, headers):
        entries = (await get(proxy, f"/audit?{query}", headers))["calls"]
        return [f"{entry['key']} {entry['tool']} {entry['outcome']}" for entry in entries]

    assert await seen("", ANN) == ["bob ticket refused", "bob now ok", "ann ticket ok"]
    assert await seen("", BOB) == await seen("key=bob", ANN) == ["bob ticket refused", "bob now ok"]
    assert await seen("tool=t*&outcome=ok&limit=1&since=1h", ANN) == ["ann ticket ok"]
    assert await seen("before=1h", ANN) == await seen("user=nobody", ANN) == []
    assert await status(proxy, "/audit?key=ann", BOB) == 403

    oldest = (await get(proxy, "/audit", ANN))["calls"][-1]["request_id"]
    assert await seen(f"request_id={oldest}&limit=1", ANN) == ["ann ticket ok"]
    assert await seen(f"request_id={oldest}", BOB) == await seen("request_id=", ANN) == []


@pytest.mark.parametrize(
    "path",
    [
        *("/audit?limit=0", "/audit?since=soon", "/audit?outcome=fine", "/audit?format=xml"),
        *("/activity?before=nan", "/activity?limit=1001", "/activity/summary?seconds=-1"),
        *("/audit?requestid=1", "/audit?tool=a&tool=b", "/audit?%ff=1", "/activity?tools=now"),
        *("/activity/summary?limit=1", "/metrics?name[]=up", "/me?key=ann"),
    ],
)
async def test_a_bad_parameter_is_a_400(proxy, path):
    assert await status(proxy, path) == 400


async def test_a_cancelled_call_is_recorded_although_its_client_hung_up(start, upstream, runs):
    proxy = await start(overrides={"nap": {"read_only": True}})
    upstream.script(calls("nap", seconds=60))
    asking = asyncio.create_task(proxy.ask())
    await eventually(runs)
    asking.cancel()
    (entry,) = await listed(proxy, "/audit")
    assert (entry["tool"], entry["outcome"]) == ("nap", "unknown")


async def test_secrets_reach_neither_the_audit_nor_the_activity(start):
    proxy = await start(settings={"other": {"api_key": "known-to-the-config"}})
    arguments = {
        "text": "x" * 1990 + "known-to-the-config",
        "deep": [{"dbPassword": "hidden-1", "authToken": 7, "max_tokens": 5}],
        "url": "https://me:hidden-2@host/?q=cats&api_key=hidden-3 with Bearer hidden-4",
    }
    for body in arguments, {"password": "hidden-5"}:
        await status(proxy, "/tools/echo", body=body)

    assert (await listed(proxy, "/audit"))[1]["arguments"] == {
        "text": "x" * 1990 + "[secret]",
        "deep": [{"dbPassword": "[secret]", "authToken": "[secret]", "max_tokens": 5}],
        "url": "https://[secret]@host/?q=cats&api_key=[secret] with Bearer [secret]",
    }
    assert "hidden" not in json.dumps(await listed(proxy, "/activity"))


LEAVES = st.none() | st.integers() | st.floats() | st.binary() | st.text(st.characters())
LONG = st.builds(lambda item, times: item * times, st.sampled_from(["ab", [0]]), st.just(20_000))


@given(st.dictionaries(st.text(), st.recursive(LEAVES | LONG, st.lists, max_leaves=8)))
def test_any_arguments_are_kept_as_json_of_bounded_size(arguments):
    assert len(msgspec.json.encode(redact(arguments)).decode()) < 30_000


def test_half_a_surrogate_pair_is_recorded_as_a_question_mark():
    assert redact({"a\ud83d": "b\udce9 \ud83d\ude00"}) == {"a?": "b? 😀"}


async def test_the_trail_stays_within_its_size(start):
    proxy = await start(audit={"max_mb": 0.01})
    for number in range(30):
        await status(proxy, "/tools/echo", body={"text": f"{number:01000}"})

    async def trimmed():
        entries = await listed(proxy, "/audit")
        return len(entries) < 10 and entries

    assert int((await eventually(trimmed))[0]["arguments"]["text"]) == 29


async def test_reading_loses_no_line_that_shares_its_instant(tmp_path):
    store = open_store(str(tmp_path / "toolhop.db"), max_bytes=1 << 20)
    journal, now = Journal(store, "audit", 1, 10), time.time()
    for number in range(50):
        journal.add(Line(now - number // 7, "", b"%d" % number))
    assert sorted([int(line.value) async for line in journal.read(None, page=3)]) == [*range(50)]
    await store.close()


async def test_the_command_filters_and_exports_what_a_stopped_server_left(spawn, toolhop):
    server = await spawn(keys=keys())
    await status(server, "/tools/now", ANN, {})
    await status(server, "/tools/echo", BOB | {"X-User-Id": "=1+1;@x"}, {"text": "a\n\x1b[2J"})
    server.process.terminate()
    await server.process.wait()
    await toolhop("tools", "call", "fail", '{"message": "no"}')

    _, table, _ = await toolhop("audit")
    assert [line.split()[3:6] for line in table.splitlines()[1:]] == [
        ["cli", "fail", "error"],
        ["http", "echo", "ok"],
        ["http", "now", "ok"],
    ]
    assert "\x1b" not in table
    _, lines, _ = await toolhop("audit", "--format", "jsonl", "--outcome", "ok", "--since", "1d")
    assert [json.loads(line)["user"] for line in lines.splitlines()] == ["=1+1;@x", ""]
    _, sheet, _ = await toolhop("audit", "--format", "csv", "--key", "bob")
    (row,) = csv.DictReader(io.StringIO(sheet))
    assert (row["user"], json.loads(row["arguments"])) == ("'=1+1;@x", {"text": "a\n\x1b[2J"})


async def test_a_keys_tools_and_settings_hold_for_calls_from_code(start, tmp_path, runs):
    own = tmp_path / "own.jsonl"
    terms = {"tools": ["python", "now"], "settings": {"kit": {"runs": str(own)}}}
    proxy = await start(tools=[KIT, "python"], keys=keys(**terms))
    for code in "now()", "ticket()":
        await status(proxy, "/tools/python", BOB, {"code": code})

    entries = await listed(proxy, "/audit?tool=kit", BOB)
    assert [(entry["tool"], entry["door"]) for entry in entries] == [("now", "code")]
    assert (own.read_text(), runs()) == ('["now"]\n', [])
