"""`${caller:user}` and its like: each source learns who is asking, and nothing more."""

import asyncio
import json
import os.path

import psutil
import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from hypothesis import given
from hypothesis import strategies as st

from toolhop.catalog.placeholders import plain_word
from toolhop.config.loading import load_config
from toolhop.errors import SetupError

USER = "${caller:user}"
KEYS = {
    "bob": {"key": "bob-key"},
    "webui": {"key": "webui-key", "forwards_users": True},
    "other": {"key": "other-key", "forwards_users": True},
}
PATH_TOOL = {
    "name": "read",
    "inputSchema": {
        "type": "object",
        "properties": {"path": {"type": "string", "pattern": "^[ -~]+$"}, "by": {"type": "string"}},
        "required": ["path"],
    },
}
SHARED_TOOL = '''
import toolhop

@toolhop.tool(cache=60, shared=True, read_only=True)
async def through(ctx: toolhop.Context) -> str:
    """Call the server."""
    return await ctx.call("s_whoami", {})

@toolhop.tool(cache=60, shared=True, read_only=True)
def greet(who: str) -> str:
    """Greet someone."""
    return who
'''


async def call(proxy, tool, key, user=None, headers=(), **arguments):
    sent = {"Authorization": f"Bearer {key}-key", **dict(headers)}
    sent |= {"X-Toolhop-User": user} if user else {}
    return (await proxy.ask(json.dumps([tool, arguments]), headers=sent)).text


def identified(entry, value=USER):
    named = (
        {"env": {"TOKEN": value}} if "command" in entry else {"headers": {"Authorization": value}}
    )
    return entry | named


async def test_each_person_has_a_connection_in_their_name(serve, entry, mock):
    proxy = await serve(identified(entry), keys=KEYS)
    people = 2 * [("webui", "ann"), ("webui", "cy"), ("bob",)]
    assert [await call(proxy, "s_whoami", *who) for who in people] == 2 * ["ann", "cy", "bob"]
    assert len(mock.pids()) == 4  # One more lists the tools.


async def test_without_a_verified_person_the_tool_is_listed_but_refuses(serve, entries, mock):
    proxy = await serve(identified(entries["http"]), keys=KEYS)
    for who in ("webui",), ("bob", "ann"):
        assert "nobody has verified who is asking" in await call(proxy, "s_whoami", *who)
    assert mock.calls() == []


async def test_equal_ids_get_different_names_that_last(serve, entries):
    entry = identified(entries["http"])
    first = await serve(entry, keys=KEYS)
    people = [("webui", "ann"), ("other", "ann"), ("webui", "bob"), ("bob",)]
    names = ["ann", "ann~~other", "bob~~webui", "bob"]
    assert [await call(first, "s_whoami", *who) for who in people] == names
    later = await serve(entry, keys=KEYS | {"ann": {"key": "ann-key"}})
    asked = [await call(later, "s_whoami", *who) for who in [("ann",), *people[::-1]]]
    assert asked == ["ann~~_key", *names[::-1]]


async def test_a_fixed_argument_cannot_leave_its_folder(serve, entries, mock):
    mock.offer(PATH_TOOL)
    fixed = {"path": f"/srv/{USER}/$${{caller:id}}", "by": "${caller:name}"}
    proxy = await serve(entries["http"], keys=KEYS, overrides={"s": {"arguments": fixed}})
    name = {"X-Toolhop-User-Name": "Zo%C3%AB%20Lee%0D%0A%00/"}
    told = await call(proxy, "s_read", "webui", "../${caller:key}", name, path="/etc")
    assert json.loads(told)["arguments"] == {
        "path": "/srv/~2E~2E~2F~24~7Bcaller~3Akey~7D/${caller:id}",
        "by": "Zoë Lee~0D~0A~00~2F",
    }


@given(st.text("._-~/\\%2EF \0\né,", min_size=1) | st.text(min_size=1))
def test_any_id_is_one_word_from_which_it_can_be_read_back(text):
    word = plain_word(text)
    assert word.isascii() and word.isprintable() and not set(word) & set("/\\% ,:")
    assert os.path.normpath(f"/srv/{word}") == f"/srv/{word}" and word[0] not in "-_."
    start, *escaped = word.split("~")
    parts = (bytes.fromhex(part[:2]) + part[2:].encode() for part in escaped)
    assert (start.encode() + b"".join(parts)).decode() == text


async def test_a_keys_settings_and_a_servers_args_are_filled_in(serve, mock):
    own = {"s": {"env": {"TOKEN": "${caller:key} ${caller:groups} ${caller:email}"}}}
    keys = {"webui": KEYS["webui"] | {"settings": own}}
    groups = {"hr": {"members": ["ann"]}, "all": {"members": ["ann"]}}
    proxy = await serve(mock.stdio(USER), keys=keys, groups=groups)
    email = {"X-Toolhop-User-Email": "ann@example.org"}
    assert await call(proxy, "s_whoami", "webui", "ann", email) == "webui all,hr ann@example.org"
    assert "no verified email" in await call(proxy, "s_whoami", "webui", "ann")
    assert [psutil.Process(pid).cmdline()[-1] for pid in mock.pids()] == ["_nobody", "ann"]


async def test_an_openapi_service_gets_the_person_in_its_headers(serve):
    operation = {"operationId": "me", "responses": {"200": {"description": ""}}}
    document = {"openapi": "3.0.0", "paths": {"/me": {"get": operation}}}
    seen = []

    async def answer(request):
        seen.append((request.headers["X-User"], request.headers["X-Name"]))
        return web.json_response(document)

    async with RawTestServer(answer) as server:
        headers = {"X-User": USER, "X-Name": "${caller:name}"}
        service = {"spec": str(server.make_url("/openapi.json")), "headers": headers}
        proxy = await serve(None, mcpServers={}, openapi={"api": service}, keys=KEYS)
        await call(proxy, "api_me", "webui", "ann", {"X-Toolhop-User-Name": "Zo%C3%AB%20Lee"})
        assert "nobody has verified" in await call(proxy, "api_me", "webui")
    assert seen == [("_nobody", "_nobody"), ("ann", "Zo~C3~AB Lee")]


async def test_a_shared_cache_keeps_personal_results_apart(serve, entries, tmp_path):
    (file := tmp_path / "cached.py").write_text(SHARED_TOOL)
    overrides = {"greet": {"arguments": {"who": USER}}}
    proxy = await serve(identified(entries["http"]), keys=KEYS, tools=[file], overrides=overrides)
    people = ["ann", "cy", "di"]
    for tool in 2 * ["through", "greet"]:
        assert await asyncio.gather(*(call(proxy, tool, "webui", p) for p in people)) == people


async def test_a_secret_beside_a_placeholder_is_masked(serve, entries):
    proxy = await serve(identified(entries["http"], f"Bearer tok-987654321:{USER}"), keys=KEYS)
    assert await call(proxy, "s_reject", "bob") == "Error: bad key Bearer [secret]:bob"


@pytest.mark.parametrize(
    ("config", "problem"),
    [
        ({"models": {"m": {"system": USER}}}, "models.m.system: ${caller:user} is known only"),
        ({"settings": {"kit": {"a": USER}}}, "known only during a call"),
        ({"mcpServers": {"s": {"url": f"http://127.0.0.1/{USER}"}}}, "s.url: ${caller:user} is"),
        ({"mcpServers": {"s": {"command": [USER]}}}, "known only during a call"),
        ({"mcpServers": {"s": {"command": "x", "args": ["${caller:name}"]}}}, "can hold spaces"),
        ({"mcpServers": {"s": {"command": "x", "env": {USER: "1"}}}}, "not in a name"),
        ({"mcpServers": {"s": {"command": "x", "env": {"A": "${caller:mail}"}}}}, "name, email"),
    ],
)
def test_a_placeholder_without_a_meaning_is_an_error(write_config, config, problem):
    with pytest.raises(SetupError) as error:
        load_config(write_config(**config), {})
    assert problem in str(error.value)


def test_a_variables_text_is_no_placeholder(write_config, monkeypatch):
    monkeypatch.setenv("PROMPT", USER)
    config = load_config(write_config(models={"m": {"system": "${PROMPT}"}}), {})
    assert config.models["m"].system == USER
