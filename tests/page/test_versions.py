"""Asking again: edits, regenerated answers, and answers that broke off."""

import asyncio

import pytest
from playwright.async_api import expect

from tests.page.actions import ask, button, last_turn, said, send, stored
from tests.support.client import eventually
from tests.support.upstream import calls, fails, says, tool_results

pytestmark = pytest.mark.browser


@pytest.mark.parametrize("ending", ["stopped", "broken", "refused", "reloaded"])
async def test_a_regenerate_that_does_not_finish_keeps_the_answer(page, visit, upstream, ending):
    failures = {"broken": says("Half", broken=True), "refused": fails(400, "Too long.")}
    upstream.script(says("Whole."), failures.get(ending, says("Half", asyncio.Event())))
    await visit(preamble="show")
    await ask(page)
    await button(page, "Regenerate").click()
    if ending not in failures:
        await expect(page.locator(".markdown")).to_have_text("Half")
        await (page.reload() if ending == "reloaded" else button(page, "Stop").click())
    await button(page, "Show the earlier answer").click()
    await expect(page.locator(".markdown")).to_have_text("Whole.")
    await stored(page, "Hello")
    await page.reload()
    await expect(page.locator(".markdown")).to_have_text("Whole.")
    await expect(page.locator(".versions")).to_have_text("1 / 2")


async def test_an_edited_question_keeps_all_that_followed_the_old_one(page, visit, upstream):
    upstream.script(calls("ticket"), *map(says, ["A.", "B.", "B again.", "C.", "D."]))
    await visit()
    await ask(page, "One")
    await ask(page, "Two")
    await button(page, "Regenerate").click()
    answers = page.locator(".markdown")
    await expect(answers).to_have_text(["A.", "B again."])
    results = tool_results(upstream.last)

    await button(page, "Edit the question").first.click()
    box = page.get_by_role("textbox", name="Question")
    await expect(box).to_have_value("One")
    await box.fill("Uno")
    await box.press("Enter")
    await expect(answers).to_have_text(["C."])
    assert said(upstream.last) == ["Uno"]

    await stored(page, "Uno")
    await page.reload()
    await button(page, "Previous version").click()
    await expect(answers).to_have_text(["A.", "B again."])
    await expect(button(page, "Next version").first).to_be_focused()
    await button(page, "Previous version").last.click()
    await expect(answers).to_have_text(["A.", "B."])
    await ask(page, "Three")
    assert said(upstream.last)[-4:] == ["A.", "Two", "B.", "Three"]
    assert tool_results(upstream.last) == results != []


async def test_an_edit_can_be_called_off(page, visit, upstream):
    upstream.script(says("Hi."))
    await visit()
    await ask(page)
    await button(page, "Edit the question").click()
    await page.keyboard.type("Never mind")
    await page.keyboard.press("Escape")
    await expect(page.locator(".question")).to_have_text("Hello")
    await expect(button(page, "Edit the question")).to_be_focused()


async def test_try_again_goes_on_from_the_calls_that_ran(page, visit, upstream, runs):
    upstream.script(fails(400, "Busy."), calls("add", a=1, b=2), fails(400, "No."), says("Three."))
    await visit()
    await ask(page)
    await button(page, "Try again").click()
    await expect(page.get_by_role("alert")).to_contain_text("No.")
    await expect(page.locator(".versions")).to_have_count(0)  # The first try had nothing to keep.
    await button(page, "Try again").click()
    await expect(page.locator(".markdown")).to_have_text("Three.")
    step = page.locator(".step.call")
    await expect(step).to_contain_text("from the earlier try")
    await step.locator("summary").click()
    await expect(step.locator("pre").last).to_have_text("3")
    assert runs() == [["add", 1, 2]]


async def test_each_call_around_a_yes_is_shown_once(page, visit, upstream, runs):
    upstream.script(calls("now"), calls("add", a=1, b=2), says("Three."), says("Still three."))
    await visit(confirm=["add"])
    await ask(page)
    await ask(page, "yes")
    await button(last_turn(page), "Regenerate").click()
    await expect(last_turn(page).locator(".versions")).to_have_text("2 / 2")
    await expect(page.locator(".step b")).to_have_text(["now", "add", "add"])
    assert runs() == [["now"], ["add", 1, 2]]


async def test_a_double_click_confirms_only_one_call(page, visit, upstream, runs):
    upstream.script(calls("add", a=1, b=2), calls("add", a=3, b=4), says("Left it."))
    await visit(confirm=["add"])
    await ask(page)
    await button(page, "Yes, run it").click()
    await expect(last_turn(page).locator(".markdown")).to_contain_text('"a": 3')
    await button(last_turn(page), "Yes, run it").dispatch_event("click", {"detail": 2})
    await button(last_turn(page), "No").click()
    await expect(page.locator(".question")).to_have_text(["Hello", "yes", "no"])
    assert runs() == [["add", 1, 2]]


@pytest.mark.parametrize("reload", [False, True])
async def test_a_call_that_ends_after_stop_says_so(page, visit, upstream, tmp_path, reload):
    gate = tmp_path / "gate"
    (tmp_path / "slow.py").write_text(
        "import os, time\n"
        "def pay():\n"
        '    "Pay."\n'
        f"    open({str(gate)!r}, 'w').close()\n"
        f"    while os.path.exists({str(gate)!r}): time.sleep(0.01)\n"
    )
    upstream.script(calls("pay"))
    await visit(tools=["./slow.py"])
    await send(page, "Pay")
    status = page.locator(".step .status")
    await expect(status).to_have_text("running")
    await eventually(gate.exists)
    await (page.reload() if reload else button(page, "Stop").click())
    await expect(status).to_have_text("not known to have ended")
    gate.unlink()
    await expect(status).to_contain_text("finished")
