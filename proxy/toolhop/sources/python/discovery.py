"""Finds what a loaded module offers: its tools and its notes."""

import inspect
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from toolhop.api import MARK, MARKED, underlying
from toolhop.errors import SetupError
from toolhop.sources.python.functions import ToolFunction
from toolhop.sources.python.results import plain_text
from toolhop.sources.python.signature import AnyFunction

NOTES_HOOK = "toolhop_notes"
HOOK_PARAMETERS = {
    "before_call": ("call", "ctx"),
    "after_call": ("call", "result", "ctx"),
    "before_turn": ("text", "ctx"),
}
"""The functions that a file under `hooks` may have. They are no tools, in a tool folder either."""


def functions_of(module: ModuleType) -> list[ToolFunction]:
    return as_tools(marked_in(module) or [each for each in public_in(module) if each.__doc__])


def as_tools(offered: list[AnyFunction]) -> list[ToolFunction]:
    functions = []
    for function in offered:
        try:
            functions.append(ToolFunction(function))
        except Exception as error:
            raise _error_at_function(function, error) from error
    return functions


def notes_of(module: ModuleType, settings: Mapping[str, Any]) -> list[str]:
    """Run the module's check of its settings, which raises `ToolError` if they are wrong."""
    hook = vars(module).get(NOTES_HOOK)
    if hook is None or hook.__module__ != module.__name__:
        return []
    notes = hook(settings) or ()
    return [plain_text(note) for note in ([notes] if isinstance(notes, str) else notes)]


def path_of(module: ModuleType) -> Path:
    path = Path(inspect.getfile(module))
    return path.parent if path.name == "__init__.py" else path


def marked_in(module: ModuleType, apart_from: type | None = None) -> list[AnyFunction]:
    """What a file marks with `toolhop.tool`, in its own order, but for one class's methods."""
    marked = [function for function in _functions(module) if _is_marked_in(module, function)]
    marked += [method for method in vars(module).get(MARKED, ()) if not _is_in(marked, method)]
    members = inspect.getmembers(apart_from, inspect.isroutine) if apart_from else []
    methods = [underlying(method) for _, method in members]
    _check_methods(module, [*marked, *methods])
    return [function for function in marked if underlying(function) not in methods]


def public_in(module: ModuleType) -> list[AnyFunction]:
    return [
        function
        for function in _functions(module)
        if _is_within(module, function.__module__)
        and not (function.__name__.startswith("_") or inspect.ismethod(function))
    ]


def _functions(module: ModuleType) -> dict[AnyFunction, None]:
    return {
        value: None
        for name, value in vars(module).items()
        if name not in (NOTES_HOOK, *HOOK_PARAMETERS)
        and inspect.isroutine(value)
        and inspect.isfunction(underlying(value))
    }


def _is_within(module: ModuleType, name: str) -> bool:
    """A package's own functions include those that it imports from its modules."""
    return f"{name}.".startswith(f"{module.__name__}.")


def _is_in(functions: list[AnyFunction], method: AnyFunction) -> bool:
    """Whether a marked method is among the functions, also behind a further decorator."""
    return any(getattr(function, MARK) is getattr(method, MARK) for function in functions)


def _is_marked_in(module: ModuleType, function: AnyFunction) -> bool:
    options = getattr(function, MARK, None)
    return options is not None and (
        _is_within(module, options.module) or _is_within(module, function.__module__)
    )


def _check_methods(module: ModuleType, offered: list[AnyFunction]) -> None:
    """Refuse an unbound `@tool` method. If it were ignored, every function might be offered."""
    reached = list(map(underlying, offered))
    for kind in filter(inspect.isclass, vars(module).values()):
        for name, member in vars(kind).items() if kind.__module__ == module.__name__ else ():
            method = getattr(member, "__func__", member)
            if (
                inspect.isroutine(method)
                and hasattr(method, MARK)
                and underlying(method) not in reached
            ):
                advice = f"{name} = {kind.__name__}().{name}"
                raise _error_at_function(
                    method, f"a method needs an object. After the class, add: {advice}"
                )


def _error_at_function(function: AnyFunction, cause: object) -> SetupError:
    code = underlying(function).__code__
    place = f"{code.co_filename}, line {code.co_firstlineno}"
    return SetupError(f"{place}, {function.__name__}: {cause}")
