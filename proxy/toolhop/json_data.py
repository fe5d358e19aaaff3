"""JSON objects, and a bound on what JSON can grow to once it is decoded.

A value of two bytes can take a hundred. Commas and brackets count inside strings too, since those
can hold JSON. Text that fits a context of a million tokens stays below the limit.
"""

from typing import Any

import msgspec

Json = dict[str, Any]
decode_object = msgspec.json.Decoder(Json).decode

MOST_VALUES = 1_000_000
TOO_DENSE = f"more than {MOST_VALUES:,} values, counted as commas and opening brackets"

_OTHER_BYTES = bytes(set(range(256)) - set(b",[{"))


def count_values(data: bytes) -> int:
    return len(data.translate(None, _OTHER_BYTES))


def is_too_dense(data: bytes) -> bool:
    return len(data) > MOST_VALUES and count_values(data) > MOST_VALUES
