"""One request's work on a turn: it owns the turn's record, and writes it at each change."""

import asyncio
import time
from collections.abc import Iterable, Sequence

from toolhop.errors import ApiError
from toolhop.history import digests
from toolhop.history.confirmation_text import CONFIRM_SECONDS
from toolhop.history.heartbeat import Heartbeat
from toolhop.history.history import History
from toolhop.history.index import Summary, TurnIndex
from toolhop.history.memory import RETRY_SECONDS, Memory, Written
from toolhop.history.records import CallState, TurnRecord, TurnState, calls_in
from toolhop.history.stored_turns import OwnedRecord, StoredTurns
from toolhop.store.base import Write
from toolhop.telemetry.logs import request_id


class TakenOver(ApiError):
    def __init__(self) -> None:
        message = "A retry of this request has taken its answer over."
        super().__init__(409, message, code="taken_over", headers={"X-Should-Retry": "false"})


class Attempt:
    def __init__(
        self,
        memory: Memory,
        heartbeat: Heartbeat,
        index: TurnIndex,
        turns: StoredTurns,
        history: History,
        request: str,
    ) -> None:
        self.id = heartbeat.new_attempt()
        self.record = TurnRecord(
            id=self.id, state=TurnState.RUNNING, request_id=request_id.get() or ""
        )
        self.position = "", ""
        """The turn's `parent` and `previous`, as in `Summary`."""
        self.was_stopped = False
        self.is_stored = False
        self._memory = memory
        self._heartbeat = heartbeat
        self._index = index
        self._turns = turns
        self._history = history
        self._request = request
        self._said = ""
        self._has_listed_notes = False
        self._writing = asyncio.Lock()
        self._task = asyncio.current_task()

    async def take(self, owned: OwnedRecord) -> bool:
        """Go on with another attempt's record. Return False if a third has come first."""
        own, self.record = self.record, owned.record
        self.record.state, self.record.request_id = TurnState.RUNNING, own.request_id
        for call in calls_in(self.record.rounds):
            if call.state is CallState.RUNNING:  # Its process died.
                call.state = CallState.INTERRUPTED
        if await self._write((), owned.attempt) is Written.REFUSED:
            self.record = own
            return False
        return True

    async def save(self, more: Sequence[Write] = ()) -> Written:
        """Store the record as it is now, and `more` with it."""
        if (written := await self._write(more, self.id)) is Written.REFUSED:
            raise TakenOver
        return written

    async def end(
        self,
        state: TurnState,
        said: str,
        calls: Iterable[tuple[str, str]] = (),
        more: Sequence[Write] = (),
    ) -> Written:
        """Store how the turn ended. `said` and `calls` are what the client is sent."""
        self._said = self._history.prefix + said
        self.record.state, self.record.answer_digest = state, digests.of_answer(self._said, calls)
        if self.record.rounds or self.record.added or self.is_stored or self.was_stopped:
            return await self.save(more)
        await self._memory.write_together([*self._summary_writes(), *more])
        return Written.STORED

    def announce(self) -> None:
        if self.is_stored:
            self._memory.run_in_background(self._write((), self.id))
        elif self.record.state is TurnState.RUNNING:
            self._memory.write_together([self._heartbeat.lease(), *self._summary_writes()])

    def stop(self) -> None:
        if self._task and self.record.state is TurnState.RUNNING and not self.was_stopped:
            self.was_stopped = True
            self._task.cancel()

    async def _write(self, more: Sequence[Write], owner: str) -> Written:
        async with self._writing:
            was_stored, self.is_stored, record = self.is_stored, True, self.record
            stored = record if self._keeps_results else record.without_results()
            listing = self._pinned(self._summary_writes())
            if record.state is TurnState.RUNNING or record.has_running_calls:
                listing.append(self._heartbeat.lease())
            condition = self._turns.owned_by(owner, record.id)
            writes = [*self._pinned([self._turns.write(self.id, stored), *more]), *listing]
            written = await self._memory.write(writes, condition, copy=True, must_pin=True)
            if written is Written.TOO_LARGE:  # Others must still learn what ran, and that it ended.
                writes = self._pinned([self._turns.write(self.id, record.without_results())])
                if await self._memory.write(writes + listing, condition) is Written.REFUSED:
                    written = Written.REFUSED
            if written is Written.REFUSED:
                self.is_stored, self._has_listed_notes = was_stored, False
            return written

    def _pinned(self, writes: list[Write]) -> list[Write]:
        """Keep the writes from eviction for as long as a yes or a retry can go on with the turn."""
        record = self.record
        if record.state is TurnState.FINISHED and not record.mark:
            return writes
        return [w._replace(pin=CONFIRM_SECONDS if record.mark else RETRY_SECONDS) for w in writes]

    def _summary_writes(self) -> list[Write]:
        record, memory = self.record, self._memory
        is_running = record.state is TurnState.RUNNING
        summary = Summary(
            record.id,
            self.id,
            record.state,
            time.time(),
            self._request,
            self._history.current.question,
            "" if is_running else record.answer_digest,
            *self.position,
            self.is_stored and self._keeps_results,
            record.effect_at,
        )
        if self._index.has_chat and memory.enabled and (self.is_stored or not is_running):
            if not self._has_listed_notes:  # These digests are most of a summary's size.
                summary.without_notes, self._has_listed_notes = self._without_notes(), True
            summary.beginnings = digests.Beginnings.of("" if is_running else self._said)
        seconds = memory.seconds if memory.enabled else RETRY_SECONDS
        return self._index.writes(summary, self._history.bare_question, seconds)

    @property
    def _keeps_results(self) -> bool:
        """Without memory, results are stored only while a retry or a yes may need them."""
        if self._memory.enabled or self.record.state is not TurnState.FINISHED:
            return True
        return bool(self.record.mark or self._history.current.mark)

    def _without_notes(self) -> list[str]:
        history = self._history
        # A note may also be a message of its own, after the user's.
        unanswered = [e.question for e in history.exchanges[-1:] if e.message and not e.answer]
        message = history.current.message
        return [*(digests.without_notes(message) if message else ()), *unanswered]
