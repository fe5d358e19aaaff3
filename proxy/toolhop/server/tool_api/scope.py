"""What `/tools`, `/openapi.json` and `/mcp` share: the tools that a request may see and run."""

from collections.abc import Callable
from functools import cache
from typing import TypeVar
from weakref import WeakKeyDictionary

from toolhop.app import App
from toolhop.caller import Caller
from toolhop.catalog.call import Scope
from toolhop.catalog.catalog import Selection
from toolhop.catalog.helpers import SEARCH_TOOL
from toolhop.catalog.toolset import Toolset
from toolhop.events import EntryPoint
from toolhop.server.context import RequestContext

T = TypeVar("T")

# This fits a large catalogue into toolhop's own prompt. Here the client builds the prompt.
_SEARCH_TOOLS = frozenset({SEARCH_TOOL})


async def scope_of(context: RequestContext, entry_point: EntryPoint) -> Scope:
    return Scope(await toolset_of(context.app, context.caller), context.caller, entry_point)


async def toolset_of(app: App, caller: Caller) -> Toolset:
    return (await app.catalog.of(caller)).select(Selection(caller.rights.tools, _SEARCH_TOOLS))


def once_per_toolset(describe: Callable[[Toolset], T]) -> Callable[[Toolset], T]:
    """Keep a description for as long as the catalogue keeps its toolset."""
    made: WeakKeyDictionary[Toolset, T] = WeakKeyDictionary()

    def described(toolset: Toolset) -> T:
        if toolset not in made:
            made[toolset] = describe(toolset)
        return made[toolset]

    return described


@cache
def own_version() -> str:
    from importlib.metadata import version

    return version("toolhop")
