"""Prompts, answers, arguments and results as span attributes: masked, and bounded in size.

Arguments and results go only into their own call's span, which knows whether they are private.
A round's messages name the calls and no more, since they also hold those of earlier turns.
"""

from collections.abc import Sequence
from typing import Any

import msgspec

from toolhop.events import CallStarted
from toolhop.json_data import Json, decoded
from toolhop.replies import Reply
from toolhop.telemetry.redaction import CUT, redact, redact_text

MAX_TEXT = 4000
MAX_PROMPT = 16_000
MAX_BYTES = 1 << 20
"""Decoding more would hold up other requests."""


def plain(value: object) -> Any:
    """Decode a part of a request. It is None if it is too large or Python cannot hold it."""
    if isinstance(value, msgspec.Raw) and len(value) > MAX_BYTES:
        return None
    try:
        return decoded(value)
    except (ValueError, RecursionError):
        return None


def text(value: object) -> str:
    return redact_text(value, MAX_TEXT) if isinstance(value, str) else ""


def arguments(call: CallStarted) -> str:
    return _json(redact(call.arguments)) if call.arguments else text(call.written or "{}")


def input_messages(messages: Sequence[object]) -> str:
    """Return as many of the latest messages as fit."""
    kept: list[str] = []
    room = MAX_PROMPT
    for message in reversed(messages):
        if room <= 0:
            break
        kept.append(_json(_message(message)))
        room -= len(kept[-1])
    return f"[{','.join(reversed(kept))}]"


def output_messages(reply: Reply) -> str:
    parts = [
        *_text_part("reasoning", reply.reasoning),
        *_text_part("text", reply.text),
        *(_call_part(call.id, call.name) for call in reply.calls),
    ]
    finish = "tool_call" if reply.calls else reply.finish
    return _json([{"role": "assistant", "parts": parts, "finish_reason": finish}])


def _message(sent: object) -> Json:
    message = plain(sent) or {"role": "unknown", "content": CUT}
    role, said = text(message.get("role")), message.get("content")
    if role == "tool":
        part = {"type": "tool_call_response", "id": text(message.get("tool_call_id"))}
        return {"role": role, "parts": [part | {"response": CUT}]}
    if isinstance(said, list):
        said = "\n".join(text(part.get("text")) for part in _objects(said))
    calls = [
        _call_part(call.get("id"), function.get("name"))
        for call in _objects(message.get("tool_calls"))
        if isinstance(function := call.get("function"), dict)
    ]
    return {"role": role, "parts": [*_text_part("text", said), *calls]}


def _objects(value: object) -> list[Json]:
    items = value[:100] if isinstance(value, list) else []
    return [item for item in items if isinstance(item, dict)]


def _text_part(kind: str, value: object) -> list[Json]:
    return [{"type": kind, "content": text(value)}] if value else []


def _call_part(call_id: object, name: object) -> Json:
    return {"type": "tool_call", "id": text(call_id), "name": text(name)}


def _json(value: Any) -> str:
    return msgspec.json.encode(value).decode()
