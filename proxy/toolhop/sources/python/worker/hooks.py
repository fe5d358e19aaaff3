"""Finds the hooks in a file, and runs one as the worker runs a tool."""

import ast
import inspect
import re
from collections.abc import Callable
from contextlib import suppress
from difflib import get_close_matches
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

from msgspec.structs import replace
from pydantic_core import from_json, to_json

from toolhop.api import Call, ToolResult
from toolhop.errors import SetupError
from toolhop.json_data import Json
from toolhop.sources.python.discovery import HOOK_PARAMETERS, public_in
from toolhop.sources.python.functions import Description
from toolhop.sources.python.results import plain_text, to_result
from toolhop.sources.python.threads import run_in_thread

_MEANT_AS_HOOK = re.compile(r"(before|after|pre|post|on)_?(tool_?)?(call|turn|result)s?", re.I)


class HookFunction:
    """A hook. `invoke` returns what it changed or added, or None."""

    def __init__(self, name: str, function: Callable[..., Any]) -> None:
        is_async = inspect.iscoroutinefunction(function)
        self.description = Description(name, "", {}, is_async=is_async, takes_context=True)
        self._function = function

    def validate(self, arguments: Json) -> Json:
        return arguments

    async def invoke(self, values: Json, context: object) -> Any:
        if "text" in values:
            return _added_text(await self._run(values["text"], context))
        call: Call = values["call"]
        if "result" in values:
            returned = await self._run(call, values["result"], context)
            return None if returned is None else _replacement(values["result"], returned)
        name, before = call.name, to_json(call.arguments)
        if await self._run(call, context) is not None:
            raise TypeError("before_call must return None. To refuse, raise toolhop.ToolError.")
        if call.name != name or not isinstance(call.arguments, dict):
            raise TypeError("before_call may change only call.arguments, which must stay a dict.")
        after = to_json(call.arguments)
        return None if after == before else from_json(after, allow_inf_nan=False)

    async def _run(self, *arguments: object) -> Any:
        run = partial(self._function, *arguments)
        value = run() if self.description.is_async else await run_in_thread(run)
        return await value if inspect.isawaitable(value) else value


def hooks_of(module: ModuleType, file: Path) -> list[HookFunction]:
    """Return a file's hooks, or raise `SetupError`. A mistake must not leave one unused."""
    for name in (function.__name__ for function in public_in(module)):
        if _MEANT_AS_HOOK.fullmatch(name) or get_close_matches(name, HOOK_PARAMETERS, cutoff=0.8):
            raise SetupError(
                f'{file}: no hook is called "{name}". The hooks are {", ".join(HOOK_PARAMETERS)}. '
                'If it is a helper, begin its name with "_".'
            )
    found = {name: vars(module)[name] for name in HOOK_PARAMETERS if name in vars(module)}
    if not found:
        raise SetupError(f"{file} has no hook. Define any of {', '.join(HOOK_PARAMETERS)}.")
    for name, function in found.items():
        if not _takes(function, HOOK_PARAMETERS[name]):
            form = f"{name}({', '.join(HOOK_PARAMETERS[name])})"
            raise SetupError(f"{file}: {name} must be a function {form} that does not yield.")
    return [HookFunction(name, function) for name, function in found.items()]


def literals_in(code: bytes) -> set[str]:
    """The strings that code may compare a name with: all but a call's arguments and indexes."""
    return {
        child.value
        for node in ast.walk(ast.parse(code))
        if not isinstance(node, ast.Call | ast.Subscript | ast.keyword | ast.JoinedStr)
        for child in ast.iter_child_nodes(node)
        if isinstance(child, ast.Constant) and isinstance(child.value, str)
    }


def _takes(function: Any, names: tuple[str, ...]) -> bool:
    """Parameters may have any names, but the usual ones in another order are a mistake."""
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        return False
    try:
        bound = inspect.signature(function).bind(*names).arguments
    except (TypeError, ValueError):
        return False
    return all(name not in names or name == value for name, value in bound.items())


def _added_text(value: object) -> str | None:
    if value is not None and not isinstance(value, str):
        raise TypeError(f"before_turn must return text or None, not {type(value).__name__}.")
    return value and plain_text(value)


def _replacement(old: ToolResult, returned: object) -> ToolResult:
    """A result has its content twice, as text and as JSON. What left one must leave the other."""
    if not isinstance(returned, ToolResult | str | dict | list):  # `False` must not pass as data.
        raise TypeError(
            f"after_call must return a toolhop.ToolResult or None, not {type(returned).__name__}. "
            "To withhold the result, raise toolhop.ToolError."
        )
    new = to_result(returned)
    json = plain_text(returned.json) if isinstance(returned, ToolResult) else ""
    was_the_text = old.json == old.text != ""
    if json and json != old.json:
        return replace(new, json=json, text=json if new.text == old.text == old.json else new.text)
    if new.text == old.text and json:
        return replace(new, json=json)
    if was_the_text and not new.json:
        with suppress(ValueError):
            from_json(new.text)
            return replace(new, json=new.text)
    return new
