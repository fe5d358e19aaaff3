"""Rewrite the reference parts of the docs from the code: python docs/generate.py"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo
from typer.main import get_command

from toolhop.cli import app
from toolhop.config import Config
from toolhop.config.loading import variables
from toolhop.config.settings import section_in

DOCS = Path(__file__).parent
MARKER = "<!-- The rest of this page is written by docs/generate.py. -->\n"


def settings(section: type[BaseModel] = Config, path: str = "") -> Iterator[str]:
    yield f"### `{path}`" if path else "### Top level"
    yield "\n| Setting | Default | Meaning |\n|---|---|---|"
    fields = {field.alias or name: field for name, field in section.model_fields.items()}
    for name, field in fields.items():
        yield f"| `{name}` | {_default(field)} | {_meaning(field)} |"
    yield ""
    for name, field in fields.items():
        if inner := section_in(field.annotation):
            named = ".NAME" if get_origin(field.annotation) is dict else ""
            yield from settings(inner, f"{path}.{name}{named}".lstrip("."))


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    if field.default_factory or field.default in (None, "", (), {}):
        return ""
    return f"`{json.dumps(field.default)}`".replace('"', "")


def _meaning(field: FieldInfo) -> str:
    text = " ".join(str(field.description).split())
    for kind in (field.annotation, *get_args(field.annotation)):
        if get_origin(kind) is Literal:
            text += f" One of {', '.join(f'`{choice}`' for choice in get_args(kind))}."
    return text


def variable_table() -> Iterator[str]:
    yield "### Variables\n\n| Variable | Setting |\n|---|---|"
    for name, key in variables().items():
        yield f"| `{name}` | `{'.'.join(key)}` |"


def commands(command: Any, name: str = "toolhop", parent: Any = None) -> Iterator[str]:
    context = command.make_context(name, [], parent, resilient_parsing=True, terminal_width=96)
    children = getattr(command, "commands", {})
    if not children or parent is None:
        yield f"### `{context.command_path}`\n\n```text\n{context.get_help()}\n```\n"
    for child_name, child in children.items():
        yield from commands(child, child_name, context)


def pages() -> dict[Path, str]:
    """Each page as it should be: its own text, then the generated part."""
    generated = {
        DOCS / "configuration.md": [*settings(), *variable_table()],
        DOCS / "commands.md": [*commands(get_command(app))],
    }
    return {
        page: "\n".join([page.read_text("utf-8").partition(MARKER)[0] + MARKER, *lines]).rstrip()
        + "\n"
        for page, lines in generated.items()
    }


if __name__ == "__main__":
    for page, text in pages().items():
        page.write_text(text, "utf-8")
