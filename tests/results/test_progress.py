"""What a tool reports while it runs reaches each kind of client."""

import json
import sys
import time
from pathlib import Path

import pytest
from mcp import Client

from tests.support.upstream import calls, says
from toolhop.catalog.progress import SHORTEST_PAUSE_SECONDS

HERE = Path(__file__).parent
REPORTERS = str(HERE / "reporters.py")
EVENTS = {"X-Toolhop-Events": "1"}


async def reports(proxy, upstream, tool, **arguments):
    upstream.script(calls(tool, **arguments), says("Done."))
    answer = await proxy.ask(stream=True, headers=EVENTS)
    events = [chunk["toolhop"] for chunk in answer.chunks if "toolhop" in chunk]
    return [event["text"] for event in events if event["type"] == "tool_progress"]


async def test_progress_arrives_while_the_tool_is_still_running(start, upstream, tmp_path):
    proxy = await start(tools=[REPORTERS])
    for tool in "blocking", "waiting", "outer":
        upstream.script(calls(tool, until=str(tmp_path / tool)), says("Done."))
        events = []
        async with proxy.post_chat(tool, stream=True, headers=EVENTS) as response:
            async for line in response.content:
                if b'"toolhop"' in line:
                    events.append(json.loads(line.removeprefix(b"data: "))["toolhop"])
                if b"Working" in line:
                    (tmp_path / tool).touch()
        _, started, first, last, finished, _ = events
        assert first == {
            "type": "tool_progress",
            "id": started["id"],
            "name": tool,
            "text": "Working",
        }
        assert (last["text"], finished["result"]) == ("Nearly", "done")
    assert "Nearly" not in json.dumps(upstream.requests)


async def test_progress_is_masked_and_bounded_in_size_and_rate(start, upstream):
    proxy = await start(tools=[REPORTERS], settings={"reporters": {"token": "tok-93f1c07a55be"}})
    text = f"With\n\x1btok-93f1c07a55be {'x' * 177}tok-93f1c07a55be{'y' * 5000}"
    first, _ = await reports(proxy, upstream, "waiting", until="/", text=text)
    assert first == f"With [secret] {'x' * 177}[secret]…"
    began = time.monotonic()
    flood = await reports(proxy, upstream, "flood")
    assert flood[-1] == "99999"
    assert len(flood) <= 3 + (time.monotonic() - began) / SHORTEST_PAUSE_SECONDS


async def test_other_clients_get_status_lines_and_thinking_text(start, upstream):
    proxy = await start(tools=[REPORTERS], activity="reasoning")
    upstream.script(calls("waiting", until="/"), says("Done."))
    answer = await proxy.ask(stream=True)
    assert [chunk["event"] for chunk in answer.chunks if "event" in chunk] == [
        {"type": "status", "data": {"description": "Working", "done": False}},
        {"type": "status", "data": {"description": "Nearly", "done": False}},
        {"type": "status", "data": {"description": "waiting finished", "done": True}},
    ]
    assert "\n\n⚙ toolhop: waiting: Working\n\n" in answer.reasoning
    assert answer.text == "Done."


async def test_a_call_that_outlives_its_answer_writes_nothing_into_the_next_reply(
    start, upstream, tmp_path
):
    proxy = await start(tools=[REPORTERS], limits={"answer_seconds": 2})
    upstream.script(calls("endless", until=str(tmp_path / "go")), says("A", 0.6, "B"))
    assert (await proxy.ask("One", stream=True)).error["code"] == "timeout"
    answer = await proxy.ask("Two", stream=True)  # On the same connection.
    (tmp_path / "go").touch()
    assert (answer.text, "status" in answer.raw) == ("AB", False)


async def test_mcp_servers_and_open_webui_tools_report_too(start, upstream):
    server = str(HERE / "steps_server.py")
    servers = {"s": {"command": sys.executable, "args": [server]}}
    proxy = await start(tools=[server, str(HERE / "webui_tools.py")], mcpServers=servers)
    assert await reports(proxy, upstream, "look_up") == ["Searching"]
    assert await reports(proxy, upstream, "steps") == ["Reading (1 of 2)"]
    assert await reports(proxy, upstream, "s_steps") == ["Reading (1 of 2)"]


@pytest.mark.parametrize("mode", ["legacy", "auto"])
async def test_mcp_clients_get_notifications_while_the_tool_runs(start, tmp_path, mode):
    proxy, seen = await start(tools=[REPORTERS]), []

    async def note(progress, total, message):
        seen.append((progress, message))
        (tmp_path / "go").touch()

    async with Client(f"{proxy.url}/mcp", mode=mode) as client:
        arguments = {"until": str(tmp_path / "go")}
        result = await client.call_tool("blocking", arguments, progress_callback=note)
        assert (await client.call_tool("blocking", arguments)).content == result.content
    assert (seen, result.content[0].text) == ([(1, "Working"), (2, "Nearly")], "done")
