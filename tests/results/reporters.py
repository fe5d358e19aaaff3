"""Tools that report progress. Those that take `until` go on when that file exists."""

import asyncio
import time
from pathlib import Path

from toolhop import Context


def blocking(ctx: Context, until: str, text: str = "Working") -> str:
    """Report from a thread."""
    ctx.progress(text)
    while not Path(until).exists():
        time.sleep(0.01)
    ctx.progress("Nearly")
    return "done"


async def waiting(ctx: Context, until: str, text: str = "Working") -> str:
    """Report from the event loop, and then block it."""
    return blocking(ctx, until, text)


async def outer(ctx: Context, until: str) -> str:
    """Have another tool report."""
    return await ctx.call("blocking", {"until": until})


def flood(ctx: Context) -> str:
    """Report without a pause."""
    for number in range(100_000):
        ctx.progress(number)
    return "done"


async def endless(ctx: Context, until: str) -> str:
    """Keep reporting."""
    while not Path(until).exists():
        ctx.progress(str(time.monotonic()))
        await asyncio.sleep(0.01)
    return "done"
