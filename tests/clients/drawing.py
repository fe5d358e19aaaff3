"""A tool that sends all that a stream can hold beside words."""

from pathlib import Path

import toolhop

PNG = Path(__file__).with_name("red.png").read_bytes()


def draw(ctx: toolhop.Context) -> toolhop.ToolResult:
    """Draw two pictures."""
    ctx.progress("Drawing")
    pictures = [toolhop.File(PNG, name) for name in ("one.png", "two.png")]
    sources = ["https://a.example/", "https://b.example/"]
    return toolhop.ToolResult("drawn", files=pictures, sources=sources)
