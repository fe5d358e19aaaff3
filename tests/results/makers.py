"""Tools that make files, pictures and sources."""

import base64
import io

from toolhop import File, Image, Source, ToolResult, tool

PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg=="
)
PAGES = Source("https://a.example/one", "One"), Source("https://b.example/two", "Two")


@tool(read_only=True)
def make(text: str = "a,b\n", name: str = "report.csv", kind: str = "", times: int = 1) -> File:
    """Make a file."""
    return File(text.encode() * times, name=name, media_type=kind)


@tool(cache=True, shared=True)
def chart(padding: int = 0) -> ToolResult:
    """Draw a chart."""
    return ToolResult("Drawn.", images=(Image("image/png", PNG + bytes(padding)),))


@tool
def several() -> dict:
    """Make files in each way that a tool may give them."""
    files = File("é", "text.txt"), File(io.BytesIO(PNG)), File(3), File(b"", "empty.csv")
    return {"files": files}


@tool
def look(unsafe: bool = False) -> ToolResult:
    """Cite pages."""
    return ToolResult("Found.", sources=(Source("javascript:alert(1)"),) if unsafe else PAGES)


@tool(confirm=True)
def send() -> str:
    """Send something."""
    return "Sent."
