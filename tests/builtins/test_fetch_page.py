"""Two loopback servers: one is allowed and plays the web, the other must stay untouched."""

import asyncio
import gzip
import socket

import pytest
from aiohttp import web

from tests.builtins.processes import busy_workers, children, running
from tests.support.client import eventually
from tests.support.upstream import calls, says

PARAGRAPH = "<p>High water comes <b>twice a day</b>, as <a href='/moon'>the moon</a> says: {}.</p>"
REFUSED = "Error: Refused: the address is not public."
# Extracting this takes time that grows with the square of its length.
SLOW_PAGE = {"text": "<html><body><article>" + "<p>a <b>b</b></p>" * 250_000}


def article(paragraphs):
    body = "".join(PARAGRAPH.format(f"number {n}") for n in range(paragraphs))
    return (
        "<html><head><title>Tide\n tables</title><script>track()</script></head><body>"
        f"<nav><a href='/'>Home</a></nav><article><h1>Tides</h1>{body}</article></body></html>"
    )


class Site:
    def __init__(self):
        self.port = 0
        self.requests = []
        self._pages = {}

    def page(self, content_type="text/html", **response):
        return self.route(lambda request: web.Response(content_type=content_type, **response))

    def redirect(self, location):
        return self.page(status=302, headers={"Location": location, "Set-Cookie": "seen=1"})

    def route(self, handler):
        self._pages[path := f"/{len(self._pages)}/{id(self)}"] = handler
        return f"http://127.0.0.1:{self.port}{path}"

    async def handle(self, request):
        self.requests.append(request)
        response = self._pages[request.path](request)
        return await response if asyncio.iscoroutine(response) else response


@pytest.fixture
def open_site(aiohttp_raw_server):
    async def open_site():
        site = Site()
        site.port = (await aiohttp_raw_server(site.handle)).port
        return site

    return open_site


@pytest.fixture
async def site(open_site):
    return await open_site()


@pytest.fixture
async def private(open_site):
    private = await open_site()
    yield private
    assert not private.requests


@pytest.fixture(autouse=True)
def names(monkeypatch):
    """A resolver that knows only the names put here. Each has a list of loopback ports."""
    names = {}

    def resolve(host, port, *_, **__):
        ports = [port] if host == "127.0.0.1" else names.get(host)
        if not ports:
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", ("127.0.0.1", each)) for each in ports]

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    return names


@pytest.fixture
def web_config(site):
    allowed = {"allowed_addresses": [f"127.0.0.1:{site.port}"]}
    return lambda **settings: {"tools": ["web"], "settings": {"web": allowed | settings}}


@pytest.fixture
def fetcher(start, calling, web_config):
    async def fetcher(**settings):
        call = calling(await start(**web_config(**settings)))
        return lambda url, **arguments: call("fetch_page", url=url, **arguments)

    return fetcher


@pytest.fixture
async def fetch(fetcher):
    return await fetcher()


async def test_a_page_becomes_markdown_without_its_furniture(fetch, site):
    url = site.page(text=article(6))
    result = await fetch(url)
    assert result.startswith(f"Tide tables\n{url}\n\n# Tides\n\nHigh water comes **twice a day**")
    assert f"[the moon](http://127.0.0.1:{site.port}/moon) says: number 5." in result
    assert "Home" not in result
    assert "track" not in result


async def test_a_long_page_is_read_and_searched_in_parts_from_one_download(fetcher, site):
    fetch, url = await fetcher(page_characters=1000), site.page(text=article(25))
    assert (await fetch(url)).endswith("[Page 1 of 3. Use page=2 for more.]")
    assert (await fetch(url, page=3)).endswith("number 24.\n\n[Page 3 of 3.]")
    assert "The last is page 3" in await fetch(url, page=4)
    assert "- Page 2: …" in await fetch(url, find="NUMBER  15")
    assert (await fetch(url, find="low water")).endswith("'low water' was not found.")
    assert len(site.requests) == 1


@pytest.mark.parametrize(
    ("response", "text"),
    [
        (
            {"content_type": "application/json", "body": '\ufeff{"a": "<é>"}'.encode()},
            '{"a": "<é>"}',
        ),
        ({"charset": "iso-8859-1", "body": "<p>“5 €”</p>".encode("cp1252")}, "“5 €”"),
        ({"charset": "utf8mb4", "body": "<p>café</p>".encode()}, "café"),
        ({"charset": "koi8-r", "body": "<p>Прилив</p>".encode("koi8-r")}, "Прилив"),
        (
            {"body": '<html><meta charset="cp1251"><p>Привет, мир</p>'.encode("cp1251")},
            "Привет, мир",
        ),
    ],
)
async def test_text_arrives_in_its_own_encoding(fetch, site, response, text):
    url = site.page(**response)
    assert await fetch(url) == f"{url}\n\n{text}"


@pytest.mark.parametrize(
    ("response", "told"),
    [
        ({"status": 404}, "HTTP 404"),
        ({"content_type": "application/pdf", "body": b"%PDF"}, "This is application/pdf"),
        ({"text": "<html><body><script>draw()</script></body></html>"}, "may need JavaScript"),
        ({"body": b"x" * 5_000_001}, "limit of 5 MB"),
        (
            {"body": gzip.compress(bytes(6_000_000)), "headers": {"Content-Encoding": "gzip"}},
            "5 MB",
        ),
        ({"status": 302, "headers": {"Location": "file:///none"}}, "not a web address"),
        ({"status": 302, "headers": {"Location": "?again"}}, "redirected more than 5 times"),
    ],
)
async def test_a_page_that_cannot_be_read_says_why(fetch, site, response, told):
    assert told in await fetch(site.page(**response))


async def test_an_index_keeps_its_links(fetch, site):
    items = "".join(f"<li><a href='/port/{n}'>Port {n}</a></li>" for n in range(30))
    told = await fetch(site.page(text=f"<html><body><ul>{items}</ul></body></html>"))
    assert f"[Port 29](http://127.0.0.1:{site.port}/port/29)" in told


async def test_what_is_no_web_address_says_so(fetch):
    for url in ("file:///none", "ftp://nowhere.test/", "http://", "http://[", ""):
        assert "not a valid http" in await fetch(url)
    assert "No site of that name" in await fetch("nowhere.test/page")


async def test_a_page_that_drips_for_ever_is_given_up(fetcher, site):
    async def drip(request):
        response = web.StreamResponse(headers={"Content-Type": "text/plain"})
        await response.prepare(request)
        while request.transport and not request.transport.is_closing():
            await response.write(b".")
            await asyncio.sleep(0.01)
        return response

    fetch = await fetcher(seconds=0.2)
    assert "did not load within 0.2 seconds" in await fetch(site.route(drip))


async def test_extraction_that_takes_too_long_is_killed(spawn, calling, web_config, site):
    proxy = await spawn(**web_config(seconds=2))
    assert "too complex" in await calling(proxy)("fetch_page", url=site.page(**SLOW_PAGE))
    assert not children(proxy)


async def test_extraction_ends_when_toolhop_is_killed(spawn, upstream, web_config, site):
    proxy = await spawn(**web_config())
    upstream.script(calls("fetch_page", url=site.page(**SLOW_PAGE)))
    async with busy_workers(proxy) as workers:
        await proxy.kill()
    await eventually(lambda: not running(workers))


async def test_by_default_loopback_is_refused(offer, private):
    call = await offer("web")
    assert await call("fetch_page", url=private.page(text="secret")) == REFUSED


async def test_a_private_address_is_refused_however_it_is_reached(fetch, site, private, names):
    names |= {"inside.test": [private.port], "twice.test": [private.port, private.port]}
    url = private.page(text="secret")
    for host in ("127.0.0.1", "[::ffff:127.0.0.1]", "inside.test", "twice.test"):
        assert await fetch(url.replace("127.0.0.1", host)) == REFUSED
        assert await fetch(site.redirect(url.replace("127.0.0.1", host))) == REFUSED


async def test_of_a_names_addresses_only_the_permitted_are_used(fetch, site, private, names):
    names["mixed.test"] = [private.port, site.port]
    url = site.page("text/plain", text="Open").replace("127.0.0.1", "mixed.test")
    assert (await fetch(url)).endswith("Open")


async def test_a_name_that_turns_private_is_refused_then(fetch, site, private, names):
    names["turns.test"] = [site.port]
    url = site.page("text/plain", text="Open").replace("127.0.0.1", "turns.test")
    assert (await fetch(url)).endswith("Open")
    names["turns.test"] = [private.port]
    assert await fetch(f"{url}?again") == REFUSED


async def test_no_proxy_or_cookie_is_used(fetch, site, private, names, monkeypatch):
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{private.port}")
    names["site.test"] = [site.port]
    target = site.page("text/plain", text="Open").replace("127.0.0.1", "site.test")
    assert (await fetch(site.redirect(target).replace("127.0.0.1", "site.test"))).endswith("Open")
    assert "Cookie" not in site.requests[-1].headers


async def test_sources_that_the_answer_names_are_cited(
    start, upstream, web_config, site, services, stream
):
    page, result = site.page(text=article(6)), "https://tides.example/1"
    proxy = await start(**web_config(searxng_url=services.url))
    upstream.script(
        calls("web_search", query="tides"),
        calls("fetch_page", url=site.redirect(page)),
        says(f"See {result} and {page}, but not https://made-up.example/."),
    )
    answer = await proxy.ask(stream=stream)
    cited = [annotation["url_citation"] for annotation in answer.annotations]
    assert [(c["url"], c["title"]) for c in cited] == [
        (result, "Tides & times"),
        (page, "Tide tables"),
    ]
    assert [answer.text[c["start_index"] : c["end_index"]] for c in cited] == [result, page]


async def test_a_page_behind_a_redirect_is_cited_once(start, upstream, web_config, site):
    page = site.page(text=article(6))
    proxy, short = await start(**web_config()), site.redirect(page)
    for text in "High tide is at six.", f"See {short}":
        upstream.script(calls("fetch_page", url=short), calls("fetch_page", url=page), says(text))
        [note] = (await proxy.ask(text)).annotations
        cited = note["url_citation"]
        assert cited["url"] == page
        assert text[cited["start_index"] : cited["end_index"]] == (short if short in text else "")
