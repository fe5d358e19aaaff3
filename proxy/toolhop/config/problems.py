"""Puts a config's problems into words, without quoting a value that may be a secret."""

import re
from typing import get_origin

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from toolhop.config import other_clients
from toolhop.config.settings import Config, section_in
from toolhop.errors import KeyPath, Problem, SetupError
from toolhop.spelling import did_you_mean

MAX_PROBLEMS = 50
SERVERS_FORM = (
    'write each MCP server as mcpServers: {NAME: {command: "…", args: ["…"]}}, '
    'or with {url: "…"} for NAME.'
)
MESSAGES = {
    "missing": "is required.",
    "model_type": "expected a mapping of settings.",
    "dict_type": "expected a mapping of names to values.",
    "tuple_type": "expected a list.",
    "string_type": "expected text.",
    "string_too_short": "cannot be empty.",
    "too_short": "cannot be empty.",
    "int_parsing": "expected a whole number.",
    "int_type": "expected a whole number.",
    "float_parsing": "expected a number.",
    "float_type": "expected a number.",
    "bool_parsing": "expected true or false.",
    "bool_type": "expected true or false.",
}


def new_problems(error: ValidationError, known: list[Problem]) -> list[Problem]:
    """Pydantic's errors, without those that are only a result of another problem."""
    reported = {_names(key) for key, _ in known}
    details = error.errors(include_url=False)
    parents = {each["loc"][:n] for each in details for n in range(len(each["loc"]))}
    fresh = [
        each
        for each in details
        if not (each["type"] == "too_short" and each["loc"] in parents)
        and not any(_names(each["loc"])[:n] in reported for n in range(len(each["loc"]) + 1))
    ]
    return [(each["loc"], _message(each)) for each in fresh]


def dotted(key: KeyPath) -> str:
    # With the space left out of "key: secret", the secret is part of the name.
    names = [*map(str, key[:-1]), *(re.sub(r"([:=]).+", r"\1…", str(part)) for part in key[-1:])]
    return ".".join(name[:80] for name in names)


def problems_error(subject: str, lines: list[str]) -> SetupError:
    count = "1 problem" if len(lines) == 1 else f"{len(lines)} problems"
    if len(lines) > MAX_PROBLEMS:
        lines = [*lines[:MAX_PROBLEMS], f"and {len(lines) - MAX_PROBLEMS} more."]
    return SetupError("\n  ".join([f"{subject} has {count}:", *lines]))


def _names(key: KeyPath) -> KeyPath:
    return tuple(part for part in key if isinstance(part, str))


def _message(error: ErrorDetails) -> str:
    if error["type"] == "extra_forbidden":
        names = _sibling_settings(error["loc"])
        name = str(error["loc"][-1])
        if error["loc"][0] == "mcpServers" and name in other_clients.ADVICE:
            return other_clients.ADVICE[name]
        if ":" in name:
            return "put a space after the colon."
        hint = did_you_mean(name, names)
        if not hint and len(error["loc"]) == 1 and _holds_server(name, error["input"]):
            return SERVERS_FORM
        return "unknown setting. " + (hint or f"Known: {', '.join(names)}.")
    if error["loc"] == ("mcpServers",):
        return SERVERS_FORM
    text = error["msg"].removeprefix("Value error, ").replace("Input should be", "must be")
    return MESSAGES.get(error["type"], f"{text.rstrip('.')}.")


def _holds_server(name: str, value: object) -> bool:
    """Whether this looks like a part of an MCP server's entry, in a form that is not read."""
    if isinstance(value, list):
        return any(_holds_server("", item) for item in value)
    if isinstance(value, dict):
        return any(_holds_server(*item) for item in value.items())
    return name in ("command", "cmd") or (name == "url" and "mcp" in str(value))


def _sibling_settings(key: KeyPath) -> list[str]:
    section: type[BaseModel] = Config
    parts = iter(_names(key[:-1]))
    for part in parts:
        annotation = next(
            field.annotation
            for name, field in section.model_fields.items()
            if part == (field.alias or name)
        )
        if get_origin(annotation) is dict:
            next(parts, None)
        section = section_in(annotation) or section
    return [field.alias or name for name, field in section.model_fields.items()]
