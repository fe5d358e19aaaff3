"""Keeps the collector and page faults off the requests' path, and gives memory back when quiet."""

import asyncio
import ctypes
import gc
import platform
import time

CHECK_SECONDS = 0.4
QUIET_SHARE = 0.03
GROWN_PAGES = 1000
REUSED_BYTES = 32 << 20

_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3


async def tend() -> None:
    """Run from the end of start-up until cancelled."""
    gc.freeze()
    # A good request leaves no cycles, so collect seldom. Failed ones do, so then look everywhere.
    gc.set_threshold(20_000, 0, 0)
    if platform.libc_ver()[0] == "glibc":
        await _tend_glibc(ctypes.CDLL(None))


async def _tend_glibc(libc: ctypes.CDLL) -> None:
    """Left alone, it gives a long history's pages back each time, and keeps others for good."""
    from resource import RUSAGE_SELF, getrusage

    libc.mallopt(_M_MMAP_THRESHOLD, REUSED_BYTES)
    libc.mallopt(_M_TRIM_THRESHOLD, 2 * REUSED_BYTES)
    pages = getrusage(RUSAGE_SELF).ru_minflt
    while True:
        cpu = time.process_time()
        await asyncio.sleep(CHECK_SECONDS)
        is_quiet = time.process_time() - cpu < CHECK_SECONDS * QUIET_SHARE
        if is_quiet and getrusage(RUSAGE_SELF).ru_minflt - pages > GROWN_PAGES:
            gc.collect()
            libc.malloc_trim(0)
            pages = getrusage(RUSAGE_SELF).ru_minflt
