"""Bounds the files of one result. Workers import this too."""

from collections.abc import Iterable

from toolhop.api import File

MOST_FILES = 20
MAX_FILES_BYTES = 32 << 20
"""For all the files of one result."""


def within_limits(files: Iterable[File]) -> tuple[tuple[File, ...], str]:
    """Return the distinct files that fit, and a line for the model about any others."""
    kept: list[File] = []
    dropped, room = 0, MAX_FILES_BYTES
    for file in dict.fromkeys(files):
        if len(kept) < MOST_FILES and len(file.data) <= room:
            kept.append(file)
            room -= len(file.data)
        else:
            dropped += 1
    if not dropped:
        return tuple(kept), ""
    count = "A file" if dropped == 1 else f"{dropped} files"
    limit = f"a result may have {MOST_FILES} files of {MAX_FILES_BYTES >> 20} MB in all"
    return tuple(kept), f"[{count} had to be dropped: {limit}.]"


def with_note(text: str, note: str) -> str:
    return f"{text}\n{note}".lstrip("\n") if note else text
