"""Decides which of a file's functions and objects are its tools."""

import inspect
import re
from types import ModuleType
from typing import Any

from msgspec.structs import replace

from toolhop.catalog.names import bare_names
from toolhop.json_data import Json
from toolhop.sources.python.discovery import as_tools, marked_in, public_in
from toolhop.sources.python.frameworks import langchain, mcp_server, open_webui
from toolhop.sources.python.frameworks.found import FoundTools, listed
from toolhop.sources.python.frameworks.syntax import Mark, call_handlers, marks_in
from toolhop.sources.python.functions import ToolFunction, checked_name

ADAPTERS = mcp_server, open_webui, langchain
"""The first that finds anything serves the file. A server may be built on LangChain's tools."""

_Found = dict[ModuleType, dict[str, Any]]
"""The variables that each adapter has found."""


async def offer_of(module: ModuleType, settings: Json) -> FoundTools:
    """A file that marks tools in any way offers only those, and never its helpers."""
    found: _Found = {adapter: objects for adapter in ADAPTERS if (objects := adapter.find(module))}
    if offer := await _marked_for_toolhop(module, found, settings):
        chosen = "marks tools with `toolhop.tool`"
    elif found:
        adapter = next(iter(found))
        offer, chosen = await adapter.offer(module, found.pop(adapter), settings), adapter.HAS
        if not found:
            offer.notes += _note_on_missing(marks_in(module), offer)
    elif kinds := open_webui.other_plugins(module):
        return FoundTools(
            notes=[f"It is an Open WebUI {listed(kinds)}, and only `Tools` can be used."]
        )
    elif marks := marks_in(module):
        return _marked_functions(module, marks)
    elif handlers := call_handlers(module):
        return FoundTools(notes=[_unreadable(handlers)])
    else:
        return _documented_functions(module)
    if others := [name for objects in found.values() for name in objects]:
        offer.notes.append(f"Not offered, as the file {chosen}: {listed(others)}.")
    return offer


async def _marked_for_toolhop(
    module: ModuleType, found: _Found, settings: Json
) -> FoundTools | None:
    """Offer what `toolhop.tool` marks. An adapter that runs a part of it is taken from `found`."""
    adapters = [a for a in (open_webui, langchain) if a in found and a.has_marks(found[a])]
    served_class = found[open_webui]["Tools"] if open_webui in adapters else None
    functions = [*marked_in(module, served_class), *mcp_server.marked_functions(module)]
    offer = FoundTools([*as_tools(functions)])
    for adapter in adapters:
        part = await adapter.offer(module, found.pop(adapter), settings)
        offer.tools += part.tools
        offer.notes += part.notes
    return offer if functions or adapters else None


def _documented_functions(module: ModuleType) -> FoundTools:
    functions = public_in(module)
    offer = FoundTools([*as_tools([function for function in functions if function.__doc__])])
    if names := [function.__name__ for function in functions if not function.__doc__]:
        advice = "Add one, or start a helper's name with `_`."
        offer.notes.append(f"Not offered for lack of a docstring: {listed(names)}. {advice}")
    return offer


def _marked_functions(module: ModuleType, marks: list[Mark]) -> FoundTools:
    """Serve a file whose framework has no adapter, or that makes its server inside a function."""
    offer = FoundTools()
    for mark in {mark.tool: mark for mark in marks}.values():
        function = vars(module).get(mark.function)
        if mark.function.startswith("_") or mark.is_ambiguous or not inspect.isfunction(function):
            continue
        try:
            tool = ToolFunction(function)
            name = checked_name(bare_names([mark.tool])[mark.tool])
        except Exception as error:
            offer.notes.append(f'The tool "{mark.tool}" was skipped: {error}')
        else:
            tool.description = replace(tool.description, name=name, confirm=mark.asks_first)
            offer.tools.append(tool)
    if names := listed(tool.description.name for tool in offer.tools):
        kept = "Of their marks' options, only a name and a need for approval apply"
        offer.notes.append(f"Offered as plain functions: {names}. {kept}.")
    offer.notes += _note_on_missing(marks, offer)
    return offer


def _note_on_missing(marks: list[Mark], offer: FoundTools) -> list[str]:
    """Name the marked functions that are neither among the tools nor in a note."""
    known = _words(listed([*(tool.description.name for tool in offer.tools), *offer.notes]))
    missing = [mark.function for mark in marks if _words(mark.tool) not in known]
    return [_unreadable(missing)] if missing else []


def _unreadable(names: list[str]) -> str:
    return (
        f"Marked as tools in a way that toolhop cannot read: {listed(names)}. Put their MCP server "
        "or LangChain tools in a public variable as the file is imported, or use `toolhop.tool`."
    )


def _words(text: str) -> str:
    """Split names into words, as a tool's name may get a prefix or other punctuation."""
    return re.sub(r"[\W_]+", " ", f" {text} ")
