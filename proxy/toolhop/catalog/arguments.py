"""Parses a tool call's arguments, and repairs a mistake only where its meaning is unambiguous.

A missing quote or bracket is never added, so a call that was cut off cannot pass as complete.
"""

import json
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain
from types import NoneType
from typing import Any

import msgspec

from toolhop.api import ToolError
from toolhop.json_data import TOO_DENSE, Json, is_too_dense

MAX_DEPTH = 64
MAX_REPAIR_CHARACTERS = 1_000_000

_FENCE = re.compile(r"```(?:json)?(.*)```", re.DOTALL)
_TOKEN = re.compile(
    r""" "(?:[^"\\]|\\.)*+"?
       | '(?P<single>(?:[^'\\]|\\.)*+)(?P<closed>')?
       | [\[{]\s*+,
       | (?P<comma>,)(?=\s*[}\]])
       | \b(?P<word>[A-Za-z_]\w*+)(?P<colon>\s*:)? """,
    re.VERBOSE | re.DOTALL,
)
_PYTHON_WORDS = {"True": "true", "False": "false", "None": "null"}
_TIME_FORMATS = ("date", "date-time", "duration", "time")
_TYPES = {dict: "object", list: "array", bool: "boolean", int: "integer", float: "number"}


def read_arguments(text: str) -> tuple[Json, str]:
    """Return the arguments, and the JSON to put in history: `text` itself if it was valid."""
    try:
        value = _parse(text, strict=True)
        if isinstance(value, dict):
            return value, text
    except (ValueError, RecursionError):
        pass
    try:
        value = _parse(_repair_syntax(text), strict=False) if text.strip() else None
        if isinstance(value, str):  # Encoded twice.
            value = _parse(value, strict=False) if value else None
    except (ValueError, RecursionError) as error:
        raise ToolError(f"The arguments are cut off or not valid JSON ({error}).") from error
    if not isinstance(value, dict | None):
        raise ToolError("The arguments must be a JSON object.")
    return value or {}, msgspec.json.encode(value or {}).decode()


def mend_values(value: Any, schema: Any) -> Any:
    """Parse strings as JSON where `schema` allows no string, and drop optional nulls it forbids."""
    branches = _branches(schema)
    types = {kind for branch in branches for kind in _as_list(branch.get("type"))}
    if isinstance(value, str) and types and None not in types and "string" not in types:
        try:
            decoded = _parse(value, strict=False)
        except (ValueError, RecursionError):
            return value
        kind = _TYPES.get(type(decoded))
        if kind in types or (kind == "integer" and "number" in types):
            value = decoded
    shapes = [branch for branch in branches if "properties" in branch or "items" in branch]
    if len(shapes) != 1:
        return value
    if isinstance(value, list):
        return [mend_values(item, shapes[0].get("items")) for item in value]
    if isinstance(value, dict):
        known, required = shapes[0].get("properties", {}), shapes[0].get("required", ())
        return {
            name: mend_values(item, known.get(name))
            for name, item in value.items()
            if item is not None or name in required or _takes_null(known.get(name))
        }
    return value


def misreadings(
    values: list[Any], schemas: list[Any], where: str = "", *, exact: bool = False
) -> Iterator[str]:
    """Report values that pydantic would silently change: true into 1, and 3.10 into "3.1".

    `values` share the path `where`, as a list's items do. Each may match any of `schemas`.
    With `exact`, also report changes that keep the meaning: "no" into false, and 7 into "7".
    """
    kinds = {*map(type, values)} - (set() if exact else {str, int, NoneType})
    if not kinds:
        return
    branches = [branch for schema in schemas for branch in _branches(schema)]
    types = {kind for branch in branches for kind in _as_list(branch.get("type"))}
    if not types or None in types:
        return
    if bool in kinds and "boolean" not in types:
        yield f"{where} should not be true or false"
    if float in kinds and "number" not in types and any(map(_is_text, branches)):
        decimals = (value for value in values if isinstance(value, float))
        if "integer" not in types or not all(map(float.is_integer, decimals)):
            yield f"{where} should be a string"
    is_odd_number = kinds & {int, float} and not types & {"integer", "number"}
    if exact and (is_odd_number or (str in kinds and "string" not in types)):
        yield f"{where} should be of type {' or '.join(sorted(types))}"
    if list in kinds:
        items = [item for value in values if isinstance(value, list) for item in value]
        arrays = (branch for branch in branches if "array" in _as_list(branch["type"]))
        yield from misreadings(items, [array.get("items") for array in arrays], where, exact=exact)
    if dict in kinds:
        objects = [branch for branch in branches if "object" in _as_list(branch["type"])]
        for name, items in _by_name(value for value in values if isinstance(value, dict)).items():
            own = [
                o.get("properties", {}).get(name, o.get("additionalProperties")) for o in objects
            ]
            path = f"{where}.{name[:64]}".removeprefix(".")
            yield from misreadings(items, own, path, exact=exact)


def _is_text(branch: Json) -> bool:
    """Whether the schema is for text. Times are not, as pydantic reads a number as seconds."""
    return "string" in _as_list(branch["type"]) and branch.get("format") not in _TIME_FORMATS


def _by_name(objects: Iterable[Json]) -> dict[str, list[Any]]:
    members = defaultdict(list)
    for name, value in chain.from_iterable(map(dict.items, objects)):
        members[name].append(value)
    return members


def _branches(schema: Any) -> list[Json]:
    if not isinstance(schema, dict):
        return [{}]
    choices = schema.get("anyOf") or schema.get("oneOf")
    return [branch for choice in choices for branch in _branches(choice)] if choices else [schema]


def _as_list(kind: Any) -> list[Any]:
    return kind if isinstance(kind, list) else [kind]


def _takes_null(schema: Any) -> bool:
    return any({"null", None} & {*_as_list(branch.get("type"))} for branch in _branches(schema))


def _parse(text: str, *, strict: bool) -> Any:
    if is_too_dense(text.encode()):
        raise ValueError(f"they have {TOO_DENSE}")
    value = json.loads(
        text, strict=strict, object_pairs_hook=_unique, parse_float=_finite, parse_constant=_finite
    )
    if text.count("[") + text.count("{") > MAX_DEPTH:
        _check_depth(value)
    if "\\u" in text:
        msgspec.json.encode(value)  # Half a surrogate pair raises a ValueError here, not later.
    return value


def _unique(pairs: list[tuple[str, Any]]) -> Json:
    fields = dict(pairs)
    if any(fields[name] != value for name, value in pairs):
        raise ValueError("a name has two values")
    return fields


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text[:20]} is not a finite number")
    return number


def _check_depth(value: Any) -> None:
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        groups = (
            v.values() if isinstance(v, dict) else v for v in level if isinstance(v, dict | list)
        )
        level = [item for group in groups for item in group]
    if level:
        raise ValueError(f"they are nested more than {MAX_DEPTH} deep")


def _repair_syntax(text: str) -> str:
    if len(text) > MAX_REPAIR_CHARACTERS:  # Repair would block the event loop for seconds.
        return text
    fenced = _FENCE.fullmatch(text.strip())
    return _TOKEN.sub(_repair_token, fenced[1] if fenced else text)


def _repair_token(token: re.Match[str]) -> str:
    if token["closed"]:
        swaps = {"\\'": "'", '"': '\\"'}
        return '"' + re.sub(r'\\.|"', lambda m: swaps.get(m[0], m[0]), token["single"]) + '"'
    if token["colon"]:
        return f'"{token["word"]}":'
    return "" if token["comma"] else _PYTHON_WORDS.get(token[0], token[0])
