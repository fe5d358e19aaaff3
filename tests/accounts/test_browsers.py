"""The browser that made a sign-in can see and end it, and no other."""

import re

import aiohttp
import pytest

from tests.accounts.people import Person, team, to_callback
from tests.support.upstream import repeats_results


@pytest.fixture
async def browser():
    async with aiohttp.ClientSession(cookie_jar=aiohttp.CookieJar(unsafe=True)) as session:
        yield session


async def code_in(browser, link):
    page = await (await browser.get(await to_callback(link, "someone"))).text()
    return re.search(r"<code[^>]*>(.+?)</code>", page)[1]


async def actions(browser, proxy):
    page = await (await browser.get(f"{proxy.url}/sign-in/accounts")).text()
    return [f"{proxy.url}/sign-in/{each}" for each in re.findall(r'action="(.+?)"', page)]


async def test_opening_anothers_link_gives_no_hold_on_their_account(ann, proxy, browser):
    await code_in(browser, await ann.link())
    await ann.signs_in()
    assert await actions(browser, proxy) == []


async def test_disconnecting_takes_the_cookie_and_the_form(ann, proxy, browser):
    await ann.says(await code_in(browser, await ann.link()), repeats_results)
    [action] = await actions(browser, proxy)
    await proxy.http.post(action.removeprefix(proxy.url))
    await browser.post(f"{proxy.url}/sign-in/accounts?disconnect=guess")
    assert "notes_read_notes" in await ann.tools()

    await browser.post(action)
    assert await ann.tools() == ["notes_open"]
    await ann.signs_in()  # In another browser
    await browser.post(action)
    assert await actions(browser, proxy) == [] and "notes_read_notes" in await ann.tools()


async def test_a_page_under_origins_cannot_read_the_list(notes, start):
    proxy = await start(**team(notes, origins=["http://ui.test"]))
    reply = await proxy.http.get("/sign-in/accounts", headers={"Origin": "http://ui.test"})
    assert reply.status == 200 and "Access-Control-Allow-Origin" not in reply.headers


async def test_the_cookie_follows_the_public_url(notes, start, upstream, browser):
    public = "https://tools.test/hop"
    proxy = await start(**team(notes, public_url=public))
    _, made = await Person("ann", proxy, upstream).request("POST", "/accounts/notes/link")
    callback = await to_callback(made["link"].replace(public, proxy.url), "ann")
    [cookie] = (await browser.get(callback.replace(public, proxy.url))).cookies.values()
    assert (cookie["path"], cookie["secure"], cookie["httponly"]) == ("/hop/sign-in", True, True)
