"""Files and sources come from MCP and OpenAPI, and go out by `/mcp`, `/tools` and the command."""

import asyncio
import base64
import json

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from mcp import Client

from tests.cli.command import run
from tests.mcp_in.mock import Mock
from tests.results.conftest import MAKERS
from tests.results.links import fetch, link_from, links_in
from tests.results.makers import PNG
from tests.support.upstream import calls, says, tool_results


async def test_an_mcp_servers_blocks_become_files_and_sources(start, upstream, tmp_path):
    def resource(uri, **fields):
        return {"type": "resource", "resource": {"uri": uri, **fields}}

    content = [
        {"type": "audio", "mimeType": "audio/mpeg", "data": "AAAA"},
        resource("file:///out/Q%203.pdf", mimeType="application/pdf", blob="JVBERg=="),
        resource("notes://today", text="Milk"),
        resource("notes://prompt", text="Be brief") | {"annotations": {"audience": ["assistant"]}},
        {"type": "image", "mimeType": "image/png", "data": base64.b64encode(PNG).decode()},
        {"type": "resource_link", "name": "Wiki", "uri": "https://wiki.example/a"},
    ]
    (mock := Mock(tmp_path)).offer("reply")
    proxy = await start(tools=[], mcpServers={"s": mock.stdio()})
    upstream.script(calls("s_reply", result={"content": content}), says("Here."))
    answer = await proxy.ask()
    files = {url.rpartition("/")[2]: (await fetch(url))[2] for url in links_in(answer.text)}
    assert files == {
        "audio.mp3": bytes(3),
        "Q%203.pdf": b"%PDF",
        "today.txt": b"Milk",
        "s_reply.png": PNG,
    }
    assert [note["url_citation"]["title"] for note in answer.annotations] == ["Wiki"]


async def test_an_openapi_services_download_becomes_a_file(start, upstream, stack):
    replies = {
        "sheet": (
            b"PK\0" * 2_000_000,
            "application/vnd.ms-excel",
            "inline; filename*=UTF-8''%C3%A5.xls",
        ),
        "export": (b"a,b\n", "text/csv", 'attachment; filename="rows.csv"'),
        "plain": (b"{}", "application/json", 'attachment; filename="f.txt"'),
    }
    paths = {f"/{name}": {"get": {"operationId": name}} for name in replies}

    async def serve(request):
        if request.path == "/spec":
            return web.json_response({"openapi": "3.1.0", "paths": paths})
        body, kind, disposition = replies[request.path[1:]]
        return web.Response(
            body=body, content_type=kind, headers={"Content-Disposition": disposition}
        )

    (app := web.Application()).router.add_get("/{name}", serve)
    server = await stack.enter_async_context(TestServer(app))
    proxy = await start(tools=[], openapi={"s": {"spec": str(server.make_url("/spec"))}})
    for name, ending in ("sheet", "/%C3%A5.xls"), ("export", "/rows.csv"):
        url = await link_from(proxy, upstream, f"s_{name}")
        assert url.endswith(ending) and (await fetch(url))[2] == replies[name][0]
    assert tool_results(upstream.last)[0].startswith("a,b\n")
    upstream.script(calls("s_plain"), says("Here."))
    assert (await proxy.ask()).text == "Here."


async def test_the_tools_route_gives_links_and_sources(proxy):
    async with proxy.http.post("/tools/make") as response:
        [file] = (await response.json())["files"]
    assert (await fetch(file.pop("url")))[2] == b"a,b\n"
    assert file == {"name": "report.csv", "media_type": "text/csv", "size": 4}
    async with proxy.http.post("/tools/look") as response:
        reply = await response.json()
    assert (reply["result"], reply["sources"][0]) == (
        "Found.",
        {"url": "https://a.example/one", "title": "One"},
    )


@pytest.mark.parametrize("mode", ["legacy", "auto"])
async def test_mcp_clients_get_resources_audio_and_links(proxy, mode):
    async with Client(f"{proxy.url}/mcp", mode=mode) as client:
        [text] = (await client.call_tool("make")).content
        [blob] = (await client.call_tool("make", {"name": "a.pdf"})).content
        [audio] = (await client.call_tool("make", {"name": "a.mp3"})).content
        _, link, _ = (await client.call_tool("look")).content
    assert (text.resource.text, blob.resource.blob, audio.data) == ("a,b\n", "YSxiCg==", "YSxiCg==")
    assert (await fetch(blob.resource.uri))[2] == b"a,b\n"
    assert (link.type, link.uri, link.name) == ("resource_link", "https://a.example/one", "One")


async def test_a_large_file_reaches_an_mcp_client_as_a_link(proxy):
    async with Client(f"{proxy.url}/mcp") as client:
        [link] = (await client.call_tool("make", {"times": 2_000_000})).content
    assert (await fetch(link.uri))[2] == b"a,b\n" * 2_000_000


async def test_files_that_are_equal_once_cleaned_are_sent_once(proxy):
    async with proxy.http.post("/tools/twins") as response:
        assert [file["name"] for file in (await response.json())["files"]] == ["report.csv"]


async def test_a_long_name_in_any_script_fits_on_a_disk(tmp_path):
    name = json.dumps({"name": "報告" * 200 + ".csv"})
    arguments = "tools", "call", "make", name, "--tools", MAKERS, "--out", "out"
    await asyncio.to_thread(run, tmp_path, *arguments)
    assert [file.suffix for file in (tmp_path / "out").iterdir()] == [".csv"]


async def test_the_command_saves_files_and_overwrites_none(tmp_path):
    (tmp_path / "report.csv").write_text("mine")
    arguments = "tools", "call", "make", "--tools", MAKERS, "--out", "."
    done = await asyncio.to_thread(run, tmp_path, *arguments)
    assert "file: text/csv, 4 bytes, saved as 2-report.csv" in done.stderr
    assert [(tmp_path / name).read_text() for name in ("report.csv", "2-report.csv")] == [
        "mine",
        "a,b\n",
    ]
