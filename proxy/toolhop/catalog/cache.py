"""The middleware that lets equal calls of a tool marked `cache` share one run and its result."""

import asyncio
import hashlib
import time
import weakref
from collections.abc import Hashable
from dataclasses import dataclass

import msgspec
from cachetools import TLRUCache
from msgspec.structs import replace

from toolhop.catalog.call import Call, Handler, Outcome
from toolhop.catalog.results import characters_in

CACHE_CHARACTERS = 32 << 20
ENTRY_OVERHEAD = 2048


@dataclass(slots=True)
class _SharedRun:
    call: Call
    task: asyncio.Future[Outcome]
    waiters: int = 0


class CallCache:
    def __init__(self) -> None:
        self._running: dict[Hashable, _SharedRun] = {}
        self._results: TLRUCache[Hashable, tuple[float, Outcome]] = TLRUCache(
            CACHE_CHARACTERS, lambda _, entry, now: now + entry[0], time.monotonic, _size
        )

    async def __call__(self, call: Call, proceed: Handler) -> Outcome:
        if not call.tool.cache_seconds:
            return await proceed(call)
        is_shared = call.tool.shared and not call.depends_on_caller
        key = _key(call, is_shared)
        if (entry := self._results.get(key)) and _may_see(call, entry[1]):
            return _reused(call, entry[1])
        if not (joined := key in self._running):
            self._running[key] = _SharedRun(call, asyncio.ensure_future(proceed(call)))
        first = self._running[key].call
        outcome = await self._wait(key)
        # Its tool called another on that caller's behalf, or in an account that they may sign
        # out of at any time.
        if (is_shared and first.depends_on_caller) or first.uses_account:
            return await proceed(call) if joined else outcome
        if joined and not _may_see(call, outcome):
            return await proceed(call)
        if not outcome.ok:
            return outcome
        if _size(entry := (call.tool.cache_seconds, outcome)) < CACHE_CHARACTERS:
            self._results[key] = entry
        return _reused(call, outcome) if joined else outcome

    async def _wait(self, key: Hashable) -> Outcome:
        """Wait for a run, which is cancelled only when the last of its waiters is."""
        run = self._running[key]
        run.waiters += 1
        try:
            return await asyncio.shield(run.task)
        finally:
            run.waiters -= 1
            if not run.waiters:
                run.task.cancel()
                del self._running[key]


def _may_see(call: Call, outcome: Outcome) -> bool:
    """A shared result may rest on other tools, which this caller may not be allowed."""
    return all(call.scope.toolset.permits(*use) for use in outcome.uses)


def _reused(call: Call, outcome: Outcome) -> Outcome:
    if not call.tool.shared:  # It may rest on a personal call, which a parent would not hear of.
        call.note_caller_dependence()
    return replace(outcome, status="cached")


def _key(call: Call, is_shared: bool) -> Hashable:
    tool, caller = call.tool, call.scope.caller
    whose = caller.person, caller.verified, caller.groups, call.placeholders
    given = call.arguments, None if is_shared else whose
    digest = hashlib.sha256(msgspec.json.encode(given, order="sorted")).digest()
    # By toolset too, since a tool may call others that the next request may not use.
    return tool, digest, None if is_shared else weakref.ref(call.scope.toolset)


def _size(entry: tuple[float, Outcome]) -> int:
    return ENTRY_OVERHEAD + characters_in(entry[1].result)
