"""Finds a caller's turns. Each turn adds a summary to a few lists in the store when it changes.

With a chat id, the list is that chat's. Without one, there is a list for each question, and one for
each question with its answer. Turns without calls are listed too, so that no other turn is taken
for one of them. The lists and their keys are a stored format.
"""

import hashlib
from typing import NamedTuple

import msgspec
from msgspec import Struct

from toolhop.caller import Caller
from toolhop.history.digests import Beginnings
from toolhop.history.records import TurnState
from toolhop.store.base import Write

CHAT_BYTES = 400 << 10
LIST_BYTES = 32 << 10


class Summary(Struct, array_like=True, gc=False):
    """What a turn's client could see of it at one moment. It holds digests, and no text."""

    id: str
    attempt: str
    """The request that wrote this. It is the same as `id` unless that took the turn over."""
    state: TurnState
    at: float
    request: str
    """The digest of the model's name and the messages, without system text and tagged blocks."""
    question: str
    answer: str
    parent: str
    """The id of the turn before it, if that is known."""
    previous: str
    """The digest of the visible exchange before it. This places it if `parent` is not known."""
    has_record: bool = False
    effect_at: float = 0
    """When its first side effect began."""
    # Only in a chat's list:
    without_notes: list[str] = []
    """Digests of the question with what may be a UI's note taken off. Listed once per request."""
    beginnings: Beginnings = Beginnings()


class Summaries(NamedTuple):
    all: list[Summary]
    """Oldest first. A turn has one for each time that it changed."""
    is_complete: bool = True
    """False if the oldest have been dropped, for lack of room."""

    def latest(self) -> dict[str, Summary]:
        """Each turn's last summary by its id, in the order in which the turns began."""
        return {summary.id: summary for summary in self.all}


NOTHING = Summaries([])

_encode = msgspec.json.Encoder().encode
_decode_lines = msgspec.json.Decoder(Summary).decode_lines


class TurnIndex:
    """Makes the store's keys for one caller, so that nobody else can find what is under them."""

    def __init__(self, caller: Caller) -> None:
        self._owner = caller.key
        self.person = hashlib.sha256(_encode(caller.person)).digest()[:16]
        # Without a user the two are equal, which saves working out a second digest.
        self._holder = caller.holder if caller.user else self.person[:8]
        self.chat = self.person
        """The same as `person` if the client names no chat."""
        self.has_chat = bool(caller.chat)
        if caller.chat:
            self.chat = hashlib.sha256(self.person + _encode(caller.chat)).digest()[:16]

    def chat_key(self) -> bytes:
        return b"c" + self.chat

    def list_key(self, question: str, answer: str = "") -> bytes:
        return b"q%b%b" % (self.person, bytes.fromhex(question + answer))

    def key(self, kind: str, name: str) -> bytes:
        """The key of anything else that belongs to this chat."""
        return b"%b:%b%b" % (kind.encode(), self.chat, name.encode())

    def personal_key(self, kind: str, name: str) -> bytes:
        """Like `key`, for what belongs to the person in all their chats."""
        return b"%b:%b%b" % (kind.encode(), self.person, name.encode())

    def write(
        self, key: bytes, value: bytes, seconds: float, keep: int = 0, pin: float = 0
    ) -> Write:
        """A write that counts toward this caller's share of the store."""
        return Write(key, value, self._owner, seconds, keep, self._holder, pin)

    def writes(self, summary: Summary, bare_question: str, seconds: float) -> list[Write]:
        """Without a chat id, a turn is also listed under its question without tagged blocks."""
        line = b"\n" + _encode(summary)
        if self.has_chat:
            return [self.write(self.chat_key(), line, seconds, CHAT_BYTES)]
        return [
            self.write(self.list_key(question, answer), line, seconds, LIST_BYTES)
            for question in {summary.question, bare_question}
            for answer in {"", summary.answer}
        ]

    def read(self, value: bytes | None, *, of_chat: bool = False) -> Summaries:
        if not value:
            return NOTHING
        is_complete = len(value) < (CHAT_BYTES if of_chat else LIST_BYTES)
        try:
            return Summaries(_decode_lines(value[value.index(b"\n") :]), is_complete)
        except ValueError:  # It is damaged.
            return Summaries([], is_complete=False)
