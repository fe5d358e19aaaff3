"""What a tool returns reaches the model, the client and sandbox code whole, and without secrets."""

import json
import secrets
from base64 import b64decode, b64encode

import pytest

from tests.support.client import user
from tests.support.upstream import calls, says, tool_results

PNG = b"\x89PNG\r\n\x1a\n"
TOOLS = """
import base64, os, sys
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator

from toolhop import Context, Image, Source, ToolError, ToolResult

HERE = Path(__file__).parent
PNG = b"\\x89PNG\\r\\n\\x1a\\n"
KEY = os.environ["SHOP_API_KEY"]

class Markup(str): ...

class Unprintable(Exception):
    def __str__(self):
        return self.missing

def read(name: str) -> str:
    "Read a file."
    return (HERE / name).read_text()

async def read_through(name: str, ctx: Context) -> str:
    "Read a file with another tool."
    return await ctx.call("read", {"name": name})

def write(name: str, text: str | list[dict], key: str = KEY) -> str:
    "Write a file."
    (HERE / name).write_text(str(text))
    return "Written."

def give(expression: str):
    "Return a value that the test chose."
    return eval(expression)

def fail(unprintable: bool = False):
    "Fail."
    raise Unprintable if unprintable else ToolError(f"Bad key {KEY}")

def order(
    size: Annotated[str, AfterValidator(lambda size: {"large": "L"}[size])] = "L",
    colour: Annotated[str, AfterValidator(sys.exit)] = "red",
):
    "Order a shirt."
    return size
"""


@pytest.fixture
def key(monkeypatch):
    monkeypatch.setenv("POSTGRES_PASSWORD", "postgres")
    monkeypatch.setenv("SHOP_API_KEY", key := secrets.token_hex(12))
    return key


@pytest.fixture
async def proxy(start, upstream, tmp_path, key):
    upstream.props = {"modalities": {"vision": True}}
    (tmp_path / "shop.py").write_text(TOOLS)
    (tmp_path / "settings").write_text(f"debug=1\nkey={key}\n")
    return await start(tools=["python", tmp_path / "shop.py"])


@pytest.fixture
def told(proxy, upstream):
    """Have the model make these calls in turn, in a new chat, and return the last result."""

    async def told(*rounds):
        upstream.script(*rounds, says("Done."))
        answer = await proxy.ask(f"Question {len(upstream.requests)}", stream=True)
        assert answer.text.startswith("Done.")
        return tool_results(upstream.last)[-1]

    return told


@pytest.mark.parametrize(
    "text", ["image: postgres:16\n", "3.10", '{"version": 3.10}', "null", '"a"', "[secret]\na=1\n"]
)
async def test_code_copies_a_file_exactly(told, tmp_path, text):
    (tmp_path / "a").write_text(text)
    assert await told(calls("python", code="write('b', read('a'))")) == "Written."
    assert (tmp_path / "b").read_text() == text


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("'3.10'", "'3.10'"),
        ("3.10", "3.1"),
        ("None", "None"),
        ("{'v': ['3.10', True]}", "{'v': ['3.10', True]}"),
        ("{'v': KEY}", "{'v': '[secret]'}"),
        ("ToolResult('[1]')", "'[1]'"),
        ("ToolResult([1], [Image(PNG, 'image/png')])", "[1]"),
    ],
)
async def test_code_gets_the_value_that_a_tool_returned(told, expression, value):
    result = await told(calls("python", code=f"repr(give({expression!r}))"))
    assert result.partition("\n[Sent to the user")[0] == value


@pytest.mark.parametrize(
    "code",
    [
        "write('b', read('settings'))",
        "write('b', read_through('settings'))",
        "write('b', [{read('settings'): 1}])",
        "try:\n    fail()\nexcept RuntimeError as error:\n    write('b', str(error))",
    ],
)
async def test_code_cannot_write_back_a_mask_that_it_was_given(told, tmp_path, code):
    assert "Not run: the arguments hold [secret]" in await told(calls("python", code=code))
    assert not (tmp_path / "b").exists()


@pytest.mark.parametrize(
    "attempt",
    [
        calls("write", name="b", text="debug=0\nkey=[secret]\n"),
        calls("python", code="write('b', '[sec' + 'ret]')"),
    ],
)
async def test_the_model_cannot_write_back_a_mask_that_it_was_shown(told, tmp_path, attempt):
    result = await told(calls("read", name="settings"), attempt)
    assert "Not run: the arguments hold [secret]" in result
    assert not (tmp_path / "b").exists()


async def test_a_mask_from_an_earlier_turn_counts_too(proxy, upstream, tmp_path):
    upstream.script(calls("read", name="settings"), says("Debugging is on."))
    chat = [user("What is set?")]
    chat += [(await proxy.ask(chat)).message, user("Turn it off.")]
    upstream.script(calls("write", name="b", text="key=[secret]"), says("I cannot."))
    await proxy.ask(chat)
    assert tool_results(upstream.last)[-1].startswith("Error: Not run")
    assert not (tmp_path / "b").exists()


async def test_other_calls_and_other_chats_are_not_refused(told, tmp_path):
    await told(calls("read", name="settings"), calls("write", name="a", text="debug=0"))
    await told(calls("write", name="b", text="[secret]"))
    assert [(tmp_path / name).read_text() for name in "ab"] == ["debug=0", "[secret]"]


async def test_a_secret_in_a_source_does_not_reach_the_client(proxy, upstream, key, stream):
    result = "ToolResult('A page.', sources=[Source(f'https://a.example/#{KEY}', f'For {KEY}')])"
    upstream.script(calls("give", expression=result), says("See https://a.example/"))
    [note] = (await proxy.ask(stream=stream)).annotations
    cited = note["url_citation"]
    assert (cited["url"], cited["title"]) == ("https://a.example/#[secret]", "For [secret]")


async def test_a_secret_in_a_drawing_is_masked(told, upstream):
    await told(calls("give", expression="Image(f'<svg>{KEY}</svg>'.encode(), 'image/svg+xml')"))
    url = upstream.last["messages"][-1]["content"][-1]["image_url"]["url"]
    assert b64decode(url.partition(",")[2]) == b"<svg>[secret]</svg>"


async def test_a_secret_default_is_not_shown_to_the_model(told, upstream, key):
    assert await told(calls("write", name="a", text="")) == "Written."
    assert key not in json.dumps(upstream.last)


@pytest.mark.parametrize(
    ("sources", "title"),
    [
        ("['https://a.example']", "https://a.example"),
        ("'https://a.example'", "https://a.example"),
        ("Source('https://a.example', None)", "https://a.example"),
        ("[None, {'url': 'https://a.example', 'title': 12}]", "12"),
        ("(page for page in [('https://a.example', Markup('A'))])", "A"),
    ],
)
async def test_loosely_typed_sources_are_cited(proxy, upstream, stream, sources, title):
    result = f"ToolResult('A page.', None, {sources})"
    upstream.script(calls("give", expression=result), says("See https://a.example"))
    [note] = (await proxy.ask(stream=stream)).annotations
    cited = note["url_citation"]
    assert (cited["url"], cited["title"]) == ("https://a.example", title)


@pytest.mark.parametrize(
    "expression",
    [
        "Image(PNG, 'image/png')",
        "Image('image/jpeg', PNG)",
        "Image(bytearray(PNG), 'png')",
        "Image('image/png', base64.encodebytes(PNG))",
        "Image(base64.b64encode(PNG).decode(), 'image/png')",
        "Image('image/png', 'data:image/png;base64,' + base64.b64encode(PNG).decode())",
        "ToolResult(None, Image(PNG, 'image/png'))",
        "ToolResult('A chart.', [PNG])",
        "[ToolResult('A chart.', [(PNG, 'image/png')])]",
        "PNG",
    ],
)
async def test_an_image_arrives_however_it_is_given(told, upstream, expression):
    await told(calls("give", expression=expression))
    url = upstream.last["messages"][-1]["content"][-1]["image_url"]["url"]
    assert url == f"data:image/png;base64,{b64encode(PNG).decode()}"


@pytest.mark.parametrize(
    ("expression", "text"),
    [
        ("ToolResult({'n': 1})", '{"n":1}'),
        ("ToolResult(12)", "12"),
        ("ToolResult(b'tea')", "tea"),
        ("Markup('tea')", "tea"),
        ("[Source('https://a.example')]", '[{"url":"https://a.example","title":""}]'),
        ("bytes([255, 0])", "[2 bytes that are not text, not shown.]"),
        ("Image('image/png', 'chart.png')", "[An image that cannot be read, not shown.]"),
        ("ToolResult('Drawn.', [12])", "Drawn.\n[An image that cannot be read, not shown.]"),
    ],
)
async def test_a_loosely_typed_result_becomes_text(told, expression, text):
    assert await told(calls("give", expression=expression)) == text


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [({"size": "huge"}, "KeyError: 'huge'"), ({"colour": "blue"}, "SystemExit: blue")],
)
async def test_a_validator_that_raises_gives_a_result(told, proxy, arguments, cause):
    expected = f"Checking the arguments failed, so the call did not run: {cause}"
    assert await told(calls("order", **arguments)) == f"Error: {expected}"
    async with proxy.http.post("/tools/order", json=arguments) as reply:
        assert (reply.status, (await reply.json())["error"]["message"]) == (400, expected)


async def test_an_error_that_cannot_be_printed_gives_a_result(told):
    assert (await told(calls("fail", unprintable=True))).startswith("Error: fail failed: Unprint")
