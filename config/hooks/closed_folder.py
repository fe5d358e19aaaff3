"""Keeps a group out of a folder, for an MCP filesystem server that runs on this machine.

settings:
  closed_folder: {group: interns, source: files, root: /srv/files, folder: payroll}
"""

import os
from pathlib import Path
from unicodedata import normalize

import toolhop

PATH_PARAMETERS = {"path", "paths", "source", "destination"}
# These look at one level. Any other tool may search, move or delete a whole tree.
SHALLOW = {"list_directory", "list_directory_with_sizes", "get_file_info"}


def before_call(call: toolhop.Call, ctx: toolhop.Context) -> None:
    settings, caller = ctx.settings, ctx.caller
    tool = call.name.removeprefix(f"{call.source}_")
    if call.source != settings["source"] or tool == "list_allowed_directories":
        return
    # Someone who is not verified is in no group, but may belong in this one.
    if caller.verified and settings["group"] not in caller.groups:
        return
    root = Path(settings["root"]).expanduser()
    closed = _folded((root / settings["folder"]).resolve(strict=True))

    def checked(text: str) -> str:
        path = _real(root / text)
        is_above = closed.is_relative_to(_folded(path)) and tool not in SHALLOW
        if is_above or _folded(path).is_relative_to(closed):
            raise toolhop.ToolError(f"The folder {settings['folder']} is closed to you.")
        return str(path)

    if not (names := PATH_PARAMETERS & call.arguments.keys()):
        raise toolhop.ToolError("The call must name a path.")
    # The server gets the path that was checked, since it may read the written one differently.
    for name in names:
        value = call.arguments[name]
        call.arguments[name] = [*map(checked, value)] if isinstance(value, list) else checked(value)


def _real(path: Path) -> Path:
    """Follow `..` and links. Like the server, take "ä" for "a" with a combining mark."""
    real = Path()
    for part in path.absolute().parts:
        if real.is_dir() and not os.path.lexists(real / part):
            names = {normalize("NFC", each.name): each.name for each in real.iterdir()}
            part = names.get(normalize("NFC", part), part)
        real = (real / part).resolve()
    return real


def _folded(path: Path) -> Path:
    """Some file systems ignore case."""
    return Path(normalize("NFC", str(path)).casefold())
