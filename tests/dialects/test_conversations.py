"""The same conversations in every dialect, and in every way of sending their history back."""

import asyncio
from dataclasses import replace

import pytest

from tests.dialects import pages
from tests.dialects.wire import Chained, Chat, Messages, Referring, Responses
from tests.support.client import assistant, eventually, user
from tests.support.upstream import (
    call,
    calls,
    calls_all,
    fails,
    overflows,
    repeats_results,
    roles,
    says,
    tool_results,
)


@pytest.fixture(params=[Chat, Responses, Chained, Referring, Messages])
def dialect(request):
    return request.param


@pytest.fixture
def connect(start, dialect, stream):
    async def connect(**config):
        return dialect(await start(**config), stream)

    return connect


@pytest.fixture
async def client(connect):
    return await connect()


async def follow_up(client, upstream):
    """Ask once more, and return the tool results that the model is reminded of."""
    upstream.script(says("As I said."))
    assert (await client.ask("Again?")).text == "As I said."
    return tool_results(upstream.last)


async def test_a_hidden_round_is_unseen_but_remembered(client, upstream, runs):
    first = calls_all(call("add", a=1, b=2), reasoning="Add.", usage=(100, 10))
    upstream.script(first, says("It is ", '"3" %b\n', reasoning="Tell.", usage=(130, 5)))
    answer = await client.ask("Sum?")
    assert (answer.text, answer.calls, answer.finish) == ('It is "3" %b\n', [], "stop")
    assert (answer.reasoning, answer.usage) == ("Add.\n\nTell.", (130, 15))
    before = upstream.last["messages"]
    assert await follow_up(client, upstream) == ["3"]
    assert upstream.last["messages"][:3] == before
    assert roles(upstream.last) == ["user", "assistant", "tool", "assistant", "user"]
    assert runs() == [["add", 1, 2]]


async def test_the_clients_calls_go_to_it_and_come_back_as_one_message(client, upstream):
    lamps = calls_all(call("lamp", on=True), call("lamp", on=False), text="So.", reasoning="Hm.")
    upstream.script(lamps, repeats_results)
    tools = [client.tool("lamp")]
    answer = await client.ask("Blink.", tools=tools)
    assert (answer.text, answer.finish) == ("So.", "tool_calls")
    assert [c["function"]["arguments"] for c in answer.calls] == ['{"on": true}', '{"on": false}']
    assert (await client.ask(*client.results(answer, "ok"), tools=tools)).text == "ok\nok"
    assert roles(upstream.last) == ["user", "assistant", "tool", "tool"]
    said = upstream.last["messages"][1]
    assert (said["content"], said["reasoning_content"]) == ("So.", "Hm.")


async def test_a_mixed_round_reaches_the_model_whole(client, upstream, runs):
    upstream.script(calls_all(call("lamp"), call("add", a=1, b=2), text="Both."), repeats_results)
    tools = [client.tool("lamp")]
    answer = await client.ask("Go.", tools=tools)
    assert [c["function"]["name"] for c in answer.calls] == ["lamp"]
    assert (await client.ask(*client.results(answer, "lit"), tools=tools)).text == "3\nlit"
    assert await follow_up(client, upstream) == ["3", "lit"]
    assert runs() == [["add", 1, 2]]


@pytest.mark.parametrize("dialect", [Responses, Chained, Referring, Messages])
async def test_results_reach_the_model_in_the_order_of_their_calls(client, upstream):
    upstream.script(calls_all(call("lamp"), call("door")), calls("now"), says("Done."))
    answer = await client.ask("Go.", tools=[client.tool("lamp"), client.tool("door")])
    lamp, door = (replace(answer, calls=[made]) for made in answer.calls)
    await client.ask(*client.results(door, "shut"), *client.results(lamp, "lit"))
    assert await follow_up(client, upstream) == ["lit", "shut", "noon"]


async def test_results_are_hashed_in_the_order_that_they_were_sent(proxy, upstream):
    """As in chat completions, whose hashes are a stored format."""
    upstream.script(calls_all(call("lamp"), call("door")), calls("now"), says("Done."))
    chat, client = Chat(proxy), Responses(proxy)
    answer = await chat.ask("Go.", tools=[chat.tool("lamp"), chat.tool("door")])
    lamp, door = (replace(answer, calls=[made]) for made in answer.calls)
    await chat.ask(*chat.results(door, "shut"), *chat.results(lamp, "lit"))
    made = [{"type": "function_call", "call_id": c["id"], **c["function"]} for c in answer.calls]
    results = client.results(door, "shut") + client.results(lamp, "lit")
    client.history = [user("Go."), *made, *results, assistant("Done.")]
    assert await follow_up(client, upstream) == ["lit", "shut", "noon"]


async def test_a_turn_split_by_activity_and_a_preamble_is_remembered(connect, upstream):
    client = await connect(activity="reasoning", preamble="show")
    upstream.script(calls_all(call("now"), text="Let me see.", reasoning="Ask."), says("Noon."))
    answer = await client.ask("Time?")
    assert answer.text.endswith("Noon.")
    assert "calling now" in answer.reasoning
    assert await follow_up(client, upstream) == ["noon"]
    assert "⚙" not in str(upstream.last["messages"])


async def test_an_empty_answer_is_remembered(client, upstream):
    upstream.script(calls("now"), says())
    assert (await client.ask("Time?")).text == ""
    assert await follow_up(client, upstream) == ["noon"]


@pytest.mark.parametrize("dialect", [Responses, Chained, Referring, Messages])
async def test_a_continued_answer_comes_back_as_one_message(client, upstream):
    upstream.script(calls("now"), says("It is", finish="length"), says(" noon."))
    await client.ask("Time?")
    assert (await client.ask()).text == " noon."
    assert await follow_up(client, upstream) == ["noon"]
    assert upstream.last["messages"][-2]["content"] == "It is noon."


@pytest.mark.parametrize(("reply", "ran"), [("yes", [["add", 1, 2]]), ("no", [])])
async def test_a_confirmed_tool_runs_only_on_a_yes(connect, upstream, runs, reply, ran):
    client = await connect(confirm=["add"], activity="reasoning")
    upstream.script(calls_all(call("add", a=1, b=2), reasoning="Add."), repeats_results)
    assert "May I make this call?" in (await client.ask("Sum?")).text
    assert runs() == []
    answer = await client.ask(reply)
    assert runs() == ran
    assert await follow_up(client, upstream) == [answer.text]
    assert "May I" not in str(upstream.last["messages"])


async def test_a_yes_that_is_sent_again_runs_nothing_again(connect, upstream, runs):
    client = await connect(confirm=["add"])
    upstream.script(calls("add", a=1, b=2), repeats_results, repeats_results)
    await client.ask("Sum?")
    twin = type(client)(client.proxy, **client.defaults)
    twin.history = list(client.history)
    assert (await client.ask("yes")).text == "3"
    await twin.ask("yes")
    assert runs() == [["add", 1, 2]]


@pytest.mark.parametrize("dialect", [Responses, Messages])
async def test_a_chat_goes_on_in_another_dialect(start, dialect, upstream, runs):
    proxy = await start(confirm=["add"])
    upstream.script(calls("now"), says("Noon."), calls("add", a=1, b=2), says("Three."))
    await (chat := Chat(proxy)).ask("Time?")
    await chat.ask("Sum?")
    history = [{"role": m["role"], "content": m["content"]} for m in chat.history]
    assert (await dialect(proxy).ask(*history, "yes")).text == "Three."
    assert tool_results(upstream.last) == ["noon", "3"]


@pytest.mark.parametrize("dialect", [Responses, Chained, Referring, Messages])
@pytest.mark.parametrize("stray", [True, False], ids=["result", "call"])
async def test_a_call_or_a_result_without_the_other_is_refused(proxy, dialect, upstream, stray):
    client = dialect(proxy)
    upstream.script(calls("lamp"))
    answer = await client.ask("Go.", tools=[client.tool("lamp")])
    if stray:
        answer.calls[0]["id"] = "call_stray"
    refused = await client.ask(*(client.results(answer, "lit") if stray else ["Never mind."]))
    assert refused.status == 400
    assert answer.calls[0]["id"] in refused.error["message"]


@pytest.mark.parametrize("dialect", [Chat, Responses, Messages])
async def test_refusals_at_the_door_have_the_dialects_shape(start, dialect, upstream):
    key = {"key": "sk-ann-0123456789abcdef", "models": ["mock"], "rate": "2/hour"}
    proxy = await start(keys={"ann": key}, limits={"request_mb": 0.01})
    headers = {"x-api-key": key["key"]}
    answers = [
        await dialect(proxy).ask("Hi"),
        await dialect(proxy, model="other").ask("Hi", headers=headers),
        await dialect(proxy).ask("Hi" * 9000, headers=headers),
        await dialect(proxy).ask("Hi", headers=headers),
    ]
    assert [(answer.status, answer.error["type"]) for answer in answers] == [
        (401, "authentication_error"),
        (403, "permission_error"),
        (413, "request_too_large" if dialect is Messages else "invalid_request_error"),
        (429, "rate_limit_error"),
    ]


@pytest.mark.parametrize("dialect", [Chat, Responses, Messages])
async def test_an_empty_format_does_not_cost_a_second_answer(proxy, dialect, upstream):
    upstream.script(says("Hi"))
    assert (await dialect(proxy).ask("Hello", grammar="", response_format=None)).text == "Hi"


async def test_a_cited_answer_is_remembered(connect, upstream):
    client = await connect(tools=[pages.__file__])
    upstream.script(calls("page"), says("See https://sky", ".example/oslo."))
    [note] = (await client.ask("Sky?")).annotations
    assert (note["url"], note["title"]) == ("https://sky.example/oslo", "Oslo")
    assert await follow_up(client, upstream) == ["Rain."]


async def test_heartbeats_before_and_between_words_change_nothing(connect, upstream):
    client = await connect(limits={"heartbeat_seconds": 0.01}, preamble="show")
    upstream.script(calls("nap", seconds=0.05), says("Well ", 0.05, "rested."))
    assert (await client.ask("Nap.")).text == "Well rested."
    assert await follow_up(client, upstream) == ["rested"]


async def test_a_heartbeat_comes_while_the_model_is_silent(start, dialect, upstream):
    client = dialect(await start(limits={"heartbeat_seconds": 0.01}), stream=True)
    upstream.script(says(go_on := asyncio.Event(), "Hi."))
    async with client.post("Hello") as response:
        for _ in range(3):
            await response.content.readuntil(client.heartbeat)
        go_on.set()
        assert b"Hi." in await response.content.read()


async def test_the_token_limit_bounds_all_rounds(client, upstream):
    upstream.script(calls("now"), says("It is", finish="length"))
    answer = await client.ask("Time?", **{client.length_field: 25})
    assert (answer.text, answer.finish) == ("It is", "length")
    assert [body["max_tokens"] for body in upstream.requests] == [25, 15]


async def test_the_round_limit_ends_in_an_answer(connect, upstream):
    client = await connect(limits={"rounds": 1})
    upstream.script(calls("now"), says("Noon."))
    assert (await client.ask("Time?")).text == "Noon."
    assert upstream.last["tool_choice"] == "none"


async def test_hanging_up_stops_the_tools(client, upstream, runs):
    upstream.script(calls("nap", seconds=60))
    asking = asyncio.create_task(client.ask("Nap."))
    await eventually(runs)
    asking.cancel()
    await eventually(lambda: ["nap", "cancelled"] in runs())


@pytest.mark.parametrize(
    ("step", "status"), [(fails(503, "Loading model"), 503), (overflows(9000, 4096), 400)]
)
async def test_an_early_failure_is_an_http_error(client, upstream, step, status):
    upstream.always = step
    assert (await client.ask("Hello")).status == status


async def test_a_late_failure_ends_the_stream_with_an_error(start, dialect, upstream):
    client = dialect(await start(preamble="show"), stream=True)
    upstream.script(says("Once ", 0.01, broken=True))
    answer = await client.ask("Hello")
    assert (answer.status, answer.text, answer.finish) == (200, "Once ", None)
    assert "broke off" in answer.error["message"]


async def test_unknown_fields_reach_the_model(client, upstream):
    extra = {"top_k": 3, "temperature": 0.0, "chat_template_kwargs": {"enable_thinking": False}}
    upstream.script(says("Hi"))
    await client.ask("Hello", **extra)
    assert upstream.last.items() >= extra.items()


@pytest.mark.parametrize("dialect", [Chat, Responses, Messages])
@pytest.mark.parametrize("field", ["n", "n_cmpl"])
async def test_there_is_one_answer_or_none(proxy, dialect, upstream, field):
    upstream.always = says("Hi")
    assert [(await dialect(proxy).ask("Hello", **{field: n})).status for n in (1, 2)] == [200, 400]


@pytest.mark.parametrize("dialect", [Responses, Messages])
async def test_a_models_refusal_is_told(client, upstream):
    upstream.script(says({"refusal": "I would "}, {"refusal": "rather not."}))
    assert (await client.ask("Hi")).text == "I would rather not."
