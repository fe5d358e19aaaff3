"""Makes the files in a result safe to pass on, stores them, and describes them to the model."""

import base64
import mimetypes
import re
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from toolhop.api import File, ToolResult
from toolhop.catalog.call import Call, Handler, Outcome
from toolhop.errors import StoreError
from toolhop.offload import offload
from toolhop.pictures import picture_type
from toolhop.store.files import FileStore, StoredFile
from toolhop.surrogates import repair_text
from toolhop.telemetry.logs import log
from toolhop.telemetry.masking import mask, mask_start

MOST_FILES = 20
MAX_FILES_BYTES = 32 << 20
"""For all the files of one result."""
MAX_NAME_CHARACTERS = 100
UNKNOWN_TYPE = "application/octet-stream"
_MEDIA_TYPE = re.compile(r"[a-z]{1,20}/[a-z0-9.+-]{1,100}")


def cleaned_files(files: Sequence[File]) -> tuple[tuple[File, ...], str]:
    """Return the files that are within the limits, masked, and a line about any others."""
    kept: list[File] = []
    dropped, room = [], MAX_FILES_BYTES
    for file in dict.fromkeys(files):
        if len(kept) < MOST_FILES and len(file.data) <= room:
            kept.append(_labelled(replace(file, data=_masked(file.data))))
            room -= len(file.data)
        else:
            dropped.append(file)
    if not dropped:
        return tuple(kept), ""
    more = f" and {len(dropped) - 1} more" if dropped[1:] else ""
    limit = f"a result may have {MOST_FILES} files of {MAX_FILES_BYTES >> 20} MB in all"
    name = _labelled(dropped[0]).name
    return tuple(kept), f'[The file "{name}"{more} had to be dropped: {limit}.]'


def images_as_files(result: ToolResult, name: str) -> list[File]:
    images = result.images[:MOST_FILES]
    return [_labelled(File(base64.b64decode(i.base64), name, i.media_type)) for i in images]


def describe_file(file: File | StoredFile) -> str:
    size = len(file.data) if isinstance(file, File) else file.size
    return f'"{file.name}" ({file.media_type}, {size:,} bytes)'


def notes_for_model(files: Sequence[StoredFile]) -> Iterator[str]:
    for file in files:
        if file.token:
            # No instruction: told to write no link, a small model makes one up or says it failed.
            yield f"[Sent to the user as an attachment: {describe_file(file)}]"
        else:
            yield f"[{describe_file(file)} could not be stored, so the user does not get it.]"


async def store_files(store: FileStore, call: Call, proceed: Handler) -> Outcome:
    """Store a result's files and, in a chat, its images. One that is not stored has no token.

    This wraps the hooks and the cache, so it sees only a final result, and each caller gets a copy.
    """
    outcome = await proceed(call)
    result, caller = outcome.result, call.scope.caller
    if call.parent or not (result.files or result.images):
        return outcome
    files = [*result.files]
    if call.scope.entry_point == "chat":
        size = sum(len(image.base64) for image in result.images)
        files += await offload(caller, size, images_as_files, result, call.name)
    stored = []
    for file in dict.fromkeys(files):
        try:
            if len(file.data) > MAX_FILES_BYTES:
                raise StoreError(f"It is over {MAX_FILES_BYTES >> 20} MB.")
            stored.append(await store.add(file, caller))
        except StoreError as error:
            log.warning("file_not_stored", tool=call.name, reason=str(error))
            stored.append(StoredFile("", file.name, file.media_type, len(file.data)))
    return replace(outcome, files=tuple(stored))


def _masked(data: bytes) -> bytes:
    try:
        return mask(data.decode()).encode()
    except UnicodeDecodeError:  # Latin-1 has a character for every byte, so the rest is unchanged.
        return mask(data.decode("latin-1")).encode("latin-1")


def _labelled(file: File) -> File:
    """Give a file a name that is safe on any disk, and a media type that is safe in a header."""
    name = repair_text(mask_start(file.name, 1000))[:1000].replace("\\", "/").rpartition("/")[2]
    name = "".join(each if each.isprintable() and each not in '<>:"|?*' else "_" for each in name)
    name = name.strip(". ") or "file"
    if len(name) > MAX_NAME_CHARACTERS:
        name = f"{name[: MAX_NAME_CHARACTERS - 21]}…{name[-20:]}"
    declared = mask(file.media_type[:1000]).partition(";")[0].strip().lower()
    if not _MEDIA_TYPE.fullmatch(declared) or declared == UNKNOWN_TYPE:
        guess, compression = mimetypes.guess_type(name)
        declared = (not compression and guess) or ""
    # "BM" is also how a text may begin, so the bytes decide only among pictures.
    is_picture = not declared or declared.startswith("image/")
    media_type = (is_picture and picture_type(file.data)) or declared or UNKNOWN_TYPE
    if "." not in name and media_type != UNKNOWN_TYPE:
        name += mimetypes.guess_extension(media_type) or ""
    return File(file.data, name, media_type)
