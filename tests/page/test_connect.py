"""The lines in the Connect view are run as they stand, by the clients that they are for."""

import asyncio
import json
import os
import shutil
import signal
import sys

import aiohttp
import pytest
from playwright.async_api import expect

from tests.clients.agents import ClaudeCode
from tests.page.actions import KEYS, button, go, require_key, sign_in
from tests.support.node import node_modules
from tests.support.process import COMMAND
from tests.support.upstream import calls, says, tool_results
from toolhop.cli.demo.servers import free_port

pytestmark = pytest.mark.browser

PROGRAMS = {
    "curl": ["sh", "-c"],
    "OpenAI for Python": [sys.executable, "-c"],
    "OpenAI for Node.js": ["node", "--input-type=module", "-e"],
    "Anthropic": [sys.executable, "-c"],
}


async def lines_for(page, title):
    return await page.locator("section", has_text=title).locator("pre").inner_text()


@pytest.mark.parametrize("whose", ["toolhop's", "the model server's"])
async def test_the_lines_work_as_they_are(page, visit, upstream, tmp_path, whose):
    async def output_of(*command):
        env = {name: os.environ[name] for name in ("PATH", "XDG_STATE_HOME")}
        run = await asyncio.create_subprocess_exec(
            *command, env=env | {"TOOLHOP_KEY": key}, cwd=tmp_path, stdout=asyncio.subprocess.PIPE
        )
        return (await run.communicate())[0].decode()

    (tmp_path / "node_modules").symlink_to(node_modules("openai@7.83.0"))
    upstream.models = [{"id": 'it\'s a "$model"', "object": "model"}]
    upstream.always = says("Noon in Tokyo.")
    key = KEYS["alice"]["key"]
    if whose == "toolhop's":
        await visit("connect", keys=KEYS)
        await sign_in(page, "alice")
    else:
        require_key(upstream, key, "/props")  # Older llama-servers list their models to anyone.
        await visit("connect")
        await page.get_by_label("Key").fill("wrong")
        await button(page, "Sign in").click()
        await expect(page.get_by_role("alert")).to_contain_text("refused")
        await page.get_by_label("Key").fill(key)
        await button(page, "Sign in").click()
        await expect(button(page, "Sign out")).to_be_visible()
        await go(page, "Connect")

    for title, program in PROGRAMS.items():
        assert "Noon in Tokyo." in await output_of(*program, await lines_for(page, title)), title
        assert upstream.last["model"] == upstream.models[0]["id"]
        assert whose == "toolhop's" or upstream.headers[-1]["Authorization"] == f"Bearer {key}"
    assert key not in await page.content()

    [server] = json.loads(await lines_for(page, "MCP clients"))["mcpServers"].values()
    config = tmp_path / "client.yaml"
    config.write_text(
        json.dumps({"mcpServers": {"hop": server}, "upstream": upstream.url, "tools": []})
    )
    assert "noon" in await output_of(COMMAND, "tools", "call", "hop_now", "-c", config)


@pytest.mark.clients
async def test_claude_code_takes_the_mcp_block(page, visit, start, upstream, tmp_path):
    await visit("connect", keys=KEYS)
    await sign_in(page, "alice")
    options = "--mcp-config", await lines_for(page, "MCP clients"), "--allowedTools", "mcp__toolhop"
    claude = ClaudeCode(tmp_path / "claude", (await start(tools=[])).url, *options)
    claude.env["TOOLHOP_KEY"] = KEYS["alice"]["key"]
    upstream.props = {"default_generation_settings": {"n_ctx": 10**6}}
    loads = calls("ToolSearch", query="select:mcp__toolhop__now")  # It holds MCP tools back.
    upstream.script(loads, calls("mcp__toolhop__now"), says("It is noon."))
    assert (await claude.ask("What time is it?")).answer == "It is noon."
    assert tool_results(upstream.last)[-1].startswith("noon")


@pytest.mark.clients
@pytest.mark.skipif(not shutil.which("open-webui"), reason="needs Open WebUI on PATH")
@pytest.mark.timeout(600)
async def test_open_webui_starts_with_its_lines(page, visit, upstream, stack, tmp_path):
    await visit("connect", keys=KEYS)
    await sign_in(page, "alice")
    port = free_port()
    own = {"HOME": str(tmp_path), "DATA_DIR": str(tmp_path), "TOOLHOP_KEY": KEYS["alice"]["key"]}
    alone = {"OFFLINE_MODE": "true", "ENABLE_OLLAMA_API": "false", "WEBUI_AUTH": "false"}
    program = await asyncio.create_subprocess_shell(
        f"{await lines_for(page, 'Open WebUI')} --host 127.0.0.1 --port {port}",
        env={"PATH": os.environ["PATH"], **own, **alone},
        cwd=tmp_path,
        start_new_session=True,
    )
    stack.push_async_callback(program.wait)
    stack.callback(os.killpg, program.pid, signal.SIGKILL)

    async with aiohttp.ClientSession(f"http://127.0.0.1:{port}") as http:
        while True:
            try:
                session = await http.post(
                    "/api/v1/auths/signin", json={"email": "", "password": ""}
                )
                break
            except aiohttp.ClientConnectorError:
                assert program.returncode is None
                await asyncio.sleep(0.5)
        http.headers["Authorization"] = f"Bearer {(await session.json())['token']}"
        upstream.script(calls("now"), says("Noon in Tokyo."))
        question = {"model": "mock", "messages": [{"role": "user", "content": "Time?"}]}
        reply = await (await http.post("/api/chat/completions", json=question)).text()
    assert "Noon in Tokyo." in reply
