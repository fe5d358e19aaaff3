"""A client's messages, split into exchanges, and the prompt that they make with hidden rounds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

from msgspec import Raw, Struct, json

from toolhop.history import confirmation_text, digests, sign_in_text
from toolhop.history.messages import (
    SYSTEM_ROLES,
    Message,
    Outgoing,
    cleaned,
    cleaned_input,
    cleaned_text,
    merge_system,
    with_text,
)
from toolhop.history.records import (
    IMAGE_BYTES,
    CallRecord,
    Round,
    TurnRecord,
    TurnState,
    calls_in,
    size_of,
)
from toolhop.sign_in_codes import without_secrets
from toolhop.upstream.model import ModelCapabilities

# Templates allow no user message after a tool's result, and some none after another user message.
INTERRUPTED = "(My answer was interrupted.)"
NOT_RUN = "I have not run that."
ASKED = "(I asked the user to confirm a call.)"
NOT_SHOWN = "(An earlier message, which the user stopped and which is no longer shown.)"

Taken = Callable[[Outgoing], Outgoing]
"""Gives one of the client's messages without the attachments that the model cannot read."""


class Exchange(Struct, gc=False):
    """A user's message, or the results of the client's calls, and the answer that followed.

    toolhop's request for confirmation and a plain yes or no to it are part of the exchange in which
    the call was made. The model sees neither.
    """

    start: int
    """The place of its first message in `History.outgoing`."""
    end: int
    """The place of its answer there, or where that would stand."""
    message: Message | None = None
    """The user's latest message in it. A history may also begin with an answer."""
    question: str = ""
    """The digest of the user's message, or of the results."""
    request: Message | None = None
    """The message that began it. Unlike `message`, it stays after a yes or no."""
    answer: Message | None = None
    answer_digest: str = digests.NO_ANSWER
    mark: str = ""
    """Identifies the last request for confirmation in it."""
    request_for_confirmation: Message | None = None
    confirmed: bool | None = None
    """The user's plain yes or no to the request for confirmation."""
    code: str = ""
    """The user's reply to a request to sign in, which counts as a yes."""
    asks: bool = False
    """The exchange ends with the request for confirmation, which has had no plain yes or no."""

    @property
    def digest(self) -> str:
        return self.question[:8] + self.answer_digest[:8]


@dataclass(slots=True)
class Recalled:
    """An earlier turn's record, and where its rounds go in the prompt."""

    record: TurnRecord
    exchange: Exchange
    is_visible: bool = True
    """False for a turn that the client has dropped. Its rounds go before `exchange`."""
    size: int = 0

    def __post_init__(self) -> None:
        self.size = size_of(self.record.rounds)
        if self.record.added and self.is_visible:
            self.size += self.record.added.size()

    @property
    def place(self) -> int:
        return self.exchange.end if self.is_visible else self.exchange.start


class History:
    """Holds one request's messages, and the earlier turns that have been recalled for them."""

    def __init__(self, messages: list[Message], system: str, has_sign_ins: bool = False) -> None:
        """`has_sign_ins` says that any message may hold a link or a code, as for a chat's title."""
        self.messages = messages
        self.code_problem = ""
        """Why the sign-in code in the latest message had no effect."""
        self._has_sign_ins = has_sign_ins
        self.outgoing: list[Outgoing] = []
        self.size = 0
        self.exchanges: list[Exchange] = []
        self.recalled: list[Recalled] = []
        self.prefill: Message | None = None
        """A last assistant message, which the model is to continue."""
        if messages[-1].role == "assistant" and not messages[-1].tool_calls:
            *messages, self.prefill = messages
            self.size += len(self.prefill.raw)
        self.prefix = self.prefill.text if self.prefill else ""
        self.shown_prefix = cleaned_text(self.prefill) if self.prefill else ""
        """The prefix as the model gets it, without what toolhop added to that answer."""
        self._merged = merge_system(system, messages) if system else messages
        for message in self._merged:
            self._add(message)
        if not self.exchanges or self.exchanges[-1].answer:
            self._begin()
        self.current = self.exchanges.pop()
        """The exchange that this request is to answer. `exchanges` holds the earlier ones."""
        self.bare_question = self.current.question
        """The digest of its question, without the tagged blocks that a UI may have added."""
        if (asked := self.current.message) and "<" in asked.text:
            bare = digests.without_blocks(digests.as_typed(asked.lines))
            self.bare_question = digests.of_question(asked, bare)

    @property
    def opening(self) -> str:
        """The digest of the first question."""
        return next((each.question for each in self.exchanges if each.question), "") or (
            self.current.question
        )

    @property
    def system_text(self) -> str:
        """The text of the system messages that open the prompt, with that of the model name."""
        leading = takewhile(lambda message: message.role in SYSTEM_ROLES, self._merged)
        return "\n".join(message.lines for message in leading)

    def request_digest(self, model: str) -> str:
        """Equal for requests that differ only in system text, or in the last tagged blocks."""
        earlier = [each.question + each.answer_digest for each in self.exchanges]
        parts = [*earlier, self.bare_question, self.current.mark, model, self.prefix]
        return digests.digest(" ".join(parts).encode())

    def show_reply(self) -> None:
        """Let the model see the user's yes or no after all, since its turn cannot be found."""
        if (reply := self.current.message) and self.outgoing[-1] is not reply.raw:
            self.outgoing.append(_said("assistant", ASKED))
            self._show(reply, reply.raw)

    def without_sign_ins(self, text: str) -> str:
        """Take links and codes out of a message's text, if it reaches the model by another way."""
        if not self._has_sign_ins:
            return text
        return without_secrets(text.encode(errors="replace")).decode()

    def quotes(self, text: str) -> bool:
        """Whether the first message that holds `text` is an answer."""
        return next((m.role == "assistant" for m in self.messages if text in m.text), False)

    def recall(self, turns: Sequence[Recalled]) -> None:
        self.recalled = [turn for turn in turns if turn.size]

    def rounds(self) -> list[Round]:
        return [round for recalled in self.recalled for round in recalled.record.rounds]

    def latest_question(self) -> Exchange | None:
        """The exchange that the user's latest message began."""
        return next((e for e in (self.current, *reversed(self.exchanges)) if e.request), None)

    def unreported_calls(self) -> list[CallRecord]:
        """The side effects of a turn that broke off, if only toolhop's questions have followed."""
        turn = next((turn for turn in reversed(self.recalled) if turn.record.effect_at), None)
        if turn is None or turn.record.state is TurnState.FINISHED:
            return []
        if not all(each.mark for each in self.exchanges if each.start >= turn.place):
            return []
        return [call for call in calls_in(turn.record.rounds) if call.effects]

    def prompt(
        self, own: TurnRecord, model: ModelCapabilities, forgotten: int, taken: Taken
    ) -> list[Any]:
        """Return the messages, with this turn's record and without the oldest recalled turns."""
        messages: list[Any] = []
        start = 0
        asked_at = self._latest_user_message() if forgotten else 0
        outgoing = self._with_additions(own, forgotten, taken)
        with_rounds = [(n, turn) for n, turn in enumerate(self.recalled) if turn.record.rounds]
        for count, turn in with_rounds:
            record = turn.record
            if count < forgotten:
                # The model would repeat the latest calls if it did not see that they were made.
                is_latest = turn is with_rounds[-1][1] and record.effect_at
                if turn.place < asked_at and not is_latest:
                    continue
                record = record.without_results()
            messages += outgoing[start : turn.place]
            hidden = [message for round in record.rounds for message in round.messages(model)]
            start = turn.place + bool(
                turn.is_visible and (turn.exchange.answer or turn.exchange.mark)
            )
            if not turn.is_visible:
                messages += [_said("user", NOT_SHOWN), *hidden, _stand_in(record)]
            elif turn.exchange.answer_digest and not turn.exchange.asks:
                messages += _joined(hidden, self.outgoing[turn.place], turn, model)
            else:
                messages += [*hidden, _stand_in(record)]
        messages += outgoing[start:]
        for round in own.rounds:
            messages += round.messages(model)
        if self.prefill:
            messages.append(cleaned(self.prefill))
        return messages

    def _with_additions(self, own: TurnRecord, forgotten: int, taken: Taken) -> list[Outgoing]:
        """Each goes into its user's message, as some templates take no second one after it."""
        kept = self.recalled[forgotten:]
        added = [(t.exchange, t.record.added) for t in kept if t.record.added and t.is_visible]
        if own.added and (asked := self.latest_question()):
            added.append((asked, own.added))
        outgoing = [*self.outgoing] if added else self.outgoing
        for exchange, addition in added:
            if exchange.request:
                outgoing[exchange.start] = with_text(taken(outgoing[exchange.start]), addition.text)
        return outgoing

    def _latest_user_message(self) -> int:
        backwards = [self.current, *reversed(self.exchanges)]
        return next((each.start for each in backwards if each.message), 0)

    def _add(self, message: Message) -> None:
        role, last = message.role, self.exchanges[-1] if self.exchanges else None
        if role in SYSTEM_ROLES:
            self._show(message, cleaned_input(message))
        elif role == "assistant":
            self._add_answer(message, self._begin() if last is None or last.answer else last)
        elif last and last.asks and (code := _code_for(last, message)):
            self._add_reply(message, True, last, code)
        elif (
            last and last.asks and (confirmed := confirmation_text.read_reply(message)) is not None
        ):
            self._add_reply(message, confirmed, last)
        elif role == "user":
            exchange = self._begin()
            exchange.message = exchange.request = message
            exchange.question = digests.of_question(message)
            self._show(message, cleaned_input(message), exchange)
        else:
            # Results such as "ok" are told apart by the ids of the calls, in the answer before.
            if last and not (last.answer or last.message):
                exchange, earlier = last, last.question
            else:
                exchange, earlier = self._begin(), last.answer_digest if last else ""
            exchange.question = digests.digest((earlier + digests.of_question(message)).encode())
            self._show(message, message.raw, exchange)

    def _begin(self) -> Exchange:
        if self.exchanges and (last := self.exchanges[-1]).mark and (last.asks or not last.answer):
            last.end = len(self.outgoing)
            self.outgoing.append(_said("assistant", ASKED if last.asks else INTERRUPTED))
        self.exchanges.append(exchange := Exchange(len(self.outgoing), len(self.outgoing)))
        return exchange

    def _add_answer(self, message: Message, exchange: Exchange) -> None:
        text, calls = message.text, message.tool_calls
        names = [(call.id or "", call.function.name) for call in calls] if calls else ()
        exchange.answer, exchange.answer_digest = message, digests.of_answer(text, names)
        exchange.end = len(self.outgoing)
        if not calls and (mark := confirmation_text.find_mark(text)):
            exchange.mark, exchange.confirmed, exchange.asks = mark, None, True
            exchange.request_for_confirmation = message
        else:
            self._show(message, cleaned(message))

    def _add_reply(
        self, message: Message, confirmed: bool, exchange: Exchange, code: str = ""
    ) -> None:
        if not any(each.message for each in self.exchanges):  # Templates need a user's message.
            self._show(message, message.raw, exchange)
        exchange.message, exchange.question = message, digests.of_question(message)
        exchange.answer, exchange.answer_digest = None, digests.NO_ANSWER
        exchange.confirmed, exchange.asks, exchange.code = confirmed, False, code

    def _show(self, message: Message, outgoing: Outgoing, part_of: Exchange | None = None) -> None:
        self.outgoing.append(_without_sign_ins(outgoing) if self._has_sign_ins else outgoing)
        self.size += len(message.raw) if type(message.content) is not list else _size(message)
        if part_of:
            part_of.end = len(self.outgoing)


def _code_for(exchange: Exchange, reply: Message) -> str:
    asking = exchange.request_for_confirmation
    is_sign_in = asking and confirmation_text.asks_for_code(asking.text)
    return sign_in_text.read_code(reply) if is_sign_in else ""


def _without_sign_ins(message: Outgoing) -> Outgoing:
    text = json.encode(message)
    if (shown := without_secrets(text)) == text:
        return message
    return Raw(shown) if isinstance(message, Raw) else dict(json.decode(shown))


def _joined(
    hidden: list[Any], shown: Outgoing, turn: Recalled, model: ModelCapabilities
) -> list[Any]:
    """Put the visible answer after its hidden rounds, in the form in which the model wrote it."""
    record, visible = turn.record, turn.exchange.answer
    assert visible
    # A record of format 1 has no digest, and was found by the very answer.
    is_whole = record.answer_digest in ("", turn.exchange.answer_digest)
    has_reasoning = visible.reasoning_content or visible.reasoning
    if not is_whole or (record.answer is None and not record.mixed and not has_reasoning):
        return [*hidden, shown]
    answer = dict(shown) if isinstance(shown, dict) else visible.fields()
    if record.answer is not None:
        answer["content"] = record.answer
    for name in "reasoning_content", "reasoning":
        if answer.pop(name, None) and record.reasoning:
            answer[name] = record.reasoning
    if record.mixed and model.one_call_per_message:
        answer["content"] = ""  # Any text is in the round's first message.
    elif record.mixed:
        # Ours come first, in calls as in results, since some templates pair them by position.
        opening = hidden[-1 - len(record.rounds[-1].calls)]
        opening["tool_calls"] += answer.get("tool_calls") or ()
        return hidden
    return [*hidden, answer]


def _stand_in(record: TurnRecord) -> Outgoing:
    """An answer for a turn that has none that the model may see."""
    was_refused = any(call.state.is_waiting for call in calls_in(record.rounds[-1:]))
    return _said("assistant", NOT_RUN if was_refused else INTERRUPTED)


def _said(role: str, text: str) -> Outgoing:
    return {"role": role, "content": text}


def _size(message: Message) -> int:
    return len(message.text.encode()) + IMAGE_BYTES * len(message.attachments) + 30
