"""The prompts and answers that `traces: full` keeps.

Each prompt repeats most of the one before it, in the same request or the chat's previous one. So a
trace holds only the new messages, and refers to the others by their places in that earlier prompt.
"""

import re
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec
from cachetools import LRUCache
from msgspec.json import decode, encode

from toolhop.caller import Caller
from toolhop.errors import ApiError
from toolhop.json_data import Json
from toolhop.replies import Reply
from toolhop.telemetry.redaction import CUT, redact, redact_text
from toolhop.telemetry.traces.trace import MAX_STEPS, Prompt, RoundStep, Trace, Uses

MAX_TEXT = 32_000
MAX_PROMPT = 128_000
MAX_TRACE = 512_000
"""The characters kept of one text, of one prompt's new messages, and of all of a request's."""
LARGEST_READ_BYTES = 4 << 20
CHAIN_SECONDS = 3600
CHAIN_TRACES = 100
"""A prompt is stored whole again after these, since the oldest traces are dropped first."""
REMEMBERED_MESSAGES = 100_000

_BASE64 = re.compile(rb"(?<=;base64,)[\w+/=\\]{100,}")


@dataclass(slots=True)
class Transcript:
    """What a turn sent and got, held as it is until the request has been answered."""

    allowed: Uses
    """The tools that the caller may use."""
    size: int
    """About how many bytes the request has."""
    has_hidden_text: bool
    rounds: list[tuple[RoundStep, Json, Reply | ApiError | None]] = field(default_factory=list)
    answer: list[str] = field(default_factory=list)


class LastPrompt(NamedTuple):
    """A chat's latest prompt in the store."""

    trace: str = ""
    hashes: Sequence[int] = ()
    """One for each message."""
    chain_began: float = 0
    chain_length: int = 0


class LastPrompts:
    """Remembers the latest prompt of each chat that this process has traced."""

    def __init__(self) -> None:
        self._by_chat: LRUCache[int, LastPrompt] = LRUCache(
            REMEMBERED_MESSAGES, lambda last: len(last.hashes) + 10
        )

    def get(self, chat: int) -> LastPrompt:
        last, now = self._by_chat.get(chat, LastPrompt()), time.time()
        is_usable = now - last.chain_began < CHAIN_SECONDS and last.chain_length < CHAIN_TRACES
        return last if is_usable else LastPrompt(chain_began=now)

    def put(self, chat: int, last: LastPrompt) -> None:
        if len(last.hashes) < REMEMBERED_MESSAGES / 2:
            self._by_chat[chat] = last


def chat_of(transcript: Transcript, caller: Caller) -> int:
    """Tell chats apart by their id or else their first question."""
    messages = transcript.rounds[-1][1]["messages"] if transcript.rounds else ()
    opening = caller.chat or next((encode(m) for m in messages if not _is_system(m)), b"")
    return hash((caller.person, caller.verified, opening))


def add_prompts(trace: Trace, transcript: Transcript, last: LastPrompt) -> LastPrompt:
    """Fill in a trace's prompts, replies and answer. Return what the chat's next one follows."""
    room, hashes, fields = MAX_TRACE, last.hashes, dict[str, bytes]()
    for number, (step, body, end) in enumerate(transcript.rounds):
        before, fields = fields, {name: encode(body[name]) for name in body if name != "messages"}
        most = min(room, MAX_PROMPT)
        messages, hashes = _new_messages(body["messages"], hashes, most)
        changed = {n: msgspec.Raw(value) for n, value in fields.items() if value != before.get(n)}
        # The tools go last, since they could take all the room.
        ordered = dict(sorted(changed.items(), key=lambda item: item[0] == "tools"))
        copied = _copy(encode(ordered), most) or {}
        step.prompt = Prompt(messages, copied, "" if number else last.trace)
        step.reply = None if end is None else redact(_reply(end), most, MAX_TEXT)
        room -= len(encode(step))
    trace.answer = redact_text("".join(transcript.answer), MAX_PROMPT)
    uses = {use for call in trace.calls for use in call.uses}
    # An earlier answer can quote any tool of the caller's, and nothing says which. A trace with too
    # many steps lacks some of its own calls.
    if len(trace.steps) == MAX_STEPS or not _begins_chat(trace, transcript):
        uses.update(transcript.allowed)
    trace.uses, trace.has_hidden_text = tuple(sorted(uses)), transcript.has_hidden_text
    if not transcript.rounds:
        return last
    return LastPrompt(trace.id, hashes, last.chain_began, last.chain_length + 1)


def whole_messages(prompt: Prompt, before: list[Any]) -> list[Any]:
    """Return a prompt's messages. `before` has the previous prompt's, or is empty if it is gone."""
    messages: list[Any] = []
    for item in prompt.messages:
        if isinstance(item, list):
            messages += before[item[0] : item[1]] or [None] * (item[1] - item[0])
        else:
            messages.append(item)
    return messages


def last_messages(trace: Trace) -> list[Any]:
    """Return the messages of the last prompt in a trace whose first prompt is whole."""
    messages: list[Any] = []
    for step in trace.model_rounds:
        if step.prompt:
            messages = whole_messages(step.prompt, messages)
    return messages


def text_of(message: Json) -> str:
    if isinstance(content := message.get("content") or "", str):
        return content
    return "\n".join(str(part["text"]) for part in content if "text" in part)


def _new_messages(
    messages: Sequence[Any], before: Sequence[int], room: int
) -> tuple[list[Any], list[int]]:
    """Return `Prompt.messages`, and each message's hash. The newest have first claim on `room`."""
    places = {value: place for place, value in enumerate(before)}
    items: list[Any] = []
    hashes: list[int] = []
    for message in reversed(messages):
        hashes.append(value := hash(data := encode(message)))
        run = items[-1] if items and isinstance(items[-1], list) else None
        if run and run[0] and before[run[0] - 1] == value:
            run[0] -= 1
        elif value in places:
            items.append([places[value], places[value] + 1])
        else:
            items.append(_copy(data, room))
            room -= len(encode(items[-1]))
    return items[::-1], hashes[::-1]


def _copy(data: bytes, room: int) -> Any:
    """Decode JSON into a masked copy without attached files, or None if it cannot be kept."""
    if room <= 0 or len(data) > LARGEST_READ_BYTES:
        return None
    try:
        return redact(decode(_BASE64.sub(CUT.encode(), data)), room, MAX_TEXT)
    except (ValueError, RecursionError):  # Such as a number that is out of range.
        return None


def _reply(end: Reply | ApiError) -> Json:
    if isinstance(end, ApiError):
        return {"error": end.message}
    calls = [{"function": {"name": c.name, "arguments": c.arguments}} for c in end.calls]
    parts = {"reasoning_content": end.reasoning, "content": end.text, "tool_calls": calls}
    return {"role": "assistant"} | {name: part for name, part in parts.items() if part}


def _begins_chat(trace: Trace, transcript: Transcript) -> bool:
    """Whether the first prompt held one question, and no earlier turn or resumed round."""
    if not (transcript.rounds and trace.steps[0] is transcript.rounds[0][0]):
        return False
    return all(map(_is_system, transcript.rounds[0][1]["messages"][:-1]))


class _Role(msgspec.Struct):
    role: str = ""


def _is_system(message: Json | msgspec.Raw) -> bool:
    role = message.get("role") if isinstance(message, dict) else decode(message, type=_Role).role
    return role in ("system", "developer")
