"""The server's side of one worker process: its requests, their time limits, and its end."""

import asyncio
import contextvars
import itertools
import socket
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Literal

from toolhop.api import ToolError
from toolhop.caller import Caller
from toolhop.catalog.context import CallContext
from toolhop.catalog.tool import OutcomeUnknown, timed_out
from toolhop.sources.python.child import DRAIN_SECONDS, Child, running
from toolhop.sources.python.messages import (
    Cancel,
    Channel,
    Check,
    InnerCall,
    Load,
    MessageTooLarge,
    Release,
    Reply,
    Report,
    Run,
    Started,
    Unanswered,
)
from toolhop.telemetry.child_output import ChildOutput
from toolhop.telemetry.logs import log

ENTRY = Path(__file__).parent / "worker" / "entry" / "toolhop_files.py"
READ_SECONDS = 0.05
EXIT_SECONDS = 10
"""How long exit handlers may take."""
STUCK_EXIT_SECONDS = 1
"""The same, in a worker that is still running a call for which nobody waits."""


@dataclass(slots=True)
class Request:
    """A request that the worker has not answered yet."""

    id: int
    reply: asyncio.Future[Reply]
    timer: asyncio.TimerHandle
    context: CallContext | None
    """Set for a `Run`."""
    caller: Caller | None
    """Set if the request runs a tool's code on someone's behalf."""
    state: Literal["sent", "started", "abandoned"] = "sent"
    inner_calls: dict[int, asyncio.Task[None]] = field(default_factory=dict)
    variables: contextvars.Context = field(default_factory=contextvars.copy_context)


class WorkerClient:
    """Runs one worker, until it dies or is retired and nobody waits for it any more.

    `blame` is called with the caller whose request has overrun or crashed the worker.
    """

    def __init__(
        self,
        python: str,
        folder: Path,
        output: ChildOutput,
        blame: Callable[[Caller], None],
        *,
        low_priority: bool,
    ) -> None:
        self.retired = False
        """It takes no new requests."""
        self.ending = ""
        self.ids = itertools.count()
        self._folder = folder
        self._blame = blame
        self._loop = asyncio.get_running_loop()
        self._channel = Channel(self._receive)
        self._requests: dict[int, Request] = {}
        self._kept: dict[int, Request] = {}
        """Calls that have returned, but whose tools can still call others."""
        self._inner_calls: dict[int, asyncio.Task[None]] = {}
        self._is_stuck = False
        self._idle = self._loop.create_future()
        self.connected = self._loop.create_future()
        life = self._live(python, output, low_priority)
        self.task = asyncio.create_task(life, context=contextvars.Context())

    @property
    def is_stopping(self) -> bool:
        return self._idle.done()

    def ask(
        self, message: Load | Check, seconds: float, caller: Caller | None = None
    ) -> asyncio.Future[Reply]:
        return self._send(message, seconds, self._time_out_question, None, caller).reply

    def run(self, message: Run, context: CallContext) -> Request:
        """Offer a call. Its time limit begins when the worker starts it."""
        seconds = message.start_by - time.monotonic()
        return self._send(message, seconds, self._expire, context, context.scope.caller)

    def abandon(self, request: Request) -> None:
        """Cancel a call. If it runs on, it still has to end within its time limit."""
        if request.id in self._requests:
            request.state = "abandoned"
            self._channel.send(Cancel(request.id))
            self._stop_if_idle()

    def retire(self, is_stuck: bool = False) -> None:
        """Stop the worker once its calls have ended. A stuck one gets less time to exit."""
        self.retired = True
        self._is_stuck |= is_stuck
        for request in [r for r in self._requests.values() if not r.context]:
            self._fail(request.id, Unanswered())
        self._stop_if_idle()

    def replace_if_held_up(self) -> None:
        """After an offer that it did not take, blame the call that started last, if one runs."""
        if not self.retired and (cause := self._likely_cause_of_crash()) and cause.state != "sent":
            self._replace("a hook holds up the others", cause)

    async def _live(self, python: str, output: ChildOutput, low_priority: bool) -> None:
        ours, theirs = socket.socketpair()
        try:
            stdin = asyncio.subprocess.PIPE if sys.platform == "win32" else theirs.fileno()
            async with running([python, "-P", str(ENTRY)], output, stdin) as child:
                if low_priority:
                    child.lower_priority()
                if sys.platform == "win32":
                    child.stdin.write(theirs.share(child.transport.get_pid()))
                    child.stdin.close()
                theirs.close()
                await self._serve(child, ours)
            self.ending = child.ending
            # It may have started or finished calls just before it died.
            await asyncio.wait([self._channel.closed], timeout=DRAIN_SECONDS)
        except OSError as error:
            self.ending = str(error)
        finally:
            theirs.close()
            (self._channel if self.connected.done() else ours).close()
            self._end_all()

    async def _serve(self, child: Child, connection: socket.socket) -> None:
        await self._loop.create_connection(lambda: self._channel, sock=connection)
        self.connected.set_result(None)
        ends = [self._idle, child.exited, self._channel.closed]
        await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
        self.retired = True
        is_orderly = self._idle.done() and not (self._is_stuck or self._requests)
        if self._idle.done():
            self._channel.close()
        await asyncio.wait(
            [child.exited], timeout=EXIT_SECONDS if is_orderly else STUCK_EXIT_SECONDS
        )

    def _end_all(self) -> None:
        if not self._idle.done():
            key = self._blame_for(self._likely_cause_of_crash())
            log.warning("tool_worker_ended", folder=str(self._folder), cause=self.ending, key=key)
        for request in [*self._requests.values()]:
            lost = OutcomeUnknown(f"The tool's process ended during the call ({self.ending}).")
            self._fail(request.id, Unanswered() if request.state == "sent" else lost)
        for task in self._inner_calls.values():
            task.cancel()
        self._kept.clear()
        self.retired = True

    def _likely_cause_of_crash(self) -> Request | None:
        """The call that started last or, if none had started, the check that was due next."""
        requests = [request for request in self._requests.values() if request.caller]
        started = [request for request in requests if request.state != "sent"]
        checks = [request for request in requests if not request.context]
        return started[-1] if started else next(iter(checks), None)

    def _blame_for(self, request: Request | None) -> str | None:
        """Report the request's caller, and return its key's name for the log."""
        if not (request and request.caller):
            return None
        self._blame(request.caller)
        return request.caller.key

    def _send(
        self,
        message: Load | Check | Run,
        seconds: float,
        on_silence: Callable[[int], None],
        context: CallContext | None,
        caller: Caller | None,
    ) -> Request:
        self._channel.send(message)
        timer = self._loop.call_later(seconds, on_silence, message.id)
        request = Request(message.id, self._loop.create_future(), timer, context, caller)
        self._requests[message.id] = request
        return request

    def _receive(self, message: Started | Reply | Report | InnerCall | Cancel | Release) -> None:
        match message:
            case Reply():
                self._end(message)
            case Started(id) if (request := self._requests.get(id)) and request.context:
                request.state = "started" if request.state == "sent" else request.state
                request.timer.cancel()
                request.timer = self._loop.call_later(request.context.seconds, self._overrun, id)
            case Report(id, text) if (request := self._requests.get(id)) and request.context:
                request.context.progress(text)
            case InnerCall():
                self._start_inner_call(message)
            case Cancel(id) if id in self._inner_calls:
                self._inner_calls[id].cancel()
            case Release(id):
                self._kept.pop(id, None)

    def _end(self, reply: Reply) -> None:
        if request := self._requests.pop(reply.id, None):
            request.timer.cancel()
            if reply.keeps_context:
                self._kept[reply.id] = request
            if not request.reply.done():
                request.reply.set_result(reply)
            self._stop_if_idle()

    def _fail(self, id: int, error: Exception) -> None:
        """End a request without the worker's reply."""
        for task in self._requests[id].inner_calls.values():
            task.cancel()
        self._end(Reply(id, error=error))

    def _expire(self, id: int) -> None:
        """Give up on an offer, but first read a `Started` that may be waiting in the socket."""
        self._requests[id].timer = self._loop.call_later(READ_SECONDS, self._fail, id, Unanswered())

    def _time_out_question(self, id: int) -> None:
        # The worker answers in order, so the oldest request is the one that holds it up.
        oldest = next(iter(self._requests.values()))
        self._fail(id, TimeoutError())
        # A call that holds up the worker has its own limit. Without one, nothing would free it.
        if all(request.state == "sent" for request in self._requests.values()):
            self._replace("it does not respond", oldest)

    def _overrun(self, id: int) -> None:
        request = self._requests[id]
        context = request.context
        assert context
        self._channel.send(Cancel(id))
        self._fail(id, timed_out(context.name, context.seconds))
        self._replace(f"{context.name} ran past its time limit", request)

    def _replace(self, cause: str, at_fault: Request) -> None:
        key = self._blame_for(at_fault)
        if not self.retired:
            log.warning("tool_worker_replaced", folder=str(self._folder), cause=cause, key=key)
        self.retire(is_stuck=True)

    def _stop_if_idle(self) -> None:
        states = (request.state for request in self._requests.values())
        if self.retired and not self._idle.done() and all(s == "abandoned" for s in states):
            self._idle.set_result(None)

    def _start_inner_call(self, call: InnerCall) -> None:
        request = self._requests.get(call.run_id) or self._kept.get(call.run_id)
        if not (request and request.context):
            self._channel.send(Reply(call.id, error=ToolError("The calling tool has timed out.")))
            return
        answer = self._answer_inner_call(call, request.context)
        task = asyncio.create_task(answer, context=request.variables.copy())
        for tasks in self._inner_calls, request.inner_calls:
            tasks[call.id] = task
            task.add_done_callback(partial(tasks.pop, call.id))

    async def _answer_inner_call(self, call: InnerCall, context: CallContext) -> None:
        run: Any = context.call_for_value if call.for_value else context.call
        try:
            self._channel.send(Reply(call.id, await run(call.name, call.arguments)))
        except Exception as error:
            if not isinstance(error, ToolError | MessageTooLarge):
                log.error("inner_call_failed", tool=call.name, exc_info=error)
            self._channel.send(Reply(call.id, error=ToolError(str(error))))
