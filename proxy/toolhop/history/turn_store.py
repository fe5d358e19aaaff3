"""The loop's memory for one turn: what it starts from, and what it leaves for later requests."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import cached_property

import msgspec
from cachetools import LRUCache

from toolhop.caller import Caller
from toolhop.catalog.toolset import Toolset
from toolhop.config import MemoryConfig
from toolhop.events import ClientCall, Done
from toolhop.history import confirmation_text
from toolhop.history.attempt import Attempt, TakenOver
from toolhop.history.format1 import Format1
from toolhop.history.heartbeat import Heartbeat, stop_request
from toolhop.history.history import History
from toolhop.history.index import Summary, TurnIndex
from toolhop.history.memory import RETRY_SECONDS, Memory, Written
from toolhop.history.paging import Pager
from toolhop.history.recall import EarlierTurns, recall
from toolhop.history.records import CallState, TurnRecord, TurnState, calls_in
from toolhop.history.retries import Retries, RetryHeaders, idempotency_seconds, last_call_key
from toolhop.history.stored_turns import OwnedRecord, StoredTurns
from toolhop.store.base import Store, Write
from toolhop.telemetry.traces.trace import note_earlier_request

TAKEOVER_TRIES = 20
"""How often a request may lose the race for a turn to other retries of it."""


class Answer(msgspec.Struct, frozen=True):
    """All that the client is sent of a turn, apart from reasoning. It is stored for retries."""

    model: str
    text: str
    calls: list[ClientCall]
    done: Done
    request_id: str = ""
    """The request that gave it, to which a retry's trace points."""


class SharedMemory:
    """What the turns of one process share."""

    def __init__(self, store: Store, config: MemoryConfig) -> None:
        self.memory = Memory(store, config)
        self.heartbeat = Heartbeat(self.memory)
        self.pager = Pager(self.memory)
        self.bytes_per_token: LRUCache[bytes, float] = LRUCache(4096)
        """As last measured for each conversation."""

    async def close(self) -> None:
        await self.memory.close()
        await self.heartbeat.close()


class TurnStore:
    def __init__(
        self,
        shared: SharedMemory,
        history: History,
        caller: Caller,
        model: str,
        retry: RetryHeaders,
    ) -> None:
        memory, index = shared.memory, TurnIndex(caller)
        self.shared = shared
        self.history = history
        self.caller = caller
        self.conversation = index.chat + (b"" if caller.chat else history.opening.encode())
        """Stays the same from turn to turn."""
        self.remembers = memory.enabled
        self.replay: Answer | None = None
        """The answer to send again, if the request is a retry of a turn that has finished."""
        self.cannot_check_repeats = False
        """The request may be a retry, but the store is down, so what it has done is not known."""
        self.has_lost_question = False
        """The request answers a request for confirmation whose turn cannot be found."""
        self._memory = memory
        self._index = index
        self._retry = retry
        self._request = history.request_digest(model)
        self._turns = StoredTurns(memory, index)
        self._format1 = Format1(memory, history, caller, model)
        self._attempt = Attempt(
            memory, shared.heartbeat, index, self._turns, history, self._request
        )
        self._began = time.time()
        self._is_open = False
        self._queued_writes: list[Write] = []

    @property
    def record(self) -> TurnRecord:
        return self._attempt.record

    async def open(self, allowed: Toolset) -> None:
        """Restore the earlier turns, and go on with this one if it was begun before."""
        if not (self.remembers or allowed.needs_record or self._retry.key):
            return
        history, attempt = self.history, self._attempt
        past = await recall(
            history,
            self._memory,
            self._index,
            self._turns,
            self._format1,
            allowed.permits,
            self.caller,
        )
        attempt.position = past.parent, past.previous
        for owned in past.unanswered:
            await self._cancel_question(owned)
        if past.continued:
            self.record.rounds += past.continued.rounds
            self.record.added = past.continued.added
        if self._retry.key or self._retry.attempts or past.chat.all or history.current.mark:
            await self._find_own_turn(past)
        if not self.replay:
            self._is_open = True
            self.shared.heartbeat.add(attempt.id, attempt)

    async def tools_to_ask_about(self) -> set[str]:
        """The tools whose side effects this turn could repeat, if it is an unmarked retry."""
        if self.record.ask_about is None:
            tools = await self._retries.tools_to_ask_about(self.record.id, self._began)
            old = await self._format1.broken_rounds(take=False)
            self.record.ask_about = tools | {call.name for call in calls_in(old)}
        return self.record.ask_about

    def note_finished(self, tool: str, began: float) -> None:
        """Note that a call with a side effect has succeeded. It is stored with the next save."""
        if self.record.ask_about:
            self.record.ask_about.discard(tool)
        key = last_call_key(self._index, tool)
        self._queued_writes.append(self._index.write(key, b"%f" % began, RETRY_SECONDS))

    async def save(self) -> None:
        """Store the record now. This raises if a retry has taken the turn over."""
        if self._is_open:
            await self._attempt.save(self._drain_writes())

    async def ask(self, answer: Answer) -> bool:
        """Store a turn that ends in a question. Return whether a yes will be able to find it."""
        record = self.record
        record.mark = confirmation_text.find_mark(answer.text)
        record.confirm_by = time.time() + confirmation_text.CONFIRM_SECONDS
        self._queued_writes.append(self._mark_write(record.mark, record.id))
        if await self.finish(answer) is Written.STORED:
            return True
        record.mark, record.state = "", TurnState.RUNNING
        self.shared.heartbeat.add(self._attempt.id, self._attempt)
        return False

    async def finish(self, answer: Answer) -> Written:
        """Store the turn before its answer's end is sent, since a follow-up may come at once."""
        if not self._is_open:
            return Written.LOCALLY
        if self.record.rounds or self._retry.key or self._retry.attempts is not None:
            seconds = idempotency_seconds(self._memory) if self._retry.key else RETRY_SECONDS
            stored = msgspec.structs.replace(answer, request_id=self.record.request_id)
            key, value = self._answer_key(self.record.id), msgspec.json.encode(stored)
            self._queued_writes.append(self._index.write(key, value, seconds))
        calls = [(call.id, call.name) for call in answer.calls]
        written = await self._attempt.end(
            TurnState.FINISHED, answer.text, calls, self._drain_writes()
        )
        self.shared.heartbeat.remove(self._attempt.id)
        return written

    async def broke_off(self, said: str, unfinished: Callable[[], Awaitable[None] | None]) -> None:
        """Store a turn that ends without its whole answer, and again once its calls have ended.

        This raises `TakenOver` if it was a retry that stopped the turn.
        """
        if self._is_open or self._attempt.is_stored:
            record = self.record
            record.state, record.answer, record.mixed = TurnState.BROKEN, None, False
            stored = self._memory.run_in_background(self._store_broken(said))
            self._memory.run_in_background(self._store_results(stored, said, unfinished))
            await asyncio.shield(stored)
        if self._attempt.was_stopped and (task := asyncio.current_task()) and not task.uncancel():
            raise TakenOver

    async def _store_broken(self, said: str) -> None:
        with suppress(TakenOver):
            await self._attempt.end(TurnState.BROKEN, said, more=self._drain_writes())

    async def _store_results(
        self, stored: Awaitable[object], said: str, unfinished: Callable[[], Awaitable[None] | None]
    ) -> None:
        try:
            await stored
            if calls := unfinished():
                await calls
                await self._store_broken(said)
        finally:
            self.shared.heartbeat.remove(self._attempt.id)

    @cached_property
    def _retries(self) -> Retries:
        return Retries(self._memory, self._index, self._turns, self._request, self.history)

    async def _find_own_turn(self, past: EarlierTurns) -> None:
        """Find the turn that this request repeats or confirms, if any, and make it this one."""
        retry, retries, attempt = self._retry, self._retries, self._attempt
        turn = await retries.by_key(retry) if retry.key else None
        is_retry, earlier = bool(turn or retry.attempts), None
        if not turn and self.history.current.mark:
            turn = past.confirming or await self._import(await self._format1.asked())
        elif not turn:
            earlier = await self._by_count() or await retries.by_chat(past.chat)
            turn = earlier.id if earlier else None
        if retry.key:
            turn = await retries.by_key(retry, turn or attempt.id)
        if turn and turn != attempt.id:
            await self._resume(turn, replays=is_retry)
            if self.history.current.mark:  # Another process may have had the yes, or a no.
                self.cannot_check_repeats = self._memory.failing
            if earlier and earlier.state is TurnState.RUNNING and not earlier.has_record:
                await self._memory.write([stop_request(earlier.attempt)])
            return
        self.cannot_check_repeats = retry.may_be_retry and self._memory.failing
        if self.history.current.mark:
            self.history.show_reply()
            self.has_lost_question = True
        if retry.attempts or self._index.has_chat:
            self.record.rounds += await self._format1.broken_rounds(take=True)
        if retry.key:
            await attempt.save()  # So that a second request with the key finds it running.

    async def _by_count(self) -> Summary | None:
        """Find the turn that a retry count points to, unless its answer may be out of date.

        The first attempt may never have arrived. The equal turn is then another chat's, and to
        replay "The light is off" would be wrong if the caller has switched it on since.
        """
        earlier = await self._retries.by_count() if self._retry.attempts else None
        if earlier and earlier.state is TurnState.FINISHED:
            if self._retry.key:  # The first attempt would have had the same key.
                return None
            called_since = await self._retries.called_since([earlier])
            if any(called_since.values()) and not self._index.has_chat:
                self.record.ask_about = set(called_since)
                return None
        return earlier

    async def _resume(self, turn: str, *, replays: bool) -> None:
        for _ in range(TAKEOVER_TRIES):
            owned = await self._turns.stopped(turn) or OwnedRecord(
                self._attempt.id, TurnRecord(id=turn)
            )
            if replays and owned.record.state is TurnState.FINISHED:
                key = self._answer_key(turn)
                if value := (await self._memory.get([key])).get(key):
                    self.replay = msgspec.json.decode(value, type=Answer)
                    return note_earlier_request(self.replay.request_id)
            note_earlier_request(owned.record.request_id)
            self._apply_reply(owned.record)
            if await self._attempt.take(owned):
                # It may have been recalled as a turn that the client dropped.
                self.history.recall([t for t in self.history.recalled if t.record.id != turn])
                return None
        raise TakenOver

    def _apply_reply(self, record: TurnRecord) -> None:
        """Apply the user's yes or no, if it is to the question that the turn is waiting on."""
        current = self.history.current
        is_open = record.mark == current.mark
        calls = [*calls_in(record.rounds[-1:])]
        if not current.mark:  # A retry of the request that led to the question asks it again.
            state = CallState.PENDING
        elif not current.confirmed:
            state = CallState.DECLINED
        elif is_open and any(call.state is CallState.NEEDS_SIGN_IN for call in calls):
            state = CallState.PENDING  # A code confirms nothing, so the calls are checked afresh.
        elif is_open and time.time() < record.confirm_by:
            state = CallState.CONFIRMED
        else:
            state = CallState.EXPIRED
        for call in calls:
            if call.state.is_waiting:
                call.state = state
            elif call.state is CallState.CONFIRMED and current.confirmed is False:
                call.state = CallState.DECLINED
        record.mark = ""

    async def _cancel_question(self, owned: OwnedRecord) -> None:
        record = msgspec.structs.replace(owned.record, mark="")
        write = self._turns.write(self._attempt.id, record)
        await self._memory.write([write], self._turns.owned_by(owned.attempt, record.id))

    async def _import(self, record: TurnRecord | None) -> str | None:
        """Give a question that format 1 stored a record of its own."""
        if record is None:
            return None
        record.id = mark = self.history.current.mark
        writes = [self._turns.write(self._attempt.id, record), self._mark_write(mark, record.id)]
        await self._memory.write(writes, self._turns.owned_by(self._attempt.id, record.id))
        return record.id

    def _mark_write(self, mark: str, turn: str) -> Write:
        seconds = max(
            self._memory.seconds if self.remembers else 0, 2 * confirmation_text.CONFIRM_SECONDS
        )
        return self._index.write(self._index.key("mark", mark), turn.encode(), seconds)

    def _answer_key(self, turn: str) -> bytes:
        return self._index.personal_key("answer", turn + self._request)

    def _drain_writes(self) -> list[Write]:
        more, self._queued_writes = self._queued_writes, []
        return more
