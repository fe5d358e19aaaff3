"""What a person does on the page."""

from aiohttp import web
from playwright.async_api import expect

from tests.support.client import eventually

KEYS = {
    "alice": {"key": "alice-0123456789abcdef", "admin": True},
    "bob": {"key": "bob-0123456789abcdef", "tools": ["now"]},
}


WITH_STORE = """async () => {
  const database = await import("./static/any/vendor/idb-keyval/index.js");
  const [{ name }] = await indexedDB.databases();
  const store = database.createStore(name, "chats");
  return %s;
}"""


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def last_turn(page):
    return page.locator(".turn").last


async def send(page, text):
    await page.get_by_label("Message").fill(text)
    await page.get_by_label("Message").press("Enter")


async def ask(page, text="Hello"):
    """Send a question, wait for the end of its answer, and return the turn."""
    await send(page, text)
    await expect(last_turn(page).locator(".question")).to_have_text(text)
    await expect(button(last_turn(page), "Regenerate")).to_be_visible()
    return last_turn(page)


async def go(page, view):
    await page.get_by_role("navigation").get_by_role("link", name=view).click()


async def sign_in(page, name):
    await page.get_by_label("Key").fill(KEYS[name]["key"])
    await page.get_by_label("Key").press("Enter")
    await expect(page.locator(".who")).to_have_text(name)


async def stored(page, *questions):
    """Wait until exactly these chats are stored, each finished and known by its last question."""

    async def are_there():
        chats = await page.evaluate(WITH_STORE % "database.values(store)")
        ends = [chat["turns"][-1] for chat in chats]
        return sorted((end["question"], end["state"]) for end in ends) == [
            (question, "done") for question in sorted(questions)
        ]

    await eventually(are_there)


def titles(page):
    return page.get_by_label("Chats", exact=True).get_by_role("link")


def said(body):
    return [message["content"] for message in body["messages"]]


def require_key(upstream, key, path):
    """Have the model server want a key for its list of models, or for its properties."""

    def page(request):
        if request.headers.get("Authorization") == f"Bearer {key}":
            return {"data": upstream.models}
        return web.json_response({"error": {"message": "Invalid API Key"}}, status=401)

    upstream.pages[path] = page
