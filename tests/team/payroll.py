"""Tools for the tests of groups."""

from toolhop import Context, tool


@tool(read_only=True)
def salary() -> str:
    """Look up the payroll and tell a salary."""
    return "1,000 crowns"


@tool(read_only=True, cache=60, shared=True)
async def budget(context: Context) -> str:
    """Tell next year's budget."""
    return f"twice {await context.call('salary', {})}"


@tool(read_only=True, cache=60)
def folder(context: Context) -> str:
    """Name the folder that is in use."""
    return f"{context.settings['folder']} {context.settings.get('mode', '')}".strip()
