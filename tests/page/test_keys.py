import asyncio

import pytest
from playwright.async_api import expect
from yarl import URL

from tests.page.actions import KEYS, ask, button, go, require_key, sign_in, stored
from tests.support.process import COMMAND
from tests.support.upstream import calls, says

pytestmark = pytest.mark.browser


@pytest.mark.parametrize("key", ["wrong", "ключ"])
async def test_a_refused_key_says_what_to_do(page, visit, key):
    await visit(keys=KEYS)
    await page.get_by_label("Key").fill(key)
    await button(page, "Sign in").click()
    await expect(page.get_by_role("alert")).to_contain_text("ask for a new one")
    await sign_in(page, "alice")


async def test_each_key_sees_only_its_own(page, visit, upstream):
    upstream.script(calls("add", a=1, b=2), says("Three."))
    await visit(keys=KEYS)
    await sign_in(page, "alice")
    await ask(page, "Alice's secret")
    await page.get_by_label("Message").fill("Alice's draft")
    alices_chat = page.url
    await go(page, "Activity")
    await expect(page.get_by_role("row", name="alice")).to_be_visible()
    await button(page, "Sign out").click()

    await sign_in(page, "bob")
    await go(page, "Tools")
    await expect(page.locator("a.row b")).to_have_text(["now"])
    await go(page, "Activity")
    await expect(page.get_by_text("No requests yet")).to_be_visible()
    await page.goto(alices_chat)
    await expect(page.get_by_text("No chats yet")).to_be_visible()
    await expect(page.locator("body")).not_to_contain_text("secret")
    await expect(page.get_by_label("Message")).to_have_value("")
    await button(page, "Sign out").click()

    await sign_in(page, "alice")
    await expect(page.get_by_role("link", name="Alice's secret")).to_be_visible()


@pytest.mark.parametrize("stay", [True, False])
async def test_a_key_outlasts_its_tab_only_when_asked_to(page, context, visit, stay):
    proxy = await visit(keys=KEYS)
    await page.get_by_label("Stay signed in").set_checked(stay)
    await sign_in(page, "alice")
    other = await context.new_page()
    await other.goto(proxy.url)
    await expect(other.get_by_label("Message" if stay else "Key")).to_be_visible()


async def test_the_model_servers_own_key_is_asked_for_and_passed_on(page, visit, upstream):
    require_key(upstream, "upstream-key", "/v1/models")
    upstream.script(says("Welcome."))
    await visit()
    await expect(page.locator("form")).to_contain_text("The model server needs its key")
    await page.get_by_label("Key").fill("upstream-key")
    await button(page, "Sign in").click()
    await expect(await ask(page)).to_contain_text("Welcome.")
    assert upstream.headers[-1]["Authorization"] == "Bearer upstream-key"


async def test_a_later_holder_of_a_name_does_not_get_its_chats(page, spawn, upstream):
    upstream.script(says("Fine."))
    first = await spawn(keys=KEYS)
    await page.goto(first.url)
    await sign_in(page, "alice")
    await ask(page, "Alice's secret")
    await stored(page, "Alice's secret")
    await first.kill()
    await spawn(port=URL(first.url).port, keys={"alice": {"key": "another-0123456789abcdef"}})
    await go(page, "Tools")
    await expect(page.get_by_text("That key was refused")).to_be_visible()
    await page.get_by_label("Key").fill("another-0123456789abcdef")
    await button(page, "Sign in").click()
    await expect(page.locator(".who")).to_have_text("alice")
    await go(page, "Chat")
    await expect(page.get_by_text("No chats yet")).to_be_visible()


async def test_signing_out_ends_the_key_in_every_tab(page, context, visit):
    proxy = await visit(keys=KEYS)
    await page.get_by_label("Stay signed in").check()
    await sign_in(page, "alice")
    other = await context.new_page()
    await other.goto(proxy.url)
    await button(other, "Sign out").click()
    await expect(button(page, "Sign in")).to_be_visible()


@pytest.mark.parametrize("stay", [True, False])
@pytest.mark.parametrize("name", ["alice", "bob"])
async def test_back_does_not_undo_a_sign_out_in_another_tab(page, context, visit, stay, name):
    proxy = await visit(keys=KEYS)
    await page.get_by_label("Stay signed in").set_checked(stay and name == "alice")
    await sign_in(page, "alice")
    await page.goto(f"{proxy.url}/health")
    other = await context.new_page()
    await other.goto(proxy.url)
    if not (stay and name == "alice"):
        await sign_in(other, name)
    await button(other, "Sign out").click()
    await sign_in(other, name)  # This begins a new session, and does not revive the old one.

    await page.go_back()
    await expect(button(page, "Sign in" if name == "alice" else "Sign out")).to_be_visible()


async def test_a_page_that_the_browser_restores_checks_for_a_sign_out(page, context, visit):
    """Chromium keeps no pages for Back under automation, so this one is deafened and woken."""
    await page.add_init_script("window.BroadcastChannel = class { postMessage() {} }")
    proxy = await visit(keys=KEYS)
    await sign_in(page, "alice")
    other = await context.new_page()
    await other.goto(proxy.url)
    await sign_in(other, "alice")
    await button(other, "Sign out").click()
    await expect(button(other, "Sign in")).to_be_visible()

    await page.evaluate("dispatchEvent(new PageTransitionEvent('pageshow', { persisted: true }))")
    await expect(button(page, "Sign in")).to_be_visible()


async def test_after_the_first_key_is_added_the_page_asks_for_toolhops(page, spawn, tmp_path):
    await page.goto((await spawn()).url)
    await expect(page.locator(".light")).to_have_text("Ready")
    command = COMMAND, "keys", "add", "ann", "-c", tmp_path / "toolhop0.yaml"
    added = await asyncio.create_subprocess_exec(*command, stdout=asyncio.subprocess.PIPE)
    secret = (await added.communicate())[0].decode()
    await expect(page.locator("form")).to_contain_text("This toolhop needs a key")
    await page.get_by_label("Key").fill(secret)
    await button(page, "Sign in").click()
    await expect(page.locator(".who")).to_have_text("ann")
