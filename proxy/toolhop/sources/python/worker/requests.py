"""Answers the server's requests."""

import asyncio
import os
import time
import traceback
import weakref
from contextlib import suppress
from functools import partial
from typing import Any

from toolhop.api import ToolError, ToolResult
from toolhop.catalog.tool import InvalidCall, OutcomeUnknown, RemoteError, UnknownParameter
from toolhop.errors import SetupError
from toolhop.sources.python.frameworks.found import Runnable
from toolhop.sources.python.messages import (
    Cancel,
    Channel,
    Check,
    Load,
    MessageTooLarge,
    Release,
    Reply,
    Run,
    Started,
    ToolKey,
    Unanswered,
)
from toolhop.sources.python.results import plain_text
from toolhop.sources.python.signature import TooManyChoices
from toolhop.sources.python.threads import as_ordinary_error, thread_jobs
from toolhop.sources.python.worker.context import Services, WorkerContext
from toolhop.sources.python.worker.loading import load, message_of

_KNOWN_TO_SERVER = (
    InvalidCall,
    OutcomeUnknown,
    SetupError,
    TooManyChoices,
    Unanswered,
    UnknownParameter,
)


class RequestHandler:
    """Holds the worker's tools, and the calls that are running."""

    def __init__(self) -> None:
        self.channel = Channel(self._receive)
        self._pid = os.getpid()
        self._services = Services(self.channel)
        self._functions: dict[ToolKey, Runnable] = {}
        self._calls: dict[int, asyncio.Task[Reply]] = {}
        self._contexts: weakref.WeakValueDictionary[int, WorkerContext]
        self._contexts = weakref.WeakValueDictionary()

    def _receive(self, message: Load | Check | Run | Cancel | Reply) -> None:
        match message:
            case Load():
                self._loading = asyncio.create_task(self._load(message))
            case Check():
                self.channel.send(self._check(message))
            case Run(id):
                self._calls[id] = asyncio.create_task(self._run(message))
                self._calls[id].add_done_callback(partial(self._finish, id))
            case Cancel(id) if id in self._calls and not self._calls[id].cancelling():
                self._calls[id].cancel()
            case Reply():
                self._services.receive(message)

    async def _load(self, request: Load) -> None:
        try:
            self.channel.send(Reply(request.id, await load(request, self._functions)))
        except BaseException as error:
            self.channel.send(Reply(request.id, error=_portable(error)))

    def _check(self, request: Check) -> Reply:
        try:
            if request.tool:
                self._functions[request.tool].validate(request.arguments)
            return Reply(request.id)
        except BaseException as error:
            return Reply(request.id, error=_portable(error))

    async def _run(self, request: Run) -> Reply:
        jobs: set[Any] = set()
        thread_jobs.set(jobs)
        try:
            return Reply(request.id, await self._invoke(request))
        except asyncio.CancelledError:
            # The server must see the call as running until it really ends, to stop it in time.
            if jobs:
                await asyncio.gather(*map(asyncio.wrap_future, [*jobs]), return_exceptions=True)
            raise
        except BaseException as error:
            return Reply(request.id, error=_portable(as_ordinary_error(error)))
        finally:
            if os.getpid() != self._pid:  # A fork that the tool made must not answer the server.
                os._exit(0)

    async def _invoke(self, request: Run) -> ToolResult:
        function = self._functions[request.tool]
        # In this order, a server that has heard nothing by `start_by` knows that nothing will run.
        self.channel.send(Started(request.id))
        await self.channel.flushed.wait()
        if time.monotonic() > request.start_by:
            raise Unanswered
        try:
            values = function.validate(request.arguments)
        except ToolError as error:  # A validator has changed its mind since the check.
            raise InvalidCall(str(error)) from None
        context = None
        if request.context:
            context = WorkerContext(*request.context, run_id=request.id, services=self._services)
            self._contexts[request.id] = context
        try:
            return await function.invoke(values, context)
        finally:
            if context and os.getpid() == self._pid:
                context.reports.close()

    def _finish(self, id: int, call: asyncio.Task[Reply]) -> None:
        del self._calls[id]
        cancelled = OutcomeUnknown("The call was cancelled.")
        reply = Reply(id, error=cancelled) if call.cancelled() else call.result()
        if context := self._contexts.get(id):
            reply.keeps_context = True
            weakref.finalize(context, self._release, id).atexit = False
        try:
            self.channel.send(reply)
        except MessageTooLarge as error:
            reply.value, reply.error = None, ToolError(f"It ran, but its result is lost: {error}.")
            self.channel.send(reply)

    def _release(self, id: int) -> None:
        with suppress(RuntimeError):  # A tool has closed the loop.
            self._services.loop.call_soon_threadsafe(self.channel.send, Release(id))


def _portable(error: BaseException) -> Exception:
    """Copy an error into one whose class the server can import."""
    if type(error) in _KNOWN_TO_SERVER:
        return type(error)(str(error))  # type: ignore[return-value]
    if isinstance(error, ToolError):
        return ToolError(message_of(error))
    trace = "".join(traceback.format_exception(error))
    return RemoteError(plain_text(type(error).__name__), message_of(error), trace)
