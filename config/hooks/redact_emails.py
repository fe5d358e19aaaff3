"""Takes e-mail addresses out of every result: its text, value, sources, files and errors."""

import json
import re
from typing import Any

import toolhop

# The lengths are bounded so that a long word does not make the search slow.
ADDRESS = re.compile(r"[\w.%+'-]{1,64}(?:@|%40)[\w-]{1,63}(?:\.[\w-]{1,63})+")

_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


def after_call(
    call: toolhop.Call, result: toolhop.ToolResult, ctx: toolhop.Context
) -> toolhop.ToolResult:
    # In JSON, an address may follow an escape such as \n, so that is redacted as a value.
    value = result.json and _encode(_redacted(json.loads(result.json)))
    text = value if result.text == result.json else _redacted(result.text)
    files = tuple(filter(None, map(_redacted_file, result.files)))
    if dropped := len(result.files) - len(files):
        text += f"\n[{dropped} of the files could not be checked, so the user does not get them.]"
    sources = (toolhop.Source(*_redacted([s.url, s.title, s.alias])) for s in result.sources)
    return toolhop.ToolResult(text, result.images, tuple(sources), files, json=value)


def _redacted_file(file: toolhop.File) -> toolhop.File | None:
    """Only text can be searched. A PDF, a spreadsheet or UTF-16 would hide an address."""
    name, kind = _redacted(file.name), file.media_type
    if kind.startswith("image/"):
        return toolhop.File(file.data, name, kind)
    if not kind.startswith(("text/", "application/json")) or b"\0" in file.data:
        return None
    text = _redacted(file.data.decode(errors="surrogateescape"))
    return toolhop.File(text.encode(errors="surrogateescape"), name, kind)


def _redacted(value: Any) -> Any:
    if isinstance(value, dict):
        return {_redacted(name): _redacted(each) for name, each in value.items()}
    if isinstance(value, list):
        return [_redacted(each) for each in value]
    if isinstance(value, str) and ("@" in value or "%40" in value):
        return ADDRESS.sub("[e-mail]", value)
    return value
