"""Open WebUI's `Tools` class: each public method is a tool, and `settings` fill in its valves."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from functools import partial, wraps
from types import ModuleType
from typing import Any

from pydantic import BaseModel, ValidationError

from toolhop.api import MARK, Context, Image, Source, ToolError, ToolResult
from toolhop.caller import Caller
from toolhop.errors import SetupError
from toolhop.json_data import Json
from toolhop.sources.python.frameworks.found import FoundTools, imported_classes, listed
from toolhop.sources.python.frameworks.syntax import names_called
from toolhop.sources.python.functions import ToolFunction
from toolhop.sources.python.signature import AnyFunction

HAS = "has an Open WebUI `Tools` class"
CONTEXT = "toolhop_context"
SUPPLIED = "__user__", "__id__", "__chat_id__", "__metadata__"
LIMITS = {
    "__event_emitter__": "`__event_emitter__` shows only statuses and citations",
    "__event_call__": "`__event_call__` cannot ask the user, and raises an error",
}
EMPTY: dict[str, Callable[[], object]] = {
    "__messages__": list,
    "__files__": list,
    "__model__": dict,
}
OTHER_PLUGINS = {"Pipe": "pipe", "Filter": "inlet outlet stream", "Action": "action"}
"""The classes of plugins that are not tools, and their methods."""
FLAGS = "citation", "file_handler"
LIBRARY_BASES = "builtins", "enum", "pydantic.main"
"""The modules of base classes whose methods, such as `model_dump`, are not tools."""


def find(module: ModuleType) -> dict[str, Any]:
    kind = vars(module).get("Tools")
    if not (isinstance(kind, type) and kind.__module__ == module.__name__ and _method_names(kind)):
        return {}
    return {"Tools": kind} if _uses_open_webui(kind) or not _is_helper(module, kind) else {}


def has_marks(found: dict[str, Any]) -> bool:
    """Whether `toolhop.tool` chooses among methods that need their valves or `__user__`."""
    return _uses_open_webui(found["Tools"]) and bool(_marked_names(found["Tools"]))


def _uses_open_webui(kind: type) -> bool:
    has_valves = hasattr(kind, "Valves") or hasattr(kind, "UserValves")
    return has_valves or any(_reserved(getattr(kind, name)) for name in _method_names(kind))


def _is_helper(module: ModuleType, kind: type) -> bool:
    """Whether an ordinary file happens to call a class `Tools`."""
    try:
        inspect.signature(kind).bind()
    except (TypeError, ValueError):  # Open WebUI makes the object without arguments.
        return True
    values = map(vars(module).get, names_called(module))
    return any(value is kind or isinstance(value, kind) for value in values)


def other_plugins(module: ModuleType) -> list[str]:
    return [
        name
        for name, methods in OTHER_PLUGINS.items()
        if getattr(kind := vars(module).get(name), "__module__", None) == module.__name__
        and hasattr(kind, "Valves")
        and any(hasattr(kind, method) for method in methods.split())
    ]


async def offer(module: ModuleType, found: dict[str, Any], settings: Json) -> FoundTools:
    toolkit = _Toolkit(found["Tools"], module.__name__.rpartition(".")[2])
    instance = toolkit.instance(settings)
    toolkit.user_valves(settings)
    result = FoundTools()
    users_of: dict[str, list[str]] = {}
    for name in _marked_names(found["Tools"]) or _method_names(found["Tools"]):
        method = getattr(instance, name)
        try:
            result.tools.append(ToolFunction(_as_function(toolkit, name, method)))
        except Exception as error:
            result.notes.append(f'The tool "{name}" was skipped: {error}')
        else:
            for parameter in _reserved(method):
                users_of.setdefault(parameter.name, []).append(name)
    result.notes += _unhonoured(module, instance, users_of)
    return result


class _Toolkit:
    """Keeps an object of the class for each set of settings, so no key sees another's valves."""

    def __init__(self, kind: type, id: str) -> None:
        self.id = id
        self._kind = kind
        self._user_valves: type[BaseModel] | None = getattr(kind, "UserValves", None)
        self._instances: dict[str, Any] = {}

    def instance(self, settings: Mapping[str, Any]) -> Any:
        if (key := repr(dict(settings))) not in self._instances:
            instance = self._kind()
            own = getattr(instance, "valves", None)
            model = type(own) if isinstance(own, BaseModel) else getattr(instance, "Valves", None)
            known = [*_fields(model), *_fields(self._user_valves)]
            if unknown := [name for name in settings if name not in known]:
                valves = f"Its valves are: {listed(known)}." if known else "It has none."
                raise ToolError(f"the file has no valve called {listed(unknown)}. {valves}")
            if model:
                instance.valves = _filled(model, settings)
            self._instances.setdefault(key, instance)
        return self._instances[key]

    def user_valves(self, settings: Mapping[str, Any]) -> Json:
        return {"valves": _filled(self._user_valves, settings)} if self._user_valves else {}


def _fields(model: type[BaseModel] | None) -> list[str]:
    return [field.alias or name for name, field in getattr(model, "model_fields", {}).items()]


def _filled(model: type[BaseModel], settings: Mapping[str, Any]) -> BaseModel:
    try:
        return model(**{name: settings[name] for name in _fields(model) if name in settings})
    except ValidationError as error:  # Its own text quotes the values, which may be secrets.
        problems = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
        raise ToolError(f"invalid valves: {'; '.join(problems)}.") from None


def _method_names(kind: type) -> list[str]:
    classes = (each for each in kind.__mro__ if each.__module__ not in LIBRARY_BASES)
    members = (name for each in classes for name in vars(each) if not name.startswith("_"))
    return [
        name
        for name in dict.fromkeys(members)
        if inspect.isroutine(member := getattr(kind, name, None)) and callable(member)
    ]


def _marked_names(kind: type) -> list[str]:
    return [name for name in _method_names(kind) if hasattr(getattr(kind, name), MARK)]


def _reserved(method: AnyFunction) -> list[inspect.Parameter]:
    parameters = inspect.signature(method).parameters.values()
    return [parameter for parameter in parameters if parameter.name.startswith("__")]


def _as_function(toolkit: _Toolkit, name: str, method: AnyFunction) -> Any:
    """Make a function that takes a `Context` in place of the parameters that Open WebUI fills."""
    if inspect.isasyncgenfunction(method):
        raise SetupError("a tool returns its result. It cannot be an async generator.")
    reserved = _reserved(method)

    def call(arguments: Json, sources: list[Source]) -> Any:
        context = arguments.pop(CONTEXT)
        extras = {each.name: _value(each, toolkit, context, sources) for each in reserved}
        return getattr(toolkit.instance(context.settings), name)(**arguments, **extras)

    async def run_async(**arguments: Any) -> Any:
        sources: list[Source] = []
        value = _for_model(await call(arguments, sources))
        return ToolResult(value, sources=tuple(sources)) if sources else value

    def run(**arguments: Any) -> Any:
        sources: list[Source] = []
        value = _for_model(call(arguments, sources))
        return ToolResult(value, sources=tuple(sources)) if sources else value

    function: Any = wraps(method)(run_async if inspect.iscoroutinefunction(method) else run)
    visible = [
        each.replace(kind=each.KEYWORD_ONLY)
        for each in inspect.signature(method).parameters.values()
        if each not in reserved and each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    ]
    context = inspect.Parameter(CONTEXT, inspect.Parameter.KEYWORD_ONLY, annotation=Context)
    function.__signature__ = inspect.Signature([*visible, context])
    function.__name__ = name
    return function


def _value(
    parameter: inspect.Parameter, toolkit: _Toolkit, context: Context, sources: list[Source]
) -> object:
    match parameter.name:
        case "__user__":
            return _user(context.caller) | toolkit.user_valves(context.settings)
        case "__id__":
            return toolkit.id
        case "__chat_id__":
            return context.caller.chat or None
        case "__metadata__":
            return {"chat_id": context.caller.chat or None, "user_id": _user(context.caller)["id"]}
        case "__event_emitter__":
            return partial(_emit, context, sources)
        case "__event_call__":
            return _refuse_question
        case name if name in EMPTY:
            return EMPTY[name]()
    return None if parameter.default is parameter.empty else parameter.default


def _user(caller: Caller) -> Json:
    """Tools file data under the id. It names the key too, as a client can claim any person."""
    user = caller.forwarded.id if caller.forwarded else caller.user
    id = ":".join(filter(None, (caller.key, user))) or "anonymous"
    name, email = (caller.verified.name, caller.verified.email) if caller.verified else ("", "")
    return {"id": id, "name": name or user or id, "email": email, "role": "user"}


async def _emit(context: Context, sources: list[Source], event: object) -> None:
    match event:
        case {"type": "status", "data": {"description": text} as data} if not data.get("hidden"):
            context.progress(text or "")
        case {"type": "citation" | "source", "data": {"source": {**source}} as data}:
            sources.extend(_cited(source, data.get("metadata")))


def _cited(source: Mapping[Any, Any], metadata: Any) -> Iterator[Source]:
    """Tools put a page's address in any of several fields."""
    for each in metadata if isinstance(metadata, list) and metadata else [{}]:
        fields = each if isinstance(each, Mapping) else {}
        places = fields.get("url"), fields.get("source"), source.get("url"), source.get("name")
        if url := next((p for p in map(str, places) if p.startswith(("http://", "https://"))), ""):
            yield Source(url, fields.get("name") or fields.get("title") or source.get("name") or "")


async def _refuse_question(event: object) -> None:
    """Given None in place of this, a tool may skip its request for confirmation and go ahead."""
    raise ToolError("This tool needs a dialog in Open WebUI, which cannot be shown here.")


def _for_model(value: Any) -> Any:
    """Convert the results that mean something special to Open WebUI."""
    pages = imported_classes("starlette.responses.HTMLResponse")
    if isinstance(value, tuple) and len(value) == 2 and isinstance(value[0], pages):
        value = value[0] if value[1] is None else value[1]  # The second part is for the model.
    if isinstance(value, pages):
        return bytes(value.body)  # type: ignore[attr-defined]
    is_image = isinstance(value, str) and value.startswith("data:image/")
    return Image("", value) if is_image else value


def _unhonoured(module: ModuleType, instance: Any, users_of: dict[str, list[str]]) -> Iterator[str]:
    for parameter, names in users_of.items():
        if parameter not in SUPPLIED:
            yield f"{LIMITS.get(parameter, f'`{parameter}` is left empty')}: {listed(names)}."
    if "__user__" in users_of:
        yield '`__user__` has an e-mail address only if verified. Its role is always "user".'
    if "__metadata__" in users_of:
        yield "`__metadata__` holds only `chat_id` and `user_id`."
    for flag in FLAGS:
        if getattr(instance, flag, False) is True:
            yield f"`self.{flag}` is ignored."
    if "HTMLResponse" in vars(module):
        yield "An `HTMLResponse` is not shown. The model reads the text beside it, or its HTML."
