"""The Usage view."""

import pytest
from playwright.async_api import expect

from tests.page.actions import KEYS, button, go, sign_in

pytestmark = pytest.mark.browser

WEBUI = {"webui": {"key": "webui-0123456789abcdef", "forwards_users": True}}


async def use_tools(proxy):
    for name, person in ("bob", {}), ("webui", {"X-User-Id": "7", "X-Toolhop-User-Name": "<b>Cy"}):
        headers = {"Authorization": f"Bearer {name}-0123456789abcdef", **person}
        (await proxy.http.post("/tools/now", json={}, headers=headers)).close()


async def test_an_admin_groups_everyones_usage_and_saves_it(page, visit):
    await page.set_viewport_size({"width": 340, "height": 640})
    await use_tools(await visit(keys=KEYS | WEBUI))
    await sign_in(page, "alice")
    await go(page, "Usage")
    await expect(page.locator("tbody td:first-child")).to_have_text(["bob", "<b>Cy webui"])
    for element in page.locator("html"), page.locator(".sheet"):
        assert await element.evaluate("e => e.scrollWidth - e.clientWidth") == 0

    await page.get_by_label("Group by").select_option("Tool")
    await expect(page.locator("tbody td")).to_contain_text(["now", "2", "0"])
    async with page.expect_download() as saved:
        await button(page, "CSV").click()
    assert '"now","0","0","0","0","2","0"' in (await (await saved.value).path()).read_text()

    await page.get_by_label("Last day").fill("2020-01-31")
    await expect(page.get_by_text("Nothing in this period")).to_be_visible()


async def test_others_see_only_their_own(page, visit):
    await use_tools(await visit("usage", keys=KEYS | WEBUI))
    await sign_in(page, "bob")
    await expect(page.locator("tfoot td")).to_have_text(["Total", "1", "0", "0", "1", "0"])
