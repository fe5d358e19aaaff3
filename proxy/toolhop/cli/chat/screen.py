"""Writes a reply to the terminal in sections, as it streams."""

from collections.abc import Generator
from contextlib import closing

import typer

from toolhop.cli.chat.client import Fragment, Kind
from toolhop.cli.output import printable

COLOURS = {
    "analysis": "blue",
    "tool call": "yellow",
    "progress": "cyan",
    "tool response": "magenta",
    "final": "green",
    "sources": "cyan",
}
STREAMED = ("analysis", "progress", "final", "sources")


def show_notice(text: str) -> None:
    typer.secho(printable(text), fg="red", err=True)


def show_reply(fragments: Generator[Fragment, None, None]) -> None:
    """However this ends, the stream is closed and the cursor is left on a new line."""
    screen = Screen()
    with closing(screen), closing(fragments):
        for kind, text in fragments:
            screen.write(kind, printable(text))


class Screen:
    """Tracks the open section, to print a heading wherever the kind of text changes."""

    def __init__(self) -> None:
        self._section: Kind | None = None
        self._mid_line = False

    def write(self, kind: Kind, text: str) -> None:
        if kind == "notice":
            self.close()
            show_notice(text)
            return
        if kind != self._section or kind not in STREAMED:
            text = text.lstrip("\n")
            if not text:
                return
            self.close()
            typer.secho(f"## {kind}", fg=COLOURS[kind], bold=True)
            self._section = kind
        if text:
            typer.echo(text, nl=False)
            self._mid_line = not text.endswith("\n")

    def close(self) -> None:
        """End the open section with a blank line."""
        if self._section:
            typer.echo("\n" if self._mid_line else "")
        self._section = None
