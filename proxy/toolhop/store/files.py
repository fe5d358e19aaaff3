"""Files that tools made for users. They have a store of their own, so they evict no chat's memory.

A file is one entry that describes it, and one for each piece, so a download holds little in memory.
"""

import secrets
from collections.abc import AsyncIterator
from functools import partial

import msgspec

from toolhop.api import File
from toolhop.caller import Caller
from toolhop.config import Config
from toolhop.errors import StoreError, TooLargeToStore
from toolhop.store.base import Store, Write

TOKEN_PREFIX = "toolhop-"
PIECE_BYTES = 1 << 20
UNREMEMBERED_SECONDS = 3600
DOWNLOAD_SECONDS = 300
"""The pieces outlast the link by this long, so that a download which has begun can end."""


class StoredFile(msgspec.Struct, frozen=True):
    """What is known of a file without its content. This is stored, in turns' records too."""

    token: str
    """Whoever has it can fetch the file."""
    name: str
    media_type: str
    size: int


class FileStore:
    def __init__(self, store: Store, config: Config) -> None:
        self._store = store
        self._seconds = config.files.days * 86400
        if not config.memory.enabled:
            self._seconds = min(self._seconds, UNREMEMBERED_SECONDS)

    async def add(self, file: File, caller: Caller) -> StoredFile:
        token, data = TOKEN_PREFIX + secrets.token_hex(16), file.data
        stored = StoredFile(token, file.name, file.media_type, len(data))
        write = partial(Write, owner=caller.key, person=caller.holder)
        # The description is the oldest entry, so eviction never leaves a link to half a file.
        writes = [write(token.encode(), msgspec.json.encode(stored), seconds=self._seconds)]
        for start, key in _pieces(stored):
            piece = data[start : start + PIECE_BYTES]
            writes.append(write(key, piece, seconds=self._seconds + DOWNLOAD_SECONDS))
        try:
            await self._store.files.write("memory", writes)
        except TooLargeToStore:
            raise TooLargeToStore(
                f"{len(data):,} bytes do not fit. Raise `files.max_mb`."
            ) from None
        return stored

    async def find(self, token: str) -> StoredFile | None:
        value = await self._get(token.encode())
        return msgspec.json.decode(value, type=StoredFile) if value else None

    async def content(self, file: StoredFile) -> AsyncIterator[bytes]:
        for _, key in _pieces(file):
            if (piece := await self._get(key)) is None:
                raise StoreError("A file was erased while it was being sent.")
            yield piece

    async def _get(self, key: bytes) -> bytes | None:
        return (await self._store.files.get("memory", [key])).get(key)


def _pieces(file: StoredFile) -> list[tuple[int, bytes]]:
    """Each piece's start and key."""
    return [(at, f"{file.token}/{at}".encode()) for at in range(0, file.size, PIECE_BYTES)]
