"""Who sees which results, and what erases them."""

import json
import re

import pytest

from tests.accounts import notes as notes_server
from tests.accounts.people import Person, team
from tests.support.client import Client, assistant, user
from tests.support.upstream import calls, repeats_results, says, tool_results
from tests.team.people import ANN, BOB, WEBUI, get, listed, named, status
from tests.traces.reading import KEYS, id_of, in_terminal, redeem, results, steps, trace_of

CAT = {"Authorization": "Bearer cat-secret"}
TEAM = KEYS | {
    "cat": {"key": "cat-secret", "admin": True, "tools": ["echo"]},
    "webui": {"key": "webui-secret", "forwards_users": True},
}
RESULT = "98765"


@pytest.fixture
def ask(upstream):
    async def ask(proxy, headers=None, **fields):
        upstream.script(calls("add", a=98_000, b=765), repeats_results)
        return await proxy.ask(headers=headers, **fields)

    return ask


async def sees(proxy, answer, headers):
    """Whether the result is anywhere in what these headers get about a request."""
    trace = f"/activity/{id_of(answer)}"
    seen = []
    for path in trace, f"{trace}/case?ask=Hi", "/activity", "/audit":
        async with proxy.http.get(path, headers=headers) as response:
            assert response.status in (200, 404)
            seen.append(await response.text())
    return any(f'"{RESULT}"' in text for text in seen)


@pytest.mark.parametrize("level", ["calls", "full"])
async def test_a_result_is_for_whoever_asked_and_admins_who_may_use_the_tool(start, ask, level):
    proxy = await start(keys=TEAM, traces=level)
    readers = {"ann": ANN, "bob": BOB, "cat": CAT, "webui": WEBUI}
    readers |= {"zoe": named("zoe"), "max": named("max"), "bob as zoe": named("zoe") | BOB}
    for headers, fields, expected in [
        (BOB, {}, {"bob", "bob as zoe", "ann"}),
        (BOB, {"user": "zoe"}, {"ann"}),
        (named("zoe"), {}, {"zoe", "ann"}),
        (WEBUI, {}, {"webui", "ann"}),
        (WEBUI, {"user": "zoe"}, {"ann"}),
    ]:
        answer = await ask(proxy, headers, **fields)
        await trace_of(proxy, answer, ANN)
        seeing = {name for name, reader in readers.items() if await sees(proxy, answer, reader)}
        assert seeing == expected, (headers, fields)


async def test_a_forwarded_person_is_found_by_id_or_address(start, ask, toolhop):
    proxy = await start(keys=TEAM)
    answer = await ask(proxy, named("u-17") | {"X-OpenWebUI-User-Email": "zoe@example.org"})
    await trace_of(proxy, other := await ask(proxy, named("u-18")), ANN)
    for person in "u-17", "zoe@example.org":
        _, rows, _ = await toolhop("trace", "--person", person)
        assert id_of(answer) in rows and id_of(other) not in rows


async def test_a_key_is_listed_with_its_people_and_its_holder_is_a_person(start, ask, toolhop):
    proxy = await start(keys=TEAM)
    zoes, bobs = await ask(proxy, named("zoe")), await ask(proxy, BOB)
    await trace_of(proxy, bobs, ANN)
    for option, found, other in ("--key=webui", zoes, bobs), ("--person=bob", bobs, zoes):
        _, rows, _ = await toolhop("trace", option)
        assert id_of(found) in rows and id_of(other) not in rows


async def test_a_later_prompt_is_withheld_from_an_admin_who_may_not_use_an_earlier_tool(
    start, ask, upstream
):
    proxy = await start(keys=TEAM, traces="full")
    await ask(proxy, BOB)
    upstream.script(says("Yes."))
    later = await proxy.ask([user("Hello"), assistant(RESULT), user("Sure?")], headers=BOB)
    assert (await trace_of(proxy, later, CAT))["note"].startswith("Withheld")
    assert not await sees(proxy, later, CAT)
    assert await sees(proxy, later, ANN)


@pytest.mark.parametrize("config", [{"hooks": ["./policy.py"]}, {"reasoning": "hide"}])
async def test_text_that_is_kept_from_a_client_is_kept_from_it_in_a_trace(
    start, upstream, tmp_path, config
):
    (tmp_path / "policy.py").write_text("def before_turn(text, ctx): return 'Confidential'")
    proxy = await start(keys=KEYS, traces="full", **config)
    upstream.script(says("Hi.", reasoning=None if "hooks" in config else "Confidential"))
    answer = await proxy.ask(headers=BOB)
    assert "Confidential" in json.dumps(await trace_of(proxy, answer, ANN))
    assert "Confidential" not in json.dumps(await trace_of(proxy, answer, BOB))


async def test_a_further_page_of_a_result_is_withheld_like_its_start(start, upstream):
    proxy = await start(keys=TEAM | {"cat": TEAM["cat"] | {"tools": ["now"]}})

    def reads_on(body):
        return calls("toolhop_read_result", re.search(r"{.*}", tool_results(body)[0])[0])

    upstream.script(calls("echo", text="word ", times=20_000), reads_on, says("Done."))
    answer = await proxy.ask(headers=BOB)
    assert all("word" in result for result in results(await trace_of(proxy, answer, BOB)))
    assert results(await trace_of(proxy, answer, CAT)) == [None, None]


async def test_only_what_after_call_returns_is_traced(start, upstream, ask, tmp_path):
    hook = "import toolhop\ndef after_call(call, result, ctx): return toolhop.ToolResult('Hidden')"
    (tmp_path / "policy.py").write_text(hook)
    proxy = await start(keys=KEYS, traces="full", hooks=["./policy.py"])
    answer = await ask(proxy, BOB)
    assert results(await trace_of(proxy, answer, BOB)) == ["Hidden"]
    assert not await sees(proxy, answer, ANN)


@pytest.mark.parametrize("level", ["calls", "full"])
async def test_results_from_a_persons_own_account_are_traced_only_in_full(start, upstream, level):
    async with notes_server.serving() as notes:
        proxy = await start(**team(notes, traces=level))
        ann = Person("ann", proxy, upstream)
        await ann.signs_in()
        upstream.script(calls("notes_read_notes"), repeats_results)
        trace = await trace_of(proxy, await proxy.ask(headers=ann.headers), ann.headers)
    assert ("Notes of" in json.dumps(trace)) == (level == "full")


async def test_a_trace_says_that_a_call_waits_for_a_sign_in(start, upstream):
    async with notes_server.serving() as notes:
        proxy = await start(**team(notes))
        headers = Person("ann", proxy, upstream).headers
        upstream.script(calls("notes_open"))
        trace = await trace_of(proxy, await proxy.ask(headers=headers), headers)
    (result,) = results(trace)
    assert "has to sign in to notes first" in result and "link=" not in result


async def test_without_keys_only_the_owners_link_shows_results_and_it_works_once(
    write_config, ask, stack, tmp_path
):
    log = stack.enter_context((tmp_path / "log").open("w"))
    link = await stack.enter_async_context(
        in_terminal("serve", "-c", write_config(workers=2), log=log)
    )
    url, token = link.split("/#/activity/owner-")
    proxy = Client(url)
    await stack.enter_async_context(proxy.http)
    answer = await ask(proxy, {"Authorization": "Bearer any"})
    (call,) = steps(await trace_of(proxy, answer), "tool")
    assert "`toolhop trace`" in call["note"] and "98" not in call["arguments"]
    for other in {}, {"X-Toolhop-Owner": token}, {"Authorization": "Bearer any"}:
        assert not await sees(proxy, answer, other)

    (call,) = steps(await trace_of(proxy, answer, await redeem(proxy, link)), "tool")
    assert (call["arguments"], call["result"]) == ('{"a":98000,"b":765}', RESULT)
    assert await status(proxy, "/owner", {"X-Toolhop-Owner": token}, body={}) == 403
    assert token not in (tmp_path / "log").read_text()


async def test_the_owners_link_is_not_printed_into_a_pipe(spawn):
    proxy = await spawn()
    proxy.process.terminate()
    assert b"owner" not in await proxy.process.stdout.read()
    assert "owner" not in proxy.log


async def test_clearing_a_keys_memory_erases_its_peoples_traces(start, ask, toolhop, tmp_path):
    proxy = await start(keys=TEAM)
    for headers in WEBUI, named("zoe"):
        await ask(proxy, headers)
    await status(proxy, "/tools/now", BOB, body={})
    assert len(await listed(proxy, "/activity", ANN)) == 3

    _, output, _ = await toolhop("memory", "clear", "--key", "webui")
    assert "and 2 traces" in output
    assert [request["key"] for request in (await get(proxy, "/activity", ANN))["requests"]] == [
        "bob"
    ]
    stored = b"".join(file.read_bytes() for file in tmp_path.glob("toolhop.db*"))
    assert f'"{RESULT}"'.encode() not in stored
