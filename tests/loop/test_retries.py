"""A client that sends a broken-off turn again does not get its side effects again."""

import asyncio

import pytest

from tests.support.client import client_tool, eventually, user
from tests.support.upstream import (
    call,
    calls,
    calls_all,
    fails,
    repeats_results,
    says,
    tool_results,
)
from tests.support.valkey import valkey_server


async def test_a_retry_resumes_after_the_model_failed(proxy, upstream, runs, stream):
    upstream.script(calls("ticket"), fails(500, "Out of memory"), repeats_results)
    failed = await proxy.ask(stream=stream)
    assert (failed.status, failed.headers["x-should-retry"]) == (500, "false")
    answer = await proxy.ask(stream=stream)
    assert runs() == [["ticket", answer.text]]


async def test_a_model_that_asks_again_on_a_retry_gets_the_first_result(proxy, upstream, runs):
    upstream.script(calls("ticket"), fails(500, "Oops"), calls("ticket"), repeats_results)
    await proxy.ask()
    answer = await proxy.ask()
    assert answer.text.startswith(runs()[0][1])
    assert len(runs()) == 1


async def test_a_call_cut_short_has_an_unknown_outcome(proxy, upstream, runs, stream):
    upstream.script(calls_all(call("add", a=1, b=2), call("nap", seconds=60)), repeats_results)
    events = {"X-Toolhop-Events": "1"}
    async with proxy.post_chat(stream=True, headers=events) as response:
        await response.content.readuntil(b"tool_finished")
        response.close()
    await eventually(lambda: ["nap", "cancelled"] in runs())
    added, napped = (await proxy.ask(stream=stream)).text.split("\n")
    assert added == "3"
    assert "Outcome unknown" in napped
    assert len(runs()) == 3


async def test_a_retry_after_a_crash_does_not_run_the_call_again(spawn, upstream, runs):
    proxy = await spawn()
    upstream.script(calls("nap", seconds=60), repeats_results)
    asking = asyncio.create_task(proxy.ask())
    await eventually(runs)
    await proxy.kill()
    await asyncio.gather(asking, return_exceptions=True)
    assert "Outcome unknown" in (await (await spawn()).ask()).text
    assert runs() == [["nap", "began"]]


async def test_a_finished_turn_sent_again_is_a_new_turn(proxy, upstream, runs):
    upstream.script(*[calls("ticket"), repeats_results] * 2)
    assert (await proxy.ask()).text != (await proxy.ask()).text
    assert len(runs()) == 2


async def test_someone_else_asking_the_same_meanwhile_gets_their_own_call(proxy, upstream, runs):
    go_on = asyncio.Event()
    upstream.script(calls("ticket"), says(go_on, "Done."), calls("ticket"), repeats_results)
    first = asyncio.create_task(proxy.ask())
    await eventually(lambda: len(upstream.requests) == 2)
    second = await proxy.ask()
    go_on.set()
    await first
    assert second.text == runs()[1][1]


async def test_another_caller_does_not_resume_the_turn(proxy, upstream, runs):
    upstream.script(calls("ticket"), fails(500, "Oops"), calls("ticket"), repeats_results)
    await proxy.ask(user="ann")
    assert (await proxy.ask(user="bob")).text == runs()[1][1]


async def test_a_read_only_turn_simply_starts_over(proxy, upstream, runs):
    upstream.script(calls("now"), fails(500, "Oops"), says("Hi"))
    await proxy.ask()
    await proxy.ask()
    assert len(upstream.last["messages"]) == 1


async def test_another_system_text_is_another_request(proxy, upstream, runs):
    upstream.script(calls("ticket"), fails(500, "Oops"), calls("ticket"), repeats_results)
    for name in "Ann", "Bob":
        answer = await proxy.ask([{"role": "system", "content": f"Serve {name}."}, user("Draw")])
    assert answer.text == runs()[1][1]


async def ask_again_meanwhile(proxy, upstream):
    """Repeat a request in its chat, after its call has run and before it has an answer."""
    chat, go_on = {"X-Toolhop-Chat": "7"}, asyncio.Event()
    upstream.script(calls("ticket"), says(go_on, "Done."), says("Done."))
    first = asyncio.create_task(proxy.ask(headers=chat))
    await eventually(lambda: len(upstream.requests) == 2)
    await proxy.ask(headers=chat)
    go_on.set()
    await first


async def test_in_one_chat_the_same_request_is_always_a_retry(proxy, upstream, runs):
    await ask_again_meanwhile(proxy, upstream)
    assert tool_results(upstream.last) == [runs()[0][1]]


@pytest.mark.parametrize("then", [[], [user("Go on")]], ids=["continued", "followed"])
async def test_half_an_answer_keeps_its_rounds(start, upstream, runs, then):
    proxy = await start(preamble="show")
    upstream.script(calls("ticket"), says("Your ticket", broken=True), says(" is drawn."))
    half = await proxy.ask(stream=True)
    await proxy.ask([user("Hello"), half.message, *then])
    assert tool_results(upstream.last) == [runs()[0][1]]


@pytest.mark.parametrize("lost", ["before the call", "before the retry"])
async def test_a_retry_resumes_while_the_store_is_down(start, stack, upstream, runs, lost):
    valkey = stack.enter_context(valkey_server())
    proxy = await start(store=valkey.url)
    upstream.script(calls("ticket"), fails(500, "Oops"), calls("ticket"), repeats_results)
    if lost == "before the call":
        valkey.stop()
    await proxy.ask()
    valkey.stop()
    assert (await proxy.ask()).text.startswith(runs()[0][1])
    assert len(runs()) == 1


@pytest.fixture
async def storeless(start, tmp_path):
    (tmp_path / "toolhop.db").write_bytes(b"This is no database. " * 100)
    return await start()


async def test_a_retry_of_a_running_turn_resumes_without_a_store(storeless, upstream, runs):
    await ask_again_meanwhile(storeless, upstream)
    assert tool_results(upstream.last) == [runs()[0][1]]


async def follow_up(proxy, answer, **fields):
    result = {"role": "tool", "tool_call_id": answer.calls[0]["id"], "content": "on"}
    await proxy.ask([user("Hello"), answer.message, result], **fields)


@pytest.mark.parametrize("person", [{}, {"user": "ann"}])
@pytest.mark.parametrize(
    "steps",
    [[calls_all(call("ticket"), call("lamp"))], [calls("ticket"), calls("lamp")]],
    ids=["mixed", "in turn"],
)
async def test_results_outlast_a_clients_call_without_a_store(
    storeless, upstream, runs, steps, person
):
    fields = {"tools": [client_tool("lamp")], **person}
    upstream.script(*steps, says("Done."))
    await follow_up(storeless, await storeless.ask(**fields), **fields)
    assert tool_results(upstream.last) == [runs()[0][1], "on"]


@pytest.mark.parametrize("draws", [(True, True), (True, False), (False, True)])
async def test_without_a_store_no_stranger_gets_anothers_results(storeless, upstream, draws):
    lamp, tools = call("lamp"), [client_tool("lamp")]
    for draw in draws:
        upstream.script(calls_all(*[call("ticket")] * draw, lamp))
        answer = await storeless.ask(tools=tools)
    await asyncio.sleep(0.2)  # Past the batch that marks turns without hidden rounds.
    upstream.script(says("Done."))
    await follow_up(storeless, answer, tools=tools)
    assert tool_results(upstream.last) == ["on"]
