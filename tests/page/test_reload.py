import pytest
from playwright.async_api import expect

from tests.page.actions import ask, button, go
from tests.support.upstream import says, tool_names

pytestmark = pytest.mark.browser

GREET = 'def greet(name: str%s):\n    "Greet."\n    return "Hello, " + name\n'
WAVE = 'def wave():\n    "Wave."\n'


async def test_a_failed_reload_is_shown_until_it_is_mended(page, spawn, tmp_path):
    (file := tmp_path / "own.py").write_text(GREET % "")
    proxy = await spawn(tools=["./own.py"])
    await page.goto(f"{proxy.url}/#/tools/greet")
    await page.get_by_label("name").fill("Ann")

    file.write_text(GREET % " oops")
    await expect(page.locator(".light")).to_have_text("Reload failed")
    await expect(page.locator("#notices")).to_contain_text("own.py")
    await expect(page.locator(".source .badge")).to_have_text("not reloaded")
    await button(page, "Close").click()
    await expect(page.locator("#notices")).to_be_empty()

    file.write_text(GREET % ", loudly: bool = False" + WAVE)
    await expect(page.locator("a.row b")).to_have_text(["greet", "wave"])
    await expect(page.locator(".light")).to_have_text("Ready")
    await expect(page.get_by_label("loudly")).to_be_visible()
    await expect(page.get_by_label("name")).to_have_value("Ann")


async def test_a_tool_that_is_added_later_is_on(page, spawn, upstream, tmp_path):
    (file := tmp_path / "own.py").write_text(GREET % "" + WAVE)
    upstream.script(says("Fine."))
    await page.goto((await spawn(tools=["./own.py"])).url)
    await button(page, "All tools").click()
    await page.get_by_role("checkbox", name="wave").uncheck()
    await button(page, "Done").click()
    file.write_text(GREET % "" + WAVE + 'def bow():\n    "Bow."\n')
    await go(page, "Tools")
    await expect(page.locator("a.row")).to_have_count(3)
    await go(page, "Chat")
    await ask(page)
    assert set(tool_names(upstream.last)) == {"greet", "bow"}
    await expect(button(page, "2 tools")).to_be_visible()
