"""Ways to read a trace: over HTTP, with the command, and as the owner."""

import asyncio
import contextlib
import os
import pty
import re

from tests.support.client import eventually
from tests.support.process import COMMAND
from tests.team.people import get, status

KEYS = {
    "ann": {"key": "ann-secret", "admin": True},
    "bob": {"key": "bob-secret"},
}


def id_of(answer):
    return answer.headers["X-Request-Id"]


async def trace_of(proxy, answer, headers=None):
    """`answer` may also be an id. This waits for a trace that another process is still writing."""
    path = f"/activity/{answer if isinstance(answer, str) else id_of(answer)}"

    async def is_there():
        return await status(proxy, path, headers) == 200

    await eventually(is_there)
    return await get(proxy, path, headers)


def steps(trace, kind):
    return [step for step in trace["steps"] if step["type"] == kind]


def results(trace):
    return [step.get("result") for step in steps(trace, "tool")]


@contextlib.asynccontextmanager
async def serving_in_terminal(config_file):
    """Run `toolhop serve` with a terminal as its output. Yield the owner's link and the log."""
    ours, theirs = pty.openpty()
    log_file = config_file.with_suffix(".log")
    with log_file.open("w") as log:
        command = COMMAND, "serve", "-c", config_file
        process = await asyncio.create_subprocess_exec(*command, stdout=theirs, stderr=log)
    os.close(theirs)
    try:
        shown = ""
        while not (link := re.search(r"traces: (\S+) ", shown)):
            shown += (await asyncio.to_thread(os.read, ours, 4096)).decode()
        yield link[1], log_file
    finally:
        process.terminate()
        await process.wait()
        os.close(ours)
