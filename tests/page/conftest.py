import shutil

import pytest
from playwright.async_api import async_playwright, expect

expect.set_options(timeout=20_000)


@pytest.fixture
def profile():
    """Options for the browser, which a test can replace by a parameter of this name."""
    return {}


@pytest.fixture
async def context(stack, profile):
    """A fresh browser profile. Its pages must throw no error and ask no other host for anything.

    It takes `stack` so as to close before the servers do, or a script still loading would fail.
    """
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        pytest.skip("needs Chromium on PATH")
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=program)
        context = await browser.new_context(**profile)
        faults = []

        def note_foreign(request):
            if not request.url.startswith(("http://127.0.0.1:", "blob:")):
                faults.append(request.url)

        context.on("weberror", lambda event: faults.append(event.error))
        context.on("request", note_foreign)
        yield context
        await browser.close()
        assert not faults


@pytest.fixture
async def page(context):
    return await context.new_page()


@pytest.fixture
def visit(page, start):
    """Start toolhop with a config, and open its page at a view."""

    async def visit(view="", **config):
        proxy = await start(**config)
        await page.goto(f"{proxy.url}/#/{view}")
        return proxy

    return visit
