"""Restores the hidden rounds of the earlier turns in a history."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from toolhop.caller import Caller
from toolhop.history import digests
from toolhop.history.format1 import Format1
from toolhop.history.history import Exchange, History, Recalled
from toolhop.history.index import NOTHING, Summaries, TurnIndex
from toolhop.history.matching import ChatMatcher, Matches, match_without_chat, position
from toolhop.history.memory import Memory
from toolhop.history.records import Permits, TurnRecord
from toolhop.history.stored_turns import OwnedRecord, StoredTurns
from toolhop.offload import offload


class EarlierTurns(NamedTuple):
    """What the store knows about the place of a new request in its conversation."""

    parent: str = ""
    previous: str = ""
    chat: Summaries = NOTHING
    confirming: str = ""
    """The turn whose question the request answers with a plain yes or no."""
    unanswered: Sequence[OwnedRecord] = ()
    """The turns whose question the history shows with any other reply."""
    continued: TurnRecord | None = None
    """The turn behind the answer that the model is asked to continue."""


async def recall(
    history: History,
    memory: Memory,
    index: TurnIndex,
    turns: StoredTurns,
    old: Format1,
    permits: Permits,
    caller: Caller,
) -> EarlierTurns:
    """Put earlier turns into `history`."""
    count, current = len(history.exchanges), history.current
    exchanges = history.exchanges
    if history.prefix and not current.mark:
        answer = digests.of_answer(history.prefix)
        exchanges = [*exchanges, replace(current, answer=history.prefill, answer_digest=answer)]
    marked = enumerate([*history.exchanges, current])
    marks = {place: index.key("mark", each.mark) for place, each in marked if each.mark}
    if index.has_chat:
        lists = [index.chat_key()]
    else:
        lists = [index.list_key(e.question, e.answer_digest) for e in exchanges if memory.enabled]
    if not (lists or marks):
        return EarlierTurns(*position(history.exchanges, {}))

    found = await memory.get([*marks.values(), *lists])
    known = {place: found[key].decode() for place, key in marks.items() if key in found}
    confirming = known.pop(count, "")
    chat = index.read(found.get(index.chat_key()), of_chat=True)
    matches, with_record = known, set(known.values())
    dropped: list[tuple[int, str]] = []
    if memory.enabled and index.has_chat:
        matcher = ChatMatcher(exchanges, chat, known)
        matches = await offload(caller, history.size, matcher.match)
        earlier = {place: turn for place, turn in matches.items() if place < count}
        if count not in matches:
            left_out = matcher.dropped(earlier, *position(history.exchanges, earlier), confirming)
            others = [(place, each) for place, each in left_out if each.id != confirming]
            dropped = [(place, each.id) for place, each in others if await turns.has_broken(each)]
        with_record |= {summary.id for summary in chat.all if summary.has_record}
    elif memory.enabled and found:
        size = sum(len(found.get(key, b"")) for key in lists)  # Equal exchanges share a list.
        read = await offload(caller, size, lambda: {k: index.read(found.get(k)) for k in {*lists}})
        listed = [read[key] for key in lists]
        matches = await offload(caller, size, match_without_chat, exchanges, listed, known)
        if memory.failing:
            matches = _with_client_calls(matches, exchanges)
        with_record |= {s.id for summaries in read.values() for s in summaries.all if s.has_record}

    wanted = [*matches.values(), *(turn for _, turn in dropped)]
    loaded = await turns.load(turn for turn in wanted if turn in with_record)
    records = {turn: (await turns.after_calls(each)).record for turn, each in loaded.items()}
    visible = {place: records[turn] for place, turn in matches.items() if turn in records}
    if memory.may_hold_format_1:
        visible = await old.restore(exchanges, visible, matches, index.has_chat)

    continued = visible.pop(count, None)
    if memory.enabled:
        places = [*history.exchanges, current]
        recalled = [Recalled(each.permitted(permits), places[p]) for p, each in visible.items()]
        for place, turn in dropped:
            # A turn that continues a stopped answer begins with a copy of its rounds.
            if (record := records.get(turn)) and not _is_copied(record, visible.values()):
                recalled.append(Recalled(record.permitted(permits), places[place], False))
        history.recall(sorted(recalled, key=lambda turn: (turn.exchange.start, turn.is_visible)))
    unanswered = [
        loaded[turn]
        for place, turn in known.items()
        if turn in loaded and loaded[turn].record.mark == exchanges[place].mark
    ]
    return EarlierTurns(
        *position(history.exchanges, matches), chat, confirming, unanswered, continued
    )


def _with_client_calls(matches: Matches, exchanges: Sequence[Exchange]) -> Matches:
    """While the store is down, other replicas' turns are unknown, and one may look the same.

    An answer with calls for the client is safe to match all the same, since their ids are random.
    """
    answers = {place: exchanges[place].answer for place in matches}
    return {place: matches[place] for place, each in answers.items() if each and each.tool_calls}


def _is_copied(record: TurnRecord, others: Iterable[TurnRecord]) -> bool:
    return any(other.rounds[: len(record.rounds)] == record.rounds for other in others)
