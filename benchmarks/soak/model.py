"""The scripted model: `python -m benchmarks.soak.model PORT`. It keeps no state."""

import asyncio
import secrets
from contextlib import suppress

from aiohttp import web
from msgspec.json import decode, encode

from benchmarks.rig.script import EMBEDDED
from benchmarks.rig.upstream import HEADERS, Completion, Request, describe, serve
from benchmarks.soak import conversation
from toolhop.json_data import Json


def _is_task(message: Json) -> bool:
    """A task ends in the script of its answer. A reply such as "yes" does not."""
    return message["role"] == "user" and bool(EMBEDDED.search(message["content"]))


def next_deltas(messages: list[Json], words: list[str]) -> list[Json]:
    start = max(index for index, message in enumerate(messages) if _is_task(message))
    done = sum(message["role"] == "assistant" for message in messages[start:])
    task = messages[start]["content"]
    rounds: tuple[tuple[str, ...], ...] = ((conversation.FIRST_TOOL,),)
    if case := conversation.CASE.search(task):
        closes = conversation.CLOSING.format(case[0]) in task
        rounds = ((conversation.LAST_TOOL,),) if closes else conversation.ROUNDS
    if done < len(rounds):
        return _calls(rounds[done], encode({"case": case[0]} if case else {}).decode())
    results = [message["content"] for message in messages if message["role"] == "tool"]
    said = results if case or results[-1].startswith("Error: ") else [conversation.OPENED]
    return [{"content": text} for text in [conversation.SEPARATOR.join([*said, ""]), *words]]


def _calls(names: tuple[str, ...], arguments: str) -> list[Json]:
    parts: list[Json] = []
    for index, name in enumerate(names):
        function = {"name": name, "arguments": arguments[:1]}
        parts += [
            {"index": index, "id": secrets.token_hex(16), "type": "function", "function": function},
            {"index": index, "function": {"arguments": arguments[1:]}},
        ]
    return [{"tool_calls": [part]} for part in parts]


async def complete(http: web.Request) -> web.StreamResponse:
    body = await http.read()
    request = decode(body, type=Request)
    messages = [decode(message) for message in request.messages]
    questions = [raw for raw in request.messages if _is_task(decode(raw))]
    completion = Completion(Request(questions or request.messages), len(body))
    if not request.stream:  # toolhop's probe of the slots.
        return web.Response(body=completion.whole(), content_type="application/json")
    deltas = next_deltas(messages, completion.script.words())
    calling = "tool_calls" in deltas[0]
    completion.finish = "tool_calls" if calling else "stop"
    pause = conversation.CALL_SECONDS if calling else 1 / completion.script.rate
    response = web.StreamResponse(headers=HEADERS | {"Content-Type": "text/event-stream"})
    with suppress(ConnectionError):
        await response.prepare(http)
        await response.write(completion.chunk({"role": "assistant", "content": None}))
        for delta in deltas:
            await asyncio.sleep(pause)
            await response.write(completion.chunk(delta))
        await response.write_eof(completion.ending(with_usage=True) + b"data: [DONE]\n\n")
    return response


if __name__ == "__main__":
    app = web.Application()
    app.router.add_post("/v1/chat/completions", complete)
    app.router.add_get("/{_:props|v1/models}", describe)
    serve(app)
