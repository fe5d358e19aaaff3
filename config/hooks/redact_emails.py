"""Takes e-mail addresses out of every result: its text, its value, its sources and its errors."""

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
    return toolhop.ToolResult(
        text=value if result.text == result.json else _redacted(result.text),
        json=value,
        images=result.images,
        sources=tuple(toolhop.Source(*_redacted([s.url, s.title])) for s in result.sources),
    )


def _redacted(value: Any) -> Any:
    if isinstance(value, dict):
        return {_redacted(name): _redacted(each) for name, each in value.items()}
    if isinstance(value, list):
        return [_redacted(each) for each in value]
    if isinstance(value, str) and ("@" in value or "%40" in value):
        return ADDRESS.sub("[e-mail]", value)
    return value
