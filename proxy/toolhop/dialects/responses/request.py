"""Reads a Responses request."""

from typing import Annotated, Literal

from msgspec import Meta, Raw, Struct
from msgspec.json import Decoder, encode

from toolhop.dialects.base import take_formats
from toolhop.dialects.compaction import without_tools_if_compacting
from toolhop.dialects.responses.item import Item, ReasoningSettings
from toolhop.dialects.responses.items import translate
from toolhop.dialects.responses.tools import RequestTools, ToolChoiceObject
from toolhop.dialects.transcript import with_system
from toolhop.dialects.translation import ABSENT, read_body, unsupported
from toolhop.errors import BadRequest, TooLarge
from toolhop.json_data import Json
from toolhop.loop.request import MOST_CLIENT_TOOLS, Request, check_count

MOST_ECHOED_BYTES = 4 << 20

_REFUSED = (
    "background",
    "context_management",
    "conversation",
    "max_tool_calls",
    "moderation",
    "prompt",
)
# Hints for OpenAI's own caches, queues and accounts. No answer depends on them.
_IGNORED = (
    "access_programs",
    "background_options",
    "client_metadata",
    "image",
    "prompt_cache_key",
    "prompt_cache_options",
    "prompt_cache_retention",
    "service_tier",
    "storage_routing",
    "stream_options",
)


class _Format(Struct, omit_defaults=True):
    type: Literal["text", "json_object", "json_schema"]
    name: str | None = None
    description: str | None = None
    schema: Raw = ABSENT
    strict: bool | None = None


class _Text(Struct, omit_defaults=True):
    format: _Format | None = None
    verbosity: str | None = None


class ResponsesBody(Struct):
    model: str | None = None
    input: str | list[Item] | None = None
    instructions: str | None = None
    previous_response_id: str | None = None
    store: bool | None = None
    stream: bool | None = None
    tools: list[Raw] | None = None
    tool_choice: Literal["auto", "none", "required"] | ToolChoiceObject | None = None
    parallel_tool_calls: bool | None = None
    max_output_tokens: Annotated[int, Meta(ge=1, lt=2**31)] | None = None
    temperature: float | None = None
    top_p: float | None = None
    text: _Text | None = None
    reasoning: ReasoningSettings | None = None
    include: list[str] | None = None
    top_logprobs: int | None = None
    truncation: Literal["auto", "disabled"] | None = None
    metadata: dict[str, str] | None = None
    user: str | None = None
    safety_identifier: str | None = None


_read = Decoder(ResponsesBody).decode
_KNOWN = frozenset((*ResponsesBody.__struct_fields__, *_IGNORED))
_PLAIN = _Text(_Format("text"))


class ResponsesRequest:
    """A decoded request. It may refer to stored responses, so translating it is a second step."""

    tools: RequestTools
    """Set in that step, since stored items may add tools."""

    def __init__(self, data: bytes) -> None:
        body, self._unknown_fields = read_body(data, _read, _KNOWN, _REFUSED)
        if body.top_logprobs or "message.output_text.logprobs" in (body.include or ()):
            param = "top_logprobs" if body.top_logprobs else "include"
            raise unsupported(f"logprobs (`{param}`) in this API", param, "Use chat completions.")
        if body.truncation == "auto":
            advice = "It never cuts what a client sent."
            raise unsupported('`truncation: "auto"`', "truncation", advice)
        reasoning = body.reasoning or ReasoningSettings()
        if reasoning.mode not in (None, "standard") or reasoning.experimental:
            param = "reasoning.experimental" if reasoning.experimental else "reasoning.mode"
            raise unsupported(f"this `{param}`", param)
        self.body = body
        self.size = len(data)
        check_count(body.tools or (), MOST_CLIENT_TOOLS, "tools")
        self.wants_summary = bool(reasoning.summary or reasoning.generate_summary)
        self.left_out: set[str] = set()
        """The types of hosted tool that the model is not offered."""
        given = body.input or []
        self.user = self.body.user or self.body.safety_identifier or ""
        self.items = [Item(role="user", content=given)] if isinstance(given, str) else given

    def to_loop_request(self, items: list[Item], size: int) -> Request:
        """Translate the request. `items` is the whole conversation, stored items included."""
        body = self.body
        self.tools = RequestTools(body.tools or [], items)
        if self.size > MOST_ECHOED_BYTES and len(encode(self.echo())) > MOST_ECHOED_BYTES:
            raise TooLarge(
                "`instructions`, `tools` and the other fields that a response repeats take more "
                f"than {MOST_ECHOED_BYTES >> 20} MB."
            )
        messages = with_system(body.instructions or "", translate(items))
        if not messages:
            raise BadRequest("The request has no `input`.", "input")
        given = {
            "max_tokens": body.max_output_tokens,
            "temperature": body.temperature,
            "top_p": body.top_p,
            "parallel_tool_calls": body.parallel_tool_calls,
            "reasoning_effort": _effort(body, items),
            "verbosity": body.text and body.text.verbosity,
        }
        options = self._unknown_fields | {
            name: value for name, value in given.items() if value is not None
        }
        request = Request(
            model=body.model or "",
            messages=messages,
            stream=bool(body.stream),
            client_tools=self.tools.functions,
            choice=self.tools.choice(body.tool_choice or "auto"),
            parallel=body.parallel_tool_calls is not False,
            logprobs=False,
            max_tokens=body.max_output_tokens,
            answer_options=take_formats(options, _response_format(body.text)),
            options=options,
            user=self.user,
            size=size,
        )
        return without_tools_if_compacting(request)

    def echo(self) -> Json:
        """Return the request's settings, which the API repeats in the response."""
        body = self.body
        return {
            "instructions": body.instructions,
            "previous_response_id": body.previous_response_id,
            "tools": self.tools.echo(self.left_out),
            "tool_choice": body.tool_choice or "auto",
            "parallel_tool_calls": body.parallel_tool_calls is not False,
            "max_output_tokens": body.max_output_tokens,
            "temperature": body.temperature,
            "top_p": body.top_p,
            "text": body.text or _PLAIN,
            "reasoning": body.reasoning,
            "truncation": "disabled",
            "metadata": body.metadata or {},
            "user": body.user,
            "safety_identifier": body.safety_identifier,
        }


def _effort(body: ResponsesBody, items: list[Item]) -> str | None:
    """Return the latest reasoning effort, since an item can override the request's own."""
    given = [body.reasoning, *(item.reasoning for item in items)]
    return next((each.effort for each in reversed(given) if each and each.effort), None)


def _response_format(text: _Text | None) -> Json | None:
    text_format = text.format if text else None
    if text_format is None or text_format.type == "text":
        return None
    if text_format.type == "json_object":
        return {"type": "json_object"}
    if text_format.schema == ABSENT:
        raise BadRequest("A `text.format` of type json_schema needs a `schema`.", "text.format")
    schema = {
        "name": text_format.name or "answer",
        "schema": text_format.schema,
        "strict": bool(text_format.strict),
    }
    described = {"description": text_format.description} if text_format.description else {}
    return {"type": "json_schema", "json_schema": schema | described}
