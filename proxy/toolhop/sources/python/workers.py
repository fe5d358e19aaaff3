"""Runs the calls of a group of tool files in workers, and replaces those that fail."""

import asyncio
import contextvars
import pickle
import time
from collections.abc import Hashable
from contextlib import ExitStack
from pathlib import Path
from typing import cast
from weakref import WeakKeyDictionary, WeakValueDictionary

from toolhop.api import Context, ToolResult
from toolhop.caller import Caller
from toolhop.catalog.context import CallContext
from toolhop.catalog.tool import NotStarted
from toolhop.catalog.toolset import Toolset
from toolhop.errors import SetupError
from toolhop.fair_share import FairShare, QueueFull
from toolhop.json_data import Json
from toolhop.sources.python.client import WorkerClient
from toolhop.sources.python.functions import Description
from toolhop.sources.python.messages import Check, Load, Loaded, Run, ToolKey, Unanswered
from toolhop.sources.python.quarantine import Quarantine, WorkerHandle
from toolhop.telemetry.child_output import ChildOutput, Show
from toolhop.telemetry.logs import log

LOAD_SECONDS = 300
START_SECONDS = 1
"""How long a worker has to start a call. After that the call can safely go to another."""
MIN_WAIT_SECONDS = 2
MAX_ATTEMPTS = 4
THREADS_PER_PERSON, THREADS_PER_KEY, THREADS_PER_TOOL = 32, 64, 256

_pickled_tools: WeakKeyDictionary[Toolset, bytes] = WeakKeyDictionary()


class Workers:
    """The workers that take the files' new calls, and earlier ones that are finishing theirs.

    The files are in one folder and need one environment. They share the state of their modules.
    """

    def __init__(
        self,
        files: list[Path],
        python: str,
        settings: dict[str, Json],
        show: Show | None,
        as_hooks: bool,
    ) -> None:
        self.as_hooks = as_hooks
        self.code_by_path: dict[str, bytes] = {}
        """The code as first loaded. A later worker gets this, as the files may be half edited."""
        self._files = files
        self._python = python
        self._settings = {f.stem: settings[f.stem] for f in files if f.stem in settings}
        self._output = ChildOutput("tool_output", show, source=", ".join(f.stem for f in files))
        self._clients: set[WorkerClient] = set()
        self._quarantine = Quarantine()
        self._closed = False

    async def load(self) -> Loaded:
        """Start the first worker, or raise `SetupError`."""
        return await self._load(self._quarantine.shared)

    async def close(self) -> None:
        """Let running calls finish, and the files' exit handlers run."""
        self._closed = True
        self._quarantine.clear()
        self._quarantine.shared.close()
        if self._clients:
            await asyncio.wait([client.task for client in self._clients])

    async def worker_for(self, caller: Caller) -> WorkerClient:
        """Return a worker that takes the caller's requests, or raise `NotStarted`."""
        for _ in range(MAX_ATTEMPTS):  # The caller may be moved while it waits.
            if self._closed:
                raise NotStarted("its file was unloaded.")
            handle = self._quarantine.handle_of(caller)
            if handle.client and not handle.client.retired:
                return handle.client
            if not handle.starting or handle.starting.done():
                start = self._restart(handle)
                handle.starting = asyncio.create_task(start, context=contextvars.Context())
            await asyncio.wait([starting := handle.starting])
            if not starting.cancelled() and not starting.result():
                break
        raise NotStarted("its process could not be started again. toolhop's log says why.")

    async def check(
        self, caller: Caller, tool: ToolKey | None, arguments: Json, seconds: float
    ) -> None:
        """Have a worker validate arguments or, without a tool, just wait until one responds."""
        for _ in range(MAX_ATTEMPTS):
            client = await self.worker_for(caller)
            request = Check(next(client.ids), tool, arguments)
            try:
                (await client.ask(request, seconds, caller if tool else None)).unwrap()
            except Unanswered:
                continue
            except TimeoutError:
                raise NotStarted(f"its process was busy for {seconds:g} seconds.") from None
            return
        raise NotStarted("its process keeps ending.")

    async def _load(self, handle: WorkerHandle) -> Loaded:
        folder, is_apart = self._files[0].parent, handle is not self._quarantine.shared
        client = WorkerClient(
            self._python, folder, self._output, self._blame, low_priority=is_apart
        )
        self._clients.add(client)
        client.task.add_done_callback(lambda _: self._clients.discard(client))
        files = [*map(str, self._files)]
        try:
            await asyncio.wait([client.connected, client.task], return_when="FIRST_COMPLETED")
            if client.retired:
                raise Unanswered
            request = Load(
                next(client.ids), files, self._settings, self.code_by_path, self.as_hooks
            )
            loaded: Loaded = (await client.ask(request, LOAD_SECONDS)).unwrap()
        except BaseException as error:
            client.retire(is_stuck=not isinstance(error, SetupError))
            names = ", ".join(files)
            if isinstance(error, TimeoutError):
                raise SetupError(f"{names}: loading took over {LOAD_SECONDS} seconds.") from None
            if isinstance(error, Unanswered):
                cause = f"{names}: the process ended while loading ({client.ending})."
                raise SetupError("\n".join([cause, *self._output.last_lines])) from None
            raise
        handle.client, self.code_by_path = client, loaded.code_by_path
        return loaded

    async def _restart(self, handle: WorkerHandle) -> bool:
        """Give a handle a new worker. Return False if looking for one again is of no use.

        The files may open what only one process can have, such as a port or a database file. So
        this waits for workers that are stopping, and after a failure all callers share one again.
        """
        if stopping := [client.task for client in self._clients if client.is_stopping]:
            await asyncio.wait(stopping)
        try:
            await self._load(handle)
        except SetupError as error:
            log.error("tool_worker_not_started", reason=str(error))
            return self._quarantine.clear()
        return True

    def _blame(self, caller: Caller) -> None:
        if not self._closed:
            self._quarantine.add(caller)


class RemoteFunction:
    """One tool of a `Workers`, and the callers' shares of its threads."""

    def __init__(self, workers: Workers, source: str, description: Description) -> None:
        self.description = description
        self._workers = workers
        self._key = source, description.name
        self._shares: WeakValueDictionary[Hashable, FairShare] = WeakValueDictionary()

    async def check(self, caller: Caller, arguments: Json, seconds: float) -> None:
        if not self.description.plainly_accepts(arguments):  # Most calls are spared a round trip.
            await self._workers.check(caller, self._key, arguments, max(seconds, MIN_WAIT_SECONDS))

    async def invoke(self, arguments: Json, context: Context) -> ToolResult:
        """Run a call within its time limit. Each wait before it starts has the same limit."""
        context = cast(CallContext, context)
        caller, wait_seconds = context.scope.caller, max(context.seconds, MIN_WAIT_SECONDS)
        with ExitStack() as threads:
            if not self.description.is_async:
                await self._take_thread(caller, wait_seconds, threads)
            for _ in range(MAX_ATTEMPTS):
                try:
                    return await self._run(arguments, context, threads)
                except Unanswered:
                    await self._workers.check(caller, None, {}, wait_seconds)
        raise NotStarted("its process is too busy.")

    async def _run(self, arguments: Json, context: CallContext, threads: ExitStack) -> ToolResult:
        client = await self._workers.worker_for(context.scope.caller)
        details = _details(context) if self.description.takes_context else None
        start_by = time.monotonic() + START_SECONDS
        request = client.run(
            Run(next(client.ids), self._key, arguments, start_by, details), context
        )
        try:
            result: ToolResult = (await asyncio.shield(request.reply)).unwrap()
        except Unanswered:
            if self._workers.as_hooks:  # All calls pass through it, so none waits for the limit.
                client.replace_if_held_up()
            raise
        except asyncio.CancelledError:
            client.abandon(request)
            held = threads.pop_all()  # A thread cannot be cancelled, so it still counts.
            request.reply.add_done_callback(lambda _: held.close())
            raise
        return result

    async def _take_thread(self, caller: Caller, seconds: float, threads: ExitStack) -> None:
        """No person and no key gets all the threads, since hung calls give none back for long."""
        limits = {
            caller.person: THREADS_PER_PERSON,
            caller.account: THREADS_PER_KEY,
            (): THREADS_PER_TOOL,
        }
        try:
            for holder, most in limits.items():
                share = self._shares.get(holder) or self._shares.setdefault(holder, FairShare(most))
                if not (thread := share.try_acquire(caller.account, caller.user)):
                    async with asyncio.timeout(seconds):
                        thread = await share.acquire(caller.account, caller.user)
                threads.enter_context(thread)
        except (TimeoutError, QueueFull):
            raise NotStarted("too many calls of it are running.") from None


def _details(context: CallContext) -> tuple[object, ...]:
    """The list of tools can be long and is seldom read, so it is pickled once for all calls."""
    toolset = context.scope.toolset
    if toolset not in _pickled_tools:
        _pickled_tools[toolset] = pickle.dumps(toolset.signatures)
    return context.caller, context.settings, _pickled_tools[toolset], context.running
