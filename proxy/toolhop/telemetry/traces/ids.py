"""Request ids. Each holds its request's time, and a reply's id holds its request's id.

So a trace is found by either id through the store's index by time, with no index of its own.
"""

import random
import re
import time

from toolhop.telemetry.logs import request_id

_MILLISECONDS = 1 << 32
"""The time in an id repeats after this long: 49 days, which is longer than a trace is kept."""
_ID = re.compile(r"(?:[a-z]+[-_])?([0-9a-f]{16})[0-9a-f_]*")
_EARLIER_ID = re.compile(r"[0-9a-f]{12}")


def new_request_id(at: float) -> str:
    return f"{int(at * 1000) % _MILLISECONDS << 32 | random.getrandbits(32):016x}"


def new_reply_id(prefix: str, ending: str) -> str:
    """`ending` is random hex. It keeps someone who sees the request's id from knowing this one."""
    return f"{prefix}{request_id.get() or new_request_id(time.time())}{ending}"


def read_id(text: str) -> tuple[str, float, float | None] | None:
    """Return the request id in any id, and the times between which that request began."""
    if _EARLIER_ID.fullmatch(text):  # Earlier releases' ids hold no time.
        return text, 0, None
    if not (found := _ID.fullmatch(text)):
        return None
    latest = int(time.time() * 1000) + 86_400_000  # Another replica's clock may be ahead.
    milliseconds = latest - (latest - int(found[1][:8], 16)) % _MILLISECONDS
    return found[1], (milliseconds - 1) / 1000, (milliseconds + 2) / 1000
