"""A client's chat messages, and the few changes that they get on their way to the model."""

import re
from typing import Any

import msgspec
from msgspec import UNSET, Raw, Struct, UnsetType

from toolhop.api import ToolError
from toolhop.catalog.arguments import read_arguments
from toolhop.errors import BadRequest
from toolhop.history.links import LINK_MARK, without_links
from toolhop.json_data import Json, count_values, decode_object
from toolhop.upstream.banner import without_banner

SYSTEM_ROLES = ("system", "developer")
ACTIVITY_PREFIX = "⚙ toolhop: "
"""Begins each line of thinking text that toolhop writes under `activity: reasoning`."""
MOST_READ_VALUES = 100_000
LONGEST_SEARCHED = 1_000_000
"""A longer text is not searched for a UI's markup, since a regex holds up all other requests."""

# A UI may have quoted the line, as Open WebUI does.
_ACTIVITY_LINE = re.compile(rf"(?:\n\n|^)?(?:> |&gt; )?{ACTIVITY_PREFIX}[^<\n]*", re.MULTILINE)

Outgoing = Raw | Json
"""A message as it is sent to the model server."""


class PastFunction(Struct):
    name: str = ""
    arguments: str | Json | None = None


class PastCall(Struct):
    id: str | None = None
    function: PastFunction = msgspec.field(default_factory=PastFunction)


class Message(Struct, gc=False):
    """The fields of a client's message that toolhop reads. `raw` is what goes upstream."""

    role: str
    content: str | list[Json] | None = None
    tool_calls: list[PastCall] | None = None
    reasoning_content: str | UnsetType | None = UNSET
    reasoning: Any = None
    annotations: Any = UNSET
    raw: Raw = msgspec.field(default=Raw(), name="\N{ZERO WIDTH SPACE}")
    """Set after decoding. Its odd name keeps a client's own `raw` field out of it."""

    @classmethod
    def of(cls, role: str, content: str | list[Json]) -> "Message":
        return cls(role, content, raw=Raw(msgspec.json.encode({"role": role, "content": content})))

    @property
    def text(self) -> str:
        if isinstance(self.content, list):
            return "".join(str(part.get("text") or "") for part in self.content)
        return self.content or ""

    @property
    def lines(self) -> str:
        """The text with each part on lines of its own, since a UI may add its note as a part."""
        if isinstance(self.content, list):
            return "\n".join(str(part.get("text") or "") for part in self.content)
        return self.content or ""

    @property
    def attachments(self) -> list[Json]:
        parts = self.content if isinstance(self.content, list) else ()
        return [part for part in parts if "text" not in part]

    def fields(self) -> Json:
        """Decode all of it, to be changed and sent in its place."""
        try:
            return decode_object(self.raw)
        except msgspec.DecodeError as error:
            raise BadRequest(f"Invalid messages: {error}.", "messages") from error


def merge_system(system: str, messages: list[Message]) -> list[Message]:
    """Join `system` and the leading system messages into one, as many chat templates require."""
    count = next((i for i, m in enumerate(messages) if m.role not in SYSTEM_ROLES), len(messages))
    texts = [system]
    for message in messages[:count]:
        parts = message.content if isinstance(message.content, list) else [{"text": message.text}]
        texts += (str(part.get("text") or "") for part in parts)
    merged = "\n\n".join(filter(None, texts))
    return [Message.of("system", merged), *messages[count:]] if merged else messages[count:]


def with_text(message: Outgoing, text: str) -> Outgoing:
    """Add text to the end of a message."""
    fields = msgspec.json.decode(msgspec.json.encode(message), type=dict[str, Raw])
    content = msgspec.json.decode(fields.get("content", b"null"), type=str | list[Raw] | None)
    if isinstance(content, list):
        return {**fields, "content": [*content, {"type": "text", "text": f"\n\n{text}"}]}
    return {**fields, "content": f"{content or ''}\n\n{text}"}


def cleaned(answer: Message) -> Outgoing:
    """Remove what toolhop added to an answer, and mend what a model server would refuse."""
    has_reasoning = answer.reasoning_content is not UNSET or answer.reasoning
    text = answer.text
    has_additions = ACTIVITY_PREFIX in text or LINK_MARK in text or answer.annotations
    if not (has_reasoning or answer.tool_calls or has_additions):
        return answer.raw
    fields = _without_links(answer)
    if LINK_MARK in text or LINK_MARK in str(answer.annotations):
        fields.pop("images", None)
        fields.pop("annotations", None)
    for name in "reasoning_content", "reasoning", "content":
        if isinstance(said := fields.get(name), str):
            fields[name] = _without_activity(said if name == "content" else without_banner(said))
    if isinstance(answer.content, list):
        for part in fields["content"]:
            if isinstance(part.get("text"), str):
                part["text"] = _without_activity(part["text"])
    if not fields.get("reasoning_content"):
        fields.pop("reasoning_content", None)
    for call, entry in zip(answer.tool_calls or (), fields.get("tool_calls") or (), strict=True):
        if "function" in entry:
            entry["function"]["arguments"] = as_json(call.function.arguments) or "{}"
    return fields


def cleaned_text(answer: Message) -> str:
    fields = cleaned(answer)
    return answer.text if isinstance(fields, Raw) else Message("", fields.get("content")).text


def cleaned_input(message: Message) -> Outgoing:
    """A user may paste a link to a file, and a UI may quote whole answers, also as system text."""
    return _without_links(message) if LINK_MARK in message.text else message.raw


def _without_links(message: Message) -> Json:
    fields = message.fields()
    is_list = isinstance(message.content, list)
    for holder, name in (
        [(part, "text") for part in fields["content"]] if is_list else [(fields, "content")]
    ):
        if isinstance(text := holder.get(name), str) and LINK_MARK in text:
            is_short_answer = message.role == "assistant" and len(text) <= LONGEST_SEARCHED
            holder[name] = without_links(text, is_answer=is_short_answer)
    return fields


def as_json(arguments: str | Json | None) -> str | None:
    """Return a call's arguments as valid JSON, if they can be read.

    llama-server answers 500 to a prompt that holds a call with any other arguments.
    """
    if isinstance(arguments, dict):
        return msgspec.json.encode(arguments).decode()
    text = arguments or ""
    if len(text) > MOST_READ_VALUES and count_values(text.encode()) > MOST_READ_VALUES:
        return text if _is_object(text) else None
    try:
        return read_arguments(text)[1]
    except ToolError:
        return None


def _is_object(text: str) -> bool:
    """Check JSON without building its values, which would hold up other requests."""
    try:
        return memoryview(msgspec.json.decode(text, type=Raw))[0] == ord("{")
    except (msgspec.DecodeError, RecursionError):
        return False


def _without_activity(text: str) -> str:
    has_activity = ACTIVITY_PREFIX in text and len(text) <= LONGEST_SEARCHED
    return _ACTIVITY_LINE.sub("", text).strip() if has_activity else text
