"""Replaces `${NAME}` and `${file:PATH}` in a config's values, and marks `${caller:FIELD}`."""

import os
import re
from collections.abc import Callable
from pathlib import Path

from toolhop.config import placeholders

MAX_SECRET_BYTES = 64 << 10
REFERENCE = re.compile(
    r"""\$\$\{
      | \$\{ (?: file:(?!-) (?P<path>[^{}]+) \}
               | caller:(?!-) (?P<caller>[^{}]*) \}
               | (?:env:)? (?P<name>[A-Za-z_]\w*) (?: :- (?P<default>[^{}]*) )? \}
               | (?P<input>input:) )?""",
    re.VERBOSE,
)
OPENCODE_REFERENCE = re.compile(r"(?<!\$)(?=\{(?:env:\w+|file:[\w~./][^{}]*)\})")
"""Matches where OpenCode's `{env:NAME}` and `{file:PATH}` lack the `$`."""
BARE_REFERENCE = re.compile(r"(?<![\w$])\$([A-Za-z]\w*)")
ONLY_BARE_REFERENCE = re.compile(r"(\w+ )?\$[A-Z_][A-Z0-9_]*")
EDITOR_VARIABLES = {
    "workspaceFolder": "Write the folder's path in its place.",
    "workspaceFolderBasename": "Write the folder's name in its place.",
    "userHome": "Write ${HOME}.",
    "pathSeparator": "Write /.",
}


class BadReference(Exception):
    """A reference has no value. The message says why."""


class Expander:
    """Expands references, and remembers which files they name."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.secret_files: dict[Path, str] = {}
        """The text of each file, which is empty if it could not be read."""

    def expand(self, text: str, report: Callable[[str], None]) -> str:
        def replacement(match: re.Match[str]) -> str:
            try:
                return self._value(match)
            except BadReference as error:
                report(str(error))
                return match[0]

        return REFERENCE.sub(replacement, text)

    def _value(self, match: re.Match[str]) -> str:
        name, default = match["name"], match["default"]
        if match[0] == "$${":
            return "${"
        if match["path"]:
            return self._secret(match["path"].strip())
        if match["caller"] in placeholders.FIELDS:
            return placeholders.marked(match["caller"])
        if match["caller"] is not None:
            raise BadReference(f"after ${{caller:, write one of {', '.join(placeholders.FIELDS)}.")
        if match["input"]:
            raise BadReference(
                "toolhop cannot ask for ${input:…}. Set a variable, and write ${NAME}."
            )
        if name is None:
            raise BadReference(
                'write ${NAME} or ${NAME:-default} or ${file:PATH}, or "$${" for a plain "${".'
            )
        if default is not None:
            return os.environ.get(name) or default
        if name not in os.environ:
            advice = EDITOR_VARIABLES.get(name, "")
            raise BadReference(f"the variable {name} is not set. {advice}".rstrip())
        return os.environ[name]

    def _secret(self, written: str) -> str:
        if "\0" in written:
            raise BadReference("a path cannot hold a control character.")
        path = self._folder / os.path.expanduser(written)  # noqa: PTH111 (This never raises.)
        if not self.secret_files.setdefault(path, ""):
            self.secret_files[path] = _read_secret(path)
        return self.secret_files[path]


def has_bare_reference(text: str) -> bool:
    """Whether the text has a `$NAME`, as Gemini CLI expands it, and not just a `$` of its own."""
    is_set = any(name in os.environ for name in BARE_REFERENCE.findall(text))
    return is_set or bool(ONLY_BARE_REFERENCE.fullmatch(text))


def still_holds(path: Path, secret: str) -> bool:
    try:
        return _read_secret(path) == secret
    except BadReference:
        return False


def _read_secret(path: Path) -> str:
    try:
        size = path.stat().st_size
        if not path.is_file():  # A pipe would block, and could not be read again on a reload.
            raise BadReference(f"{path} is not a regular file.")
        if size > MAX_SECRET_BYTES:
            raise BadReference(f"{path} is larger than {MAX_SECRET_BYTES >> 10} KiB.")
        text = path.read_text("utf-8-sig").strip()
    except OSError as error:
        raise BadReference(f"cannot read {path}: {error.strerror}.") from None
    except UnicodeError:
        raise BadReference(f"cannot read {path}: it is not UTF-8.") from None
    if not text:
        raise BadReference(f"{path} is empty.")
    return text
