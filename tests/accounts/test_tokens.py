"""Where a person's tokens are kept, how they are refreshed, and where they must not go."""

import asyncio
import json
import re

import pytest
from yarl import URL

from tests.accounts.people import KEY, Person, code_from, fetch, link_in, team, to_callback
from tests.support.client import eventually
from tests.support.collector import Collector
from tests.support.upstream import calls, repeats_results
from tests.support.valkey import valkey_server
from tests.team.people import get
from toolhop.store import open_store
from toolhop.telemetry import masking

READ = "POST", "/tools/notes_read_notes"
CACHED_TOOL = '''
import toolhop

@toolhop.tool(cache=600, shared=True)
async def digest(ctx: toolhop.Context) -> str:
    """Sum up the notes."""
    return await ctx.call("notes_read_notes", {})
'''


@pytest.fixture
def valkey():
    with valkey_server() as server:
        yield server


async def test_two_processes_share_a_sign_in_and_refresh_it_once(valkey, notes, spawn, upstream):
    config = team(notes, store=valkey.url, log_level="debug")
    one, two = await asyncio.gather(spawn(**config), spawn(**config | {"port": 0}))
    ann, again = Person("ann", one, upstream), Person("ann", two, upstream)
    link = await ann.link()
    callback = URL(await to_callback(link, "ann"), encoded=True).with_port(URL(two.url).port)
    code = (await fetch(callback))[1].partition("</code>")[0][-9:]
    again.history = ann.history
    assert await again.says(code, repeats_results) == "Notes of ann: none"

    notes.provider.refresh_delay = 0.2
    for refreshes in 1, 2:
        notes.provider.access.clear()
        replies = await asyncio.gather(*(each.request(*READ) for each in [ann, again] * 4))
        assert replies == [(200, "Notes of ann: none")] * 8
        assert notes.provider.refreshes == refreshes

    assert await ann.request("DELETE", "/accounts/notes") == (
        200,
        {"name": "notes", "revoked": True},
    )
    assert await again.tools() == ["notes_open"]
    secrets = [*notes.provider.issued, code, URL(link).query["link"], callback.query["code"]]
    assert not [secret for secret in secrets if secret in one.log + two.log]


async def test_a_failed_refresh_says_that_the_call_did_not_run_and_keeps_the_sign_in(ann, notes):
    await ann.signs_in()
    notes.provider.access.clear()
    notes.failing["/token"] = 503
    answer = await ann.says("Note milk", calls("notes_save_note", text="milk"), repeats_results)
    assert re.search("Not run|did not run", answer) and not notes.notes["ann"]
    assert (await ann.request("GET", "/accounts"))[1]["accounts"][0]["state"] == "connected"


async def test_replicas_with_keys_of_their_own_are_told_the_setting(
    valkey, notes, start, upstream, monkeypatch, tmp_path
):
    await Person("ann", await start(**team(notes, store=valkey.url)), upstream).signs_in()
    [key_file] = (tmp_path / "state").rglob("*.secret")
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "other machine"))
    ann = Person("ann", await start(**team(notes, store=valkey.url)), upstream)
    assert "`encryption_key`" in str(await ann.request(*READ))
    assert "`encryption_key`" in str(await ann.request("POST", "/accounts/notes/link"))

    config = team(notes, store=valkey.url, encryption_key=key_file.read_text())
    assert (await Person("ann", await start(**config), upstream).request(*READ))[0] == 200


async def test_a_token_is_masked_and_stored_encrypted(ann, notes, upstream, tmp_path):
    await ann.signs_in()
    notes.provider.access.clear()
    assert await ann.says("Debug", calls("notes_show_token"), repeats_results) == (
        "The request had [secret]"
    )
    stored = b"".join(file.read_bytes() for file in tmp_path.glob("toolhop.db*"))
    for token in notes.provider.issued:
        assert token.encode() not in stored and token not in json.dumps(upstream.requests)
    assert (tmp_path / "toolhop.db.secret").stat().st_mode & 0o777 == 0o600


def test_only_a_holders_latest_tokens_are_masked():
    tokens = [f"eyJhbGciOiJSUzI1NiJ9.{number:04}.signature" for number in range(12)]
    for token in tokens:
        masking.conceal_tokens("someone", [token, "a1b2c3d4"])
    for shift in range(8):
        assert masking.mask(" " * shift + tokens[-2]).strip() == masking.MASK
    assert masking.mask(f"{tokens[0]} a1b2c3d4") == f"{tokens[0]} {masking.MASK}"


async def test_tokens_outlast_a_full_store_and_forgetting_but_links_do_not(
    notes, start, upstream, tmp_path
):
    proxy = await start(**team(notes, memory={"max_mb": 0.1}))
    ann, bob = Person("ann", proxy, upstream), Person("bob", proxy, upstream)
    await ann.signs_in()
    link = await bob.link()
    store = open_store(str(tmp_path / "toolhop.db"), max_bytes=100_000)
    for number in range(30):
        await store.put("memory", b"%d" % number, bytes(20_000), owner="webui", seconds=60)
    await store.clear("memory", "webui")
    await store.close()
    assert (await ann.request(*READ))[0] == 200
    assert (await fetch(link))[0] == 404


async def test_a_token_goes_only_to_the_url_that_it_is_for(ann, notes, start, upstream):
    await ann.signs_in()
    moved = {"notes": {"url": f"{notes.url}?moved", "login": "user"}}
    ann.proxy = await start(**team(notes, mcpServers=moved))
    assert await ann.tools() == ["notes_open"]


async def test_two_entries_with_one_url_are_two_accounts(notes, start, upstream):
    entry = {"url": notes.url, "login": "user"}
    proxy = await start(**team(notes, mcpServers={"notes": entry, "work": entry}))
    await (ann := Person("ann", proxy, upstream)).signs_in()
    link = link_in(await ann.says("And at work?", calls("work_read_notes")))
    answer = await ann.says(await code_from(link, "boss"), repeats_results)
    assert answer.endswith("Notes of boss: none")
    assert await ann.request(*READ) == (200, "Notes of ann: none")


async def test_the_owner_is_told_why_a_server_has_one_tool(notes, start):
    proxy = await start(**team(notes, keys={}))
    (source,) = [s for s in (await get(proxy, "/tools"))["sources"] if s["name"] == "notes"]
    assert [note.split(",")[0] for note in source["notes"]] == ["notes_open leads to a sign-in"]


async def test_a_full_trace_holds_no_link_code_or_token(notes, start, upstream, tmp_path):
    ann = Person("ann", await start(**team(notes, traces="full")), upstream)
    link = link_in(await ann.says("Debug", calls("notes_show_token")))
    code = await code_from(link, "ann")
    await ann.says(code, repeats_results)
    store = open_store(str(tmp_path / "toolhop.db"), max_bytes=1 << 20)

    async def journals():
        lines = [*await store.read("requests"), *await store.read("audit")]
        text = b"".join(line.value for line in lines).decode(errors="replace")
        return text if "Open this link" in text and "The request had" in text else ""

    text = await eventually(journals)
    await store.close()
    assert not [each for each in (link[-32:], code, *notes.provider.issued) if each in text]


async def test_spans_hold_nothing_of_a_sign_in_or_an_account(notes, spawn, upstream, stack):
    collector = Collector()
    env = {
        "OTEL_EXPORTER_OTLP_ENDPOINT": await collector.serve_http(stack),
        "OTEL_BSP_SCHEDULE_DELAY": "20",
        "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": "true",
    }
    ann = Person("ann", await spawn(env=env, **team(notes)), upstream)
    link = await ann.link()
    code = await code_from(link, "ann")
    await ann.says(code, repeats_results)
    await collector.named("POST /v1/chat/completions", 2)
    hidden = link[-32:], code, "Notes of ann", *notes.provider.issued
    assert b"Read my notes" in collector.received
    assert not [each for each in hidden if each.encode() in collector.received]


async def test_a_keys_next_holder_gets_no_accounts(ann, notes, start):
    await ann.signs_in()
    await start(**team(notes, keys={"other": {"key": "some-other-secret"}}))
    keys = {"webui": {"key": f"new-{KEY}", "forwards_users": True}}
    ann.proxy = await start(**team(notes, keys=keys))
    ann.headers["Authorization"] = f"Bearer new-{KEY}"
    assert await ann.tools() == ["notes_open"]


async def test_the_tool_api_says_where_to_sign_in(ann, proxy):
    status, reply = await ann.request("POST", "/tools/notes_open")
    assert (status, reply["error"]["code"]) == (403, "sign_in_required")
    assert f"{proxy.url}/#/accounts" in reply["error"]["message"]

    async def over_mcp(name):
        message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": name}}
        headers = ann.headers | {"Accept": "application/json, text/event-stream"}
        async with proxy.http.post("/mcp", json=message, headers=headers) as response:
            return await response.text()

    assert "/#/accounts" in await over_mcp("notes_open")
    code = await code_from((await ann.request("POST", "/accounts/notes/link"))[1]["link"], "ann")
    assert (await ann.request("POST", "/accounts/notes/code", code="é"))[0] == 400
    assert (await ann.request("POST", "/accounts/notes/code", code=code))[0] == 200
    assert "Notes of ann" in await over_mcp("notes_read_notes")


async def test_sandbox_code_is_told_how_to_get_the_link(notes, start, upstream):
    ann = Person("ann", await start(**team(notes, tools=["python"])), upstream)
    name = next(name for name in await ann.tools() if "python" in name)
    answer = await ann.says("Count", calls(name, code="notes_open()"), repeats_results)
    assert "calls this tool directly" in answer
    await ann.signs_in()
    answer = await ann.says("Count", calls(name, code="notes_read_notes()"), repeats_results)
    assert "Notes of ann" in answer


async def test_no_cache_holds_what_came_from_an_account(notes, start, upstream, tmp_path):
    (file := tmp_path / "digests.py").write_text(CACHED_TOOL)
    proxy = await start(**team(notes, tools=[file]))
    ann, bob = Person("ann", proxy, upstream), Person("bob", proxy, upstream)
    for person, account in (ann, "ann"), (bob, "bob"), (ann, "ann at work"):
        await person.request("DELETE", "/accounts/notes")
        await person.signs_in(account)
        assert await person.request("POST", "/tools/digest") == (200, f"Notes of {account}: none")
