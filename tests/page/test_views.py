import pytest
from aiohttp import web
from playwright.async_api import expect

from tests.accounts.notes import serving
from tests.accounts.people import team
from tests.page.actions import KEYS, ask, button, go
from tests.support.upstream import calls, says

pytestmark = pytest.mark.browser


async def test_the_catalogue_shows_health_and_cost_and_can_be_searched(page, visit, tmp_path):
    await visit("tools", mcpServers={"wiki": {"command": str(tmp_path / "absent")}})
    await expect(page.locator(".source", has_text="wiki")).to_contain_text("down")
    await expect(page.locator(".catalogue .problem")).to_contain_text("absent")
    await expect(page.locator(".source", has_text="kit")).to_contain_text("tokens")
    await page.get_by_label("Search tools").fill("NUMBERS two")
    await expect(page.locator("a.row:visible b")).to_have_text(["add"])
    await page.get_by_label("Search tools").fill("zebra")
    await expect(page.get_by_text("No tool matches.")).to_be_visible()


async def test_an_empty_catalogue_says_what_to_do(page, visit):
    await visit("tools", tools=[])
    await expect(page.locator("main")).to_contain_text("toolhop.yaml")


async def test_the_page_works_under_a_reverse_proxys_path(page, proxy, upstream, aiohttp_server):
    async def forward(request):
        path = request.path_qs.removeprefix("/team/ai")
        sent = {"data": await request.read(), "headers": request.headers}
        async with proxy.http.request(request.method, path, **sent) as reply:
            body = await reply.read()
        return web.Response(status=reply.status, body=body, content_type=reply.content_type)

    app = web.Application()
    app.router.add_route("*", "/team/ai/{rest:.*}", forward)
    root = (await aiohttp_server(app)).make_url("/team/ai/")
    upstream.script(says("Through."))
    await page.goto(str(root))
    await expect(await ask(page)).to_contain_text("Through.")
    await go(page, "Connect")
    await expect(page.locator("pre").first).to_have_text(f"{root}v1")


async def test_no_view_is_wider_than_a_phone(page, visit, upstream):
    wide = "w" * 300
    upstream.models = [{"id": wide, "object": "model"}]
    upstream.script(calls("echo", text=wide), says(f"{wide}\n\n|{wide}|\n|-|\n\n```\n{wide}\n```"))
    await page.set_viewport_size({"width": 340, "height": 640})
    await visit()
    await ask(page, wide)
    parts = {"Chat": ".transcript", "Tools": ".scroller", "Activity": ".sheet", "Connect": ".sheet"}
    for view, part in parts.items():
        await go(page, view)
        await expect(page).to_have_title(f"{view} · toolhop")
        await page.wait_for_load_state("networkidle")
        for element in page.locator("html"), page.locator(part):
            assert await element.evaluate("e => e.scrollWidth - e.clientWidth") == 0, view


async def test_the_theme_follows_the_system_until_it_is_switched(page, visit):
    await page.emulate_media(color_scheme="dark")
    await visit()
    await expect(page.locator("body")).to_have_css("background-color", "rgb(19, 23, 20)")
    await button(page, "Switch between light and dark").click()
    await page.reload()
    await expect(page.locator("body")).to_have_css("background-color", "rgb(250, 248, 243)")


async def test_the_start_loads_exactly_the_scripts_that_the_page_announces(page, visit):
    loaded = set()
    page.on(
        "request", lambda request: request.resource_type == "script" and loaded.add(request.url)
    )
    await page.route("**/me", lambda route: route.abort())  # Ends the start before any view.
    await visit()
    await expect(page.get_by_text("Cannot reach toolhop")).to_be_visible()
    announced = page.locator("script, link[rel=modulepreload]")
    assert loaded == set(await announced.evaluate_all("all => all.map(e => e.src ?? e.href)"))


async def test_the_start_fetches_each_script_at_once_and_no_other(page, visit):
    # Timers are held, since the code for answers is fetched after the start, on one.
    await page.add_init_script("window.setTimeout = () => {}")
    scripts = set()
    page.on("request", lambda sent: sent.resource_type == "script" and scripts.add(sent.url))
    await visit()
    await expect(page.locator(".light")).to_have_text("Ready")
    named = page.locator("script, link[rel=modulepreload]")
    assert scripts == set(await named.evaluate_all("all => all.map(e => e.src ?? e.href)"))


async def test_the_bar_fits_any_width(page, visit, stack):
    notes = await stack.enter_async_context(serving())  # For the Accounts tab.
    await visit(**team(notes, keys={"a-name-that-goes-on-and-on": KEYS["alice"]}))
    await page.get_by_label("Key").fill(KEYS["alice"]["key"])
    await button(page, "Sign in").click()
    for width in 320, 759, 760, 1099, 1100:
        await page.set_viewport_size({"width": width, "height": 600})
        for control in button(page, "Sign out"), page.locator("#tabs a").last:
            await expect(control).to_be_in_viewport(ratio=1)
