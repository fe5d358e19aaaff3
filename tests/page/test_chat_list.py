import json
from pathlib import Path

import pytest
from playwright.async_api import expect

from tests.page.actions import WITH_STORE, ask, button, said, stored, titles
from tests.support.upstream import says, tool_names

pytestmark = pytest.mark.browser

# What Chromium held after use of a release whose turns had no other versions. Never change it.
EARLIER = json.loads(Path(__file__).with_name("chats_format_1.json").read_text())


@pytest.fixture(autouse=True)
def _answers(upstream):
    upstream.models.append({"id": "other", "object": "model"})
    upstream.always = says("Fine.")


async def start_chats(page, *questions):
    for question in questions:
        await button(page, "New chat").click()
        await ask(page, question)


async def test_what_an_earlier_release_stored_opens_whole(page, visit, upstream):
    await visit()
    await expect(page.get_by_text("No chats yet")).to_be_visible()
    assert await page.evaluate(WITH_STORE % "name") == EARLIER["database"]
    await page.evaluate(WITH_STORE % f"database.setMany({json.dumps(EARLIER['chats'])}, store)")
    for area in "localStorage", "sessionStorage":
        await page.evaluate(f"items => void Object.assign({area}, items)", EARLIER[area])
    await page.reload()
    await expect(page.get_by_label("Message")).to_have_value("A draft")
    await expect(titles(page)).to_have_text(["Hi", "Time?"])

    await titles(page).last.click()
    await expect(page.locator(".question")).to_have_text(["Time?", "Fail", "Add", "yes", "Nap"])
    await expect(page.locator(".step b")).to_have_text(["Thinking", "now", "add", "add", "nap"])
    await expect(page.get_by_label("Sources")).to_contain_text("Page A")
    await expect(page.get_by_role("alert")).to_contain_text("Too long.")
    await button(page, "Try again").click()
    await stored(page, "Hi", "Nap")
    assert said(upstream.last)[:3] == ["Time?", "It is **noon**.", "Fail"]
    assert upstream.last["model"] == "other"
    assert set(tool_names(upstream.last)) == {"add", "now", "ticket", "nap", "fail"}

    chat = dict(await page.evaluate(WITH_STORE % "database.entries(store)"))[EARLIER["chats"][0][0]]
    *turns, last = EARLIER["chats"][0][1]["turns"]
    assert chat["turns"][:-1] == turns
    assert chat["turns"][-1]["others"][0][0].items() >= last.items()


async def test_each_chat_has_its_own_draft_and_model(page, visit, upstream):
    await visit()
    box, model = page.get_by_label("Message"), page.get_by_label("Model")
    await ask(page, "First")
    await box.fill("For the first")
    await button(page, "New chat").click()
    await expect(box).to_have_value("")
    await model.select_option("other")
    await ask(page, "Second")
    await box.fill("For the second")
    await stored(page, "First", "Second")
    await page.reload()
    await expect(box).to_have_value("For the second")
    await expect(model).to_have_value("other")
    await titles(page).last.click()
    await expect(box).to_have_value("For the first")
    await ask(page, "More")
    assert upstream.last["model"] == "mock"


async def test_chats_can_be_renamed_and_searched(page, visit, upstream):
    upstream.script(says("Zebras."), says("Horses."))
    await visit()
    await ask(page, "Stripes?")
    await button(page, "Regenerate").click()
    await expect(page.locator(".markdown")).to_have_text("Horses.")
    await start_chats(page, "Other")
    page.once("dialog", lambda dialog: dialog.accept("Wild animals"))
    await titles(page).last.hover()
    await button(page, "Rename this chat").last.click()
    await stored(page, "Stripes?", "Other")
    await page.reload()
    await expect(titles(page)).to_have_text(["Other", "Wild animals"])
    for words, found in [("ZEBRA wild", ["Wild animals"]), ("fine", ["Other"]), ("yak", [])]:
        await page.get_by_label("Search chats").fill(words)
        await expect(titles(page)).to_have_text(found)


async def test_chats_are_listed_by_day(page, visit):
    await visit()
    for day in 1, 9, 10:
        await page.clock.set_fixed_time(f"2026-03-{day:02}T12:00:00")
        await start_chats(page, f"Day {day}")
    await expect(page.locator(".sidebar h2")).to_have_text(["Today", "Yesterday", "Mar 1, 2026"])


async def test_back_visits_each_chat(page, visit):
    await visit()
    await start_chats(page, "One", "Two")
    await button(page, "New chat").click()
    for move, questions in [("back", ["Two"]), ("back", ["One"]), ("forward", ["Two"])]:
        await getattr(page, f"go_{move}")()
        await expect(page.locator(".question")).to_have_text(questions)
    await page.go_forward()
    await expect(page.locator(".welcome")).to_be_visible()


async def test_the_focus_stays_in_the_list_after_a_delete(page, visit):
    page.on("dialog", lambda dialog: dialog.accept())
    await visit()
    await start_chats(page, "One", "Two")
    await button(page, "Delete this chat").first.press("Enter")
    await expect(titles(page)).to_have_text(["One"])
    await expect(button(page, "Delete this chat")).to_be_focused()
    await page.keyboard.press("Enter")
    await expect(button(page, "New chat")).to_be_focused()


@pytest.mark.parametrize("profile", [{"has_touch": True, "is_mobile": True}])
async def test_on_a_phone_enter_starts_a_line_and_the_drawer_closes(page, visit, upstream):
    await page.set_viewport_size({"width": 375, "height": 640})
    await visit()
    await page.get_by_label("Message").press_sequentially("a\nb")
    await button(page, "Send").tap()
    await expect(page.locator(".markdown")).to_have_text("Fine.")
    assert said(upstream.last) == ["a\nb"]
    for choice in titles(page), button(page, "New chat"), button(page, "New chat"), titles(page):
        await button(page, "Chats").tap()
        await choice.tap()
        await expect(page.locator(".sidebar")).to_be_hidden()
