import json

import pytest
from playwright.async_api import expect

from tests.page.actions import button, go
from tests.support.client import eventually

pytestmark = pytest.mark.browser

ORDERS = '''
from typing import Literal

def order(item: str, count: int, size: Literal["S", "L"] = "S", gift: bool = False,
          tags: list[str] | None = None, note: str | None = None) -> dict:
    """Place an order."""
    return dict(locals())
'''
DRAWING = '''
from toolhop import Image, ToolResult

def draw() -> ToolResult:
    """Draw a dot."""
    dot = "R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7"
    return ToolResult("A dot.", (Image("image/gif", dot),))
'''
DEFINITIONS = {
    "a/b": {"enum": ["x", "y"]},
    "alias": {"$ref": "#/$defs/a~1b"},
    "loop": {"$ref": "#/$defs/loop"},
}


def one(schema):
    return {"$defs": DEFINITIONS, "properties": {"value": schema}}


# Each is a schema, the role of its only field, what is entered there, and the arguments.
ODD_SCHEMAS = [
    (one({"$ref": "#/$defs/alias"}), "combobox", "y", {"value": "y"}),
    (one({"allOf": [{"$ref": "#/$defs/a~1b"}]}), "combobox", "x", {"value": "x"}),
    (one({"oneOf": [{"const": 1}, {"const": 2}]}), "combobox", "2", {"value": 2}),
    (one({"type": ["boolean", "null"]}), "combobox", "false", {"value": False}),
    (one({"anyOf": [{"type": "string"}, {"type": "integer"}]}), "textbox", "a", {"value": "a"}),
    (one({"type": ["string", "integer"]}), "textbox", "7", {"value": 7}),
    (one({"$ref": "#/$defs/loop"}), "textbox", "[1]", {"value": [1]}),
    (one(True), "textbox", "plain words", {"value": "plain words"}),
    (one(None), "textbox", "null", {"value": None}),
    (one({"type": {}, "enum": 1, "anyOf": 1, "$ref": 1}), "textbox", "1", {"value": 1}),
    (one({"description": {"style": "position: fixed"}}), "textbox", "", {}),
    ({"allOf": [one({"type": "string"})]}, "textbox", "1", {"value": "1"}),
    ({"required": ["unlisted"]}, "textbox", "1", {"unlisted": 1}),
    ({"additionalProperties": {"type": "string"}}, "textbox", '{"a": "b"}', {"a": "b"}),
]


async def test_a_form_made_from_the_schema_runs_the_tool(page, visit, tmp_path):
    (tmp_path / "orders.py").write_text(ORDERS)
    await visit("tools/order", tools=["./orders.py"])
    await page.get_by_label("item").fill("12")
    await page.get_by_label("count").fill("9007199254740993")
    await page.get_by_label("size").select_option("L")
    await page.get_by_label("gift").select_option("true")
    for tags, complaint in [("[oops", "tags must be JSON"), ("[[]]", "tags")]:
        await page.get_by_label("tags").fill(tags)
        await button(page, "Run").click()
        await expect(page.get_by_role("alert")).to_contain_text(complaint)
    await page.get_by_label("tags").fill('["a"]')
    await button(page, "Run").click()
    result = json.loads(await page.locator(".outcome pre").inner_text())
    given = {"item": "12", "count": 9007199254740993, "size": "L", "gift": True, "tags": ["a"]}
    assert result == given | {"note": None}


async def test_an_odd_schema_gets_a_field_that_can_be_filled(page, proxy):
    catalogue = await (await proxy.http.get("/tools")).json()
    catalogue["tools"] = [
        catalogue["tools"][0] | {"name": f"odd{number}", "parameters": schema}
        for number, (schema, *_) in enumerate(ODD_SCHEMAS)
    ]
    await page.route("**/tools", lambda route: route.fulfill(json=catalogue))
    await page.route("**/tools/odd*", lambda route: route.fulfill(body=route.request.post_data))
    await page.goto(f"{proxy.url}/#/tools")
    for number, (schema, role, entered, arguments) in enumerate(ODD_SCHEMAS):
        await page.get_by_text(f"odd{number}", exact=True).click()
        await expect(page.get_by_role("heading", level=1)).to_have_text(f"odd{number}")
        field = page.locator("form").get_by_role(role)
        await (field.select_option(label=entered) if role == "combobox" else field.fill(entered))
        await button(page, "Run").click()
        assert json.loads(await page.locator(".outcome pre").inner_text()) == arguments, schema
        await expect(page.locator("form [style]")).to_have_count(0)


async def test_a_tools_image_is_shown_as_one(page, visit, tmp_path):
    (tmp_path / "drawing.py").write_text(DRAWING)
    await visit("tools/draw", tools=["./drawing.py"])
    await button(page, "Run").click()
    await expect(page.locator(".outcome pre")).to_have_text("A dot.")
    await expect(page.locator(".outcome img")).to_have_js_property("naturalWidth", 1)


async def test_a_form_keeps_its_arguments_and_its_running_call(page, visit, runs):
    await visit("tools/nap")
    await page.get_by_label("seconds").fill(".5")
    await button(page, "Run").click()
    await page.get_by_text("echo", exact=True).click()
    await go(page, "Connect")
    await eventually(lambda: ["nap", "ended"] in runs())
    await go(page, "Tools")
    await page.get_by_text("nap", exact=True).click()
    await expect(page.get_by_label("seconds")).to_have_value(".5")
    await expect(page.locator(".outcome pre")).to_have_text("rested")


async def test_numbers_are_read_as_people_write_them(page, visit):
    await page.route("**/tools/nap", lambda route: route.fulfill(body=route.request.post_data))
    await visit("tools/nap")
    for typed, sent in {"-.5": "-0.5", "+5.": "5", "007": "7", "0": "0", ".1e3": "0.1e3"}.items():
        await page.get_by_label("seconds").fill(typed)
        await button(page, "Run").click()
        await expect(page.locator(".outcome pre")).to_have_text(f'{{ "seconds": {sent} }}')


async def test_a_blank_required_text_does_not_run(page, visit, runs):
    await visit("tools/echo")
    await button(page, "Run").click()
    await expect(page.locator("textarea:invalid")).to_be_focused()
    await page.keyboard.type('""')
    await button(page, "Run").click()
    await expect(page.locator(".outcome .code")).to_be_visible()
    assert runs() == [["echo", ""]]
