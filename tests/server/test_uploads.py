"""No connection, upload or key can take what other callers need."""

import asyncio
import gzip
import json

import pytest
from yarl import URL

from tests.support.client import eventually, user
from tests.support.upstream import says
from tests.team.people import ANN, BOB, TEAM, keys, named, status
from toolhop.config.settings import Limits
from toolhop.errors import ApiError
from toolhop.process import serving
from toolhop.server import body_memory, connections, upload
from toolhop.server.allowance import Allowance

EVE = {"Authorization": "Bearer eve-secret"}
SMALL_MEMORY = {"request_mb": 1, "bodies_mb": 1.5}
LARGE = "word " * 190_000
HEALTH = b"GET /health HTTP/1.1\r\nHost: localhost\r\n\r\n"


def head(length, key="bob"):
    lines = "POST /chat/completions HTTP/1.1", "Host: localhost", f"Content-Length: {length}"
    return "\r\n".join([*lines, f"Authorization: Bearer {key}-secret", "", ""]).encode()


@pytest.fixture
def connect(stack):
    async def connect(proxy, data=b""):
        reader, writer = await asyncio.open_connection("127.0.0.1", URL(proxy.url).port)
        stack.callback(writer.close)
        writer.write(data)
        return reader, writer

    return connect


async def dribble(writer):
    while not writer.is_closing():
        writer.write(b" ")
        await asyncio.sleep(0.02)


async def rest_of(reader):
    """Return all that comes until the server closes the connection."""
    try:
        return await asyncio.wait_for(reader.read(), 20)
    except ConnectionError:
        return b""


async def status_of(reader):
    return int((await asyncio.wait_for(reader.readline(), 20)).split()[1])


async def in_progress(proxy, count):
    async def has_count():
        async with proxy.http.get("/metrics", headers=ANN) as response:
            return f"\ntoolhop_requests_in_progress {count + 1}.0" in await response.text()

    await eventually(has_count)


@pytest.mark.parametrize("before", [b"", HEALTH])
async def test_a_connection_without_a_whole_request_is_closed(start, connect, monkeypatch, before):
    monkeypatch.setattr(connections, "SILENT_SECONDS", 0.3)
    monkeypatch.setattr(connections, "IDLE_SECONDS", 0.5 if before else 600)
    proxy = await start()
    silent, _ = await connect(proxy, before)
    slow, writer = await connect(proxy, before + b"GET /health HTTP/1.1\r\nX-Slow: a")
    dribbling = asyncio.create_task(dribble(writer))
    assert (await rest_of(silent)).count(b"200 OK") == bool(before)
    assert (await rest_of(slow)).count(b"200 OK") <= bool(before)
    dribbling.cancel()


async def test_a_pooled_connection_outlasts_silent_ones(start, connect, monkeypatch):
    monkeypatch.setattr(serving, "_most_connections", lambda _: 8)
    monkeypatch.setattr(connections, "SILENT_SECONDS", 0.5)
    proxy = await start()
    pooled, writer = await connect(proxy, HEALTH)
    await pooled.readuntil(b"}")
    for silent in [(await connect(proxy))[0] for _ in range(30)]:
        assert await rest_of(silent) == b""
    writer.write(HEALTH)
    assert b"200 OK" in await pooled.readuntil(b"}")


async def test_a_slow_answer_is_no_silence(start, upstream, monkeypatch):
    monkeypatch.setattr(connections, "SILENT_SECONDS", 0.5)
    proxy = await start()
    upstream.always = says(go := asyncio.Event(), "Hi.")
    asyncio.get_running_loop().call_later(1, go.set)
    assert (await proxy.ask()).text == "Hi."


async def test_silent_connections_make_way_for_new_ones(start, upstream, connect, monkeypatch):
    monkeypatch.setattr(serving, "_most_connections", lambda _: 8)
    monkeypatch.setattr(connections, "SILENT_SECONDS", 600)
    proxy = await start()
    upstream.always = says(go := asyncio.Event(), "Hi.")
    running = asyncio.create_task(proxy.ask())
    await eventually(lambda: upstream.requests)
    readers = [(await connect(proxy))[0] for _ in range(30)]
    assert await rest_of(readers[0]) == b""
    go.set()
    assert [(await answer).text for answer in (running, proxy.ask())] == ["Hi."] * 2


async def test_an_upload_that_stalls_or_dribbles_gets_a_408(start, connect, monkeypatch):
    monkeypatch.setattr(upload, "STALL_SECONDS", 0.3)
    proxy = await start()
    stalled, _ = await connect(proxy, head(100_000) + b"{")
    slow, writer = await connect(proxy, head(100_000) + b"{")
    dribbling = asyncio.create_task(dribble(writer))
    assert [await status_of(stalled), await status_of(slow)] == [408, 408]
    dribbling.cancel()


async def test_an_upload_ends_at_the_time_for_an_answer(start, connect):
    proxy = await start(limits={"answer_seconds": 0.2})
    reader, _ = await connect(proxy, head(100) + b"{")
    assert await status_of(reader) == 408
    assert b"limits.answer_seconds" in await reader.readuntil(b"}}")


async def test_an_upload_takes_its_time_from_the_answer(start, upstream, connect):
    proxy = await start(limits={"answer_seconds": 2})
    upstream.always = says(go := asyncio.Event(), "Hi.")
    body = json.dumps({"messages": [user("Hello")]}).encode()
    reader, writer = await connect(proxy, head(len(body)))
    await in_progress(proxy, 1)
    asyncio.get_running_loop().call_later(2.5, go.set)  # In time, if the clock started anew.
    await asyncio.sleep(1)
    writer.write(body)
    assert await status_of(reader) in (504, 408)


@pytest.mark.parametrize("config", [{}, {"keys": keys()}], ids=["open", "keys"])
async def test_a_stalled_upload_gives_up_its_place(start, upstream, connect, config):
    proxy = await start(limits={"requests": 3}, **config)
    upstream.always, readers = says("Hi."), []
    for count in 1, 2, 3:
        readers.append((await connect(proxy, head(100, "ann") + b"{"))[0])
        await in_progress(proxy, count)
    assert (await proxy.ask(headers=ANN)).text == "Hi."
    assert await status_of(readers[0]) == 408


@pytest.mark.parametrize(
    ("one", "other", "told"),
    [(BOB, ANN, "This key has its share"), (named("eve"), named("max"), "You have your share")],
    ids=["keys", "people"],
)
async def test_one_caller_cannot_take_every_place(start, upstream, one, other, told):
    proxy = await start(limits={"requests": 16}, keys=TEAM)
    upstream.always = says(go := asyncio.Event(), "Hi.")
    held = [asyncio.create_task(proxy.ask(headers=one)) for _ in range(15)]
    await in_progress(proxy, 15)
    refused = await proxy.ask(headers=one)
    assert (refused.status, refused.error["code"]) == (503, "overloaded")
    assert told in refused.error["message"]
    assert await status(proxy, "/me", other) == 200
    go.set()
    assert {(await answer).text for answer in held} == {"Hi."}


async def test_large_bodies_wait_for_room_and_keys_take_turns(start, upstream):
    proxy = await start(limits=SMALL_MEMORY, keys=keys() | {"eve": {"key": "eve-secret"}})
    upstream.always, asked = says(go := asyncio.Event(), "Hi."), []
    for name, headers in ("b", BOB), ("b", BOB), ("a", ANN):
        asked.append(asyncio.create_task(proxy.ask(name + LARGE, headers=headers)))
        await in_progress(proxy, len(asked))
        await eventually(lambda: upstream.requests)
    asked.append(asyncio.create_task(proxy.ask("m" + LARGE[:200_000], headers=EVE)))
    await eventually(lambda: len(upstream.requests) == 2)
    go.set()
    assert {(await answer).text for answer in asked} == {"Hi."}
    assert [sent["messages"][0]["content"][0] for sent in upstream.requests] == [*"bmab"]


@pytest.mark.parametrize("chunked", [None, True])
async def test_a_batch_of_long_chinese_chats_is_served_in_turn(start, upstream, chunked):
    proxy = await start(limits=SMALL_MEMORY)
    upstream.always = says(go := asyncio.Event(), "Hi.")

    async def post(length):
        body = json.dumps({"messages": [user("中文" * length)]}, ensure_ascii=False)
        async with proxy.http.post("/chat/completions", data=body, chunked=chunked) as response:
            return response.status

    batch = asyncio.gather(*(post(20_000 + 5000 * number) for number in range(12)))
    await in_progress(proxy, 12)
    go.set()
    assert await batch == [200] * 12


def test_those_who_hold_nothing_are_forgotten():
    places = Allowance(0)
    for amount in 1, -1:
        places.add("ann", amount)
    assert vars(places) == vars(Allowance(0))


async def test_a_wait_for_room_ends_in_a_503():
    memory, limits = body_memory.BodyMemory(), Limits(**SMALL_MEMORY)
    await memory.wait_for("ann", 1 << 20, limits, 0)
    with pytest.raises(ApiError, match="no room"):
        await memory.wait_for("bob", 1 << 20, limits, 0.01)


@pytest.mark.parametrize("how", ["whole", "chunked", "compressed"])
@pytest.mark.parametrize("path", ["/responses", "/embeddings", "/mcp"])
async def test_a_body_that_finds_no_room_is_refused(start, upstream, monkeypatch, how, path):
    monkeypatch.setattr(body_memory, "MOST_WAITING", 0)
    proxy = await start(limits=SMALL_MEMORY)
    upstream.always = says(go := asyncio.Event(), "Hi.")
    first = asyncio.create_task(proxy.ask(LARGE))
    await eventually(lambda: upstream.requests)
    body, headers = json.dumps({"input": LARGE}).encode(), {}
    if how == "compressed":
        body, headers = gzip.compress(body, 1), {"Content-Encoding": "gzip"}
    chunked = how == "chunked" or None
    async with proxy.http.post(path, data=body, headers=headers, chunked=chunked) as response:
        assert response.status == 503
        assert "limits.bodies_mb" in await response.text()
    go.set()
    assert (await first).text == "Hi."


async def test_of_several_huge_bodies_of_unstated_length_one_is_served(
    start, upstream, monkeypatch
):
    monkeypatch.setattr(upload, "UNSTATED_STEPS", (100_000, 400_000))
    proxy = await start(limits=SMALL_MEMORY)
    upstream.always = says("Hi.")

    async def post():
        body = {"messages": [user(LARGE)]}
        async with proxy.http.post("/chat/completions", json=body, compress="gzip") as response:
            return response.status

    assert {200} <= {*await asyncio.gather(post(), post(), post())} <= {200, 503}


async def test_a_stored_conversation_counts_as_part_of_the_body(start, upstream):
    proxy = await start(limits=SMALL_MEMORY)
    upstream.script(says("Hi."), says(go := asyncio.Event(), "Hi."))
    async with proxy.http.post("/responses", json={"input": LARGE}) as response:
        follow_up = {"input": "Go on", "previous_response_id": (await response.json())["id"]}
    first = asyncio.create_task(status(proxy, "/responses", body=follow_up))
    await eventually(lambda: len(upstream.requests) == 2)
    assert await status(proxy, "/responses", body=follow_up) == 503
    go.set()
    assert await first == 200


async def test_room_comes_back_however_a_request_ends(start, upstream, connect):
    proxy = await start(limits=SMALL_MEMORY)
    upstream.always, writers = says("Hi."), []
    for count in 1, 2:  # The first has the room, and the second waits for it.
        writers.append((await connect(proxy, head(1_000_000) + b" " * 70_000))[1])
        await in_progress(proxy, count)
    for writer in writers:
        writer.close()
    assert await status(proxy, "/chat/completions", body={"messages": LARGE}) == 400
    assert [(await proxy.ask(LARGE)).text for _ in range(2)] == ["Hi."] * 2
