"""A response's output items, and the events that open, fill and close each."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass

import msgspec

from toolhop.dialects.incremental import as_object
from toolhop.dialects.responses.ids import item_id
from toolhop.dialects.responses.tools import TOOL_SEARCH, RequestTools
from toolhop.events import Citation, ClientCall
from toolhop.json_data import Json

WireEvent = tuple[str, Json]
"""A streamed event of the Responses API: its type without the `response.`, and its fields."""


@dataclass(frozen=True, slots=True, eq=False)
class TextItemFormat:
    """The field and event names of an item with text: an answer, reasoning or a summary of it."""

    id_prefix: str
    empty_item: Json
    parts_field: str
    part: Json
    part_event: str
    text_event: str
    text_fields: Json


_REASONING_ITEM = {"type": "reasoning", "summary": []}
ANSWER = TextItemFormat(
    id_prefix="msg",
    empty_item={"type": "message", "role": "assistant", "content": []},
    parts_field="content",
    part={"type": "output_text", "annotations": [], "logprobs": []},
    part_event="content_part",
    text_event="output_text",
    text_fields={"logprobs": []},
)
REASONING = TextItemFormat(
    id_prefix="rs",
    empty_item={**_REASONING_ITEM, "content": []},
    parts_field="content",
    part={"type": "reasoning_text"},
    part_event="content_part",
    text_event="reasoning_text",
    text_fields={},
)
SUMMARY = TextItemFormat(
    id_prefix="rs",
    empty_item=_REASONING_ITEM,
    parts_field="summary",
    part={"type": "summary_text"},
    part_event="reasoning_summary_part",
    text_event="reasoning_summary_text",
    text_fields={},
)


class TextItem:
    """Collects the text of one answer or reasoning item as the model writes it."""

    def __init__(self, item_format: TextItemFormat, response_id: str, index: int) -> None:
        self.item_format = item_format
        self.pieces: list[str] = []
        self.status = "completed"
        self._id = item_id(item_format.id_prefix, response_id, index)
        self._index = index
        self._annotations: list[Json] = []
        self.location: Json = {
            "item_id": self._id,
            "output_index": index,
            f"{item_format.parts_field}_index": 0,
        }

    def cite(self, citations: list[Citation], offset: int) -> int:
        """Annotate this item with the citations that start in its text, or are empty and follow it.

        Citations count characters in the whole answer. `offset` is where this item starts in it,
        and the offset at which it ends is returned.
        """
        end = offset + sum(map(len, self.pieces))
        self._annotations = [
            {"type": "url_citation", "url": c.url, "title": c.title}
            | {"start_index": c.start - offset, "end_index": c.end - offset}
            for c in citations
            if offset <= (c.start if c.start < c.end else max(c.end - 1, 0)) < max(end, 1)
        ]
        return end

    def item(self) -> Json:
        part = {**self.item_format.part, "text": "".join(self.pieces)}
        if self._annotations:
            part["annotations"] = self._annotations
        return {
            "id": self._id,
            **self.item_format.empty_item,
            "status": self.status,
            self.item_format.parts_field: [part],
        }

    def opening_events(self) -> Iterator[WireEvent]:
        empty_item = {"id": self._id, **self.item_format.empty_item, "status": "in_progress"}
        yield "output_item.added", {"output_index": self._index, "item": empty_item}
        part = {**self.item_format.part, "text": ""}
        yield f"{self.item_format.part_event}.added", {**self.location, "part": part}

    def closing_events(self) -> Iterator[WireEvent]:
        item_format, item = self.item_format, self.item()
        [part] = item[item_format.parts_field]
        for index, annotation in enumerate(self._annotations):
            fields = {**self.location, "annotation_index": index, "annotation": annotation}
            yield "output_text.annotation.added", fields
        yield (
            f"{item_format.text_event}.done",
            {**self.location, **item_format.text_fields, "text": part["text"]},
        )
        yield f"{item_format.part_event}.done", {**self.location, "part": part}
        yield "output_item.done", {"output_index": self._index, "item": item}


def call_item(
    call: ClientCall, tools: RequestTools, response_id: str, index: int, status: str
) -> Json:
    namespace, tool = tools.origins[call.name]
    if tool.type == TOOL_SEARCH:
        identity = {"id": item_id("tsc", response_id, index), "type": "tool_search_call"}
        search = {"call_id": call.id, "execution": "client", "status": status}
        one_line = msgspec.json.format(as_object(call.arguments), indent=-1)
        return {**identity, **search, "arguments": msgspec.Raw(one_line)}
    item = {"call_id": call.id, "name": tool.name, "status": status}
    if namespace:
        item["namespace"] = namespace
    if tool.type == "function":
        identity = {"id": item_id("fc", response_id, index), "type": "function_call"}
        return {**identity, **item, "arguments": call.arguments}
    identity = {"id": item_id("ctc", response_id, index), "type": "custom_tool_call"}
    return {**identity, **item, "input": _custom_input(call.arguments)}


def call_events(item: Json, index: int) -> Iterator[WireEvent]:
    if item["type"] == "tool_search_call":  # The API has no deltas for its arguments.
        yield "output_item.added", {"output_index": index, "item": item}
        yield "output_item.done", {"output_index": index, "item": item}
        return
    field = "arguments" if "arguments" in item else "input"
    location = {"item_id": item["id"], "output_index": index}
    empty_item = {**item, field: "", "status": "in_progress"}
    yield "output_item.added", {"output_index": index, "item": empty_item}
    yield f"{item['type']}_{field}.delta", {**location, "delta": item[field]}
    yield f"{item['type']}_{field}.done", {**location, "name": item["name"], field: item[field]}
    yield "output_item.done", {"output_index": index, "item": item}


class _CustomToolArguments(msgspec.Struct):
    input: str


def _custom_input(arguments: str) -> str:
    with contextlib.suppress(msgspec.DecodeError, RecursionError):
        return msgspec.json.decode(arguments, type=_CustomToolArguments).input
    return arguments
