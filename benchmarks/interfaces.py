"""Measures each entry point on inputs that are costly to handle, sized by `RequestSpec.scale`."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial

import msgspec
from msgspec.json import decode, encode

from benchmarks.client import DIALECTS, Client, RequestSpec, answer
from benchmarks.processes import Failure
from benchmarks.rig.script import TOOL_RESULT, Script
from benchmarks.scenarios import Figures, RunningProxy, Scenario
from toolhop.json_data import Json

Send = Callable[[], Awaitable[object]]
Prepare = Callable[[Client, int], Awaitable[Send]]
"""Builds an input of some scale, and returns what sends it and checks the reply."""

SENDS = 3
SETTLE_SECONDS = 0.12  # Enough for toolhop's batched writes to the store.
HEADERS = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
SCRIPT = Script(id="x")


def measuring(prepare: Prepare) -> Scenario:
    async def interface(running: RunningProxy, spec: RequestSpec) -> Figures:
        running = replace(running, seconds=min(running.seconds, SETTLE_SECONDS))
        proxy = replace(running.proxy, url=running.proxy.url.removesuffix("/v1"))
        send = await prepare(proxy, spec.scale)
        await send()
        held = await _longest_wait(proxy, send)
        before = await running.cpu_seconds()
        for _ in range(SENDS):
            await send()
        return {
            "cpu_ms": (await running.cpu_seconds() - before) / SENDS * 1e3,
            "held_ms": held * 1e3,
        }

    return interface


async def _longest_wait(proxy: Client, send: Send) -> float:
    """Return the slowest `/health` during a request: how long that blocks the event loop."""
    work, longest = asyncio.ensure_future(send()), 0.0
    while not work.done():
        start = time.perf_counter()
        await _send(proxy, "/health", None, "ok")
        longest = max(longest, time.perf_counter() - start)
    await work
    return longest


async def _send(proxy: Client, path: str, body: bytes | None, expected: str) -> bytes:
    method, headers = "POST" if body else "GET", {**HEADERS, **proxy.headers}
    async with proxy.session.request(method, proxy.url + path, data=body, headers=headers) as got:
        reply = await got.read()
    if got.status != 200 or expected.encode() not in reply:
        raise Failure(f"HTTP {got.status} from {path} without {expected}: {reply[-300:]!r}")
    return reply


def post(path: str, body: Callable[[int], Json], expected: str) -> Prepare:
    async def prepare(proxy: Client, scale: int) -> Send:
        return partial(_send, proxy, path, encode(body(scale)), expected)

    return prepare


def get(path: str, expected: str) -> Prepare:
    async def prepare(proxy: Client, _: int) -> Send:
        return partial(_send, proxy, path, None, expected)

    return prepare


def asking(name: str, earlier: Callable[[int], list[Json]], tools: int = 0) -> Prepare:
    dialect = DIALECTS[name]

    def body(scale: int) -> Json:
        messages = [*earlier(scale), _user(SCRIPT.question())]
        offered = {"tools": [_tool(number) for number in range(tools * scale)]} if tools else {}
        return {"model": "mock", dialect.messages_field: messages, **dialect.extra, **offered}

    return post(dialect.path, body, "".join(SCRIPT.words()))


def _user(content: object) -> Json:
    return {"role": "user", "content": content}


def _tool(number: int) -> Json:
    fields = {f"field_{n}": {"type": "string", "description": "A field."} for n in range(8)}
    parameters = {"type": "object", "properties": fields}
    return {"type": "function", "function": {"name": f"own_{number}", "parameters": parameters}}


def tiny_messages(scale: int) -> list[Json]:
    return [{"role": ("user", "assistant")[n % 2], "content": f"{n}"} for n in range(1000 * scale)]


def parts(scale: int) -> list[Json]:
    return [_user([{"type": "text", "text": f"{n}"} for n in range(1000 * scale)])]


def images(scale: int) -> list[Json]:
    part = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 10**6}}
    return [_user([part]), {"role": "assistant", "content": "A dot."}] * scale


async def remembered_chat(proxy: Client, scale: int) -> Send:
    path, messages = DIALECTS["chat"].path, []
    for turn in range(20 * scale):
        script = Script(id=f"{time.monotonic_ns()}-{turn}", tool=True)
        messages.append(_user(script.question()))
        reply = await _send(proxy, path, encode({"messages": messages}), script.first_word)
        messages.append({"role": "assistant", "content": answer(reply, DIALECTS["chat"], False)})
    return await asking("chat", lambda _: messages)(proxy, scale)


async def stored_chain(proxy: Client, scale: int) -> Send:
    body: Json = {"input": SCRIPT.question()}
    for _ in range(20 * scale):
        reply = await _send(proxy, "/responses", encode(body), SCRIPT.first_word)
        body["previous_response_id"] = decode(reply)["id"]
    return partial(_send, proxy, "/responses", encode(body), SCRIPT.first_word)


async def large_result(proxy: Client, scale: int) -> Send:
    return partial(
        proxy.ask, RequestSpec(msgspec.structs.replace(SCRIPT, tool=True, result_kb=1000 * scale))
    )


def arguments(scale: int) -> Json:
    return {"case": "A line, of ten words or so, in an argument.\n" * 2300 * scale}


def mcp_call(scale: int) -> Json:
    return mcp("tools/call") | {"params": {"name": "probe", "arguments": arguments(scale)}}


def mcp(method: str) -> Json:
    return {"jsonrpc": "2.0", "id": 1, "method": method}


def texts(scale: int) -> Json:
    return {"model": "mock", "input": [f"Passage {n}. " * 8 for n in range(1000 * scale)]}


async def audit_search(proxy: Client, scale: int) -> Send:
    """Nothing matches, so the whole trail is read. It needs a server of its own."""
    call = partial(_send, proxy, "/tools/probe", b'{"case": "x"}', TOOL_RESULT)
    if not decode(await _send(proxy, "/audit", None, "calls"))["calls"]:
        for _ in range(20 * scale):
            await asyncio.gather(*(call() for _ in range(25)))
    return partial(_send, proxy, "/audit?tool=none", None, "[]")
