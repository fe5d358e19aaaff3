"""With no `upstream` set. The default addresses are replaced by those of this test's servers."""

import asyncio
import subprocess
import sys

import pytest
from aiohttp import web

from tests.support.client import Client
from tests.support.upstream import ScriptedUpstream, says
from toolhop.cli.serve import _describe
from toolhop.config.loading import load_config
from toolhop.process.serving import running

CHECK = """
import runpy, sys, toolhop.config.settings
toolhop.config.settings.DEFAULT_UPSTREAMS = {}
sys.argv[1:] = "check", "--tools", "clock"
runpy.run_module("toolhop", run_name="__main__")
"""


@pytest.fixture
async def servers(stack, monkeypatch):
    """A server at each default address."""
    pair = ScriptedUpstream(always=says("old")), ScriptedUpstream(always=says("new"))
    for server in pair:
        await server.start()
        stack.push_async_callback(server.stop)
    monkeypatch.setattr("toolhop.config.settings.DEFAULT_UPSTREAMS", tuple(s.url for s in pair))
    return pair


@pytest.fixture
def config(servers):
    return load_config(None, {"port": 0, "tools": ["clock"]})


@pytest.fixture
def serve(config, stack):
    """Return a client, and what `toolhop serve` prints."""

    async def serve():
        url, versions = await stack.enter_async_context(running(config))
        await stack.enter_async_context((client := Client(url)).http)
        return client, _describe("", url, versions.current)

    return serve


@pytest.mark.parametrize("up", [0, 1])
async def test_the_server_is_found_at_either_address_and_named(servers, serve, up, tmp_path):
    await servers[1 - up].stop()
    proxy, banner = await serve()
    assert (await proxy.ask()).text == ["old", "new"][up]
    assert f"upstream: {servers[up].url}\n" in banner
    command = [sys.executable, "-c", CHECK.format(tuple(s.url for s in servers))]
    report = await asyncio.to_thread(subprocess.check_output, command, cwd=tmp_path, text=True)
    assert f"upstream {servers[up].url}: mock" in report


async def test_the_older_address_wins_if_both_have_one(serve):
    assert (await (await serve())[0].ask()).text == "old"


async def test_another_program_on_the_port_is_passed_over(servers, serve):
    other, llama = servers
    other.pages = {"/health": {"status": True}, "/v1/models": lambda _: web.Response(text="<html>")}
    llama.pages = {"/health": {"status": "ok"}, "/v1/models": lambda _: web.Response(status=401)}
    assert (await (await serve())[0].ask()).text == "new"
    assert not other.requests


async def test_a_server_may_start_later_and_come_back_at_the_other_address(servers, serve):
    old, new = servers
    await old.stop()
    await new.stop()
    proxy, banner = await serve()
    assert f"none yet at {old.url} or {new.url}" in banner
    assert f"{old.url} or {new.url} cannot be reached" in (await proxy.ask()).error["message"]
    await old.start()
    assert (await proxy.ask()).text == "old"
    await old.stop()
    await new.start()
    assert (await proxy.ask()).text == "new"


async def test_an_address_that_is_set_is_the_only_one(servers, start):
    await servers[0].stop()
    assert (await (await start(upstream=servers[0].url)).ask()).status == 502
