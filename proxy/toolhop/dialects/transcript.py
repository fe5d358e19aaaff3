"""Puts items and blocks together as chat messages.

Memory is found by a hash of one assistant message per turn, so the pieces that a turn was sent
out in must become that one message again.
"""

from dataclasses import dataclass, field

import msgspec
from msgspec import UNSET, Raw

from toolhop.conversation.request import Message, PastCall, PastFunction
from toolhop.errors import BadRequest
from toolhop.json_data import Json

Content = str | list[Json]

_encode = msgspec.json.encode


@dataclass(slots=True)
class Draft:
    """An assistant message that may get more pieces, and the results of its calls."""

    origin: str = ""
    texts: list[str] = field(default_factory=list)
    thoughts: list[str] = field(default_factory=list)
    calls: list[PastCall] = field(default_factory=list)
    results: list[Message] = field(default_factory=list)

    def message(self) -> Message:
        text = "".join(self.texts)
        fields: Json = {"role": "assistant", "content": text}
        if thought := "".join(self.thoughts):
            fields["reasoning_content"] = thought
        if self.calls:
            fields["tool_calls"] = [
                {"id": call.id, "type": "function", "function": call.function}
                for call in self.calls
            ]
        raw = Raw(_encode(fields))
        return Message("assistant", text, self.calls or None, thought or UNSET, None, raw)


class Transcript:
    def __init__(self, param: str) -> None:
        self._param = param
        self._entries: list[Message | Draft] = []
        self._draft: Draft | None = None
        self._callers: dict[str, Draft] = {}
        self._unanswered: set[str] = set()

    def say(self, role: str, content: Content) -> None:
        self._draft = None
        self._entries.append(message(role, content))

    def call(self, call_id: str, name: str, arguments: str, origin: str = "") -> None:
        self._callers[call_id] = draft = self.assistant(origin)
        self._unanswered.add(call_id)
        draft.calls.append(PastCall(call_id, PastFunction(name, arguments)))

    def result(self, call_id: str, content: Content) -> None:
        """Put a result with its call, since chat templates allow nothing between the two."""
        if call_id not in self._callers:
            message = f'The result for "{call_id[:80]}" follows no tool call with that id.'
            raise BadRequest(message, self._param)
        self._unanswered.discard(call_id)
        raw = Raw(_encode({"role": "tool", "tool_call_id": call_id, "content": content}))
        self._callers[call_id].results.append(Message("tool", content, raw=raw))

    def assistant(self, origin: str = "") -> Draft:
        """Return the turn that a piece belongs to. `origin` names its reply, where that is known.

        Some clients put each result right after its call, in the middle of a turn.
        """
        draft = self._draft
        if draft is None or (draft.results and not (origin and origin == draft.origin)):
            self._draft = draft = Draft()
            self._entries.append(draft)
        draft.origin = origin or draft.origin
        return draft

    def messages(self) -> list[Message]:
        if self._unanswered:
            message = f'The tool call "{min(self._unanswered)[:80]}" has no result. Send one.'
            raise BadRequest(message, self._param)
        messages: list[Message] = []
        for entry in self._entries:
            messages += [entry.message(), *entry.results] if isinstance(entry, Draft) else [entry]
        return messages


def message(role: str, content: Content) -> Message:
    return Message(
        role, content, None, UNSET, None, Raw(_encode({"role": role, "content": content}))
    )


def text_part(text: str) -> Json:
    return {"type": "text", "text": text}


def image_part(url: str, detail: str | None = None) -> Json:
    shown = {} if detail in (None, "auto") else {"detail": detail}
    return {"type": "image_url", "image_url": {"url": url, **shown}}


def simplest(parts: list[Json]) -> Content:
    """Every model server takes a string; not all take parts."""
    if len(parts) > 1 or (parts and "text" not in parts[0]):
        return parts
    return parts[0]["text"] if parts else ""


def with_system(system: str, messages: list[Message]) -> list[Message]:
    """Leave one system message, first: templates reject others, or drop them unseen."""
    count = next((i for i, m in enumerate(messages) if m.role != "system"), len(messages))
    texts = [text for text in (system, *(m.text for m in messages[:count])) if text]
    rest = [_as_user(m) if m.role == "system" else m for m in messages[count:]]
    return [message("system", "\n\n".join(texts)), *rest] if texts else rest


def _as_user(system: Message) -> Message:
    """The model gets it as the user's. To the loop it stays a system message, outside the hash."""
    return Message("system", system.content, raw=message("user", system.text).raw)
