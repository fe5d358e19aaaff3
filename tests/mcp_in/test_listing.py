"""What the model is offered."""

import json

from tests.mcp_in.chat import echoes, run
from tests.support.client import eventually


def tool(name, schema=None, **fields):
    return {"name": name, "inputSchema": schema or {"type": "object"}, **fields}


def taking(value):
    return {"type": "object", "properties": {"a": value}}


async def test_every_page_is_offered_in_order_from_the_first_request(serve, entry, mock, offered):
    mock.offer(*"edcba")
    assert list(await offered(await serve(entry))) == ["s_a", "s_b", "s_c", "s_d", "s_e"]


async def test_a_changed_list_is_followed(serve, entry, mock, offered):
    proxy = await serve(entry)
    mock.offer("announce", "fresh")
    await run(proxy, "s_announce")

    async def followed():
        return list(await offered(proxy)) == ["s_announce", "s_fresh"]

    await eventually(followed)


async def test_a_server_that_shuffles_does_not_change_the_prompt(serve, mock, offered):
    def listing(names):
        properties = {name: {"type": "string", "enum": list(names)} for name in names}
        return tool("wide", {"type": "object", "properties": properties, "required": list(names)})

    mock.offer("crash", "echo", listing("abcdef"))
    proxy = await serve(mock.stdio())
    before = json.dumps(await offered(proxy))
    mock.offer("crash", "echo", listing("fedcba"))
    await run(proxy, "s_crash")
    assert await echoes(proxy)
    assert json.dumps(await offered(proxy)) == before


async def test_awkward_names_each_reach_their_own_tool(serve, mock, offered):
    originals = ["x.y", "x_y", "a" * 69 + "1", "a" * 69 + "2", "find", "s_find"]
    mock.offer(*originals)
    proxy = await serve(None, mcpServers={"s": mock.stdio(), "t": mock.stdio()})
    reached = [json.loads(await run(proxy, name))["tool"] for name in await offered(proxy)]
    assert sorted(reached) == sorted(2 * originals)


async def test_an_unusable_tool_is_named_and_the_others_stay(serve, spawn, mock, offered):
    mock.offer(
        tool("dangling", taking({"$ref": "#/$defs/gone"})),
        tool("worded", "any"),
        tool("twin", description="One"),
        tool("twin", description="Another"),
        {"description": "No name"},
        {"name": "bare", "annotations": "odd"},
        tool("loose", taking(True)),
    )
    proxy = await serve(mock.stdio(), spawn)
    assert list(await offered(proxy)) == ["s_bare", "s_loose"]
    assert all(f'"{name}\\" was skipped' in proxy.log for name in ("dangling", "worded", "twin"))


async def test_a_pattern_is_hidden_from_the_model_but_enforced(serve, mock, offered):
    mock.offer(tool("echo", taking({"type": "string", "pattern": r"x\d"})))
    proxy = await serve(mock.stdio())
    assert (await offered(proxy))["s_echo"]["parameters"] == taking({"type": "string"})
    assert "does not match" in await run(proxy, "s_echo", a="y")
    assert mock.calls() == []
    assert '"a": "x1"' in await run(proxy, "s_echo", a="x1")


async def test_only_a_tool_marked_destructive_waits_for_the_user(serve, mock):
    mock.offer(
        tool("wipe", annotations={"destructiveHint": True}),
        tool("peek", annotations={"destructiveHint": True, "readOnlyHint": True}),
        tool("write", annotations={"readOnlyHint": False}),
    )
    proxy = await serve(mock.stdio())
    for name in ("s_wipe", "s_peek", "s_write"):
        await run(proxy, name)
    assert mock.calls() == ["peek", "write"]


async def test_a_tool_renamed_in_a_clash_can_be_listed_for_confirmation(serve, mock, offered):
    mock.offer("a_b", "b")
    servers = {"s": mock.stdio(), "s_a": mock.stdio()}
    [renamed] = [n for n in await offered(await serve(None, mcpServers=servers)) if len(n) > 8]
    assert renamed in await run(await serve(None, mcpServers=servers, confirm=[renamed]), renamed)
    assert mock.calls() == []


async def test_a_list_that_fails_is_explained(serve, spawn, mock):
    (mock.folder / "locked").touch()
    proxy = await serve(mock.stdio(), spawn)
    assert "its tools cannot be listed: the index is locked" in proxy.log


async def test_a_list_that_fails_later_leaves_the_tools_in_use(serve, mock):
    proxy = await serve(mock.stdio())
    (mock.folder / "locked").touch()
    listings = len(mock.received("tools/list"))
    await run(proxy, "s_announce")
    await eventually(lambda: len(mock.received("tools/list")) > listings)
    assert await echoes(proxy)
    assert len(mock.pids()) == 1
