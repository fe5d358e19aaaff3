"""Makes the ids of responses and their output items.

An item's id contains its response's id, so an `item_reference` leads to the stored response.
"""

import re
import secrets

from toolhop.telemetry.traces.ids import new_reply_id

_ITEM = re.compile(r"[a-z]+_([0-9a-f]{32,48})_\d+")


def new_response_id() -> str:
    return new_reply_id("resp_", secrets.token_hex(16))


def item_id(prefix: str, response_id: str, index: int) -> str:
    return f"{prefix}_{response_id.removeprefix('resp_')}_{index}"


def response_of(item: str | None) -> str:
    """Return the id of the response that an item came in, or "" if toolhop did not make it."""
    return f"resp_{found[1]}" if item and (found := _ITEM.fullmatch(item)) else ""
