"""`${caller:user}` and its like, which stay in the loaded config and are filled in for each call.

Loading rewrites each one between two Unicode noncharacters. That tells it from the same text in a
variable's value or after `$$`, which must stay as it is.
"""

import re
from collections.abc import Callable
from typing import Any

from toolhop.errors import KeyPath

FIELDS = ("user", "id", "name", "email", "groups", "key")
MARKED = re.compile(f"\ufdd0({'|'.join(FIELDS)})\ufdd1")
NOBODY = "_nobody"
"""Fills each placeholder where nobody is calling, as when a source's tools are listed."""

_MCP_SETTINGS = {"headers", "http_headers", "env", "environment", "args"}


def marked(field: str) -> str:
    return f"\ufdd0{field}\ufdd1"


def why_misplaced(field: str, key: KeyPath) -> str | None:
    """Say why a placeholder cannot stand at this place in the config file."""
    match key:
        case ("mcpServers", _, "command", 0):
            pass
        case ("mcpServers", _, *_, "args" | "command", int()) if field == "name":
            return "${caller:name} can hold spaces, at which a shell would split it. Use `env`."
        case ("mcpServers", _, *_, "command", int()):
            return None
        case ("mcpServers", _, *_, setting, _) if setting in _MCP_SETTINGS:
            return None
        case ("openapi", _, "headers", _) | ("overrides", _, "arguments", _, *_):
            return None
        case ("keys" | "groups", _, "settings", _, _, *_):
            return None
    return (
        f"${{caller:{field}}} is known only during a call. It can stand in a source's `headers`, "
        "`env` and `args`, a key's or group's `settings`, and fixed `arguments`."
    )


def fields_in(value: object) -> set[str]:
    if isinstance(value, str):
        return set(MARKED.findall(value))
    if isinstance(value, dict):
        return fields_in([*value.values()])
    return set().union(*map(fields_in, value)) if isinstance(value, list | tuple) else set()


def fill(value: Any, text_of: Callable[[str], str]) -> Any:
    """Return a copy with each placeholder replaced. What is put in is not read again."""
    if isinstance(value, str):
        return MARKED.sub(lambda found: text_of(found[1]), value)
    if isinstance(value, dict):
        return {name: fill(item, text_of) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(fill(item, text_of) for item in value)
    return value


def for_nobody(value: Any) -> Any:
    return fill(value, lambda _: NOBODY)
