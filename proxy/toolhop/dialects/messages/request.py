"""Reads a Messages request."""

from typing import Annotated, Literal, NamedTuple

from msgspec import Meta, Raw, Struct
from msgspec.json import Decoder

from toolhop.dialects.base import take_formats
from toolhop.dialects.compaction import without_tools_if_compacting
from toolhop.dialects.messages.blocks import (
    ContentBlock,
    EffortConfig,
    InputMessage,
    system_text,
    translate,
)
from toolhop.dialects.transcript import with_system
from toolhop.dialects.translation import (
    ABSENT,
    check_allowed_callers,
    function_tool,
    read_body,
    unsupported,
)
from toolhop.errors import BadRequest
from toolhop.json_data import Json
from toolhop.loop.request import Request, ToolChoice

_REFUSED = ("compaction", "container", "mcp_servers", "thread")
# Hints for Anthropic's own caches, queues and accounts. No answer depends on them.
_IGNORED = (
    "billing_policy",
    "cache_control",
    "diagnostics",
    "fallback_credit_token",
    "fallbacks",
    "inference_geo",
    "server_timeout_minutes",
    "service_tier",
    "speed",
    "stream_options",
    "user_profile_id",
    "workspace_id",
)
_CLAUDE_CODE_USER = '{"device_id":'
"""Claude Code sends its device and session, as JSON, in place of a user's id."""
_BUILT_INS = {"web_search": "web_search", "web_fetch": "fetch_page", "code_execution": "python"}
# A client lists these on purpose, for its own data or machine, so they are not merely left out.
_REFUSED_TYPES = ("mcp", "bash", "text_editor", "computer", "browser", "memory")

ThinkingDisplay = Literal["shown", "omitted", "none"]


class _ToolDefinition(Struct):
    type: str | None = None
    name: str = ""
    description: str | None = None
    input_schema: Raw = ABSENT
    input_examples: list[Raw] | None = None
    strict: bool | None = None
    allowed_callers: list[str] | None = None
    allowed_domains: list[str] | None = None
    blocked_domains: list[str] | None = None


class _ToolChoice(Struct):
    type: Literal["auto", "any", "tool", "none"]
    name: str = ""
    disable_parallel_tool_use: bool | None = None


class _Thinking(Struct):
    type: str
    budget_tokens: int | None = None
    display: str | None = None


class _Format(Struct):
    type: Literal["json_schema"]
    schema: Raw


class _OutputConfig(EffortConfig):
    format: _Format | None = None
    task_budget: Json | None = None


class _Typed(Struct):
    type: str


class _ContextManagement(Struct):
    edits: list[_Typed] = []


class _Metadata(Struct):
    user_id: str | None = None


class _Body(Struct):
    messages: Annotated[list[InputMessage], Meta(min_length=1)]
    model: str | None = None
    system: str | list[ContentBlock] | None = None
    max_tokens: Annotated[int, Meta(ge=0, lt=2**31)] | None = None
    stream: bool | None = None
    stop_sequences: list[str] | None = None
    tools: list[_ToolDefinition] | None = None
    tool_choice: _ToolChoice | None = None
    thinking: _Thinking | None = None
    output_config: _OutputConfig | None = None
    output_format: _Format | None = None
    context_management: _ContextManagement | None = None
    resumption: _Typed | None = None
    metadata: _Metadata | None = None
    chat_template_kwargs: Json | None = None


class MessagesRequest(NamedTuple):
    """A translated request: the loop's `request`, and what the route and the renderer need."""

    request: Request
    hosted: dict[str, str]
    """The built-in tool that each of Anthropic's server tools needs, or "" if there is none."""
    thinking_display: ThinkingDisplay
    stop_sequences: list[str]


_read = Decoder(_Body).decode
_KNOWN = frozenset((*_Body.__struct_fields__, *_IGNORED))
_AUTO = _ToolChoice("auto")


def read_request(data: bytes) -> MessagesRequest:
    body, rest = read_body(data, _read, _KNOWN, _REFUSED)
    _check_features(body)
    messages = with_system(system_text(body.system or ""), translate(body.messages))
    if not messages:
        raise BadRequest("The request's `messages` are all empty.", "messages")
    functions, hosted = _tools(body.tools or [])
    choice = body.tool_choice or _AUTO
    options = rest | _options(body, choice)
    user = (body.metadata.user_id if body.metadata else None) or ""
    request = Request(
        model=body.model or "",
        messages=messages,
        stream=bool(body.stream),
        client_tools=functions,
        choice=_choice(choice, functions),
        parallel=not choice.disable_parallel_tool_use,
        logprobs=False,
        max_tokens=body.max_tokens,
        answer_options=take_formats(options, _response_format(body)),
        options=options,
        user=user,
        user_is_session=user.startswith(_CLAUDE_CODE_USER),
        size=len(data),
    )
    request = without_tools_if_compacting(request)
    return MessagesRequest(request, hosted, _display(body.thinking), body.stop_sequences or [])


def _check_features(body: _Body) -> None:
    for edit in body.context_management.edits if body.context_management else ():
        if not edit.type.startswith("clear_thinking"):  # Chat templates drop old thinking anyway.
            raise unsupported(f"the `context_management` edit `{edit.type}`", "context_management")
    if body.resumption and body.resumption.type != "disabled":
        raise unsupported("`resumption`", "resumption")
    if body.output_config and body.output_config.task_budget:
        raise unsupported("`task_budget`", "output_config", "Use `max_tokens`.")
    if body.thinking and body.thinking.type not in ("enabled", "disabled", "adaptive"):
        raise unsupported(f"`thinking` of type `{body.thinking.type}`", "thinking")


def _tools(tools: list[_ToolDefinition]) -> tuple[dict[str, Raw], dict[str, str]]:
    functions, hosted = {}, {}
    for tool in tools:
        if tool.type is None or tool.type == "custom":
            functions[tool.name] = _function(tool)
        elif tool.type.startswith(_REFUSED_TYPES):
            raise unsupported(f"tools of type `{tool.type}`", "tools")
        elif tool.allowed_domains or tool.blocked_domains:
            raise unsupported("`allowed_domains` or `blocked_domains`", "tools")
        else:
            hosted[tool.type] = _BUILT_INS.get(tool.type.rpartition("_")[0], "")
    return functions, hosted


def _function(tool: _ToolDefinition) -> Raw:
    if not tool.name:
        raise BadRequest("A tool needs a `name`.", "tools")
    check_allowed_callers(tool.allowed_callers)
    examples = (f"Example input: {bytes(given).decode()}" for given in tool.input_examples or ())
    description = "\n".join(filter(None, [tool.description, *examples]))
    return function_tool(tool.name, description, tool.input_schema, tool.strict)


def _choice(choice: _ToolChoice, functions: dict[str, Raw]) -> ToolChoice:
    if choice.type == "tool":
        name = choice.name if choice.name in functions else _BUILT_INS.get(choice.name, choice.name)
        return ToolChoice("required", (name,))
    return ToolChoice("required" if choice.type == "any" else choice.type)


def _options(body: _Body, choice: _ToolChoice) -> Json:
    thinking, template = body.thinking, body.chat_template_kwargs
    if thinking and thinking.type in ("enabled", "disabled"):
        template = {"enable_thinking": thinking.type == "enabled", **(template or {})}
    given = {
        "max_tokens": body.max_tokens,
        "stop": body.stop_sequences or None,
        "parallel_tool_calls": False if choice.disable_parallel_tool_use else None,
        "reasoning_effort": _effort(body),
        "thinking_budget_tokens": thinking and thinking.budget_tokens,
        "chat_template_kwargs": template,
    }
    return {name: value for name, value in given.items() if value is not None}


def _effort(body: _Body) -> str | None:
    """Return the latest reasoning effort, since a message can override the request's own."""
    configs = [body.output_config, *(message.output_config for message in body.messages)]
    return next((config.effort for config in reversed(configs) if config and config.effort), None)


def _response_format(body: _Body) -> Json | None:
    output_format = (
        body.output_config.format if body.output_config else None
    ) or body.output_format
    if output_format is None:
        return None
    return {
        "type": "json_schema",
        "json_schema": {"name": "answer", "schema": output_format.schema},
    }


def _display(thinking: _Thinking | None) -> ThinkingDisplay:
    if thinking and thinking.type == "disabled":
        return "none"
    return "omitted" if thinking and thinking.display == "omitted" else "shown"
