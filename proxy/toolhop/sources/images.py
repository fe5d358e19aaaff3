"""Checks images from tools, as one that the model server cannot decode fails the request."""

import base64

from toolhop.api import Image
from toolhop.pictures import picture_type


def as_image(media_type: str, data: bytes) -> Image | None:
    """Return the image with the type that its bytes show, or None if models cannot read it."""
    if media_type.startswith("image/") and (found := picture_type(data)):
        return Image(found, base64.b64encode(data).decode())
    return None
