"""Lets one command at a time change the stored keys, on whichever machines the commands run.

A change reads a key and then writes it, so a rotation could otherwise undo a revocation.
"""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from toolhop.errors import StoreError
from toolhop.store import Store

ENTRY = b"changing"
LEASE_SECONDS = 15
"""When the lock expires, so that a command that was killed does not hold it for ever."""
POLL_SECONDS = 0.05


@asynccontextmanager
async def key_lock(store: Store) -> AsyncIterator[None]:
    held_until = 0.0
    # If the store takes no writes, a revocation must still reach this machine's own file.
    with suppress(StoreError):
        held_until = await _acquire(store)
    try:
        yield
    finally:
        if time.monotonic() < held_until:  # After that, the entry may be another command's.
            with suppress(StoreError):  # The caller may have a new secret to print.
                await store.take("keys", ENTRY)


async def _acquire(store: Store) -> float:
    """Wait for the lock, and return when it expires."""
    while True:
        asked = time.monotonic()
        if not await store.add("keys", {ENTRY: b"1"}, owner="", seconds=LEASE_SECONDS):
            return asked + LEASE_SECONDS
        await asyncio.sleep(POLL_SECONDS)
