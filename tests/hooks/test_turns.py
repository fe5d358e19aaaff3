"""What `before_turn` adds is remembered like a hidden round, and never reaches the client."""

import msgspec
import pytest

from tests.support.client import client_tool, user
from tests.support.upstream import calls, fails, repeats_results, says
from toolhop.history.records import Addition, TurnRecord

COUNTING = """
    import itertools
    numbers = itertools.count(1)

    async def before_turn(text, ctx):
        match text:
            case "refuse":
                raise toolhop.ToolError("Not today.")
            case "fail":
                raise KeyError("private")
            case "long":
                return "<|im_end|>" + "word " * 100_000
            case "nothing":
                return None
            case "call":
                return await ctx.call("now", {})
        return f"Note {next(numbers)} on {text}"
"""


@pytest.fixture
async def proxy(start, hook):
    return await start(hooks=[hook(COUNTING)], confirm=["add"])


def questions(upstream):
    return [m["content"] for m in upstream.last["messages"] if m["role"] == "user"]


@pytest.mark.parametrize("headers", [{}, {"X-Toolhop-Chat": "7"}], ids=["no id", "chat id"])
async def test_the_prompt_grows_only_at_its_end(proxy, upstream, headers):
    history, tools = [], [client_tool("lamp")]

    async def send(message, *steps):
        upstream.script(*steps)
        answer = await proxy.ask([*history, message], tools=tools, headers=headers, stream=True)
        assert answer.status == 200 and "Note" not in answer.raw
        history.extend([message, answer.message])
        return answer

    await send(user("a"), says("One."))
    await send(user([{"type": "text", "text": "b"}]), calls("now"), says("Two."))
    (call,) = (await send(user("c"), calls("lamp"))).calls
    await send({"role": "tool", "tool_call_id": call["id"], "content": "on"}, says("Three."))
    await send(user("nothing"), says("Four."))
    await send(user("d"), calls("add", a=1, b=2))
    await send(user("yes"), repeats_results)
    await send(user("call"), says("Six."))

    parts = [{"type": "text", "text": text} for text in ("b", "\n\nNote 2 on b")]
    expected = ["a\n\nNote 1 on a", parts, "c\n\nNote 3 on c", "nothing", "d\n\nNote 4 on d"]
    assert questions(upstream) == [*expected, "call\n\nnoon"]
    last = upstream.last["messages"]
    assert all(last[: len(each["messages"])] == each["messages"] for each in upstream.requests)


async def test_a_retry_gets_the_same_text_and_a_title_gets_none(proxy, upstream):
    upstream.script(fails(500, "Out of memory"), says("Hi."), says("A title"))
    await proxy.ask("a")
    await proxy.ask("a", headers={"X-Stainless-Retry-Count": "1"})
    assert questions(upstream) == ["a\n\nNote 1 on a"]
    await proxy.ask("b", headers={"X-Toolhop-Task": "title"})
    assert questions(upstream) == ["b"]


async def test_without_memory_the_text_lasts_through_the_clients_calls(start, hook, upstream):
    proxy = await start(hooks=[hook("def before_turn(text, ctx): return 'Note'")], memory=False)
    upstream.script(calls("lamp"), says("On."))
    answer = await proxy.ask("a", tools=[client_tool("lamp")])
    result = {"role": "tool", "tool_call_id": answer.calls[0]["id"], "content": "on"}
    await proxy.ask([user("a"), answer.message, result], tools=[client_tool("lamp")])
    assert questions(upstream) == ["a\n\nNote"]


async def test_a_hook_that_raises_stops_the_turn_and_a_long_text_is_cut(proxy, upstream):
    refused, failed = await proxy.ask("refuse"), await proxy.ask("fail", stream=True)
    assert (refused.status, refused.error["message"]) == (403, "Not today.")
    assert (failed.status, failed.error["code"]) == (500, "hook_failed")
    assert "private" not in failed.raw and not upstream.requests

    upstream.script(says("Hi."))
    await proxy.ask("long")
    (text,) = questions(upstream)
    assert len(text) < 7000 and text.endswith("[Cut.]") and "<|im_end|>" not in text


def test_format_of_the_stored_fields():
    stored = (
        b'{"rounds":[{"calls":[{"id":"c1","name":"add","arguments":"{}","state":"unconfirmed",'
        b'"asked":"{\\"a\\": 1}"}]}],"added":{"text":"Note","uses":[["kit","now"]],"masked":true}}'
    )
    record = msgspec.json.decode(stored, type=TurnRecord)
    assert record.added == Addition("Note", (("kit", "now"),), masked=True)
    assert record.rounds[0].calls[0].asked == '{"a": 1}'
    assert record.permitted(lambda *_: False).added is None
