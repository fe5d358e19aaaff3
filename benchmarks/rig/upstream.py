"""A scripted stand-in for llama-server: `python -m benchmarks.rig.upstream PORT`."""

import asyncio
import secrets
import sys
import time
from contextlib import suppress
from typing import Any

import msgspec
import uvloop
from aiohttp import web
from msgspec.json import decode, encode

from benchmarks.rig.script import TOOL_RESULT, Script
from toolhop.json_data import Json

BYTES_PER_TOKEN = 3
UNLIMITED_SLOTS = 100_000
"""For toolhop's config: this server reports four slots, but answers all requests at once."""
HEADERS = {"Keep-Alive": "timeout=5, max=100", "Server": "llama.cpp"}
PROPS = {
    "default_generation_settings": {"n_ctx": 32768},
    "total_slots": 4,
    "model_alias": "mock",
    "modalities": {"vision": False, "audio": False},
    "chat_template": "",
    "chat_template_caps": {"supports_tools": True, "supports_parallel_tool_calls": True},
}
MODELS = {"object": "list", "data": [{"id": "mock", "object": "model", "owned_by": "llamacpp"}]}


class Request(msgspec.Struct):
    messages: list[msgspec.Raw]
    tools: msgspec.Raw = msgspec.Raw(b"[]")
    stream: bool | None = False
    stream_options: Json | None = None


class Completion:
    """One reply, in the shapes that llama-server gives it."""

    def __init__(self, request: Request, size: int) -> None:
        last = decode(request.messages[-1])
        has_result = last["role"] == "tool"
        if has_result and TOOL_RESULT not in _text(last):
            raise web.HTTPBadRequest(text=f"The tool did not run: {_text(last)[:200]}")
        self.script = Script.found_in(_text(decode(request.messages[-3]) if has_result else last))
        self.call = _call(request, self.script) if self.script.tool and not has_result else None
        self.finish = "tool_calls" if self.call else "stop"
        prompt, tokens = size // BYTES_PER_TOKEN, 10 if self.call else self.script.tokens
        self.usage = {
            "completion_tokens": tokens,
            "prompt_tokens": prompt,
            "total_tokens": prompt + tokens,
        }
        self.timings = {
            "cache_n": 0,
            "prompt_n": prompt,
            "predicted_n": tokens,
            "predicted_ms": 1.0,
        }
        self.head = {
            "created": int(time.time()),
            "id": f"chatcmpl-{secrets.token_hex(16)}",
            "model": "mock",
            "system_fingerprint": "b0000-00000000",
        }

    def whole(self) -> bytes:
        said: Json = {"content": "".join(self.script.words())}
        if self.call:
            said = {"content": "", "tool_calls": [self.call]}
        choice = {"finish_reason": self.finish, "index": 0, "message": {"role": "assistant"} | said}
        tail = {"object": "chat.completion", "usage": self.usage, "timings": self.timings}
        return encode({"choices": [choice], **self.head, **tail})

    def deltas(self) -> list[Json]:
        if not self.call:
            return [{"content": word} for word in self.script.words()]
        function = self.call["function"]
        text = function["arguments"]
        parts = [self.call | {"function": function | {"arguments": text[0]}}]
        parts += [{"function": {"arguments": text[i : i + 4]}} for i in range(1, len(text), 4)]
        return [{"tool_calls": [{"index": 0} | part]} for part in parts]

    def chunk(self, delta: Json, finish: str | None = None, **fields: Any) -> bytes:
        return self._event([{"finish_reason": finish, "index": 0, "delta": delta}], **fields)

    def ending(self, with_usage: bool) -> bytes:
        if not with_usage:
            return self.chunk({}, self.finish, timings=self.timings)
        return self.chunk({}, self.finish) + self._event([], usage=self.usage, timings=self.timings)

    def _event(self, choices: list[Json], **fields: Any) -> bytes:
        event = {"choices": choices, **self.head, "object": "chat.completion.chunk", **fields}
        return b"data: %b\n\n" % encode(event)


def _text(message: Json) -> str:
    content = message.get("content") or ""
    return content if isinstance(content, str) else "".join(part["text"] for part in content)


def _call(request: Request, script: Script) -> Json:
    arguments = encode({"case": script.id, "kilobytes": script.result_kb}).decode()
    for tool in decode(request.tools) or ():
        if (name := tool["function"]["name"]).endswith("probe"):
            function = {"name": name, "arguments": arguments}
            return {"id": secrets.token_hex(16), "type": "function", "function": function}
    raise web.HTTPBadRequest(text="No probe tool is on offer.")


class Upstream:
    def __init__(self) -> None:
        self._last = b""

    async def complete(self, http: web.Request) -> web.StreamResponse:
        body = await http.read()
        request = decode(body, type=Request)
        completion = Completion(request, len(body))
        if completion.script.id:
            self._last = body
        if not request.stream:
            return web.Response(
                body=completion.whole(), content_type="application/json", headers=HEADERS
            )
        response = web.StreamResponse(headers=HEADERS | {"Content-Type": "text/event-stream"})
        with suppress(ConnectionError):
            await response.prepare(http)
            await _stream(response, completion, request)
        if http.transport:  # Like llama-server, hang up at once, whatever the headers promised.
            http.transport.close()
        return response

    async def last(self, _: web.Request) -> web.Response:
        """The latest scripted request, as it arrived."""
        return web.Response(body=self._last, content_type="application/json")


async def _stream(response: web.StreamResponse, completion: Completion, request: Request) -> None:
    await response.write(completion.chunk({"role": "assistant", "content": None}))
    start = time.monotonic()
    for index, delta in enumerate(completion.deltas()):
        if completion.script.rate:
            await asyncio.sleep(start + index / completion.script.rate - time.monotonic())
        await response.write(completion.chunk(delta))
    await response.write(
        completion.ending(bool((request.stream_options or {}).get("include_usage")))
    )
    await response.write_eof(b"data: [DONE]\n\n")


async def describe(http: web.Request) -> web.Response:
    return web.json_response(PROPS if http.path == "/props" else MODELS)


async def _embed(http: web.Request) -> web.Response:
    count = len(decode(await http.read())["input"])
    data = [{"index": index, "embedding": [0.125] * 16} for index in range(count)]
    return web.Response(body=encode({"data": data}), content_type="application/json")


async def _take_spans(http: web.Request) -> web.Response:
    await http.read()
    return web.Response()


def main() -> None:
    upstream = Upstream()
    app = web.Application(client_max_size=64 << 20)
    app.router.add_post("/v1/chat/completions", upstream.complete)
    app.router.add_post("/v1/embeddings", _embed)
    app.router.add_post("/collector/v1/traces", _take_spans)
    app.router.add_get("/last", upstream.last)
    app.router.add_get("/{_:props|health|v1/models}", describe)
    serve(app)


def serve(app: web.Application) -> None:
    """Listen on the port that the command line names."""
    web.run_app(
        app,
        host="127.0.0.1",
        port=int(sys.argv[1]),
        access_log=None,
        backlog=2048,
        keepalive_timeout=5,
        handler_cancellation=True,
        loop=uvloop.new_event_loop(),
    )


if __name__ == "__main__":
    main()
