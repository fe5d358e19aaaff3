"""Keeps a group out of a folder, for the tools of a file server that runs on this machine.

settings:
  closed_folder: {group: interns, source: files, root: /srv/files, folder: payroll}
"""

import os
import unicodedata
from collections.abc import Iterator
from pathlib import Path

import toolhop

# These look at one file or one level. Any other tool may search, move or delete a whole tree.
SHALLOW = {
    "files_read_text_file",
    "files_read_multiple_files",
    "files_list_directory",
    "files_list_allowed_directories",
}
NOT_PATHS = {"content", "edits"}


def before_call(call: toolhop.Call, ctx: toolhop.Context) -> None:
    settings, caller = ctx.settings, ctx.caller
    if call.source != settings["source"]:
        return
    # Someone who is not verified is in no group, but may belong in this one.
    if caller.verified and settings["group"] not in caller.groups:
        return
    root = Path(settings["root"])
    closed = _real(root / settings["folder"])
    texts = [*_strings([v for name, v in call.arguments.items() if name not in NOT_PATHS])]
    for text in texts or ["."]:
        written = root / Path(text).expanduser()
        # Servers differ in whether they take `..` away before or after they follow links.
        for path in _real(written), _real(Path(os.path.normpath(written))):
            reaches_it = closed.is_relative_to(path) and call.name not in SHALLOW
            if reaches_it or path.is_relative_to(closed):
                raise toolhop.ToolError(f"The folder {settings['folder']} is closed to you.")


def _real(path: Path) -> Path:
    """Follow `..` and links, and ignore case, as some file systems do."""
    return Path(unicodedata.normalize("NFC", str(path.resolve())).casefold())


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | dict):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _strings(each)
