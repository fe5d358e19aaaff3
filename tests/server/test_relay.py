"""Relayed endpoints, beyond which paths they are."""

import codecs

from aiohttp import web


async def test_a_body_saved_with_a_byte_order_mark_is_relayed(proxy, upstream):
    upstream.pages["/v1/embeddings"] = lambda request: request.json()
    response = await proxy.http.post("/embeddings", data=codecs.BOM_UTF8 + b'{"input": "a"}')
    assert await response.json() == {"input": "a"}


async def test_a_busy_servers_wait_is_passed_on(proxy, upstream):
    busy = web.json_response({}, status=429, headers={"Retry-After": "7"})
    upstream.pages["/v1/embeddings"] = lambda _: busy
    response = await proxy.http.post("/embeddings", json={"input": "a"})
    assert (response.status, response.headers["Retry-After"]) == (429, "7")
