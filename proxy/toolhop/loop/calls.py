"""Runs a round's calls to toolhop's tools, and keeps their records up to date."""

import asyncio
import time
from collections.abc import Awaitable, Sequence

from toolhop.catalog.call import Call, Outcome, Supervisor
from toolhop.catalog.tool import ConfirmationNeeded, Refused
from toolhop.events import (
    NOT_RUN,
    AnswerStarted,
    CallEvent,
    CallProgress,
    CallRestored,
    CallStarted,
)
from toolhop.history.messages import as_json
from toolhop.history.prompt import Prompt
from toolhop.history.records import CallRecord, CallState, Round, calls_in, size_of
from toolhop.history.turn_store import TurnStore
from toolhop.loop import confirmation
from toolhop.loop.output import OutputStream
from toolhop.loop.request import Request
from toolhop.loop.round_tools import RoundTools
from toolhop.replies import Reply, ToolCall
from toolhop.telemetry.masking import MASK
from toolhop.upstream.model import ModelClient

_STATES = dict.fromkeys(NOT_RUN, CallState.REFUSED) | {"unknown": CallState.UNKNOWN}
_RESTORED = {
    **dict.fromkeys([CallState.FINISHED, CallState.WITHHELD], "finished"),
    **dict.fromkeys([CallState.UNKNOWN, CallState.INTERRUPTED], "unknown"),
    CallState.REFUSED: "refused",
}


class CallRunner(Supervisor):
    """Supervises the calls of one turn, which have a user who can be asked."""

    def __init__(
        self,
        request: Request,
        tools: RoundTools,
        prompt: Prompt,
        memory: TurnStore,
        output: OutputStream,
    ) -> None:
        self._request = request
        self._tools = tools
        self._prompt = prompt
        self._memory = memory
        self._output = output
        self._records: dict[str, CallRecord] = {}
        self._refusals: dict[str, str] = {}
        self._can_ask = True
        self._running: list[Call] = []
        """The calls whose results have not been fitted to the prompt yet."""
        self._used = 0
        self._began = 0.0

    async def resume(self, model: ModelClient) -> list[Call]:
        """Run the calls that the user has just confirmed, or that a break kept from running."""
        self._drop_stand_ins()
        if self._request.wants_events and self._prompt.rounds:
            self._tell_restored()
        states = CallState.PENDING, CallState.CONFIRMED
        if not (records := [c for c in calls_in(self._prompt.rounds[-1:]) if c.state in states]):
            return []
        self._prompt.use_model(await model.capabilities())  # To know how much of a result fits.
        self._output.start(AnswerStarted(self._request.model))
        return await self._run([self._call(record, record.arguments) for record in records])

    async def run_round(self, reply: Reply, ours: Sequence[ToolCall], can_ask: bool) -> list[Call]:
        """Add a round to the turn and run its calls. Return those that wait for the user's yes."""
        most = self._tools.runner.config.limits.calls
        forced = self._tools.forced(first=not self._prompt.rounds)
        records, calls = [], []
        for number, call in enumerate(ours):
            record = CallRecord(call.id, call.name, "{}", extras=call.extras)
            records.append(record)
            if number >= most:
                record.state = CallState.REFUSED
                record.result = f"Error: Not run: one round may make at most {most} calls."
                continue
            record.state, record.arguments = CallState.PENDING, as_json(call.arguments) or "{}"
            calls.append(self._call(record, call.arguments))
            if forced is not None and call.name not in forced:
                self._refusals[call.id] = "Not run: call the tool that was asked for."
        round = Round.of(reply, records)
        self._prompt.rounds.append(round)
        self._can_ask = can_ask
        return await self._run(calls)

    async def refuse(self, calls: Sequence[Call], why: str) -> None:
        self._refusals |= {call.id: why for call in calls}
        await self._run(calls)

    def unfinished(self) -> Awaitable[None] | None:
        """After a break, return what waits for the calls that run to their end, if any."""
        return self._finish() if self._running else None

    async def approve(self, call: Call) -> None:
        if why := call.parent is None and self._refusals.get(call.id):
            raise Refused(why)
        reason = await confirmation.reason_to_ask(call, self._memory)
        is_a_yes = call.parent is None and self._records[call.id].state is CallState.CONFIRMED
        if is_a_yes and confirmation.has_changed(call):
            reason = confirmation.CHANGED
        if not reason and call.tool.has_effect and self._must_keep_order():
            reason = confirmation.REQUIRED
        if reason:
            if call.parent or not self._can_ask:
                raise Refused(confirmation.NOT_ALONE)
            call.reason_to_ask = reason
            raise ConfirmationNeeded

    async def started(self, call: Call) -> None:
        if call.parent is None:
            await self._output.send([])

    async def before_effect(self, call: Call) -> None:
        record = self._records[call.root.id]
        if call.name not in record.effects:
            record.effects = tuple(call.root.effects)
            if not record.state.has_result:  # A tool may have left a task behind that makes calls.
                record.state = CallState.RUNNING
            turn = self._memory.record
            turn.effect_at = turn.effect_at or time.time()
            await self._memory.save()

    def finished(self, call: Call, outcome: Outcome) -> None:
        if call.effects and outcome.ok:
            self._memory.note_finished(call.name, self._began)
        if call.parent is None:
            record = self._records[call.id]
            record.state, record.uses = (
                _STATES.get(outcome.status, CallState.FINISHED),
                outcome.uses,
            )
            if call.new_link and self._can_link(call):
                record.state, record.effects = CallState.NEEDS_SIGN_IN, ()
                record.is_stand_in = bool(call.tool.stands_for) and call.name == call.tool.name
                record.uses = ((call.source, call.name),)
            else:
                self._prompt.results.add(record, outcome.result)
            if outcome.files:
                self._prompt.results.add_files(record, outcome.files)

    def was_shown_mask(self) -> bool:
        masked = [record.masked for record in calls_in(self._prompt.all_rounds())]
        masked += (added.masked for added in self._prompt.additions())
        return any(masked) or self._prompt.history.quotes(MASK)

    def notify(self, event: CallEvent) -> None:
        call = event if isinstance(event, CallStarted) else event.call
        if call.entry_point == "chat":
            self._output.queue(event)

    def progress(self, event: CallProgress) -> None:
        self._output.send_soon(event)

    def _can_link(self, call: Call) -> bool:
        """A link in the answer would break a response format."""
        is_free_text = not (self._request.answer_options or self._request.background)
        return self._can_ask and is_free_text and call.id not in self._refusals

    def _drop_stand_ins(self) -> None:
        """After a sign-in, have the model choose again, now among the real tools."""
        rounds, toolset = self._prompt.rounds, self._tools.scope.toolset
        if rounds and any(call.is_stand_in for call in rounds[-1].calls):
            rounds[-1].calls = [
                call
                for call in rounds[-1].calls
                if not (call.is_stand_in and call.state is CallState.PENDING)
                or ((tool := toolset.get(call.name)) and tool.stands_for)
            ]
            if not rounds[-1].calls:
                rounds.pop()

    def _tell_restored(self) -> None:
        record = self._memory.record.permitted(self._tools.allowed.permits)
        for call in calls_in(record.rounds):
            if outcome := _RESTORED.get(call.state):
                self._output.start(AnswerStarted(self._request.model))
                self._output.queue(
                    CallRestored(call.id, call.name, call.arguments, call.text, outcome)
                )

    def _must_keep_order(self) -> bool:
        """Whether calls run one after another, and an earlier one waits for the user's yes."""
        states = (self._records[call.id].state for call in self._running)
        return not self._request.parallel and any(state.is_waiting for state in states)

    def _call(self, record: CallRecord, written: str) -> Call:
        self._records[record.id] = record
        confirmed = record.state is CallState.CONFIRMED
        call = Call(self._tools.scope, record.name, {}, written, record.id, self, None, confirmed)
        call.asked = record.asked
        return call

    async def _run(self, calls: Sequence[Call]) -> list[Call]:
        self._running, self._used, self._began = [*calls], size_of(self._prompt.rounds), time.time()
        if self._request.parallel and len(calls) > 1:
            try:
                async with asyncio.TaskGroup() as group:
                    for call in calls:
                        group.create_task(self._run_one(call))
            except ExceptionGroup as errors:  # The client is gone, and each call has noticed.
                raise errors.exceptions[0] from None
        else:
            for call in calls:
                await self._run_one(call)
        await self._finish()
        if any(call.effects for call in calls):
            await self._memory.save()
        await self._output.send([])
        return [call for call in calls if self._records[call.id].state.is_waiting]

    async def _run_one(self, call: Call) -> None:
        record = self._records[call.id]
        try:
            await self._tools.runner.run(call)
        except ConfirmationNeeded:
            record.state, record.uses = CallState.UNCONFIRMED, ((call.source, call.name),)
            record.asked = confirmation.as_asked(call)
            return
        if len(self._running) > 1:  # The others may take long, and the process may die meanwhile.
            if call.effects:
                await self._memory.save()
            await self._output.send([])

    async def _finish(self) -> None:
        """Wait for the running calls that have side effects, and fit all results to the prompt."""
        if tasks := [c.task for c in self._running if c.effects and c.task and not c.task.done()]:
            await asyncio.wait(tasks)
        records = [self._records[call.id] for call in self._running]
        await self._prompt.fit(
            [record for record in records if record.state.has_result], self._used
        )
        self._running = []
