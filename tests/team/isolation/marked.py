"""Tools whose every result has a mark, by which it can be traced to the call that made it."""

import secrets

from toolhop import Context, File, ToolResult, tool


def _mark(name, context):
    return f"[{name} {secrets.token_hex(4)} as {context.settings.get('login', 'nobody')}]"


@tool(read_only=True)
def simple(context: Context) -> str:
    """Make a result."""
    return _mark("simple", context)


@tool(read_only=True, cache=600)
def reused(context: Context) -> ToolResult:
    """Make a result that is kept, with a file."""
    mark = _mark("reused", context)
    return ToolResult(mark, files=(File(mark.encode(), "mark.txt"),))


@tool(read_only=True, cache=600)
async def nested(context: Context) -> str:
    """Make a result with another tool."""
    return await context.call("simple", {})


@tool(read_only=True)
def addressed(context: Context, user: str) -> str:
    """Make a result for the person whom the config's fixed argument names."""
    return f"{_mark('addressed', context)} for user {user} alone"


@tool(read_only=True, cache=600, shared=True)
async def pooled(context: Context) -> str:
    """Make a result that everyone would share, if it did not rest on a personal one."""
    return await context.call("addressed", {})


@tool(read_only=True)
def lengthy(context: Context) -> str:
    """Make a result that is cut before its mark."""
    return "filler " * 20_000 + _mark("lengthy", context)


@tool(confirm=True)
def guarded(context: Context) -> str:
    """Make a result once the user agrees."""
    return _mark("guarded", context)
