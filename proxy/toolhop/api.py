"""The types that tool authors work with."""

import functools
import inspect
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol, TypeVar, cast, overload

import msgspec

from toolhop.caller import Caller

if TYPE_CHECKING:
    import httpx

Function = TypeVar("Function", bound=Callable[..., Any])

MARK = "__toolhop__"
MARKED = "__toolhop_marked__"
"""A module's list of the tools that it marked but may have given no name."""
DEFAULT_CACHE_SECONDS = 300.0


class ToolError(Exception):
    """A failure whose message is meant for the model."""


class Image(msgspec.Struct, frozen=True):
    """A picture for the user, and for the model if it has vision.

    A tool may give the picture as bytes too, and the two fields in either order.
    """

    media_type: str
    base64: str


class File(msgspec.Struct, frozen=True):
    """A file for the user, who gets a link to it. The model is told only its name, type and size.

    A tool may give the data as text, a `Path` or an open file too. The name and the media type are
    each worked out from the other, if left out.
    """

    data: bytes
    name: str = ""
    media_type: str = ""


class Source(msgspec.Struct, frozen=True):
    """A page that a result draws on. The user gets it as a citation."""

    url: str
    title: str = ""
    alias: str = ""
    """Another address of the same page, such as one that redirects to it."""

    def as_json(self) -> dict[str, str]:
        return {"url": self.url, "title": self.title}


class ToolResult(msgspec.Struct, frozen=True):
    """Return this from a tool whose result is more than text."""

    text: str = ""
    images: tuple[Image, ...] = ()
    sources: tuple[Source, ...] = ()
    files: tuple[File, ...] = ()

    # toolhop fills in the rest.
    json: str = ""
    """The value that the tool returned, encoded. It is empty if that was only text."""
    masked: bool = False
    """A secret in it was replaced."""


@dataclass(slots=True)
class Call:
    """A call to one of toolhop's tools, as a hook sees it."""

    name: str
    """The tool's own name. A new name under `overrides` does not change it."""
    arguments: dict[str, Any]
    """These include the fixed ones. `before_call` may change them."""
    source: str = ""
    confirmed: dict[str, Any] | None = None
    """The arguments that the user has said yes to, if they were asked."""
    failed: bool = False
    """In `after_call`: the result is an error."""


class Context(Protocol):
    """A parameter of this type is filled in by toolhop and hidden from the model."""

    @property
    def caller(self) -> Caller:
        """Who the call is for."""

    @property
    def settings(self) -> Mapping[str, Any]:
        """This source's entry under `settings`, overlaid with that of the caller's key."""

    @property
    def http(self) -> "httpx.AsyncClient":
        """An HTTP client that all tools share. It keeps no cookies."""

    @property
    def tools(self) -> Mapping[str, Sequence[str]]:
        """The tools that `call` can run, each with its parameters' names in order."""

    def progress(self, text: str) -> None:
        """Tell the user what the tool is doing. It returns at once, and works on any thread."""

    async def call(self, name: str, arguments: Mapping[str, Any]) -> str:
        """Run another of the caller's tools. Any failure or refusal is a `ToolError`."""

    async def call_for_value(self, name: str, arguments: Mapping[str, Any]) -> Any:
        """Like `call`, but return a structured result as its value. Text stays a string."""


@dataclass(frozen=True, slots=True)
class Options:
    """What `tool` leaves on a function."""

    name: str | None = None
    timeout: float | None = None
    read_only: bool = False
    cache_seconds: float = 0
    shared: bool = False
    confirm: bool = False
    module: str = ""
    """Where the mark was made, which may not be where the function was."""


@overload
def tool(function: Function, /) -> Function: ...
@overload
def tool(
    *,
    name: str | None = None,
    timeout: float | None = None,
    read_only: bool = False,
    cache: bool | float = False,
    shared: bool = False,
    confirm: bool = False,
) -> Callable[[Function], Function]: ...
def tool(
    function: Function | None = None,
    /,
    *,
    name: str | None = None,
    timeout: float | None = None,
    read_only: bool = False,
    cache: bool | float = False,
    shared: bool = False,
    confirm: bool = False,
) -> Function | Callable[[Function], Function]:
    """Mark a function as a tool. A file that marks any offers only those.

    Args:
        function: The tool, when the decorator is used without parentheses.
        name: What the model calls it. Default: the function's name.
        timeout: Seconds that a call may take. Default: `limits.tool_seconds`.
        read_only: It changes nothing, so running it again does no harm.
        cache: Seconds for which equal calls reuse a result; `True` means five minutes.
        shared: Cached results serve every caller, not only the one who asked.
        confirm: Ask the user before each call.
    """
    seconds = DEFAULT_CACHE_SECONDS if cache is True else float(cache)
    namespace = sys._getframe(1).f_globals
    module = namespace.get("__name__", "")

    def mark(function: Function) -> Function:
        if not callable(function):
            raise TypeError('toolhop.tool takes its options by keyword, as in name="search".')
        if not inspect.isfunction(underlying(function)):
            kind = type(function).__name__
            raise TypeError(f"toolhop.tool takes a Python function or method, not a {kind}.")
        # A bound method takes no attributes, and its function is shared with other objects.
        if inspect.ismethod(function) or not inspect.isroutine(function):
            function = _forwarding(function)
            namespace.setdefault(MARKED, []).append(function)
        setattr(function, MARK, Options(name, timeout, read_only, seconds, shared, confirm, module))
        return function

    return mark if function is None else mark(function)


def underlying(value: Any) -> Any:
    """The function behind any methods and decorators."""
    inner = inspect.unwrap(getattr(value, "__func__", value))
    return value if inner is value else underlying(inner)


def _forwarding(function: Function) -> Function:
    def forward(*args: Any, **kwargs: Any) -> Any:
        return function(*args, **kwargs)

    async def forward_async(*args: Any, **kwargs: Any) -> Any:
        return await function(*args, **kwargs)

    wrapper = forward_async if inspect.iscoroutinefunction(function) else forward
    return cast(Function, functools.update_wrapper(wrapper, function))
