"""A call with a side effect runs to its end, and the audit trail tells how it ended."""

import asyncio
import signal
from pathlib import Path

import pytest

from tests.support.client import assistant, eventually, user
from tests.support.upstream import calls, repeats_results, tool_results
from tests.team.people import listed, noticed_hang_up

TRANSFERS = str(Path(__file__).with_name("transfers.py"))
CHAT = {"X-Toolhop-Chat": "one"}


@pytest.fixture
def bank(tmp_path):
    """The folder in which the tools leave a file for each step."""
    (folder := tmp_path / "bank").mkdir()
    return folder


@pytest.fixture
def config(bank):
    return {"tools": [TRANSFERS, "python"], "settings": {"transfers": {"folder": bank}}}


@pytest.fixture
def begin(upstream, bank):
    """Make a call through an entry point. Return its request's task once the debit is made."""

    async def post(proxy, path, body):
        async with proxy.http.post(path, json=body) as response:
            return await response.json()

    async def begin(proxy, entry_point, tool, **arguments):
        match entry_point:
            case "http":
                request = post(proxy, f"/tools/{tool}", arguments)
            case "mcp":
                params = {"name": tool, "arguments": arguments}
                message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
                request = post(proxy, "/mcp", message)
            case "chat":
                upstream.script(calls(tool, **arguments))
                request = proxy.ask("Move it.", headers=CHAT, stream=True)
            case "code":
                upstream.script(calls("python", code=f"{tool}(**{arguments})"))
                request = proxy.ask("Move it.", headers=CHAT, stream=True)
        task = asyncio.create_task(request)
        await eventually((bank / "debit").exists)
        return task

    return begin


async def hang_up(proxy, request):
    request.cancel()
    await noticed_hang_up(proxy)


async def outcomes(proxy, tool):
    return [(e["door"], e["outcome"]) for e in await listed(proxy, f"/audit?tool={tool}")]


async def remembered(proxy, upstream):
    """The results that the model sees when the user asks what became of the call."""
    history = [user("Move it."), assistant(""), user("Did that go through?")]
    await proxy.ask(history, headers=CHAT)
    return tool_results(upstream.last)


@pytest.mark.parametrize("tool", ["move", "move_async"])
@pytest.mark.parametrize("entry_point", ["chat", "code", "http", "mcp"])
async def test_it_outlasts_a_hang_up(start, config, begin, bank, entry_point, tool):
    proxy = await start(**config)
    await hang_up(proxy, await begin(proxy, entry_point, tool))
    (bank / "go").touch()
    assert await outcomes(proxy, tool) == [(entry_point, "ok")]
    assert (bank / "credit").exists()


async def test_a_failure_after_a_hang_up_is_recorded_as_one(start, config, begin, bank):
    proxy = await start(**config)
    await hang_up(proxy, await begin(proxy, "chat", "move_async", fail=True))
    (bank / "go").touch()
    assert await outcomes(proxy, "move_async") == [("chat", "error")]


async def test_its_time_limit_still_holds_after_a_hang_up(start, config, begin, bank):
    proxy = await start(**config, limits={"tool_seconds": 1})
    (await begin(proxy, "http", "move_async")).cancel()
    assert await outcomes(proxy, "move_async") == [("http", "unknown")]


async def test_it_outlasts_the_code_that_made_it(start, config, begin, bank, upstream):
    upstream.always = repeats_results
    proxy = await start(**config, overrides={"python": {"timeout": 2}})
    told = (await (await begin(proxy, "code", "move_async"))).text
    assert "Outcome unknown" in told and "it had called: move_async" in told
    (bank / "go").touch()
    assert await outcomes(proxy, "move_async") == [("code", "ok")]


async def test_it_outlasts_a_reload(spawn, config, begin, bank):
    server = await spawn(**config)
    await hang_up(server, await begin(server, "http", "move_async"))
    server.process.send_signal(signal.SIGHUP)
    await eventually(lambda: "waiting_for_calls" in server.log)
    (bank / "go").touch()
    assert await outcomes(server, "move_async") == [("http", "ok")]


@pytest.mark.parametrize(
    ("workers", "tool", "entry_point", "connected", "number"),
    [
        (1, "move", "chat", False, signal.SIGTERM),
        (1, "move_async", "chat", True, signal.SIGTERM),
        (1, "move", "mcp", True, signal.SIGTERM),
        (1, "move_async", "code", True, signal.SIGINT),
        (2, "move", "chat", True, signal.SIGTERM),
        (2, "move_async", "http", False, signal.SIGTERM),
    ],
)
async def test_it_outlasts_a_stop(
    spawn, start, config, begin, bank, upstream, workers, tool, entry_point, connected, number
):
    server = await spawn(**config, workers=workers, limits={"shutdown_seconds": 0.1})
    request = await begin(server, entry_point, tool)
    if not connected:
        await hang_up(server, request)
    server.process.send_signal(number)
    await eventually(lambda: "waiting_for_calls" in server.log)
    (bank / "go").touch()
    assert await server.process.wait() == 0
    assert (bank / "credit").exists()
    await asyncio.gather(request, return_exceptions=True)

    later = await start(**config)
    assert await outcomes(later, tool) == [(entry_point, "ok")]
    if entry_point in ("chat", "code"):
        assert await remembered(later, upstream) == ["Moved."]
