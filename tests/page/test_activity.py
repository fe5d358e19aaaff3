"""The Activity view."""

import asyncio
import json
import re
import time

import msgspec
import pytest
from playwright.async_api import expect

from tests.page.actions import KEYS, button, go, sign_in
from tests.support.client import Client
from tests.support.upstream import call, calls, calls_all, fails, repeats_results, says
from tests.traces.reading import id_of, in_terminal, trace_of
from toolhop.evaluation.cases import read_cases
from toolhop.store import open_store
from toolhop.store.base import Line
from toolhop.telemetry.traces.trace import Trace

pytestmark = pytest.mark.browser

CASE = "Add this to your cases for toolhop eval"
BOB = {"Authorization": f"Bearer {KEYS['bob']['key']}"}
ALICE = {"Authorization": f"Bearer {KEYS['alice']['key']}"}
MARKUP = "<img src=x onerror=alert(1)>"


def block(page, label):
    return page.locator(".trace .code", has=page.get_by_text(label, exact=True)).locator("pre")


def badges(page):
    return page.locator(".request > summary .badge")


async def test_it_shows_a_request_as_a_timeline(page, visit, upstream):
    upstream.script(calls("add", a=1, b=2), says("Three."), fails(400, "Too long."))
    proxy = await visit("connect")
    await proxy.ask()
    await proxy.ask("Again")
    await go(page, "Activity")
    await expect(badges(page)).to_have_text(["400", "ok"])
    await expect(page.locator(".chart", has_text="Errors")).to_contain_text("50.0% of requests")
    await page.locator(".request > summary").last.click()
    steps = page.locator(".timeline li")
    await expect(steps).to_contain_text(["Model round 1", "add", "Model round 2"])
    await expect(steps.first).to_contain_text("100 tokens in (0% cached), 10 out")


async def test_it_pages_back_to_older_requests(page, visit, upstream):
    upstream.always = says("Fine.")
    proxy = await visit("connect")
    await asyncio.gather(*(proxy.ask(f"Question {number}") for number in range(60)))
    await go(page, "Activity")
    await page.route("**/activity?*before*", lambda route: route.abort(), times=1)
    await button(page, "Show older").click()
    await expect(page.get_by_role("alert")).to_contain_text("Cannot reach toolhop")
    await button(page, "Show older").click()
    await expect(page.locator(".request")).to_have_count(60)
    await expect(button(page, "Show older")).to_be_hidden()


async def test_the_owners_link_shows_an_sdk_clients_arguments_results_and_errors(
    page, context, write_config, stack, upstream
):
    link = await stack.enter_async_context(in_terminal("serve", "-c", write_config()))
    proxy = Client(link.split("/#")[0])
    await stack.enter_async_context(proxy.http)
    both = call("echo", text=MARKUP), call("fail", message="Disk full", on_purpose=True)
    upstream.script(calls_all(*both), says("Sorry."))
    answer = await proxy.ask(headers={"Authorization": "Bearer unused"})
    await page.goto(f"{proxy.url}/#/activity/{id_of(answer)}")
    await expect(page.locator(".trace")).to_contain_text("the link that toolhop serve printed")
    assert "Disk full" not in await page.content()

    await page.goto(link)
    await expect(page).to_have_url(f"{proxy.url}/#/activity")
    await expect(page.locator(".trace")).to_have_count(0)
    await page.reload()
    await page.locator(".request > summary").click()
    await expect(block(page, "Result")).to_have_text(MARKUP)
    await expect(block(page, "Error")).to_contain_text("Disk full")
    await expect(block(page, "Arguments").filter(has_text=MARKUP)).to_have_count(1)
    await page.get_by_text("tools offered").click()
    await expect(page.locator(".trace")).to_contain_text("(all tools fit)")

    stranger = await context.browser.new_page()
    await stranger.goto(link)
    await expect(stranger.get_by_role("alert")).to_contain_text("This link has been used")


async def test_a_row_is_green_only_if_its_calls_succeeded(page, visit, upstream):
    upstream.script(calls("now"), says("Noon."), calls("add", a=1, b=2), says("I cannot."))
    proxy = await visit("activity", keys=KEYS)
    await proxy.ask(headers=BOB)
    await proxy.ask("Add", headers=BOB)  # Bob may not use that tool.
    await sign_in(page, "bob")
    await expect(badges(page)).to_have_text([re.compile("refused|invalid"), "ok"])
    await expect(page.locator(".request > summary .good")).to_have_count(1)


async def test_requests_are_found_by_id_person_tool_and_outcome(page, visit, upstream):
    failing = calls("fail", message="No", on_purpose=True)
    upstream.script(calls("add", a=1, b=2), says("3"), failing, says("No."), says("Hi."))
    proxy = await visit("connect")
    ann, bob, _ = [await proxy.ask(user=name) for name in ("ann", "bob", "cat")]
    await go(page, "Activity")
    who = page.locator(".request .what .glimpse")
    for text, expected in [
        (id_of(ann), ["ann · add"]),
        (json.loads(bob.raw)["id"], ["bob · fail"]),
        ("cat", ["cat"]),
        ("add", ["ann · add"]),
        ("nobody", []),
        ("", ["cat", "bob · fail", "ann · add"]),
    ]:
        await page.get_by_label("Find requests").fill(text)
        await expect(who).to_have_text(expected)
    await page.get_by_label("Outcome").select_option("error")
    await expect(who).to_have_text(["bob · fail"])


async def test_refresh_leaves_a_row_open_however_many_requests_came_since(page, visit, upstream):
    upstream.always = says("Fine.")
    proxy = await visit("connect")
    first = await proxy.ask()
    await go(page, "Activity")
    await page.locator(".request > summary").click()
    await page.get_by_label("What was asked").fill("A draft")
    await asyncio.gather(*(proxy.ask(f"Question {number}") for number in range(55)))
    await button(page, "Refresh").click()
    await expect(page.locator(".request")).to_have_count(56)
    await expect(page.locator(".request[open]")).to_contain_text(id_of(first))
    await expect(page.get_by_label("What was asked")).to_have_value("A draft")


async def test_latency_covers_the_whole_period(page, visit, tmp_path):
    await visit("connect")
    now, store = time.time(), open_store(str(tmp_path / "toolhop.db"), max_bytes=1 << 24)
    ages_and_seconds = [(1200, 9), (900, 8), (600, 7), (300, 2), (0, 1)]
    traces = [Trace(f"{age:016x}", now - age, seconds=s) for age, s in ages_and_seconds]
    await store.append("requests", [Line(t.at, "", msgspec.json.encode(t)) for t in traces])
    await store.close()
    await go(page, "Activity")
    await expect(page.locator(".chart", has_text="Latency")).to_contain_text("7.0 smedian · p95 9")


async def test_a_click_turns_a_full_trace_into_a_case(page, visit, upstream, tmp_path):
    upstream.script(calls("add", a=1, b=2), repeats_results)
    proxy = await visit("activity", keys=KEYS, traces="full")
    await trace_of(proxy, await proxy.ask(MARKUP, headers=ALICE), ALICE)
    await sign_in(page, "alice")
    await page.locator(".request > summary").click()
    await expect(block(page, "Answer")).to_have_text("3")
    await page.get_by_text("Prompt and reply").first.click()
    await expect(block(page, "user")).to_have_text(MARKUP)
    await button(page, "Make a test case").click()
    (file := tmp_path / "cases.yaml").write_text(await block(page, CASE).text_content())
    (case,) = read_cases(file)
    assert (case.ask, case.calls[0].arguments) == ((MARKUP,), {"a": 1, "b": 2})


async def test_any_other_trace_asks_for_the_question(page, visit, upstream):
    upstream.script(says("Hi."))
    proxy = await visit("connect")
    await page.goto(f"{proxy.url}/#/activity/{id_of(await proxy.ask())}")
    await page.get_by_label("What was asked").fill("Tea & cake?")
    await button(page, "Make a test case").click()
    await expect(block(page, CASE)).to_contain_text('- ask: "Tea & cake?"')


async def test_a_replay_links_to_the_request_that_did_the_work(page, visit, upstream):
    upstream.script(calls("add", a=1, b=2), says("Three."))
    proxy = await visit("connect")
    first, again = [await proxy.ask(headers={"Idempotency-Key": "one"}) for _ in "12"]
    await page.goto(f"{proxy.url}/#/activity/{id_of(again)}")
    await page.get_by_role("link", name=id_of(first)).click()
    await expect(page.locator(".timeline li")).to_contain_text(["round 1", "add", "round 2"])
