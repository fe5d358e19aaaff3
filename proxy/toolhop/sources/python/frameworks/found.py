"""What an adapter finds in a file, and the helpers that all adapters share."""

import sys
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Protocol

from toolhop.api import ToolResult
from toolhop.json_data import Json
from toolhop.sources.python.functions import Description


class Runnable(Protocol):
    """A tool in a worker. `ToolFunction` is the usual kind."""

    description: Description

    def validate(self, arguments: Json) -> dict[str, Any]: ...

    async def invoke(self, values: dict[str, Any], context: Any) -> ToolResult: ...


@dataclass
class FoundTools:
    tools: list[Runnable] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """What the file has that toolhop leaves out or cannot honour."""


def imported_classes(*names: str) -> tuple[type, ...]:
    """Those of the classes, given by their full names, whose modules are imported already."""
    places = (name.rpartition(".") for name in names)
    found = (getattr(sys.modules.get(module), name, None) for module, _, name in places)
    return tuple(filter(None, found))


def listed(names: Iterable[str]) -> str:
    return ", ".join(dict.fromkeys(names))
