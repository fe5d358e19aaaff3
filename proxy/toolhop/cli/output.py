"""Text for the terminal."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

if TYPE_CHECKING:
    from toolhop.catalog.tool import ToolSource


def printable(text: str) -> str:
    """Mask secrets, and replace control characters, which could send the terminal commands."""
    from toolhop.telemetry.masking import mask

    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "\ufffd", mask(text).replace("\r\n", "\n"))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"


def without_credentials(url: str) -> str:
    """A URL without its user, password and query."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"


def remarks(source: "ToolSource") -> list[str]:
    """A tool source's problem, if it has one, and then its notes."""
    return [f"problem: {source.problem}", *source.notes] if source.problem else [*source.notes]


def table(rows: Sequence[Sequence[str]]) -> str:
    """Align the cells in columns. Line breaks in a cell become spaces, so it cannot fake a row."""
    cells = [[printable(" ".join(cell.split())) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
