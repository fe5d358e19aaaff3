import asyncio
import json
import random

import pytest
from playwright.async_api import expect

from tests.page.actions import WITH_STORE, ask, button, send, stored, titles
from tests.support.client import eventually
from tests.support.upstream import calls, says

pytestmark = pytest.mark.browser


async def downloaded(page, label):
    async with page.expect_download() as download:
        await button(page, label).click()
    return json.loads((await (await download.value).path()).read_text())


@pytest.fixture(autouse=True)
def _answers(page, upstream):
    upstream.always = says("Fine.")
    page.on("dialog", lambda dialog: dialog.accept())


async def test_a_deleted_chat_stays_deleted(page, visit):
    await visit()
    await ask(page, "Keep")
    await button(page, "New chat").click()
    await ask(page, "Drop")
    await button(page, "Delete this chat").first.press("Enter")
    await stored(page, "Keep")
    await page.reload()
    await expect(titles(page)).to_have_text(["Keep"])


async def test_a_draft_outlasts_a_reload_until_it_is_sent(page, visit):
    await visit()
    box = page.get_by_label("Message")
    await box.fill("Half a\nthought")
    await page.reload()
    await expect(box).to_have_value("Half a\nthought")
    await box.press("Enter")
    await stored(page, "Half a\nthought")
    await page.reload()
    await expect(page.locator(".turn")).to_have_count(1)
    await expect(box).to_have_value("")


async def test_a_chat_has_one_main_heading_whether_empty_or_not(page, visit):
    await visit()
    heading = page.get_by_role("heading", level=1)
    await expect(heading).to_have_text(["Ask, and watch the hops"])
    await ask(page, "First")
    await expect(heading).to_have_text(["First"])
    await button(page, "New chat").click()
    await expect(heading).to_have_text(["Ask, and watch the hops"])


async def test_a_second_tab_keeps_up_with_the_first(page, context, visit):
    proxy = await visit()
    other = await context.new_page()
    await other.goto(proxy.url)
    await other.get_by_label("Message").wait_for()
    await ask(page, "Start")
    await titles(other).click()
    await ask(page, "Here")
    await expect(other.locator(".question")).to_have_text(["Start", "Here"])
    await ask(other, "There")
    await stored(page, "There")
    await button(page, "Delete this chat").click()
    await expect(other.locator(".turn")).to_have_count(0)
    await expect(titles(other)).to_have_count(0)


async def test_two_tabs_that_add_to_one_chat_at_once_lose_nothing(page, context, visit, upstream):
    rest = asyncio.Event()
    upstream.script(says("Fine."), says("Slow", rest))
    await visit(preamble="show")
    await ask(page, "Start")
    await stored(page, "Start")
    other = await context.new_page()
    await other.goto(page.url)
    await expect(other.locator(".turn")).to_have_count(1)
    await send(page, "Here")
    await expect(page.get_by_text("Slow")).to_be_visible()
    await page.get_by_label("Message").fill("A draft")
    await ask(other, "There")
    rest.set()
    await stored(page, "Here", "There")
    for tab in page, other:
        await expect(titles(tab)).to_have_count(2)
    await page.reload()
    await expect(page.locator(".question")).to_have_text(["Start", "Here"])
    await expect(page.get_by_label("Message")).to_have_value("A draft")


async def test_a_tab_that_opens_during_an_answer_waits_for_it(
    page, context, visit, upstream, tmp_path
):
    gate, rest = tmp_path / "gate", asyncio.Event()
    (tmp_path / "slow.py").write_text(
        "import os, time\n"
        "def pay():\n"
        '    "Pay."\n'
        f"    while not os.path.exists({str(gate)!r}): time.sleep(0.01)\n"
    )
    upstream.script(calls("pay"), says(rest, "Paid."))
    await visit(tools=["./slow.py"])
    await send(page, "Pay")
    await expect(page.locator(".step")).to_be_visible()
    has_call = "(await database.values(store))[0]?.turns[0].steps.length"
    await eventually(lambda: page.evaluate(WITH_STORE % has_call))
    other = await context.new_page()
    await other.goto(page.url)
    await expect(other.locator(".ending")).to_contain_text("Another tab is still answering")
    gate.touch()
    await expect(other.locator(".step .status")).to_contain_text("finished")
    rest.set()
    await expect(other.locator(".markdown")).to_have_text("Paid.")
    await stored(page, "Pay")


async def test_an_edit_outlasts_what_another_tab_adds(page, context, visit):
    await visit()
    await ask(page, "Start")
    await stored(page, "Start")
    other = await context.new_page()
    await other.goto(page.url)
    await button(page, "Edit the question").click()
    box = page.get_by_role("textbox", name="Question")
    await box.fill("Half an edit")
    await expect(other.locator(".turn")).to_have_count(1)
    await ask(other, "More")
    await expect(page.locator(".turn")).to_have_count(2)
    await expect(box).to_have_value("Half an edit")


async def test_a_reload_during_an_answer_keeps_what_was_in_sight(page, visit, upstream):
    upstream.script(says("Once upon", asyncio.Event()))
    await visit(preamble="show")
    await send(page, "A story")
    await expect(page.locator(".markdown")).to_have_text("Once upon")
    await page.evaluate(WITH_STORE % "database.keys(store)")  # Waits for the first write.
    await page.reload()
    await expect(page.locator(".markdown")).to_have_text("Once upon")
    await expect(await ask(page, "Go on")).to_contain_text("Fine.")


async def test_full_storage_is_reported_and_the_chat_can_be_rescued(page, context, start, upstream):
    proxy = await start()
    devtools = await context.new_cdp_session(page)
    await devtools.send(
        "Storage.overrideQuotaForOrigin", {"origin": proxy.url, "quotaSize": 50_000}
    )
    long = random.Random(0).randbytes(100_000).hex(" ", 4)
    upstream.script(says(long))
    await page.goto(proxy.url)
    await ask(page)
    await expect(page.locator("#notices")).to_contain_text("storage is full")
    [chat] = await downloaded(page, "Download chats")
    assert chat["turns"][0]["text"] == long
    await button(page, "Delete this chat").click()
    await expect(page.locator("#notices")).to_be_empty()


async def test_unreadable_chats_are_reported_and_spare_the_others(page, visit):
    await visit()
    await ask(page, "Sound")
    await stored(page, "Sound")
    broken = {"id": "b", "thread": "t", "revision": 1, "updated": 1, "turns": [{"text": 1}]}
    records = [["a", "{not a chat"], ["b", broken], ["c", None]]
    await page.evaluate(WITH_STORE % f"database.setMany({json.dumps(records)}, store)")
    await page.reload()
    await expect(page.locator("#notices")).to_contain_text("3 stored chats could not be read")
    await expect(titles(page)).to_have_text(["Sound"])
    assert await downloaded(page, "Download") == records
    await button(page, "Discard").click()
    await expect(page.locator("#notices")).to_be_empty()
    await stored(page, "Sound")


async def test_chat_works_where_the_browser_forbids_storage(page, visit):
    await page.add_init_script("""
      for (const name of ["localStorage", "sessionStorage", "indexedDB"]) {
        Object.defineProperty(window, name, {
          get() { throw new DOMException("Denied.", "SecurityError"); },
        });
      }""")
    await visit()
    await expect(await ask(page)).to_contain_text("Fine.")
    await expect(page.locator("#notices")).to_contain_text("not saved")
