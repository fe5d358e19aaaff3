"""Gives the user the files that a turn's tools made, in the form that suits the client."""

import base64
from collections.abc import Sequence
from contextlib import suppress
from typing import Protocol

from msgspec.structs import replace

from toolhop.errors import StoreError
from toolhop.events import Citation, Done, Picture
from toolhop.history.links import as_markdown, link_to
from toolhop.loop.request import Request
from toolhop.pictures import PICTURE_TYPES, picture_type
from toolhop.store.files import FileStore, StoredFile

MAX_SENT_BYTES = 4 << 20
"""For the pictures that go in the reply itself. The client fetches any others by their links."""


class FileAccess(Protocol):
    @property
    def file_store(self) -> FileStore: ...

    def base_url(self) -> str:
        """The address with which toolhop's links begin."""


def with_files(
    done: Done, files: Sequence[StoredFile], request: Request, base_url: str, end: int
) -> tuple[Done, str]:
    """Return `done` with the files, and the text that links to them. The answer ends at `end`.

    A picture is shown once: by a client that reads events, from the reply, or by its Markdown.
    """
    links, lines, sent, room = [], [], [], MAX_SENT_BYTES
    for file in files:
        links.append(link := link_to(file, base_url))
        is_shown = file.media_type in PICTURE_TYPES and not request.wants_events
        if is_sent := is_shown and request.takes_pictures and file.size <= room:
            sent.append(file.token)
            room -= file.size
        lines.append(as_markdown(link, as_picture=is_shown and not is_sent))
    done = replace(done, files=tuple(links), pictures=tuple(sent))
    if request.answer_options:  # A link in the text would break the answer's format.
        cited = [Citation(link.url, link.name, end, end) for link in links]
        return replace(done, citations=done.citations + cited), ""
    return done, "\n\n".join(lines)


async def read_pictures(done: Done, access: FileAccess | None) -> list[Picture]:
    """Open WebUI shows no picture from another address, so it needs their content."""
    pictures: list[Picture] = []
    with suppress(StoreError):  # The answer still has their links.
        for token in done.pictures:
            if access and (file := await access.file_store.find(token)):
                data = b"".join([piece async for piece in access.file_store.content(file)])
                if media_type := picture_type(data):
                    encoded = base64.b64encode(data).decode()
                    pictures.append(Picture(len(pictures), f"data:{media_type};base64,{encoded}"))
    return pictures
