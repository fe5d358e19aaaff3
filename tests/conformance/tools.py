"""The tools that the suite expects of a server, as far as Python can declare them."""

import time
from typing import Annotated

from pydantic import Field

from toolhop import Context, File, Image, ToolError, ToolResult, tool

PIXEL = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg=="
)


@tool(name="test_simple_text")
def text() -> str:
    """Return text."""
    return "Some text."


@tool(name="test_image_content")
def image() -> ToolResult:
    """Return a picture."""
    return ToolResult("", (Image("image/png", PIXEL),))


@tool(name="test_audio_content")
def audio() -> File:
    """Return a sound."""
    return File(b"RIFF\x24\0\0\0WAVE", "silence.wav", "audio/wav")


@tool(name="test_embedded_resource")
def resource() -> File:
    """Return a text file."""
    return File(b"Some text.", "note.txt")


@tool(name="test_multiple_content_types")
def mixed() -> ToolResult:
    """Return text, a picture and a file."""
    return ToolResult("Three.", (Image("image/png", PIXEL),), files=(File(b"{}", "data.json"),))


@tool(name="test_tool_with_progress")
def progress(ctx: Context) -> str:
    """Report three times."""
    for percent in 0, 50, 100:
        ctx.progress(f"{percent}%")
        time.sleep(0.5)
    return "Done."


@tool(name="test_error_handling")
def error() -> str:
    """Fail."""
    raise ToolError("This always fails.")


@tool(name="test_logging_tool")
def logs() -> str:
    """Print a line, which must not reach a client that asked for no log."""
    print("A line for the log.")
    return "Logged."


@tool
def locate(region: Annotated[str, Field(json_schema_extra={"x-mcp-header": "Region"})]) -> str:
    """Take an argument that the client must repeat in a header."""
    return f"In {region}."
