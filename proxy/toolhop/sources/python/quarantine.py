"""Decides which worker gets a caller's calls, so that nobody can stall one worker after another.

All callers share a worker at first. One whose call overruns or crashes it is moved to another: the
whole key, since a key can name any number of people, and then the person within that key.
"""

import asyncio
from dataclasses import dataclass
from typing import NamedTuple

from toolhop.caller import Caller
from toolhop.sources.python.client import WorkerClient

QUARANTINE_SECONDS = 3600
MAX_WORKERS = 4
"""For keys, and as many again for people."""


@dataclass(eq=False)
class WorkerHandle:
    """The worker that takes some callers' new calls. It is started when one of them needs it."""

    client: WorkerClient | None = None
    starting: asyncio.Task[bool] | None = None

    def close(self) -> None:
        if self.starting:
            self.starting.cancel()
        if self.client:
            self.client.retire()


class Quarantine:
    """Holds the shared worker, and those of the keys and people who were moved out of it."""

    def __init__(self) -> None:
        self.shared = WorkerHandle()
        self._keys, self._people = _Moved(), _Moved()

    def handle_of(self, caller: Caller) -> WorkerHandle:
        own, keys = self._people.look_up(caller.person), self._keys.look_up(caller.account)
        return own or keys or self.shared

    def add(self, caller: Caller) -> None:
        """Move a caller away from those with whom it shares a worker, if there are any."""
        if self._people.look_up(caller.person):
            self._people.move(caller.person)
            return
        key_is_apart = self._keys.look_up(caller.account) or not self._keys.are_several
        if self._keys.are_several:
            self._keys.move(caller.account)
        if key_is_apart and self._people.are_several:
            self._people.move(caller.person)

    def clear(self) -> bool:
        """Return all callers to the shared worker, and tell whether any had been moved."""
        return self._keys.clear() + self._people.clear() > 0


class _Stay(NamedTuple):
    handle: WorkerHandle
    end: asyncio.TimerHandle


class _Moved:
    """The moved keys, or the moved people. It keeps only hashes, since a name can be long."""

    def __init__(self) -> None:
        self.are_several = False
        """More than one has made a call."""
        self._first: int | None = None
        self._stays: dict[int, _Stay] = {}
        """In the order of their latest faults."""

    def look_up(self, name: tuple[str, ...]) -> WorkerHandle | None:
        id = hash(name)
        if self._first is None:
            self._first = id
        self.are_several |= id != self._first
        return self._stays[id].handle if id in self._stays else None

    def move(self, name: tuple[str, ...]) -> None:
        """Begin a stay, or prolong it. A caller has a worker of its own while there is room."""
        if earlier := self._stays.pop(id := hash(name), None):
            earlier.end.cancel()
        latest_first = [*dict.fromkeys(stay.handle for stay in reversed(self._stays.values()))]
        if earlier and earlier.handle not in latest_first:
            handle = earlier.handle
        elif len(latest_first) < MAX_WORKERS:
            handle = WorkerHandle()
        else:  # Keep a newcomer away from those who are at fault again and again.
            handle = earlier.handle if earlier else latest_first[-1]
        end = asyncio.get_running_loop().call_later(QUARANTINE_SECONDS, self._release, id)
        self._stays[id] = _Stay(handle, end)

    def clear(self) -> int:
        for id in (ids := [*self._stays]):
            self._release(id)
        return len(ids)

    def _release(self, id: int) -> None:
        handle, end = self._stays.pop(id)
        end.cancel()
        if not any(stay.handle is handle for stay in self._stays.values()):
            handle.close()
