"""Recognises the kinds of picture that models and browsers can read, and that hold no script."""

import re

_SIGNATURE = re.compile(
    rb"(?P<png>\x89PNG)|(?P<jpeg>\xff\xd8\xff)|(?P<gif>GIF8)|(?P<webp>RIFF....WEBP)"
    rb"|(?P<bmp>BM....\0)",  # Text too can begin with "BM".
    re.DOTALL,
)
PICTURE_TYPES = frozenset(f"image/{name}" for name in _SIGNATURE.groupindex)


def picture_type(data: bytes) -> str | None:
    signature = _SIGNATURE.match(data)
    return f"image/{signature.lastgroup}" if signature else None
