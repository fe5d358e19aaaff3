"""Runs work on large input in a thread, so that the event loop goes on serving other requests.

Python passes the GIL between threads only between its own instructions. So this helps with Python
code, while a single call of C code, such as a regex search, still needs input of bounded size.
"""

import asyncio
import contextvars
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar, TypeVarTuple
from weakref import WeakValueDictionary

from toolhop.caller import Caller
from toolhop.fair_share import FairShare

T = TypeVar("T")
Ts = TypeVarTuple("Ts")

INLINE_BYTES = 64 << 10
"""Up to this size, input of any shape is quick to work on."""
THREADS = 4

# Not asyncio's own threads, for which host name lookups and reloads would then have to wait.
_threads = ThreadPoolExecutor(THREADS, "toolhop-offload")
_turns: WeakValueDictionary[str, FairShare] = WeakValueDictionary()
"""Each key or forwarded person gets one thread at a time. The users that they name take turns."""


async def offload(caller: Caller, size: int, work: Callable[[*Ts], T], *arguments: *Ts) -> T:
    """Call `work`, whose input has about `size` bytes. It must change nothing that is shared."""
    if size <= INLINE_BYTES:
        return work(*arguments)
    turns = _turns.setdefault(caller.share, FairShare(1, most_waiting=2**31))
    turn = await turns.acquire(caller.account, caller.user)
    context, loop = contextvars.copy_context(), asyncio.get_running_loop()
    running = loop.run_in_executor(_threads, lambda: context.run(work, *arguments))
    # A thread cannot be stopped, so its turn outlasts a request that is cancelled.
    running.add_done_callback(lambda _: turn.release())
    try:
        return await asyncio.shield(running)
    finally:
        del running  # With an error's traceback, it would form a cycle that keeps the input alive.
