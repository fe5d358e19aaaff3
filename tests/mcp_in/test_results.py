"""What the model is told."""

import asyncio
import json

import pytest

from tests.mcp_in.chat import echoes, run
from tests.support.client import eventually
from tests.support.upstream import calls, says
from toolhop.sources.mcp.oversized import error_in_place_of

PIXELS = "iVBORw0KGgo="
IMAGE = {"type": "image", "mimeType": "image/png", "data": PIXELS}


def text(content):
    return {"type": "text", "text": content}


def resource(**fields):
    return {"type": "resource", "resource": {"uri": "file:///a", **fields}}


def both(content, structured):
    return {"content": [text(content)], "structuredContent": structured}


ROWS = [{"id": number, "city": f"Town {number}"} for number in range(4)]
TABLE = "\n".join(f"| {row['id']} | {row['city']} |" for row in ROWS)
RESULTS = [
    ({"content": [text("a"), text("b")]}, "a\nb"),
    ({"structuredContent": {"n": 1}}, '{"n":1}'),
    ({"content": [], "structuredContent": {"result": []}}, '{"result":[]}'),
    ({"content": [text("Done")], "structuredContent": {"n": 1}}, 'Done\n{"n":1}'),
    ({"content": [text('{ "n": 1 }')], "structuredContent": {"n": 1}}, '{ "n": 1 }'),
    ({"content": [text("1"), text("2")], "structuredContent": {"result": [1, 2]}}, "1\n2"),
    (both("a\nb", {"content": "a\nb", "encoding": "utf-8"}), 'a\nb\n{"encoding":"utf-8"}'),
    (both('{"a": [1]}', {"a": [1], "more": True}), '{"a": [1]}\n{"more":true}'),
    (both('Got:\n{"s": "a\\nb"}', {"s": "a\nb", "n": None}), 'Got:\n{"s": "a\\nb"}'),
    (both("Wind speed: 4m/s", {"wind_speed": 4.0}), "Wind speed: 4m/s"),
    (both(TABLE, {"rows": ROWS}), TABLE),
    (both("1 test ran", {"exit_code": 1}), '1 test ran\n{"exit_code":1}'),
    (both("n is 1", {"n": -1}), 'n is 1\n{"n":-1}'),
    (both("3 open, closed", {"open": 3, "closed": 3}), '3 open, closed\n{"open":3,"closed":3}'),
    (both("No items", {"items": []}), 'No items\n{"items":[]}'),
    (both('{"n": 1.10, "s": "\\u00f8"}', {"n": 1.1, "s": "ø"}), '{"n": 1.10, "s": "ø"}'),
    ({"content": [text("Cities"), text('["Troms\\u00f8"]')]}, 'Cities\n["Tromsø"]'),
    ({"content": [text('{"no": "\\u00f8"}')], "isError": True}, 'Error: {"no": "ø"}'),
    ({"content": [resource(text="hi")]}, "[resource: file:///a]\nhi"),
    (
        {"content": [resource(mimeType="text/plain", blob="aGk=")]},
        "[resource: file:///a, text/plain]\nhi",
    ),
    ({"content": [resource(blob="AAAA")]}, "[resource: file:///a, 3 bytes, not shown]"),
    ({"content": [{"type": "resource_link", "name": "A", "uri": "x:a"}]}, "[link: A, x:a]"),
    (
        {"content": [{"type": "audio", "mimeType": "audio/wav", "data": "AAAA"}]},
        "[audio: audio/wav, 3 bytes, not shown]",
    ),
    ({"content": [IMAGE | {"data": "AAAAA"}]}, "[image: image/png, 3 bytes, not shown]"),
    ({"content": [IMAGE | {"data": "AAAA"}]}, "[image: image/png, 3 bytes, not shown]"),
    ({"toolResult": {"n": 1}}, '{"n":1}'),
    ({"content": [{"type": "hologram"}, text("a")]}, "[hologram, not shown]\na"),
    ({"content": [text("No such page")], "isError": True}, "Error: No such page"),
    ({"isError": True}, "Error: The tool failed and gave no reason."),
]


async def test_each_kind_of_content_becomes_text(serve, mock):
    proxy = await serve(mock.stdio())
    told = [await run(proxy, "s_reply", result=result) for result, _ in RESULTS]
    before_files = [text.partition("\n[Sent to the user")[0] for text in told]
    assert before_files == [expected for _, expected in RESULTS]


async def test_arguments_arrive_unchanged(serve, entry):
    arguments = {"none": None, "text": "é猫\n\u2028", "nested": [{"none": None}, 1.5]}
    told = await run(await serve(entry), "s_echo", **arguments)
    assert json.loads(told)["arguments"] == arguments


async def test_a_text_only_model_gets_a_placeholder_and_the_other_parts(serve, mock):
    result = {"content": [IMAGE, text("A cat")], "structuredContent": {"legs": 4}}
    told = await run(await serve(mock.stdio()), "s_reply", result=result)
    assert "A cat" in told and '{"legs":4}' in told and "image/png" in told
    assert PIXELS not in told


@pytest.mark.parametrize("block", [IMAGE, resource(mimeType="image/png", blob=PIXELS)])
async def test_a_vision_model_gets_the_image(serve, mock, upstream, block):
    upstream.props = {"modalities": {"vision": True}}
    proxy = await serve(mock.stdio())
    upstream.script(calls("s_reply", result={"content": [block]}), says("A cat."))
    await proxy.ask()
    assert f"data:image/png;base64,{PIXELS}" in json.dumps(upstream.last["messages"])


async def test_a_result_of_megabytes_arrives(serve, entry):
    assert "x" * 1000 in await run(await serve(entry), "s_big", size=3_000_000)


@pytest.mark.parametrize(
    ("transport", "streamed", "id_last"),
    [
        *(("stdio", True, False), ("stdio", True, True)),
        *(("http", True, False), ("http", False, False)),
        *(("sse", True, False), ("sse", True, True)),
    ],
)
async def test_a_reply_past_the_limit_fails_only_its_call(
    serve, entries, mock, remote, transport, streamed, id_last
):
    remote.streams_replies = streamed
    proxy = await serve(entries[transport], overrides={"s_ignore": {"read_only": True}})
    other = asyncio.create_task(run(proxy, "s_ignore"))
    await eventually(mock.calls)
    told = await run(proxy, "s_big", size=34 * 2**20, id_last=id_last)
    assert "over 32 MB" in told and "Outcome unknown" in told
    assert await echoes(proxy)
    assert not other.done() and len(mock.pids()) == 1
    other.cancel()


@pytest.mark.parametrize(
    ("start", "end", "call"),
    [
        (b' { "id" : "a\\"}", "jsonrpc": "2.0", "result": {"id": 1, "t": "x', b'x"}}', 'a"}'),
        (b'{"result":{"id":1,"t":"x', b'x","id":2},"id":7,"jsonrpc":"2.0"}\r\n', 7),
        (b'{"result":{"t":"x', b'x,\\"id\\":3}","id":2}}', None),
        (b'{"id":7,"params":{"t":"x', b'x"},"method":"sampling/createMessage"}', None),
        (b'Working...{"jsonrpc":"2.0","id":7,"result":{"t":"x', b'x"}}', 7),
        (b"xxxx", b"xxxx", None),
    ],
)
def test_an_oversized_message_fails_no_call_but_the_one_it_answers(start, end, call):
    assert json.loads(error_in_place_of(start, end) or "{}").get("id") == call


async def test_half_a_character_costs_neither_the_tools_nor_a_result(serve, entry, mock):
    """JavaScript's `slice` leaves such halves."""
    mock.offer({"name": "cut", "description": "Cuts \udc08", "inputSchema": {}})
    proxy = await serve(entry)
    assert await run(proxy, "s_cut", times=1) == "🐈 \\ud83d \ufffd"
    assert (await run(proxy, "s_cut", times=50_000)).startswith("🐈 \\ud83d \ufffd" * 20)


async def test_a_malformed_reply_fails_its_call_at_once(serve, entry):
    proxy = await serve(entry, limits={"tool_seconds": 5})
    told = [await run(proxy, "s_reply", result=result) for result in (None, "done", [1])]
    told += [
        await run(proxy, "s_garble", **fields) for fields in ({}, {"error": "no"}, {"deep": 1})
    ]
    assert all("its reply is not valid JSON-RPC. Outcome unknown" in text for text in told), told
    assert await echoes(proxy)


@pytest.mark.parametrize("code", [-32000, -32600, -32603])
async def test_a_servers_error_is_passed_on_whatever_its_words(serve, entry, code):
    error = {"code": code, "message": "Failed to parse the date"}
    assert await run(await serve(entry), "s_garble", error=error) == f"Error: {error['message']}"


async def test_a_result_that_breaks_its_output_schema_still_arrives(serve, mock):
    schema = {"type": "object", "required": ["n"]}
    mock.offer({"name": "echo", "inputSchema": {}, "outputSchema": schema})
    assert await echoes(await serve(mock.stdio()))


VALUES = [
    ({"content": [text("3.10")]}, "3.10"),
    ({"content": [text('{"v": 3.10}\n')]}, '{"v": 3.10}\n'),
    ({"content": [text("[draft]")]}, "[draft]"),
    ({"content": [text('{"n": 1}')]}, {"n": 1}),
    ({"content": [text("3.10")], "structuredContent": {"result": "3.10"}}, "3.10"),
    ({"content": [text("[1]")], "structuredContent": {"content": "[1]"}}, "[1]"),
    ({"content": [text("[1]")], "structuredContent": {"content": [text("[1]")]}}, "[1]"),
    ({"content": [text("5")], "structuredContent": {"result": 5}}, 5),
    ({"content": [text("1"), text("2")], "structuredContent": {"result": [1, 2]}}, [1, 2]),
    ({"content": [], "structuredContent": {"result": []}}, []),
    ({"content": [text('{"result": 5}')], "structuredContent": {"result": 5}}, {"result": 5}),
    ({"content": [text("Done")], "structuredContent": {"n": 1}}, {"n": 1}),
]


async def test_code_gets_text_as_a_string_and_structure_as_a_value(serve, mock):
    proxy = await serve(mock.stdio(), tools=["python"])
    for result, value in VALUES:
        assert await run(proxy, "python", code=f"repr(s_reply(result={result}))") == repr(value)
