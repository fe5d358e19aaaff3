"""A tool for `more_built_ins`, since it has to run in the server."""

import asyncio
import gc
import os
import sys

from toolhop.history.memory import LOCAL_BYTES, RETRY_SECONDS
from toolhop.history.recent_writes import RecentWrites


async def process_stats() -> dict[str, int]:
    """Count what only toolhop's own process can see."""
    gc.unfreeze()  # toolhop hides what it made at its start from the collector.
    # This copy is bounded and lasts five minutes. Its size follows the load, and would hide a leak.
    for copy in [each for each in gc.get_objects() if type(each) is RecentWrites]:
        copy.__init__(LOCAL_BYTES, RETRY_SECONDS)
    gc.collect()
    gc.freeze()
    return {
        "pid": os.getpid(),
        "tasks": len(asyncio.all_tasks()),
        "blocks": sys.getallocatedblocks(),
    }
