"""Large input is refused by a stated limit, or served without being kept or holding up others."""

import asyncio
import gc
import io
import json
import threading

import pytest
from aiohttp import web
from hypothesis import given
from hypothesis import strategies as st

from tests.support.client import client_tool, user
from tests.support.upstream import says
from toolhop import json_data
from toolhop.caller import Caller, Person
from toolhop.catalog.escapes import unescape_json
from toolhop.catalog.finder import ToolFinder
from toolhop.config.loading import load_config
from toolhop.history.messages import as_json
from toolhop.loop.forcing import call_format
from toolhop.offload import INLINE_BYTES, offload
from toolhop.server import body_size
from toolhop.telemetry.masking import conceal_secrets_of, mask, mask_start

CHAT = "/chat/completions"


def chat(**fields):
    return lambda: {"messages": [user("Hello")]} | {n: make() for n, make in fields.items()}


@pytest.mark.parametrize(
    ("path", "body", "told"),
    [
        (CHAT, chat(model=lambda: "m" * 1025), "1,024 characters"),
        (CHAT, chat(user=lambda: "u" * 1025), "1,024 characters"),
        (CHAT, chat(tools=lambda: [client_tool("t" * 1025)]), "1,024 characters"),
        (CHAT, chat(tools=lambda: [client_tool(f"t{n}") for n in range(2049)]), "2,048 tools"),
        (CHAT, chat(tools=lambda: [client_tool("t") | {"a": "a" * 5_000_000}]), "4 MB"),
        (CHAT, chat(messages=lambda: [user("a" * 9_000_000 + "😀")]), "not all ASCII"),
        (CHAT, chat(numbers=lambda: [0] * 200_000), "200,000 values"),
        (CHAT, chat(messages=lambda: [user("\n" * 4_000_001)]), "backslashes"),
        ("/messages", chat(messages=lambda: [user("a")] * 20_001), "20,000 messages"),
        ("/responses", lambda: {"input": "a", "instructions": "a" * 5_000_000}, "4 MB"),
        ("/embeddings", lambda: {"model": "m" * 1025}, "1,024 characters"),
        ("/embeddings", lambda: dict.fromkeys(range(200_001), 0), "200,000 fields"),
        ("/tools/add", lambda: {"a": [0] * 40_000}, "10,000 values"),
        ("/mcp", lambda: {"a": "a" * 17_000_000}, "16 MB"),
    ],
)
async def test_input_past_a_limit_is_told_the_limit(proxy, upstream, path, body, told):
    async with proxy.http.post(path, json=body()) as response:
        assert response.status == 413
        assert told in (await response.json())["error"]["message"]
    assert upstream.requests == []


async def test_an_error_quotes_only_the_start_of_a_value(proxy):
    answer = await proxy.ask(tool_choice="a" * 100_000)
    assert (answer.status, len(answer.error["message"]) < 1000) == (400, True)


def test_past_arguments_of_many_values_are_kept_if_they_are_an_object():
    values = json.dumps([0] * 110_000)
    assert as_json(whole := f' {{"a": {values}}}') == whole
    assert as_json(whole[:-1]) is as_json(values) is None


def test_the_format_for_a_required_call_is_bounded():
    def tool(number):
        choices = {"enum": [f"choice_{number}_{n}" for n in range(100)]}
        properties = {f"p{n}": {"$ref": "#/$defs/choices"} for n in range(25)}
        parameters = {"$defs": {"choices": choices}, "type": "object", "properties": properties}
        return json.dumps({"function": {"name": f"t{number}", "parameters": parameters}}).encode()

    call = call_format([tool(number) for number in range(100)])["json_schema"]["schema"]
    assert "p0" in call["anyOf"][0]["properties"]["arguments"]["properties"]
    assert len(call["anyOf"]) == 100 and len(json.dumps(call)) < 1_500_000


async def test_a_large_ascii_string_may_stand_beside_other_text(proxy, upstream):
    upstream.always = says("Hi.")
    parts = [{"type": "text", "text": text} for text in ("😀", "a," * 300_000 + "a" * 9_000_000)]
    assert (await proxy.ask([user(parts)])).text == "Hi."
    assert upstream.requests[0]["messages"] == [user(parts)]


async def test_an_image_is_ascii_even_if_its_encoder_escapes_some_of_it(proxy, upstream):
    upstream.always, url = says("Hi."), "data:image/png;base64," + "A" * 9_000_000 + "+="
    messages = [user([{"type": "image_url", "image_url": {"url": url}}])]
    body = json.dumps({"messages": messages}).replace("+=", "\\u002B\\u003d")
    async with proxy.http.post(CHAT, data=io.BytesIO(body.encode())) as response:
        assert response.status == 200
    assert upstream.requests[0]["messages"] == messages


async def test_a_full_batch_of_chinese_texts_is_embedded(proxy, upstream):
    async def count(request):
        return web.json_response({"bytes": len(await request.content.read())})

    upstream.pages["/v1/embeddings"] = count
    async with proxy.http.post("/embeddings", json={"input": ["中文" * 400] * 2048}) as response:
        assert (await response.json())["bytes"] > 9_000_000


async def test_an_idempotency_key_tells_large_requests_apart(proxy, upstream):
    upstream.script(says("Hi."))
    headers, text = {"Idempotency-Key": "1"}, "a" * 9_000_000
    assert [(await proxy.ask(text, headers=headers)).text for _ in range(2)] == ["Hi."] * 2
    assert (await proxy.ask(text[:-1] + "b", headers=headers)).status == 422


@pytest.mark.parametrize("header", ["a," * 256, "a*," * 33])
async def test_the_header_that_narrows_the_tools_is_bounded(proxy, header):
    answer = await proxy.ask(headers={"X-Toolhop-Tools": header})
    assert (answer.status, "256 names" in answer.error["message"]) == (400, True)


@given(
    st.lists(st.text('au"\\,:[é中\1', max_size=12), min_size=1), st.integers(1, 9), st.booleans()
)
def test_a_body_is_measured_alike_wherever_it_is_cut(strings, piece, escapes):
    written = [json.dumps(text, ensure_ascii=escapes).encode() for text in strings]
    wide = sum(len(text) - 2 for text in written if not json.loads(text).isascii())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_data, "PIECE_BYTES", piece)
        found = body_size._scan(b'{"a":[%b]}' % b",".join(written))
    assert found == (len(strings) + 1, 1, wide)


async def test_no_cache_keeps_every_list_of_client_tools(proxy, upstream):
    upstream.always = says("Hi.")

    async def finders_after(numbers):
        for number in numbers:
            await proxy.ask(tools=[client_tool(f"tool_{number}_{n}") for n in range(5)])
        gc.collect()
        return sum(type(each) is ToolFinder for each in gc.get_objects())

    assert await finders_after(range(260)) >= await finders_after(range(260, 270)) > 0


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (Caller("a"), Caller("b")),
        [Caller("ui", id, verified=Person(id, "key:ui")) for id in ("ann", "bob")],
    ],
    ids=["keys", "people"],
)
async def test_a_caller_gets_one_thread_even_if_its_requests_are_cancelled(one, other):
    size, go, order = INLINE_BYTES + 1, threading.Event(), []
    first = asyncio.create_task(offload(one, size, go.wait, 20))
    await asyncio.sleep(0)
    first.cancel()
    second = asyncio.create_task(offload(one.with_user("x"), size, order.append, "same"))
    await asyncio.sleep(0.05)
    await offload(other, size, order.append, "other")
    go.set()
    await second
    assert order == ["other", "same"]


def test_the_start_of_a_text_is_masked_as_the_whole_is(write_config):
    secret = "sk-" + "q7Zx" * 20
    conceal_secrets_of(load_config(write_config(keys={"ann": {"key": secret}}), {}))
    for before in range(len(secret)):
        text = "." * before + secret * 500
        start = mask_start(text, 100)
        assert len(start) > 100 and mask(text).startswith(start)


@pytest.mark.parametrize("ending", ['"]', "", "\\"])
def test_long_json_is_unescaped_to_its_end(ending):
    text = "[" + '"\\u00e9",' * 3000 + '"' + "\\u00e9" * 11_000 + ending
    assert unescape_json(text) == text.replace("\\u00e9", "é")
    code = text.removesuffix(ending) + '"] # not JSON'
    assert unescape_json(code) == code
