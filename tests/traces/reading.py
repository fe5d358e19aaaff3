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
async def in_terminal(*arguments, log=None):
    """Run a command that serves, with a terminal as its output. Yield the owner's link."""
    ours, theirs = pty.openpty()
    process = await asyncio.create_subprocess_exec(COMMAND, *arguments, stdout=theirs, stderr=log)
    os.close(theirs)
    try:
        shown = ""
        while not (link := re.search(r"(\S+) \(works once\)", shown)):
            shown += (await asyncio.to_thread(os.read, ours, 4096)).decode(errors="replace")
        yield link[1]
    finally:
        process.terminate()
        await process.wait()
        os.close(ours)


async def redeem(proxy, link):
    """Return the header that the page sends after it has opened the link."""
    token = {"X-Toolhop-Owner": link.split("owner-")[1]}
    async with proxy.http.post("/owner", headers=token) as reply:
        return {"X-Toolhop-Owner": (await reply.json())["secret"]}
