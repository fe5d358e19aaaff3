"""Where a link works, for how long, and what a browser may do with its file."""

import asyncio
import re
import shutil
from urllib.parse import unquote

import pytest

from tests.cli.command import run
from tests.results.conftest import MAKERS
from tests.results.links import fetch, link_from, links_in
from tests.support.client import Client, eventually
from tests.support.dialects import Chat
from tests.support.upstream import calls, says, tool_results
from tests.test_deploy import nginx
from toolhop.cli.demo.servers import free_port
from toolhop.store import open_store

KEYS = {"ann": {"key": "ann-secret-0001"}, "bob": {"key": "bob-secret-0002"}}
ANN, BOB = ({"Authorization": f"Bearer {key['key']}"} for key in KEYS.values())
SCRIPT = "localStorage.ran = 1"


async def status_of(url):
    return (await fetch(url))[0]


async def test_a_link_works_on_any_replica_until_its_keys_memory_is_erased(
    start, upstream, location, tmp_path
):
    one, other = [await start(tools=[MAKERS], store=location, keys=KEYS) for _ in "12"]
    urls = [await link_from(one, upstream, headers=key, times=700_000) for key in (ANN, BOB)]
    anns, bobs = (url.replace(one.url, other.url) for url in urls)
    for _ in "12":
        assert (await fetch(anns))[2] == b"a,b\n" * 700_000
    assert await status_of(anns.replace("toolhop-", "toolhop-0")) == 404
    arguments = "memory", "clear", "--key", "ann"
    assert not (
        await asyncio.to_thread(run, tmp_path, *arguments, TOOLHOP_STORE=location)
    ).returncode
    assert [await status_of(anns), await status_of(bobs)] == [404, 200]


async def test_files_evict_only_their_owners_older_files(start, upstream, location):
    limits = {"memory": {"max_mb": 1}, "files": {"max_mb": 1}}
    proxy = await start(tools=[MAKERS], store=location, keys=KEYS, **limits)
    upstream.script(calls("look"), says("Found it."))
    await (chat := Chat(proxy)).ask("Look", headers=ANN)
    bobs = await link_from(proxy, upstream, headers=BOB)
    anns = [await link_from(proxy, upstream, headers=ANN, times=100_000) for _ in range(4)]
    assert [await status_of(url) for url in (bobs, *anns)] == [200, 404, 404, 200, 200]
    upstream.script(says("Yes."))
    await chat.ask("Sure?", headers=ANN)
    assert tool_results(upstream.last) == ["Found."]


async def test_a_link_expires(start, upstream, capfd):
    url = await link_from(await start(tools=[MAKERS], files={"days": 0.5 / 86400}), upstream)

    async def is_gone():
        return await status_of(url) == 404

    await eventually(is_gone)
    assert url.split("/")[-2] not in "".join(capfd.readouterr())


async def test_a_link_begins_with_the_address_that_a_browser_can_reach(start, proxy, upstream):
    for headers, base in [
        ({"Host": "host.docker.internal:8081"}, "http://localhost:8081"),
        ({"Forwarded": 'proto=https;host="a.example:8443"'}, "https://a.example:8443"),
        (
            {"X-Forwarded-Host": "a.example, inner", "X-Forwarded-Prefix": "/t/"},
            "http://a.example/t",
        ),
        ({"X-Forwarded-Host": "a)[b](c", "X-Forwarded-Prefix": "/a b"}, proxy.url),
    ]:
        assert (await link_from(proxy, upstream, headers=headers)).startswith(f"{base}/files/")
    public = await start(tools=[MAKERS], public_url="https://tools.example/hop/")
    url = await link_from(public, upstream, headers={"X-Forwarded-Host": "a.example"})
    url = url.replace("https://tools.example/hop", public.url)
    assert (await fetch(url, headers={"Host": "tools.example"}))[0] == 200


@pytest.mark.skipif(not shutil.which("nginx"), reason="nginx is not installed")
async def test_a_link_works_behind_nginx_with_a_path_prefix(proxy, upstream, tmp_path):
    address = f"127.0.0.1:{free_port()}"
    site = f"""server {{ listen {address}; location /v1/ {{ rewrite ^ /hop$uri last; }}
        location /hop/ {{ proxy_pass {proxy.url}/;
            proxy_set_header X-Forwarded-Host $http_host;
            proxy_set_header X-Forwarded-Prefix /hop; }} }}"""
    async with nginx(site, tmp_path), (client := Client(f"http://{address}")).http:
        url = await link_from(client, upstream, name="100% {süß} #1?.csv")
        assert url.startswith(f"http://{address}/hop/files/")
        assert (await fetch(url))[2] == b"a,b\n"


async def test_a_name_stays_text_in_markdown_and_in_headers(proxy, upstream):
    name = '../x\\a](b) ![c]*`_\r\nSet-Cookie: "d"\u202e<i>.csv'
    upstream.script(calls("make", name=name, kind="text/csv\r\nA: b"), says("Here."), says("Ok."))
    answer = await (chat := Chat(proxy)).ask("Report")
    [url] = links_in(answer.text)
    assert not set(answer.text.removeprefix("Here.\n\n[").removesuffix(f"]({url})")) & set(
        "[]*`<\n"
    )
    _, headers, _ = await fetch(url)
    assert (headers["Content-Type"], "Set-Cookie" in headers) == ("text/csv", False)
    kept = "a](b) ![c]_`___Set-Cookie_ _d___i_.csv"
    assert unquote(headers["Content-Disposition"]) == f"attachment; filename*=UTF-8''{kept}"
    await chat.ask("Thanks")
    assert upstream.last["messages"][-2]["content"] == "Here."


async def test_a_failing_store_of_files_is_reported_and_chats_go_on(proxy, upstream, tmp_path):
    (tmp_path / "toolhop.db.files").mkdir()
    upstream.script(calls("make"), says("Sorry."))
    assert (await proxy.ask()).text == "Sorry."
    assert "could not be stored" in tool_results(upstream.last)[0]
    variables = {"TOOLHOP_STORE": str(tmp_path / "toolhop.db"), "TOOLHOP_UPSTREAM": upstream.url}
    for command in ["check"], ["memory", "clear"]:
        done = await asyncio.to_thread(run, tmp_path, *command, **variables)
        assert done.returncode == 1 and "toolhop.db.files" in done.stdout + done.stderr


@pytest.mark.browser
async def test_a_file_never_runs_in_a_browser(page, proxy, upstream):
    html = f"<!doctype html><script>{SCRIPT}</script>"
    svg = f'<svg xmlns="http://www.w3.org/2000/svg"><script>{SCRIPT}</script></svg>'
    home = f"{proxy.url}/health"  # Of the same origin as the page, and without its policy.
    for text, name, kind in [
        (html, "a.html", ""),
        (html, "a", ""),
        (html, "a.png", "image/png"),
        (f"GIF89a{html}", "a.html", "image/gif"),
        (html, "a.txt", "text/plain"),
        (svg, "a.svg", ""),
        (svg, "a.xml", "application/xhtml+xml"),
        (SCRIPT, "a.js", "text/javascript"),
    ]:
        url = await link_from(proxy, upstream, text=text, name=name, kind=kind)
        await page.goto(home)
        loaded = await page.evaluate(
            """url => new Promise(done => document.body.append(Object.assign(
                document.createElement("script"),
                {src: url, onload: () => done(true), onerror: () => done(false)})))""",
            url,
        )
        if kind == "image/gif":
            await page.goto(url)
            assert await page.evaluate("origin") == "null"
        else:
            async with page.expect_download():
                await page.evaluate("url => { location = url }", url)
        await page.goto(home)
        assert (loaded, await page.evaluate("localStorage.ran")) == (False, None), name


async def test_a_keys_files_go_when_its_name_passes_to_someone_else(start, upstream, tmp_path):
    async def keys(*arguments):
        return (await asyncio.to_thread(run, tmp_path, "keys", *arguments)).stdout

    secret = re.search(r"\S{30,}", await keys("add", "ann"))[0]
    proxy = await start(tools=[MAKERS], store=str(tmp_path / "toolhop.db"))
    url = await link_from(proxy, upstream, headers={"Authorization": f"Bearer {secret}"})
    await keys("revoke", "ann")
    assert await status_of(url) == 200
    await keys("add", "ann")
    assert await status_of(url) == 404


async def test_expired_files_leave_the_disk_though_none_is_asked_for(tmp_path, monkeypatch):
    monkeypatch.setattr("toolhop.store.sqlite.SWEEP_SECONDS", 0.1)
    earlier, restarted = (open_store(f"{tmp_path}/db", max_bytes=1, file_bytes=999) for _ in "12")
    await earlier.files.put("memory", b"a", b"salaries", owner="", seconds=0.5)
    await earlier.close()
    await restarted.items("keys")
    await eventually(lambda: all(b"salaries" not in f.read_bytes() for f in tmp_path.glob("db*")))
    await restarted.close()
