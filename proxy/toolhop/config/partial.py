"""Reads the valid parts of a config file that does not load as a whole."""

import os
import re
import textwrap
from collections.abc import Mapping
from contextlib import suppress
from itertools import pairwise, takewhile
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from ruamel.yaml.error import YAMLError
from ruamel.yaml.events import AliasEvent

from toolhop.config.document import MAX_BYTES, MAX_DEPTH, UnreadableConfig, parse
from toolhop.config.expansion import still_holds
from toolhop.config.json_comments import yaml_parser
from toolhop.config.loading import variables
from toolhop.config.settings import Config
from toolhop.errors import KeyPath
from toolhop.json_data import Json

_ENTRY = re.compile(r"(?m)^(?=[^\s#\-\]}])")
_NAME = re.compile(r"""("[^"\n]*"|'[^'\n]*'|\w[^\s:]*(?::[^\s:]+)*) *:(?=\s)""")
_NO_VALUE = re.compile(r"\s*(&\S+)?\s*(#.*)?")
_COMMENT = re.compile(r"(?m)^[ \t]*(#|//).*\n?")


def read_valid_parts(path: Path, content: bytes, flags: Mapping[str, Any], last: Config) -> Config:
    """Return the config in `content`, with `last`'s value for each part that has an error."""
    text = content[:MAX_BYTES].decode("utf-8-sig", "replace").replace("\r\n", "\n")
    fallback = last.model_dump(by_alias=True)
    fallback["keys"] = {name: fallback["keys"][name] for name in _unrevoked_keys(last, text)}
    folder, secret_files = path.absolute().parent, dict(last.secret_files)
    try:
        anchors = set(re.findall(r"&([^\s,\[\]{}]+)", text))
        document = parse(_mark_syntax_errors(text, anchors), folder)
        secret_files |= document.secret_files
        data, faulty = document.data, {key for key, _ in document.problems}
    except (UnreadableConfig, RecursionError):
        data, faulty = {}, {(name,) for name in fallback}
    # Flags and variables do not change while toolhop runs, so `last` has their values.
    faulty |= {key for name, key in variables().items() if os.environ.get(name, "").strip()}
    faulty |= {(name,) for name, value in flags.items() if value is not None}
    context = {"folder": folder, "secret_files": secret_files}
    tried: set[KeyPath] = set()
    while () not in faulty:
        for key in faulty:
            _restore(data, fallback, key)
        tried |= faulty
        try:
            return Config.model_validate(data, context=context)
        except ValidationError as error:
            faulty = {_untried(each["loc"], tried) for each in error.errors()}
    # Two settings conflict, and the error does not tell which of them has changed.
    for name, value in fallback.items():
        with suppress(ValidationError):
            return Config.model_validate(data | {name: value}, context=context)
    return last.model_copy(update={"keys": {name: last.keys[name] for name in fallback["keys"]}})


def _unrevoked_keys(last: Config, text: str) -> list[str]:
    """However broken the text is, a key is revoked if its name or its file's secret is gone."""
    written = _COMMENT.sub("", text)
    gone = [old for path, old in last.secret_files.items() if old and not still_holds(path, old)]
    return [
        name
        for name, key in last.keys.items()
        if _names(written, name) and not any(secret in key.key for secret in gone)
    ]


def _names(text: str, name: str) -> bool:
    return bool(re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])", text))


def _mark_syntax_errors(text: str, anchors: set[str], depth: int = 0) -> str:
    """Give each innermost entry that is not YAML a value that `parse` reports as a problem."""
    if _is_yaml(text, anchors):
        return text
    starts = [0, *(match.start() for match in _ENTRY.finditer(text)), len(text)]
    entries = [text[start:end] for start, end in pairwise(starts)]
    return "".join(_mark_entry(entry, anchors, depth) for entry in entries)


def _mark_entry(entry: str, anchors: set[str], depth: int) -> str:
    """Raise if the entry's name cannot be read either, as it could then be any setting."""
    name = _NAME.match(entry)
    if name and _is_yaml(entry, anchors):
        return entry
    entry = _COMMENT.sub("", entry)
    if not name:
        if _is_yaml(entry, anchors) and (entry.startswith("{") or not entry.strip("-\n ")):
            return entry  # A pasted JSON block, or nothing.
        if depth or entry.lstrip().startswith("{") or entry[0].isspace():
            raise UnreadableConfig(0, "")
        word = re.match(r"\w+", entry)  # A line that lacks its colon, or a stray one.
        return f"{word[0]}: !unreadable\n" if word else ""
    first_line, _, body = entry.partition("\n")
    if _NO_VALUE.fullmatch(first_line, name.end()) and depth < MAX_DEPTH:
        with suppress(UnreadableConfig):
            inner = _mark_syntax_errors(textwrap.dedent(body), anchors, depth + 1)
            if _is_yaml(marked := f"{first_line}\n{textwrap.indent(inner, '  ')}", anchors):
                return marked
    return f"{name[0]} !unreadable\n"


def _is_yaml(text: str, anchors: set[str]) -> bool:
    try:
        events = list(yaml_parser().parse(text))
    except (YAMLError, ValueError, OverflowError, AssertionError, KeyError):
        return False
    return all(event.anchor in anchors for event in events if isinstance(event, AliasEvent))


def _untried(key: KeyPath, tried: set[KeyPath]) -> KeyPath:
    """If restoring a value did not help, the fault is in the mapping around it."""
    while key in tried:
        key = key[:-1]
    return key


def _restore(data: Json, fallback: Json, key: KeyPath) -> None:
    """Put the fallback's value at `key`, or delete the value if it has none. Lists go whole."""
    name, *inner = map(str, takewhile(lambda part: isinstance(part, str), key))
    if inner and isinstance(data.get(name), dict):
        known = fallback.get(name)
        _restore(data[name], known if isinstance(known, dict) else {}, tuple(inner))
    elif name in fallback:
        data[name] = fallback[name]
    else:
        data.pop(name, None)
