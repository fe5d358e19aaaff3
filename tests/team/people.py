"""Keys for tests, and short ways to use them."""

from prometheus_client.parser import text_string_to_metric_families

from tests.support.client import eventually

ANN = {"Authorization": "Bearer ann-secret"}
BOB = {"Authorization": "Bearer bob-secret"}
WEBUI = {"Authorization": "Bearer webui-secret"}
TEAM = {
    "ann": {"key": "ann-secret", "admin": True},
    "bob": {"key": "bob-secret"},
    "webui": {"key": "webui-secret", "forwards_users": True, "admin": True},
}
DOORS = [
    "/v1/chat/completions",
    "/v1/responses",
    "/v1/messages",
    "/v1/embeddings",
    "/mcp",
    "/tools/now",
]


def keys(**terms):
    """Ann is an admin. Bob has the given terms."""
    return {"ann": {"key": "ann-secret", "admin": True}, "bob": {"key": "bob-secret", **terms}}


async def get(proxy, path, headers=None):
    async with proxy.http.get(path, headers=headers) as response:
        assert response.status == 200, await response.text()
        is_json = response.content_type == "application/json"
        return await (response.json() if is_json else response.text())


async def status(proxy, path, headers=None, body=None):
    method = "GET" if body is None else "POST"
    async with proxy.http.request(method, path, headers=headers, json=body) as response:
        await response.read()
        return response.status


async def listed(proxy, path, headers=None):
    """Wait until `/audit` or `/activity` lists anything, and return that."""

    async def look():
        (entries,) = (await get(proxy, path, headers)).values()
        return entries

    return await eventually(look)


async def metric(proxy, name, headers=None, **labels):
    families = text_string_to_metric_families(await get(proxy, "/metrics", headers))
    samples = (sample for family in families for sample in family.samples)
    return sum(s.value for s in samples if s.name == name and labels.items() <= s.labels.items())


async def noticed_hang_up(proxy, headers=None):
    await eventually(lambda: metric(proxy, "toolhop_requests_total", headers, status="499"))


def named(person):
    """What Open WebUI sends on behalf of a person."""
    return WEBUI | {"X-OpenWebUI-User-Id": person}


async def tools_of(proxy, headers):
    return {tool["name"] for tool in (await get(proxy, "/tools", headers))["tools"]}


async def refusal(proxy, headers):
    """Return the status and the message with which a request is refused."""
    async with proxy.http.get("/me", headers=headers) as response:
        return response.status, (await response.json())["error"]["message"]
