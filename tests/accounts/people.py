"""People who chat through one forwarding key, and their browsers."""

import re

import aiohttp

from tests.support.client import user
from tests.support.upstream import calls, repeats_results
from toolhop.cli.demo.servers import free_port

KEY = "the-web-ui-secret"


def team(notes, **config):
    """The settings for a toolhop with `notes` under `login: user`."""
    port = free_port()
    return {
        "port": port,
        "public_url": f"http://127.0.0.1:{port}",
        "tools": [],
        "keys": {"webui": {"key": KEY, "forwards_users": True}},
        "mcpServers": {"notes": {"url": notes.url, "login": "user"}},
    } | config


def link_in(text):
    return re.search(r"http://\S+", text)[0]


async def to_callback(url, account):
    """Sign in at the provider, and return the address that it sends the browser back to."""
    async with aiohttp.ClientSession() as browser:
        form = await browser.get(url)
        assert form.status == 200, await form.text()
        reply = await browser.get(form.url.update_query(account=account), allow_redirects=False)
        return reply.headers["Location"]


async def fetch(url):
    async with aiohttp.request("GET", url) as reply:
        return reply.status, await reply.text()


async def code_from(link, account):
    status, page = await fetch(await to_callback(link, account))
    assert status == 200, page
    return re.search(r"<code[^>]*>(.+?)</code>", page)[1]


class Person:
    def __init__(self, name, proxy, upstream):
        self.name, self.proxy, self.upstream = name, proxy, upstream
        self.headers = {"Authorization": f"Bearer {KEY}", "X-OpenWebUI-User-Id": name}
        self.history = []

    async def says(self, text, *script, **fields):
        """Go on with the chat, with a model that follows `script`. Return the answer's text."""
        self.upstream.script(*script)
        self.history.append(user(text))
        answer = await self.proxy.ask(self.history, headers=self.headers, **fields)
        assert answer.error is None
        self.history.append(answer.message)
        return answer.text

    async def link(self):
        return link_in(await self.says("Read my notes", calls("notes_read_notes")))

    async def signs_in(self, account=None):
        code = await code_from(await self.link(), account or self.name)
        assert "Notes of" in await self.says(code, repeats_results)

    async def request(self, method, path, **body):
        options = {"json": body} if method == "POST" else {}
        async with self.proxy.http.request(method, path, headers=self.headers, **options) as reply:
            return reply.status, await reply.json()

    async def tools(self):
        return [tool["name"] for tool in (await self.request("GET", "/tools"))[1]["tools"]]
