"""LangChain's tools, which are run through their own `invoke` or `ainvoke`."""

import inspect
import json
import uuid
from collections.abc import Iterator
from importlib import import_module
from types import ModuleType
from typing import Any

from toolhop.api import MARK, Image, Options, ToolError, ToolResult
from toolhop.catalog.names import bare_names
from toolhop.errors import SetupError
from toolhop.json_data import Json
from toolhop.sources.python.frameworks.found import FoundTools, imported_classes, listed
from toolhop.sources.python.frameworks.syntax import names_called
from toolhop.sources.python.functions import Description
from toolhop.sources.python.results import plain_text, to_result
from toolhop.sources.python.signature import join_lines
from toolhop.sources.python.threads import run_in_thread

HAS = "has LangChain tools"
LISTS = "tools", "TOOLS"


def find(module: ModuleType) -> dict[str, Any]:
    """The file's public variables that hold tools, and the classes of tools that it defines."""
    if not (base := imported_classes("langchain_core.tools.BaseTool")):
        return {}
    found = {
        name: value
        for name, value in vars(module).items()
        if (not name.startswith("_") and _tools_in(value))
        or (isinstance(value, type) and base[0] in value.__mro__ and _is_from(module, value))
    }
    return found if found.keys() - _helpers(module, found) else {}


def has_marks(found: dict[str, Any]) -> bool:
    return any(_options(tool) for value in found.values() for tool in _tools_in(value))


async def offer(module: ModuleType, found: dict[str, Any], settings: Json) -> FoundTools:
    every = [tool for value in found.values() for tool in _tools_in(value)]
    chosen, reason = _choose(module, found, every)
    result, names = FoundTools(), set()
    for item in chosen:
        name = getattr(item, "name", None) or getattr(item, "__name__", type(item).__name__)
        if name in names:  # A toolkit makes new objects each time that it is asked.
            continue
        names.add(name)
        try:
            tool = _as_tool(item)
            result.tools.append(LangChainTool(tool))
        except Exception as error:
            result.notes.append(f'The tool "{name}" was skipped: {error}')
        else:
            result.notes += _unhonoured(tool)
    if others := [tool.name for tool in every if tool.name not in names]:
        result.notes.append(f"Not offered, as {reason}: {listed(others)}.")
    for name, kind in found.items():
        if isinstance(kind, type) and not any(isinstance(tool, kind) for tool in every):
            result.notes.append(f"Not offered, as the file makes no object of it: {name}.")
    return result


def _choose(module: ModuleType, found: dict[str, Any], every: list[Any]) -> tuple[list[Any], str]:
    """Return what to offer, and why the rest is left out."""
    if marked := [tool for tool in every if _options(tool)]:
        return marked, "`toolhop.tool` marks others"
    # A file's list of tools is what its agent got. The others may be parts of those.
    if items := [item for name in LISTS for item in _items(vars(module).get(name))]:
        return items, "the list `tools` lacks them"
    helpers = _helpers(module, found)
    tools = [tool for name in found if name not in helpers for tool in _tools_in(found[name])]
    return tools, "the file's functions use them"


def _helpers(module: ModuleType, found: dict[str, Any]) -> set[str]:
    """The variables with a ready-made tool, such as a shell, that the file's functions wrap."""
    return {
        name
        for name in found.keys() & names_called(module)
        if _is_tool(tool := found[name]) and not _is_from(module, _function_of(tool) or type(tool))
    }


class LangChainTool:
    def __init__(self, tool: Any) -> None:
        if needed := _needs_from_agent(tool):
            raise SetupError(f"only its LangChain agent can fill in {listed(needed)}.")
        convert = import_module("langchain_core.utils.function_calling").convert_to_openai_function
        schema = json.loads(json.dumps(convert(tool).get("parameters", {}), default=str))
        if not isinstance(tool.args_schema, dict):  # LangChain would drop a misspelt argument.
            schema.setdefault("additionalProperties", False)
        self._tool = tool
        description = Description(
            name=bare_names([tool.name])[tool.name],
            text=join_lines(inspect.cleandoc(plain_text(tool.description))),
            schema=schema,
            is_async=_is_async(tool),
            checked_by_schema=True,
        )
        self.description = description.with_options(_options(tool) or Options())

    def validate(self, arguments: Json) -> Json:
        return arguments

    async def invoke(self, values: Json, context: object) -> ToolResult:
        tool = self._tool
        # Only for a whole call does LangChain tell a handled error from a result.
        call = {"type": "tool_call", "id": uuid.uuid4().hex, "name": tool.name, "args": values}
        try:
            if self.description.is_async:
                message = await tool.ainvoke(call)
            else:
                message = await run_in_thread(lambda: tool.invoke(call))
        except import_module("langchain_core.tools").ToolException as error:
            raise ToolError(str(error)) from None
        result = to_result(_without_blocks(getattr(message, "content", message)))
        if getattr(message, "status", None) == "error":
            raise ToolError(result.text)
        return result


def _items(value: Any) -> list[Any]:
    if isinstance(value, imported_classes("langchain_core.tools.BaseToolkit")):
        value = value.get_tools()  # type: ignore[attr-defined]
    return list(value) if isinstance(value, list | tuple) else []


def _tools_in(value: Any) -> list[Any]:
    return [*filter(_is_tool, _items(value) or [value])]


def _is_tool(value: Any) -> bool:
    return isinstance(value, imported_classes("langchain_core.tools.BaseTool"))


def _as_tool(item: Any) -> Any:
    """An agent's list may hold plain functions too."""
    if inspect.isroutine(item):
        return import_module("langchain_core.tools").tool(item)
    if not _is_tool(item):
        raise SetupError("it is neither a LangChain tool nor a function.")
    return item


def _function_of(tool: Any) -> Any:
    return getattr(tool, "func", None) or getattr(tool, "coroutine", None)


def _options(tool: Any) -> Options | None:
    return getattr(_function_of(tool), MARK, None)


def _is_from(module: ModuleType, definition: object) -> bool:
    return getattr(definition, "__module__", None) == module.__name__


def _is_async(tool: Any) -> bool:
    if hasattr(tool, "coroutine"):
        return tool.coroutine is not None
    # A subclass often has one real method, and another that only raises.
    method = inspect.unwrap(type(tool)._arun)
    inherited = method.__qualname__ == "BaseTool._arun"
    return not inherited and "NotImplementedError" not in method.__code__.co_names


def _needs_from_agent(tool: Any) -> list[str]:
    """The required parameters that are hidden from the model, such as a graph's state."""
    if not (fields := getattr(tool.args_schema, "model_fields", None)):
        return []
    call_id = import_module("langchain_core.tools").InjectedToolCallId
    hidden = [
        name
        for name, field in fields.items()
        if field.is_required()
        and name not in tool.tool_call_schema.model_fields
        and not any(mark is call_id or isinstance(mark, call_id) for mark in field.metadata)
    ]
    # With a schema of its own, a tool can have injected parameters that the schema lacks.
    hidden += sorted(getattr(tool, "_injected_args_keys", set()) - {*fields, "tool_call_id"})
    return [f"`{name}`" for name in hidden]


def _unhonoured(tool: Any) -> Iterator[str]:
    if tool.return_direct:
        yield f"{tool.name}: `return_direct` is ignored, so the model reads its result."
    if tool.response_format == "content_and_artifact":
        yield f"{tool.name}: its artifact is dropped, and the model reads its content."


def _without_blocks(content: Any) -> Any:
    """Turn a list of content blocks into a result. Any other value stays as it is."""
    texts, images = [], []
    for block in content if isinstance(content, list) else ():
        match block:
            case {"type": "text", "text": str(text)}:
                texts.append(text)
            case (
                {"type": "image", "base64": str(data)}
                | {"type": "image", "data": str(data)}
                | {"type": "image", "source": {"data": str(data)}}
            ):
                images.append(Image("", data))
            case {"image_url": {"url": str(url)} | str(url)} if url.startswith("data:"):
                images.append(Image("", url))
            case _:
                return content
    return ToolResult("\n".join(texts), tuple(images)) if texts or images else content
