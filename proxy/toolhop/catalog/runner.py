"""The middleware that every call goes through, from any entry point or from another tool."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

from msgspec.structs import replace

from toolhop.api import ToolError, ToolResult
from toolhop.catalog.arguments import mend_values, read_arguments
from toolhop.catalog.cache import CallCache
from toolhop.catalog.call import Call, Handler, Middleware, Outcome
from toolhop.catalog.call_hooks import after_call, before_call
from toolhop.catalog.context import CallContext
from toolhop.catalog.hooks import Hooks
from toolhop.catalog.overrides import drop_fixed_arguments
from toolhop.catalog.placeholders import CallerPlaceholders, UserName, with_personal_arguments
from toolhop.catalog.results import (
    OUTCOME_UNKNOWN,
    clean_result,
    describe,
    explained,
    failure,
    log_raised,
    refuse_mask,
)
from toolhop.catalog.tool import (
    ConfirmationNeeded,
    InvalidCall,
    NotStarted,
    OutcomeUnknown,
    Refused,
    UnknownParameter,
    timed_out,
)
from toolhop.config import Config
from toolhop.events import CallEvent, CallFinished, CallStarted
from toolhop.json_data import Json
from toolhop.patterns import matches
from toolhop.telemetry.logs import log

if TYPE_CHECKING:
    import httpx


class Runner:
    """Holds the middleware, and the calls that go on after their callers have left."""

    def __init__(
        self,
        config: Config,
        http: Callable[[], "httpx.AsyncClient"],
        observers: Sequence[Callable[[CallEvent], None]] = (),
        first: Sequence[Middleware] = (),
        checked: Sequence[Middleware] = (),
        user_name: UserName | None = None,
    ) -> None:
        """The middleware in `first` precedes the tool's lookup; `checked` follows validation."""
        self.config = config
        self.http = http
        self.placeholders = CallerPlaceholders(config, user_name)
        self._observers = observers
        self._before_call, self._after_call = partial(before_call, self), partial(after_call, self)
        self._middleware: list[Middleware] = [
            self._report,
            _errors_to_results,
            *first,
            _find_tool,
            self.placeholders,
            drop_fixed_arguments,
            refuse_mask,
            self._before_call,
            self._validate,
            *checked,
            self._approve,
            self._after_call,
            CallCache(),
            clean_result,
        ]
        self._detached: set[asyncio.Task[Outcome]] = set()
        self.use_hooks(Hooks())

    def use_hooks(self, hooks: Hooks) -> None:
        """Run these from now on. The chain leaves out the step for a kind that no file has."""
        self.hooks, self.has_turn_hooks = hooks, hooks.has("before_turn")
        is_needed: dict[Middleware, bool] = {
            self._before_call: hooks.has("before_call") or hooks.is_incomplete,
            self._after_call: hooks.has("after_call"),
        }
        self._chain: Handler = self._invoke
        for step in reversed(self._middleware):
            if is_needed.get(step, True):
                self._chain = partial(_apply, step, self._chain)

    async def run(self, call: Call) -> Outcome:
        """Run a call. A failure is an outcome, and is not raised.

        Cancelling this cancels the call, but one that has begun a side effect runs to its end.
        """
        task = call.task = asyncio.ensure_future(self._chain(call))
        try:
            return await asyncio.shield(task)
        except asyncio.CancelledError:
            if not call.effects:
                task.cancel()
            elif not task.done():
                self._detached.add(task)
                task.add_done_callback(self._detached.discard)
                if call.parent:
                    call.parent.left_running = True
            raise

    async def close(self) -> None:
        while self._detached:
            log.info("waiting_for_calls", calls=len(self._detached))
            await asyncio.wait(self._detached)

    def seconds_for(self, call: Call) -> float:
        return call.tool.timeout or self.config.limits.tool_seconds

    async def _report(self, call: Call, proceed: Handler) -> Outcome:
        """Send the call's end event, and its start event if it was refused before that."""
        start = time.perf_counter()
        try:
            outcome = await proceed(call)
        except ConfirmationNeeded:
            raise  # It has not started. It comes through again with the user's yes.
        except BaseException:
            self._finished(call, failure("unknown", "The call was cancelled."), start)
            raise
        call.supervisor.finished(call, outcome)
        self._finished(call, outcome, start)
        return outcome

    async def _validate(self, call: Call, proceed: Handler) -> Outcome:
        """Check the arguments. Values of the wrong type are mended only if they fail as given."""
        try:
            try:
                await self._accept(call, call.arguments)
            except ToolError as error:
                mended = mend_values(call.arguments, call.tool.parameters)
                if isinstance(error, NotStarted) or mended == call.arguments:
                    raise
                await self._accept(call, mended)
        except NotStarted:
            raise
        except UnknownParameter as error:
            known = ", ".join(call.tool.parameters["properties"]) or "none"
            raise InvalidCall(f"{error} Parameters: {known}.") from error
        except ToolError as error:
            raise InvalidCall(str(error)) from error
        except Exception as error:  # From a validator of the tool's own.
            log_raised("validator_raised", call, error)
            why = f"Checking the arguments failed, so the call did not run: {describe(error)}"
            raise InvalidCall(why) from error
        return await proceed(call)

    async def _accept(self, call: Call, arguments: Json) -> None:
        validated = call.tool.validate(with_personal_arguments(call, arguments))
        if call.tool.check:
            await call.tool.check(call.scope.caller, validated, self.seconds_for(call))
        call.validated, call.arguments = validated, arguments

    async def _approve(self, call: Call, proceed: Handler) -> Outcome:
        """Let the entry point refuse a call or ask its user. Otherwise, send the start event."""
        await call.supervisor.approve(call)
        if call.tool.confirm and not call.confirmed and not self._runs_unattended(call):
            why = f"{call.name} needs the user's confirmation, which cannot be asked for here."
            advice = "" if call.parent else " Its owner can list it under `unattended`."
            raise Refused(why + advice)
        self._started(call)
        await call.supervisor.started(call)
        if call.tool.has_effect:
            call.note_effect()
            await call.supervisor.before_effect(call)
        return await proceed(call)

    def _runs_unattended(self, call: Call) -> bool:
        if call.scope.entry_point in ("mcp", "http"):
            return matches(self.config.unattended, *call.tool.names)
        return call.scope.entry_point == "cli"  # The owner typed the call.

    async def _invoke(self, call: Call) -> Outcome:
        """Run the tool as a task, so that one which ignores its cancellation delays nobody."""
        tool, context = call.tool, CallContext(self, call)
        seconds = context.seconds
        uses = ((tool.source, tool.listed.name),)  # This name stays the same through a rename.
        task = asyncio.ensure_future(tool.invoke(call.validated, context))
        try:
            await asyncio.wait([task], timeout=None if tool.enforces_timeout else seconds)
        finally:
            task.cancel()
            context.reports.close()
        try:
            if not task.done():
                raise timed_out(tool.name, seconds)
            if task.cancelled():
                raise OutcomeUnknown("The call was cancelled.")
            outcome = Outcome("ok", context.with_inner_parts(task.result()))
        except Exception as error:
            outcome = _with_effects(call, explained(call, error))
        return replace(outcome, uses=(*uses, *sorted(context.uses)))

    def _started(self, call: Call) -> CallStarted:
        if call.started is None:
            call.started = CallStarted(
                id=call.id,
                name=call.name,
                source=call.source,
                arguments=call.shown,
                written=call.shown_text,
                caller=call.scope.caller,
                entry_point=call.scope.entry_point,
                private=call.uses_account,
            )
            self._publish(call, call.started)
        return call.started

    def _finished(self, call: Call, outcome: Outcome, start: float) -> None:
        status, seconds = outcome.status, time.perf_counter() - start
        milliseconds = round(seconds * 1000, 1)
        log.info("tool_finished", tool=call.name[:80], outcome=status, duration_ms=milliseconds)
        started = self._started(call)
        if call.uses_account and not started.private:  # It has called such a tool since.
            started = replace(started, private=True)
        ending = status, outcome.result, seconds, outcome.uses
        self._publish(call, CallFinished(started, *ending, needs_sign_in=bool(call.new_link)))

    def _publish(self, call: Call, event: CallEvent) -> None:
        for observe in call.supervisor.notify, *self._observers:
            observe(event)


def _apply(step: Middleware, proceed: Handler, call: Call) -> Awaitable[Outcome]:
    return step(call, proceed)


def _with_effects(call: Call, failed: Outcome) -> Outcome:
    """Add to a tool's failure what it did through other tools, or the model would redo that."""
    if not (inner := call.effects[1:]):
        return failed
    text = f"{failed.result.text}\nBefore that, it had called: {', '.join(inner)}."
    if call.left_running and failed.status != "unknown":
        return Outcome("unknown", ToolResult(f"{text} {OUTCOME_UNKNOWN}"))
    return Outcome("unknown" if failed.status == "unknown" else "error", ToolResult(text))


async def _errors_to_results(call: Call, proceed: Handler) -> Outcome:
    """Turn a refusal by any later step into a result that the model can act on."""
    try:
        return await proceed(call)
    except ToolError as error:
        return explained(call, error)


async def _find_tool(call: Call, proceed: Handler) -> Outcome:
    """Read the arguments, and find the tool among those that the caller may use."""
    toolset = call.scope.toolset
    if named := toolset.get(call.name):
        call.source = named.source
    try:
        if call.written:
            call.arguments, call.written = read_arguments(call.written)
    except ToolError as error:
        raise InvalidCall(f"{error} The call did not run. Make it again.") from error
    call.tool = toolset.resolve(call.name)
    if call.tool.uses_account:
        call.source = call.tool.source
        call.note_account_use()
    return await proceed(call)
