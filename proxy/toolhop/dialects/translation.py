"""What the Responses and Messages dialects share on the way to chat completions."""

import codecs
from collections.abc import Callable, Collection, Sequence
from typing import TypeVar

import msgspec
from msgspec import Raw

from toolhop.conversation.events import Done, Event, Progress, Reasoning, Text
from toolhop.conversation.request import LENGTH_FIELDS
from toolhop.dialects.base import decode, read_fields
from toolhop.errors import BadRequest
from toolhop.json_data import Json

T = TypeVar("T")

ABSENT = Raw(b"null")
NO_PARAMETERS = Raw(b'{"type":"object","properties":{}}')

_UNASKED = (b"null", b"false", b"[]", b"{}")
# Passed on, these would go round the loop: its messages, its one answer, its token limit.
_CHAT_ONLY = ("messages", "n", "logprobs", *LENGTH_FIELDS)


def unsupported(feature: str, param: str, advice: str = "") -> BadRequest:
    return BadRequest(f"toolhop does not support {feature[:120]}. {advice}".rstrip(), param)


def read_body(
    body: bytes, decoder: Callable[[bytes], T], known: Collection[str], refused: Collection[str]
) -> tuple[T, Json]:
    """Return the fields that the dialect knows, and the rest, which go to the model server."""
    rest: Json = {}
    for name, value in read_fields(body).items():
        if name in known:
            continue
        if name not in refused and name not in _CHAT_ONLY:
            rest[name] = value
        elif bytes(value) not in _UNASKED and (name, bytes(value)) != ("n", b"1"):
            raise unsupported(f"`{name}` in this API", name)
    return decode(decoder, body.removeprefix(codecs.BOM_UTF8)), rest


def check_callers(allowed_callers: list[str] | None) -> None:
    """A client may keep a tool from the model, for code in the vendor's sandbox to call."""
    if allowed_callers and "direct" not in allowed_callers:
        raise unsupported('`allowed_callers` without "direct"', "tools")


def function_tool(name: str, description: str | None, parameters: Raw, strict: bool | None) -> Raw:
    schema = NO_PARAMETERS if parameters == ABSENT else parameters
    function: Json = {"name": name, "description": description or "", "parameters": schema}
    if strict:
        function["strict"] = True
    return Raw(msgspec.json.encode({"type": "function", "function": function}))


def gathered(events: Sequence[Event]) -> list[Event]:
    """Return a whole turn with its reasoning, and then its text, each in one piece."""
    thought = "".join([event.text for event in events if type(event) is Reasoning])
    text = "".join([event.text for event in events if type(event) is Text])
    others = [event for event in events[:-1] if not isinstance(event, Text | Reasoning)]
    return [
        *others[:1],
        Reasoning(thought),
        Text(text),
        *others[1:],
        events[-1],
    ]  # `Started` first.


def refusal(event: Progress | Done) -> str:
    """What a model that declines says in place of an answer. Chat completions pass it on as is."""
    return str(event.extras.delta.get("refusal") or "") if event.extras else ""


def all_rounds(done: Done) -> Json:
    tokens = {
        "input_tokens": done.total.prompt_tokens,
        "output_tokens": done.total.completion_tokens,
    }
    return {"all_rounds": {"rounds": done.rounds, **tokens}}


def frame(kind: str, fields: Json) -> bytes:
    data = msgspec.json.encode({"type": kind, **fields})
    return b"event: %b\ndata: %b\n\n" % (kind.encode(), data)
