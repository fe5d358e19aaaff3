import asyncio

import pytest
from playwright.async_api import expect

from tests.page.actions import ask, button, go, last_turn, said, send, stored
from tests.support.client import eventually
from tests.support.upstream import call, calls, calls_all, says, tool_names, tool_results

pytestmark = pytest.mark.browser


async def test_steps_show_while_they_happen_and_open_to_their_details(page, visit, upstream):
    rest = asyncio.Event()
    upstream.script(
        calls_all(call("add", a=9007199254740993, b=2), reasoning="I should add."),
        says(rest, "Done."),
    )
    await visit()
    await send(page, "Add them")
    thought, step = page.locator(".step.thought"), page.locator(".step.call")
    await expect(step.locator(".status")).to_contain_text("s")
    await step.locator("summary").click()
    await expect(step.locator("pre")).to_contain_text(['"a": 9007199254740993', "9007199254740995"])
    await thought.locator("summary").click()
    await expect(thought.locator(".body")).to_have_text("I should add.")
    await button(page, "Stop").focus()
    rest.set()
    await expect(page.locator(".markdown")).to_have_text("Done.")
    await expect(page.get_by_label("Message")).to_be_focused()
    await expect(step.locator("pre").last).to_be_visible()


async def test_a_call_is_one_step_although_it_is_also_told_as_thinking(page, visit, upstream):
    upstream.script(calls("now"), says("Noon.", reasoning="So."))
    await visit(activity="reasoning")
    await expect((await ask(page)).locator(".step b")).to_have_text(["now", "Thinking"])


async def test_a_follow_up_after_a_reload_has_the_tools_results(page, visit, upstream):
    upstream.script(calls("now"), says("It is **noon**.\r\n"), says("Yes."))
    await visit()
    await ask(page, "Time?")
    await stored(page, "Time?")
    await page.reload()
    await expect(page.locator(".markdown strong")).to_have_text("noon")
    await ask(page, "Sure?")
    assert tool_results(upstream.last) == ["noon"]


async def test_shift_enter_makes_a_new_line(page, visit, upstream):
    upstream.script(says("Hi."))
    await visit()
    await expect(page.get_by_label("Message")).to_be_focused()
    for key in ["Enter", "a", "Shift+Enter", "b", "Enter"]:
        await page.keyboard.press(key)
    await expect(page.locator(".markdown")).to_have_text("Hi.")
    assert said(upstream.last) == ["a\nb"]


async def test_stop_ends_the_models_work_and_keeps_what_came(page, visit, upstream):
    upstream.script(says("Once upon", asyncio.Event()))
    await visit(preamble="show")
    await send(page, "A story")
    await expect(page.locator(".markdown")).to_have_text("Once upon")
    await button(page, "Stop").click()
    await expect(last_turn(page)).to_contain_text("Stopped.")
    await expect(page.locator(".markdown")).to_have_text("Once upon")
    await eventually(lambda: upstream.hang_ups)


@pytest.mark.parametrize(("choice", "ran"), [("Yes, run it", [["add", 1, 2]]), ("No", [])])
async def test_a_button_answers_a_confirmation(page, visit, upstream, runs, choice, ran):
    upstream.script(calls("add", a=1, b=2), says("Noted."))
    await visit(confirm=["add"])
    await ask(page)
    assert runs() == []
    await button(page, choice).click()
    await expect(last_turn(page)).to_contain_text("Noted.")
    await expect(button(page, choice)).to_be_hidden()
    assert runs() == ran


async def test_an_answer_that_breaks_off_says_so(page, visit, upstream):
    upstream.script(says("Half an", broken=True), says("Long", finish="length"))
    await visit(preamble="show")
    turn = await ask(page)
    await expect(turn.locator(".markdown")).to_have_text("Half an")
    await expect(turn.get_by_role("alert")).to_be_visible()
    await expect(await ask(page, "Again")).to_contain_text("cut off at the token limit")


async def test_an_answer_goes_on_while_another_chat_is_open(page, visit, upstream):
    rest = asyncio.Event()
    upstream.script(says(rest, "Slow."), says("Quick."))
    await visit()
    await send(page, "One")
    await eventually(lambda: upstream.requests)
    await button(page, "New chat").click()
    await ask(page, "Two")
    await go(page, "Connect")
    rest.set()
    await go(page, "Chat")
    await expect(page.locator(".markdown")).to_have_text("Quick.")
    await page.get_by_role("link", name="One").click()
    await expect(page.locator(".markdown")).to_have_text("Slow.")


async def test_the_chosen_model_and_tools_are_used_and_remembered(page, visit, upstream):
    upstream.models.append({"id": "other", "object": "model"})
    upstream.always = says("Fine.")
    await visit()
    await page.get_by_label("Model").select_option("other")
    await button(page, "All tools").click()
    await button(page, "None").click()
    await button(page, "Done").click()
    await ask(page, "Without")
    assert tool_names(upstream.last) == []
    await button(page, "No tools").click()
    await page.get_by_role("checkbox", name="echo").check()
    await page.reload()
    await ask(page, "With one")
    assert upstream.last["model"] == "other"
    assert [name for name in tool_names(upstream.last) if "toolhop" not in name] == ["echo"]


async def test_all_but_one_of_a_thousand_tools_can_be_chosen(page, visit, upstream, tmp_path):
    names = [f"look_up_record_{number:04}" for number in range(1000)]
    file = tmp_path / "records.py"
    file.write_text("".join(f'def {name}():\n    "Look it up."\n' for name in names))
    upstream.script(says("Fine."))
    await visit(tools=[str(file)], limits={"tool_tokens": 10**6})
    await button(page, "All tools").click()
    await page.get_by_label("Search tools").fill("0421")
    await button(page, "None").click()
    await button(page, "Done").click()
    await ask(page)
    assert set(names) - set(tool_names(upstream.last)) == {"look_up_record_0421"}


async def test_an_upstream_that_is_down_says_what_to_do_until_it_is_back(page, visit, upstream):
    await upstream.stop()
    await visit()
    await expect(page.locator("#notices")).to_contain_text("Start llama-server")
    await expect(await ask(page, "Anyone?")).to_contain_text("Start llama-server")
    await upstream.start()
    await expect(page.locator("#notices")).to_be_empty()
    upstream.script(says("Back."))
    await expect(await ask(page, "Now?")).to_contain_text("Back.")
    assert said(upstream.last) == ["Anyone?", "", "Now?"]


async def test_the_answers_end_stays_in_sight_when_a_keyboard_opens(page, visit, upstream):
    upstream.script(says("Line.\n\n" * 60 + "The end."))
    await visit()
    await ask(page)
    await page.set_viewport_size({"width": 375, "height": 400})
    await expect(page.get_by_text("The end.")).to_be_in_viewport()


async def test_a_double_click_presses_only_send_or_only_stop(page, visit, upstream):
    upstream.script(says("Once upon", asyncio.Event()))
    await visit(preamble="show")
    box = page.get_by_label("Message")
    await box.fill("A story")
    await button(page, "Send").dblclick(delay=50)
    await expect(page.locator(".markdown")).to_have_text("Once upon")
    await box.fill("A draft")
    await button(page, "Stop").dblclick(delay=50)
    await expect(last_turn(page)).to_contain_text("Stopped.")
    await expect(box).to_have_value("A draft")


async def test_a_calls_code_is_shown_as_code(page, visit, upstream):
    code = 'for n in range(3):\n    print("a")'
    upstream.script(calls("python", code=code, seed=9007199254740993), says("Done."))
    await visit()
    step = (await ask(page)).locator(".step.call")
    await step.locator("summary").click()
    await expect(step.locator(".hljs-keyword")).to_have_text(["for", "in"])
    blocks = await step.locator("pre").all_inner_texts()
    assert blocks[:2] == [code, '{\n  "seed": 9007199254740993\n}']
