"""Turn whatever a Python tool returned into a result whose parts have their declared types.

The tool has run by then, so a part that cannot be used is left out rather than made an error.
"""

import base64
import re
import sys
from collections.abc import ItemsView, Iterable, KeysView, Mapping, ValuesView
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic_core import to_json

from toolhop.api import File, Image, Source, ToolResult
from toolhop.catalog.file_limits import MAX_FILES_BYTES, with_note, within_limits
from toolhop.sources.images import as_image

_BYTES = bytes | bytearray | memoryview
_IMAGE_TYPE = re.compile(r"image/[\w.+-]{1,40}")
UNREADABLE_IMAGE = "[An image that cannot be read, not shown.]"


def to_result(value: object) -> ToolResult:
    parts = _Parts()
    content = parts.unpack(value)
    if isinstance(content, str):
        text, json = plain_text(content), ""
    else:
        text = json = to_json(content, fallback=parts.encodable, inf_nan_mode="strings").decode()
    files, dropped = within_limits(parts.files)  # Now, or the result may be too large to send.
    for note in (*parts.notes, dropped):
        text = with_note(text, note)
    return ToolResult(text, tuple(parts.images), tuple(parts.sources), files, json)


class _Parts:
    """Collects the images, files and sources in a value, wherever they stand in it."""

    def __init__(self) -> None:
        self.images: list[Image] = []
        self.sources: list[Source] = []
        self.files: list[File] = []
        self.notes: dict[str, None] = {}
        """A line on each kind of part that was left out."""

    def unpack(self, value: Any) -> Any:
        """Take those of a whole result, and return the rest."""
        if isinstance(value, ToolResult):
            for image in _items(value.images):
                self._add_image(image)
            for file in _items(value.files):
                self._add_file(file)
            self.sources += filter(None, map(_source, _items(value.sources)))
            return "" if value.text is None else self.unpack(value.text)
        if isinstance(value, File):
            self._add_file(value)
            return ""
        if isinstance(value, _BYTES):
            with suppress(UnicodeDecodeError):
                return bytes(value).decode()
            if not _image(value):
                return f"[{len(value):,} bytes that are not text, not shown.]"
        if isinstance(value, Image | _BYTES):
            self._add_image(value)
            return ""
        return value

    def encodable(self, value: Any) -> Any:
        """Convert a value that pydantic cannot encode as JSON."""
        if isinstance(value, Image):
            return f"[image {len(self.images)}]" if self._add_image(value) else "[image]"
        if isinstance(value, File):
            return f"[file {len(self.files)}]" if self._add_file(value) else "[file]"
        if isinstance(value, Source) and (source := _source(value)):
            self.sources.append(source)
            return source.as_json()
        if isinstance(value, ToolResult):
            return self.unpack(value)
        if isinstance(value, Mapping):
            return dict(value)
        if isinstance(value, KeysView | ValuesView | ItemsView | range):
            return list(value)
        # `str()` would leave out the middle of a large pandas or numpy value.
        if _is_table(value):
            return value.to_csv()
        return value.tolist() if hasattr(value, "tolist") else str(value)

    def _add_file(self, value: object) -> bool:
        try:
            self.files.append(_file(value))
        except (OSError, TypeError, ValueError) as error:
            self.notes[f"[A file that cannot be read was left out: {error}]"] = None
            return False
        return True

    def _add_image(self, value: object) -> bool:
        if image := _image(value):
            self.images.append(image)
        else:
            self.notes[UNREADABLE_IMAGE] = None
        return image is not None


def _items(value: Any) -> Iterable[Any]:
    """Read a field that should be a tuple, but may be any collection, one item or None."""
    if isinstance(value, Iterable) and not isinstance(value, str | Mapping | _BYTES):
        return value
    return () if value is None else (value,)


def _file(value: Any) -> File:
    if isinstance(value, str):
        raise TypeError("it is a str, and not a toolhop.File or a Path.")
    file = value if isinstance(value, File) else File(value)
    own_name = getattr(file.data, "name", "")  # A temporary file's is a number.
    name = plain_text(file.name or ("" if isinstance(own_name, int) else own_name))
    data, media_type = _content(file.data), plain_text(file.media_type or "")
    if isinstance(data, str):
        data = data.encode(errors="replace")
        media_type = media_type or ("" if "." in name else "text/plain")
    if not isinstance(data, _BYTES):
        raise TypeError(f"its data is a {type(data).__name__}, and not bytes, text or a Path.")
    return File(bytes(data), name, media_type)


def _content(data: Any) -> Any:
    """Read a path or an open file, but only far enough to tell that it is too large."""
    if isinstance(data, Path):
        with data.open("rb") as opened:
            return _content(opened)
    if hasattr(data, "seekable") and data.seekable():
        data.seek(0)  # The tool may just have written it.
        return data.read(MAX_FILES_BYTES + 1)
    return data.read() if hasattr(data, "read") else data


def _source(value: object) -> Source | None:
    match value:
        case Source(url, title) | {"url": url, "title": title} | [url, title]:
            pass
        case {"url": url} | url:
            title = ""
    alias = value.alias if isinstance(value, Source) else ""
    return Source(*(plain_text(text or "") for text in (url, title, alias))) if url else None


def _image(value: object) -> Image | None:
    match value:
        case Image(media_type, content) | [media_type, content]:
            if _is_image_type(content) or isinstance(media_type, _BYTES):
                media_type, content = content, media_type
        case content:
            media_type = ""
    if isinstance(content, _BYTES) and (image := as_image("image/", bytes(content))):
        return image
    data = _decoded(content)
    if image := as_image("image/", data):
        return image
    if data and _is_image_type(media_type):  # A client of the tool API may be able to show it.
        return Image(plain_text(media_type), base64.b64encode(data).decode())
    return None


def _is_image_type(value: object) -> bool:
    return isinstance(value, str) and bool(_IMAGE_TYPE.fullmatch(value))


def _decoded(content: object) -> bytes:
    """The bytes of an image that is given as bytes, as base64 or as a `data:` URL."""
    raw = bytes(content) if isinstance(content, _BYTES) else b""
    encoded = content.encode(errors="replace") if isinstance(content, str) else raw
    encoded = re.sub(rb"^data:[^,]*,|\s", b"", encoded)
    try:
        return base64.b64decode(encoded + b"=" * (-len(encoded) % 4), validate=True)
    except ValueError:
        return raw


def plain_text(value: object) -> str:
    """An exact `str`, as msgspec encodes no subclass, such as an HTML parser's."""
    return str.__str__(value if isinstance(value, str) else str(value))


def _is_table(value: Any) -> bool:
    """Check for pandas by type, as another class's `to_csv` may need a path or write a file."""
    if not (pandas := sys.modules.get("pandas")):
        return False
    if isinstance(value, pandas.Series):  # As a list, it would lose any labels.
        return not value.index.equals(pandas.RangeIndex(len(value)))
    return isinstance(value, pandas.DataFrame)
