"""Makes a tool's files safe to pass on: masked, with a usable name and a true media type."""

import base64
import codecs
import mimetypes
import re
from collections.abc import Iterable

from msgspec.structs import replace

from toolhop.api import File, Image
from toolhop.catalog.file_limits import within_limits
from toolhop.pictures import PICTURE_TYPES, picture_type
from toolhop.surrogates import repair_text
from toolhop.telemetry.masking import mask, mask_start

MAX_NAME_BYTES = 200
"""Most file systems allow 255, and a browser may add a number."""
UNKNOWN_TYPE = "application/octet-stream"
_MEDIA_TYPE = re.compile(r"[a-z]{1,20}/[a-z0-9.+-]{1,100}")
_EXTENSION = re.compile(r"\.\d*[^\W\d]\w*\Z")
"""It has a letter, unlike the end of a date or a version."""
_ENCODINGS = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}


def cleaned_files(files: Iterable[File]) -> tuple[tuple[File, ...], str]:
    """Return the files that are within the limits, and a line about any others."""
    kept, note = within_limits(files)
    # Two files can become equal here, as when only their folders differed.
    cleaned = dict.fromkeys(_labelled(replace(file, data=_masked(file.data))) for file in kept)
    return tuple(cleaned), note


def images_as_files(images: Iterable[Image], name: str) -> list[File]:
    return [_labelled(File(base64.b64decode(i.base64), name, i.media_type)) for i in images]


def _masked(data: bytes) -> bytes:
    encoding = _ENCODINGS.get(data[:2], "utf-8")
    try:
        return mask(data.decode(encoding)).encode(encoding)
    except UnicodeDecodeError:  # Latin-1 has a character for every byte, so the rest is unchanged.
        return mask(data.decode("latin-1")).encode("latin-1")


def _labelled(file: File) -> File:
    name = _safe_name(file.name)
    media_type = _media_type(file, name)
    if not _EXTENSION.search(name) and media_type != UNKNOWN_TYPE:
        name += _extension(media_type)
    if len(encoded := name.encode()) > MAX_NAME_BYTES:
        start, end = encoded[: MAX_NAME_BYTES - 33], encoded[-30:]
        name = f"{start.decode(errors='ignore')}…{end.decode(errors='ignore')}"
    return File(file.data, name, media_type)


def _extension(media_type: str) -> str:
    older = media_type.replace("/", "/x-")  # Python knows `audio/wav` only as `audio/x-wav`.
    return mimetypes.guess_extension(media_type) or mimetypes.guess_extension(older) or ""


def _safe_name(given: str) -> str:
    name = repair_text(mask_start(given, 1000))[:1000].replace("\\", "/").rpartition("/")[2]
    name = "".join(each if each.isprintable() and each not in '<>:"|?*' else "_" for each in name)
    return name.strip(". ") or "file"


def _media_type(file: File, name: str) -> str:
    """The declared type, or else the name's. Only its bytes make a file a picture."""
    declared = mask(file.media_type[:1000]).partition(";")[0].strip().lower()
    guess, compression = mimetypes.guess_type(name)
    claims = declared, (not compression and guess) or ""
    types = [claim for claim in claims if _MEDIA_TYPE.fullmatch(claim) and claim != UNKNOWN_TYPE]
    if (not types or types[0].startswith("image/")) and (picture := picture_type(file.data)):
        return picture
    return next((each for each in types if each not in PICTURE_TYPES), UNKNOWN_TYPE)
