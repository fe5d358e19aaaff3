"""What tools give the user: progress, files, pictures and sources."""

import struct

import pytest
from playwright.async_api import expect

from tests.page.actions import ask, button, send, stored
from tests.results import makers
from tests.support.upstream import call, calls, calls_all, says, tool_results

pytestmark = pytest.mark.browser

WAITS = '''
import pathlib, time, toolhop

def work(ctx: toolhop.Context):
    """Work until there is a file beside this one."""
    ctx.progress("<b>Half</b> done")
    while not pathlib.Path(__file__).with_name("go").exists():
        time.sleep(0.01)
'''


async def content_of(page, link):
    async with page.expect_download() as download:
        await link.click()
    return (await (await download.value).path()).read_text()


async def test_a_call_shows_its_progress_while_it_runs(page, visit, upstream, tmp_path):
    (tmp_path / "own.py").write_text(WAITS)
    upstream.script(calls("work"), says("Done."))
    await visit(tools=["./own.py"])
    await send(page, "Work")
    await expect(page.locator(".step .glimpse")).to_have_text("<b>Half</b> done")
    (tmp_path / "go").touch()
    await expect(page.locator(".step .glimpse")).to_be_empty()


async def test_files_and_sources_come_with_the_answer(page, visit, upstream):
    made = call("make", name="[a] (1).csv"), call("chart"), call("look")
    upstream.script(calls_all(*made), says("Here."), says("Welcome."))
    await visit(tools=[makers.__file__], public_url="https://elsewhere.example/toolhop")
    await ask(page)
    await stored(page, "Hello")
    await page.reload()
    files = page.get_by_label("Files")
    await expect(page.locator(".markdown")).to_have_text("Here.")
    await expect(files.locator("img")).to_have_js_property("naturalWidth", 1)
    assert await content_of(page, files.get_by_role("link", name="[a] (1).csv")) == "a,b\n"
    await expect(page.get_by_label("Sources").locator("b")).to_have_text(["One", "Two"])

    results = tool_results(upstream.last)
    await ask(page, "Thanks")
    assert tool_results(upstream.last) == results

    await page.route("**/files/**", lambda route: route.fulfill(status=404))
    await page.reload()
    await expect(files).to_contain_text("This picture is no longer available.")


async def test_a_bitmap_is_shown_as_a_picture(page, visit, upstream):
    one_pixel = struct.pack("<2sI4xIIHHHH4x", b"BM", 30, 26, 12, 1, 1, 1, 24).decode()
    upstream.script(calls("make", text=one_pixel, name="dot.bmp"), says("Here."))
    await visit(tools=[makers.__file__])
    await ask(page)
    await expect(page.get_by_label("Files").locator("img")).to_have_js_property("naturalWidth", 1)


async def test_files_stand_above_a_question(page, visit, upstream):
    upstream.script(calls("chart"), calls("send"))
    await visit(tools=[makers.__file__])
    parts = (await ask(page)).locator(".cards, .markdown, .confirmation")
    await expect(parts).to_contain_text([".png", "May I make this call?", "Yes, run it"])
    await expect(page.locator(".markdown a")).to_have_count(0)


@pytest.mark.parametrize("tool", ["make", "look"])
async def test_a_form_shows_files_and_sources(page, visit, tool):
    await visit(f"tools/{tool}", tools=[makers.__file__])
    await button(page, "Run").click()
    if tool == "make":
        assert await content_of(page, page.get_by_role("link", name="report.csv")) == "a,b\n"
    else:
        await expect(page.locator(".outcome pre")).to_have_text("Found.")
        await expect(page.get_by_label("Sources").locator("b")).to_have_text(["One", "Two"])


async def test_a_result_that_only_looks_like_a_file_stays_text(page, visit, tmp_path):
    file = {"name": "a.png", "media_type": "image/png", "size": 1, "url": "x/../health"}
    result = {"result": 1, "files": [file]}
    (tmp_path / "own.py").write_text(f'def listing():\n "List."\n return {result}\n')
    await visit("tools/listing", tools=["./own.py"])
    await button(page, "Run").click()
    await expect(page.locator(".outcome pre")).to_contain_text(file["url"])
    await expect(page.locator(".outcome .cards")).to_have_count(0)
