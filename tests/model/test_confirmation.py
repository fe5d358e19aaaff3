"""After a confirmed call whose answer was stopped, the real model knows that the call ran."""

import re
from pathlib import Path

import pytest
from playwright.async_api import expect

from tests.model.asking import sdk
from tests.page.actions import button, last_turn, send
from tests.page.conftest import context, page, profile  # noqa: F401
from tests.support.client import assistant, eventually, user

pytestmark = [pytest.mark.model, pytest.mark.timeout(600)]

REQUEST = "Send the invoice to Acme."


@pytest.fixture
async def proxy(start, llama, tmp_path):
    return await start(
        upstream=llama,
        tools=[str(Path(__file__).with_name("biller.py"))],
        settings={"biller": {"runs": str(tmp_path / "runs.jsonl")}},
        confirm=["send_invoice"],
    )


def says_that_it_was_sent(answer):
    """Either the model says so, or it repeats the call and toolhop quotes the first result."""
    return "sent" in answer and not re.search(r"\bnot\b|n't", answer)


async def test_through_the_sdk_with_a_sliding_window(proxy, runs):
    history = []
    async with sdk(proxy) as client:

        def create(text, **fields):
            history.append(user(text))
            chat = {"X-Toolhop-Chat": "7"}
            return client.chat.completions.create(
                model="granite", messages=history[-3:], extra_headers=chat, **fields
            )

        for text in "Hello!", REQUEST:
            reply = await create(text)
            history.append(assistant(reply.choices[0].message.content))
        async with await create("Yes, go ahead", stream=True):
            await eventually(runs)
        reply = await create("Was it sent?")
    assert says_that_it_was_sent(reply.choices[0].message.content)
    assert runs() == [["Acme"]]


@pytest.mark.browser
async def test_in_the_web_page(proxy, page, runs):  # noqa: F811
    await page.goto(proxy.url)
    await send(page, REQUEST)
    await expect(last_turn(page)).to_contain_text("send_invoice", timeout=200_000)
    await expect(button(page, "Stop")).to_be_hidden()
    await send(page, "yes")
    await eventually(runs)
    await button(page, "Stop").click()
    await send(page, "Was it sent?")
    await expect(last_turn(page).locator(".question")).to_have_text("Was it sent?")
    await expect(button(last_turn(page), "Regenerate")).to_be_visible(timeout=200_000)
    assert says_that_it_was_sent(await last_turn(page).locator(".markdown").inner_text())
    assert runs() == [["Acme"]]
