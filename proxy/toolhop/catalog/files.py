"""Stores the files in a result, and describes them to the model."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from toolhop.api import File, ToolResult
from toolhop.catalog.call import Call, Handler, Outcome
from toolhop.catalog.file_cleaning import images_as_files
from toolhop.catalog.file_limits import with_note, within_limits
from toolhop.errors import StoreError
from toolhop.offload import offload
from toolhop.store.files import FileStore, StoredFile
from toolhop.telemetry.logs import log


async def store_files(store: FileStore, call: Call, proceed: Handler) -> Outcome:
    """Store a result's files and, in a chat, its images. One that is not stored has no token.

    This wraps the hooks and the cache, so it sees only a final result, and each caller gets a copy.
    """
    outcome = await proceed(call)
    result, caller = outcome.result, call.scope.caller
    if call.parent or not (result.files or result.images):
        return outcome
    files = result.files
    if result.images and call.scope.entry_point == "chat":
        size = sum(len(image.base64) for image in result.images)
        files, note = await offload(caller, size, _files_and_images, result, call.name)
        result = replace(result, text=with_note(result.text, note))
    stored = []
    for file in files:
        try:
            stored.append(await store.add(file, caller))
        except StoreError as error:
            log.warning("file_not_stored", tool=call.name, reason=str(error))
            stored.append(StoredFile("", file.name, file.media_type, len(file.data)))
    return replace(outcome, result=result, files=tuple(stored))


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


def _files_and_images(result: ToolResult, name: str) -> tuple[tuple[File, ...], str]:
    return within_limits([*result.files, *images_as_files(result.images, name)])
