"""Keeps the large request bodies that one process holds within `limits.bodies_mb`."""

import asyncio
import gc
from typing import NamedTuple

from toolhop.config.settings import Limits
from toolhop.errors import ApiError
from toolhop.server.allowance import Allowance, overloaded

RESERVE = 1 / 3
MOST_WAITING = 64
"""Each waiting request has a few hundred KB of its body in the connection's buffer."""
UNCOLLECTED_BYTES = 16 << 20


class _Waiter(NamedTuple):
    holder: str
    size: int
    limits: Limits
    woken: asyncio.Future[None]


class BodyMemory:
    """Holds the bytes that each key or forwarded person has reserved, and who waits for room."""

    def __init__(self) -> None:
        self._bytes = Allowance(RESERVE)
        self._waiters: list[_Waiter] = []
        self._waiting = Allowance(RESERVE)
        self._uncollected = 0

    def resize(self, holder: str, old: int, new: int, limits: Limits) -> None:
        """Change what one request has reserved, at once. Raise a 503 if there is no room."""
        if new > old:
            self._bytes.add(holder, -old)
            # A request that passes the limits on one body can always be served on its own.
            fits = not self._bytes.total or self._has_room(holder, new, limits)
            self._bytes.add(holder, new if fits else old)
            if not fits:
                raise _full(limits)
        elif new < old:
            self.release(holder, old - new)

    async def wait_for(self, holder: str, size: int, limits: Limits, seconds: float) -> None:
        """Reserve bytes once there is room, or raise a 503."""
        if self._has_room(holder, size, limits):
            self._bytes.add(holder, size)
            return
        if not self._waiting.has_room(holder, 1, MOST_WAITING):
            raise _full(limits)
        waiter = _Waiter(holder, size, limits, asyncio.get_running_loop().create_future())
        self._waiters.append(waiter)
        self._waiting.add(holder, 1)
        try:
            await asyncio.wait([waiter.woken], timeout=seconds)
        except asyncio.CancelledError:
            if waiter.woken.done():
                self.release(holder, size)
            raise
        finally:
            self._waiters.remove(waiter)
            self._waiting.add(holder, -1)
        if not waiter.woken.done():
            raise _full(limits)

    def release(self, holder: str, size: int) -> None:
        """Give the room to whoever holds least, and among equals not to this one again."""
        self._bytes.add(holder, -size)
        in_turn = sorted(
            self._waiters, key=lambda w: (self._bytes.held(w.holder), w.holder == holder)
        )
        for waiter in in_turn:
            if not waiter.woken.done() and self._has_room(
                waiter.holder, waiter.size, waiter.limits
            ):
                self._bytes.add(waiter.holder, waiter.size)
                waiter.woken.set_result(None)

    def release_failed(self, holder: str, size: int) -> None:
        """An error's traceback forms reference cycles, which keep a body until a collection."""
        self._uncollected += size
        if self._uncollected > UNCOLLECTED_BYTES:
            self._uncollected = 0
            gc.collect()
        self.release(holder, size)

    def _has_room(self, holder: str, size: int, limits: Limits) -> bool:
        return self._bytes.has_room(holder, size, _megabytes(limits) * 2**20)


def _megabytes(limits: Limits) -> float:
    return max(limits.bodies_mb, 1.5 * limits.request_mb)


def _full(limits: Limits) -> ApiError:
    return overloaded(
        f"There is no room for this request among the {_megabytes(limits):g} MB of bodies that "
        "toolhop holds at once, which is `limits.bodies_mb`."
    )
