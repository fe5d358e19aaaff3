"""Model servers differ in how they cut, label, encode and frame a stream."""

import json
from pathlib import Path

import pytest

from tests.support.upstream import (
    Raw,
    call,
    calls,
    calls_all,
    fails,
    repeats_results,
    says,
    tool_results,
)

DONE = b"data: [DONE]\n\n"


def recorded(name):
    return Raw([(Path(__file__).parent / "recorded" / f"{name}.sse").read_bytes()])


def chunk(delta, finish=None, **fields):
    body = {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}], **fields}
    return f"data: {json.dumps(body, ensure_ascii=False)}\n\n".encode()


def piece(name=None, arguments=None, **labels):
    function = {"name": name, "arguments": arguments}
    return {**labels, "function": {k: v for k, v in function.items() if v is not None}}


def streaming(*entries, finish="tool_calls"):
    return Raw([*(chunk({"tool_calls": [entry]}) for entry in entries), chunk({}, finish), DONE])


ONE, TWO = '{"a": 1, "b": 2}', '{"a": 3, "b": 4}'


@pytest.mark.parametrize(
    ("step", "results"),
    [
        (streaming(piece("add", ONE, id="x"), piece("add", TWO, id="y")), "3\n7"),
        (streaming(piece("add", ONE[:5], id="x"), piece(None, ONE[5:])), "3"),
        (streaming(piece("add", ONE, index=0, id="x"), piece("add", TWO, index=0, id="y")), "3\n7"),
        (streaming(piece("add", ONE, index=0), piece("add", TWO, index=0)), "3\n7"),
        (streaming(piece("now", {}, index=0), piece("add", ONE, index=0)), "noon\n3"),
        (streaming(piece("add", ONE, index=0, id="x"), piece("add", TWO, index=1, id="x")), "3\n7"),
        (streaming(piece("add", "{", index=4, id="x"), piece("", ONE[1:], index=4, id="y")), "3"),
        (
            streaming(piece("add", "{", index=0, id="x"), piece("add", ONE[1:], index=0, id="x")),
            "3",
        ),
        (
            streaming(piece("ad", index=0, id="x"), piece("d", index=0), piece("", ONE, index=0)),
            "3",
        ),
        (streaming(piece("add", "{}", index=0, id="x"), piece(None, ONE, index=0)), "3"),
        (streaming(piece("add", ONE, index=0, id="x"), piece("add", ONE, index=0, id="x")), "3"),
        (
            streaming(
                piece("add", "{", index=0, id="x"),
                piece("add", "{", index=1, id="y"),
                piece(None, TWO[1:], index=1),
                piece(None, ONE[1:], index=0),
            ),
            "3\n7",
        ),
        (streaming(piece("add", "", index=0, id="x"), piece("add", ONE, index=0, id="y")), "3"),
        (streaming(piece("add", ONE, id="x"), piece("add", ONE.replace(" ", ""), id="x")), "3"),
        (streaming(piece("add", ONE, index=0, id="x"), piece("add", ONE, index=1, id="x")), "3"),
        (streaming(piece("add", "", id="x"), piece(None, ONE, index=0)), "3"),
        (streaming(*(piece("add", ONE[:n], index=0, id="x") for n in (3, 9, 99))), "3"),
        (streaming(piece("add", ONE, index=0), piece(None, ONE, index=0)), "3"),
        (streaming(piece("add", ONE, index=0), piece(None, "{}", index=0)), "3"),
        (streaming(piece("add", {"a": 1, "b": 2})), "3"),
        (streaming(piece("now", "")), "noon"),
        (streaming(piece("now")), "noon"),
        (streaming({"function": {"name": "now", "arguments": None}}), "noon"),
        (streaming(piece("add", ONE), finish="stop"), "3"),
        (streaming(piece("add", ONE), finish=None), "3"),
    ],
)
async def test_calls_are_understood_in_every_form(proxy, upstream, step, results):
    upstream.script(step, repeats_results)
    assert (await proxy.ask(stream=True)).text == results


async def test_an_id_that_comes_again_in_a_later_round_is_replaced(proxy, upstream):
    upstream.script(*(streaming(piece("add", text, id="0")) for text in (ONE, TWO)), says("Done."))
    await proxy.ask(stream=True)
    assert len({m["tool_call_id"] for m in upstream.last["messages"] if m["role"] == "tool"}) == 2


async def test_an_empty_entry_is_no_call(proxy, upstream):
    empty = chunk({"content": "Hi", "tool_calls": [{"id": ""}]})
    upstream.script(Raw([empty, chunk({}, "tool_calls"), DONE]))
    answer = await proxy.ask(stream=True)
    assert (answer.text, answer.finish) == ("Hi", "stop")


async def test_llama_servers_parallel_calls_are_assembled(proxy, upstream):
    upstream.script(recorded("parallel"), says("Done."))
    await proxy.ask(stream=True)
    made = [
        json.loads(c["function"]["arguments"]) for c in upstream.last["messages"][1]["tool_calls"]
    ]
    assert made == [{"location": "London"}, {"location": "Paris"}]


async def test_bytes_one_at_a_time_with_pings_and_stray_usage(proxy, upstream):
    usage = b'data: {"choices":[],"usage":{"prompt_tokens":7,"completion_tokens":2}}\n\n'
    text = b":\n\n" + usage + chunk({"content": "é猫"}) + b": ping\n\n" + chunk({}, "stop") + usage
    data = (text + DONE).replace(b"data: ", b"data:").replace(b"\n", b"\r\n")
    upstream.script(Raw([bytes([byte]) for byte in data]))
    answer = await proxy.ask(stream=True, stream_options={"include_usage": True})
    assert (answer.text, answer.usage["total_tokens"]) == ("é猫", 9)


@pytest.mark.parametrize(
    ("fields", "replayed"),
    [
        (["reasoning"], "reasoning"),
        (["reasoning_content"], "reasoning_content"),
        (["reasoning", "reasoning_content"], "reasoning_content"),
    ],
)
async def test_reasoning_is_read_under_either_name(proxy, upstream, stream, fields, replayed):
    upstream.script(calls_all(call("now"), text=[dict.fromkeys(fields, "Hm.")]), says("Noon."))
    assert (await proxy.ask(stream=stream)).reasoning == "Hm."
    assert upstream.last["messages"][1][replayed] == "Hm."


@pytest.mark.parametrize(
    ("step", "told"),
    [
        (Raw([b'error: {"code":500,"message":"Slot crashed"}\n\n']), "Slot crashed"),
        (Raw([b'data: {"error":{"message":"Slot crashed"}}\n\n']), "Slot crashed"),
        (Raw([b'data: {"error":"Slot crashed"}\n\n', DONE]), "Slot crashed"),
        (Raw([b'{"error":"Slot crashed"}'], 200, "application/json"), "Slot crashed"),
        (Raw([b"<html>Bad gateway</html>"], 502, "text/html"), "Bad gateway"),
        (Raw([b"<html>Welcome</html>"], 200, "text/html"), "not JSON"),
        (Raw([b"data: nonsense\n\n"]), "nonsense"),
        (Raw([DONE]), "empty reply"),
        (Raw([]), "broke off"),
        (fails(500, "Slot crashed"), "Slot crashed"),
        (fails(504, "context deadline exceeded"), "answered 504"),
    ],
)
async def test_a_failure_is_never_an_empty_success(proxy, upstream, stream, step, told):
    upstream.script(calls("add", a=1, b=2), step)
    answer = await proxy.ask(stream=stream)
    assert answer.status >= 500
    assert told in answer.error["message"]
    assert answer.headers["x-should-retry"] == "false"


async def test_a_failure_after_the_first_word_is_an_error_frame(start, upstream):
    upstream.script(recorded("mid-error"))
    answer = await (await start(preamble="show")).ask(stream=True)
    assert (answer.status, bool(answer.text)) == (200, True)
    assert "Context size has been exceeded" in answer.error["message"]


@pytest.mark.parametrize("failure", [b"nonsense", b'{"error": "Slot crashed"}'])
async def test_words_that_arrive_together_with_a_failure_are_passed_on(start, upstream, failure):
    words = chunk({"content": "Once"}) + chunk({"content": " upon"})
    upstream.script(Raw([b"%bdata: %b\n\n" % (words, failure)]))
    answer = await (await start(preamble="show")).ask(stream=True)
    assert (answer.text, answer.error["type"]) == ("Once upon", "server_error")


async def test_a_call_whose_stream_broke_off_does_not_run(proxy, upstream, runs):
    upstream.script(calls_all(call("add", a=1, b=2), broken=True))
    assert "broke off" in (await proxy.ask(stream=True)).error["message"]
    assert runs() == []


async def test_rounds_never_fail_on_a_closed_connection(proxy, upstream, runs):
    upstream.always = lambda body: says("3") if tool_results(body) else calls("add", a=1, b=2)
    for number in range(30):
        assert (await proxy.ask(f"Turn {number}", stream=number % 3 > 0)).text == "3"
        if number % 10 == 0:
            await upstream.stop()
            await upstream.start()
    assert len(runs()) == 30


@pytest.mark.parametrize("ending", [[chunk({}, "length"), chunk({}, "stop")], []])
async def test_a_call_that_may_lack_its_arguments_does_not_run(proxy, upstream, runs, ending):
    upstream.script(Raw([chunk({"tool_calls": [piece("ticket", "")]}), *ending, DONE]))
    answer = await proxy.ask(stream=True)
    assert answer.error or answer.finish == "length"
    assert runs() == []


async def test_a_closing_copy_of_the_message_is_not_added(proxy, upstream):
    copy = {"choices": [{"delta": {}, "message": {"content": "Hi"}, "finish_reason": "stop"}]}
    pieces = [chunk({"content": "Hi"}), f"data: {json.dumps(copy)}\n\n".encode(), DONE]
    upstream.script(Raw(pieces, content_type="text/plain"))
    assert (await proxy.ask(stream=True)).text == "Hi"


def escaped(delta):
    return f"data: {json.dumps({'choices': [{'delta': delta}]})}\n\n".encode()


async def test_a_surrogate_pair_may_be_split_over_two_deltas(proxy, upstream, runs):
    halves = [piece("echo", '{"text": "\ud83d', index=0), piece(None, '\udc08"}', index=0)]
    said = [{name: half} for name in ("reasoning", "content") for half in ("a\ud83d", "\udc08b")]
    upstream.script(
        Raw([*(escaped({"tool_calls": [half]}) for half in halves), DONE]),
        Raw([*map(escaped, said), DONE]),
    )
    answer = await proxy.ask(stream=True)
    assert (answer.reasoning, answer.text, runs()) == ("a🐈b", "a🐈b", [["echo", "🐈"]])


async def test_half_a_surrogate_pair_becomes_a_replacement_character(proxy, upstream, stream):
    upstream.script(says("a\ud83d b\udc08 \\ud83d 🐈"))
    assert (await proxy.ask(stream=stream)).text == "a\ufffd b\ufffd \\ud83d 🐈"


async def test_braces_in_a_string_open_no_call(proxy, upstream, runs):
    parts = ['{"text": "\\', '"{a}', "{b}", '{c}"}', '{"text": "d"}']
    upstream.script(streaming(*(piece("echo", part, index=0) for part in parts)), says("Done."))
    await proxy.ask(stream=True)
    assert sorted(runs()) == [["echo", '"{a}{b}{c}'], ["echo", "d"]]


async def test_an_event_nested_too_deep_is_the_servers_fault(proxy, upstream):
    upstream.script(Raw([b'data: {"a":' + b"[" * 100_000 + b"]" * 100_000 + b"}\n\n"]))
    assert (await proxy.ask(stream=True)).status == 502
