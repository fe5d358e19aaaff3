"""Turns the content blocks of an MCP result into text, images, files and sources."""

import base64
import re
from collections import Counter
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

import msgspec
from mcp import types

from toolhop.api import File, Image, Source, ToolError, ToolResult
from toolhop.catalog.escapes import unescape_json
from toolhop.json_data import Json
from toolhop.sources.images import as_image

TEXT_TYPES = ("text/", "json", "xml", "yaml")
MAX_COMPARED = 200_000
MIN_UNNAMED_WORDS = 8

Part = str | Image | File | Source


def normalize_result(result: Json) -> Json:
    """Reduce a result as sent to one text block and its images, which every version allows."""
    content = result.get("content") or []
    given = content if isinstance(content, list) else [content]
    parts = [part for block in given for part in _read_block(block)]
    texts = [part for part in parts if isinstance(part, str) and part]
    # Early versions of the protocol had `toolResult`.
    structured = result.get("structuredContent", result.get("toolResult"))
    value = _value_as_json(structured, texts, content)
    if structured is not None and (rest := _not_in_content(structured, texts, content)) is not None:
        texts.append(_json(rest))
    blocks = [{"type": "text", "text": "\n".join(map(unescape_json, texts))}]
    for part in parts:
        if isinstance(part, Image):
            blocks.append({"type": "image", "mimeType": part.media_type, "data": part.base64})
    normal = {"resultType": "complete", "content": blocks, "isError": bool(result.get("isError"))}
    normal["_meta"] = {
        "json": value,
        "files": msgspec.to_builtins([part for part in parts if isinstance(part, File)]),
        "sources": msgspec.to_builtins([part for part in parts if isinstance(part, Source)]),
    }
    return normal | {"task": task} if isinstance(task := result.get("task"), dict) else normal


def read_result(result: types.CallToolResult) -> ToolResult:
    text = "".join(block.text for block in result.content if block.type == "text")
    if result.is_error:
        raise ToolError(text or "The tool failed and gave no reason.")
    images = (Image(b.mime_type, b.data) for b in result.content if b.type == "image")
    others = msgspec.convert(result.meta or {}, ToolResult)
    return msgspec.structs.replace(others, text=text, images=tuple(images))


def _read_block(block: Any) -> list[Part]:
    match block:
        case str(text) | {"text": str(text)}:
            return [text]
        case {"type": "resource", "resource": {"text": str(text)} as resource}:
            file = _for_user(
                block, {"mimeType": "text/plain"} | resource, text.encode(errors="replace")
            )
            return [f"{_label('resource', resource)}\n{unescape_json(text)}", *file]
        case {"type": "resource", "resource": {"blob": str(data)} as resource}:
            return _read_binary(block, resource, data)
        case {"type": str(), "data": str(data)}:
            return _read_binary(block, block, data)
        case {"type": "resource_link", "uri": str(uri)} if uri.startswith(("http://", "https://")):
            title = block.get("title") or block.get("name") or ""
            return [_label("link", block), Source(uri, str(title))]
        case {"type": "resource_link"}:
            return [_label("link", block)]
        case {"type": str(kind)}:
            return [f"[{kind}, not shown]"]
    return [_json(block)]


def _read_binary(block: Json, content: Json, data: str) -> list[Part]:
    kind, media_type = block["type"], str(content.get("mimeType")).partition(";")[0].lower()
    file: list[Part] = []
    with suppress(ValueError):  # Broken base64 would fail the model's whole request.
        raw = base64.b64decode(data.rpartition("base64,")[2])
        if image := as_image(media_type, raw):
            return [image]
        file += _for_user(block, content, raw)
        if kind == "resource" and any(mark in media_type for mark in TEXT_TYPES):
            return [f"{_label(kind, content)}\n{unescape_json(raw.decode())}", *file]
    return [_label(kind, content, f"{len(data) * 3 // 4:,} bytes, not shown"), *file]


def _for_user(block: Json, content: Json, data: bytes) -> list[File]:
    """Make a file of a block, unless its server means it for the model alone."""
    match block:
        case {"annotations": {"audience": ["assistant"]}}:
            return []
    uri = str(content.get("uri") or "")
    name = "" if uri.startswith("data:") else unquote(re.split("[?#]", uri)[0])
    return [File(data, name or block["type"], str(content.get("mimeType") or ""))] if data else []


def _label(kind: str, block: Json, *more: str) -> str:
    facts = [
        str(block[key]) for key in ("name", "uri", "mimeType", "description") if block.get(key)
    ]
    return f"[{kind}: {', '.join([*(f for f in facts if not f.startswith('data:')), *more])}]"


def _value_as_json(structured: object, texts: list[str], content: object) -> str:
    """Encode the value that the server's own function returned, unless that was its text."""
    if structured is None:
        # Older servers can only send a value as text. A file's text mostly ends in a newline.
        is_value = len(texts) == 1 and texts[0][0] + texts[0][-1] in ("{}", "[]")
        return texts[0] if is_value else ""
    if isinstance(structured, dict) and len(structured) == 1:
        [(key, inner)] = structured.items()
        if content and inner == content:
            return ""
        values = [_parsed(text) for text in texts]
        if structured not in values and (key == "result" or inner in texts):
            structured = inner
    return _json(structured)


def _not_in_content(structured: object, texts: list[str], content: object) -> object:
    """Return what the structure adds to the content, if anything. Most servers send both."""
    if not content:
        return structured
    values = [_parsed(text) for text in texts]
    sent = (content, texts, values, *texts, *values)
    if structured in sent:
        return None
    if isinstance(structured, dict) and structured:
        # SDKs wrap a plain value as `{"result": ...}`. Among several fields, a number or a flag
        # may equal the text by chance.
        wrapped = str | list | dict if len(structured) > 1 else object
        shown = values[0] if len(values) == 1 and isinstance(values[0], dict) else {}
        structured = {
            key: value
            for key, value in structured.items()
            if not (isinstance(value, wrapped) and value in sent) and shown.get(key, ...) != value
        }
        if not structured:
            return None
    return None if _is_told(structured, texts) else structured


def _is_told(structured: object, texts: list[str]) -> bool:
    """Whether the text has each of the structure's values, as a table or a sentence does."""
    if sum(map(len, texts)) > MAX_COMPARED or len(_json(structured)) > MAX_COMPARED:
        return False
    keys: list[str] = []
    values: list[str] = []
    pending = [structured]
    while pending:
        match value := pending.pop():
            case dict():
                keys += [key.replace("_", " ") for key, item in value.items() if item is not None]
                pending += value.values()
            case list():
                pending += value
            case float() if value.is_integer():
                values.append(str(int(value)))
            case str() | int() | float():
                values.append(str(value))
    told, needed = _words([*map(unescape_json, texts)]), _words(values)
    # A few values may be there by chance, as an exit code of 1 may, so those need their names.
    is_named = _words(keys).keys() <= told.keys()
    return bool(needed) and needed <= told and (is_named or needed.total() >= MIN_UNNAMED_WORDS)


def _words(texts: list[str]) -> Counter[str]:
    """Count the words and signs. A line break may be escaped in one form and not in the other."""
    text = re.sub(r"\\++[nrt]?", " ", " ".join(texts).casefold())
    return Counter(re.findall(r"\d+|[^\W\d_]+|[^\s_]", text))


def _parsed(text: str) -> object:
    try:
        return msgspec.json.decode(text)
    except (ValueError, RecursionError):
        return text


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()
