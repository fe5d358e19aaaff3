"""A person connects and disconnects their own accounts, in the Accounts view or from a chat."""

import pytest
from playwright.async_api import expect

from tests.accounts.notes import serving
from tests.accounts.people import Person, team
from tests.page.actions import KEYS, ask, button, go, sign_in
from tests.support.upstream import calls, repeats_results

pytestmark = pytest.mark.browser


@pytest.fixture
async def notes(stack):
    return await stack.enter_async_context(serving())


async def code_from(context, link):
    async with context.expect_page() as opened:
        await link.click()
    tab = await opened.value
    await tab.get_by_label("Account").fill("alice@notes")
    await button(tab, "Sign in").click()
    await expect(tab.get_by_text("connect your notes account as alice")).to_be_visible()
    return await tab.locator("code").inner_text()


async def test_an_account_is_connected_and_disconnected(visit, page, context, notes):
    await visit(**team(notes, keys={"alice": KEYS["alice"]}))
    await sign_in(page, "alice")
    await go(page, "Accounts")
    card = page.get_by_role("region", name="notes")
    await button(card, "Connect").click()
    code = await code_from(context, card.get_by_role("link", name="Sign in to notes"))
    await card.get_by_label("Code").fill("BCDF-GHJK")
    await button(card, "Finish").click()
    await expect(card.get_by_role("alert")).to_contain_text("wrong or has expired")
    await card.get_by_label("Code").fill(code)
    await button(card, "Finish").click()
    await expect(card.locator(".badge")).to_have_text("connected")
    await expect(card).to_contain_text("Permissions: notes")

    await button(card, "Disconnect").click()
    await expect(card.locator(".badge")).to_have_text("not connected")
    assert not notes.provider.access


async def test_the_chat_shows_a_link_and_takes_the_code(visit, page, context, notes, upstream):
    await visit(**team(notes, keys={"alice": KEYS["alice"]}))
    await sign_in(page, "alice")
    upstream.script(calls("notes_open"), calls("notes_read_notes"), repeats_results)
    turn = await ask(page, "Read my notes")
    await expect(turn.locator(".step .status")).to_have_text("needs a sign-in")
    code = await code_from(context, turn.get_by_role("link"))
    await expect(await ask(page, code)).to_contain_text("Notes of alice@notes: none")


async def test_someone_without_a_key_disconnects_in_the_browser_that_signed_in(
    visit, page, context, notes, upstream
):
    proxy = await visit(**team(notes))
    ann, bob = Person("<ann>", proxy, upstream), Person("bob", proxy, upstream)
    await bob.signs_in()
    await page.goto(await ann.link())
    await page.get_by_label("Account").fill("ann")
    await button(page, "Sign in").click()
    await ann.says(await page.locator("code").inner_text(), repeats_results)

    await page.goto(f"{proxy.url}/#/accounts")
    await page.get_by_role("link", name="No key?").click()
    await expect(page.get_by_role("region")).to_contain_text(["Used in the chats of <ann>"])
    await button(page, "Disconnect").click()
    await expect(page.get_by_role("status")).to_have_text("Disconnected from notes.")
    await expect(page.get_by_role("region")).to_have_count(0)
    assert await ann.tools() == ["notes_open"] != await bob.tools()
