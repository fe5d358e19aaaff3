"""Tools that make files, pictures and sources."""

import base64
import io
import tempfile
from pathlib import Path

from toolhop import File, Image, Source, ToolResult, tool

PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg=="
)
PAGES = Source("https://a.example/one", "One"), Source("https://b.example/two", "Two")


@tool(read_only=True)
def make(text="a,b\n", name="report.csv", kind="", times=1, encoding="utf-8") -> File:
    """Make a file."""
    return File(text.encode(encoding) * times, name=name, media_type=kind)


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


@tool
def twins() -> list:
    """Make files that differ only in their folders."""
    return [File("a", "2025/report.csv"), File("a", "2026/report.csv")]


@tool
def written() -> ToolResult:
    """Give a file that is still open, text without a name, and a path as a string."""
    file = tempfile.TemporaryFile()  # noqa: SIM115
    file.write(b"BMW,3")
    return ToolResult(files=[File(file), File("Notes"), "/etc/report.csv"])


@tool
def export(path: str) -> ToolResult:
    """Give a file from the disk, and a small one."""
    return ToolResult("Exported.", files=[File(Path(path)), File("a", "small.txt")])


@tool
def album() -> ToolResult:
    """Draw more pictures than a result may have."""
    return ToolResult("Drawn.", images=[PNG + bytes(n) for n in range(23)])


@tool
def cite(url: str, title: str = "", alias: str = "") -> Source:
    """Cite one page."""
    return Source(url, title, alias)
