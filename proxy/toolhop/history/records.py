"""The record of a turn: the rounds that the client did not see, and each call's state.

These structs are stored. A field may be added with a default, but not renamed or removed.
"""

from collections.abc import Callable, Iterable, Iterator
from enum import StrEnum

from msgspec import Struct
from msgspec.structs import replace

from toolhop.api import Image, Source
from toolhop.catalog.tool import Uses
from toolhop.json_data import Json
from toolhop.replies import Reply
from toolhop.store.files import StoredFile
from toolhop.upstream.model import ModelCapabilities

FRAME_BYTES = 60  # What a chat template puts around a message.
IMAGE_BYTES = 3000  # An image takes about as many tokens as this much text.


Permits = Callable[[str, str], bool]
"""Whether the caller may use a tool, given its source and its name."""


class TurnState(StrEnum):
    RUNNING = "running"
    BROKEN = "broken"
    """Its client did not get the whole answer."""
    FINISHED = "finished"


class CallState(StrEnum):
    PENDING = "pending"
    """It has not started, or has no side effect and has not finished."""
    RUNNING = "running"
    """A side effect has started for it."""
    INTERRUPTED = "interrupted"
    """Its process died while it was running."""

    FINISHED = "finished"
    """It ran. Its result may be an error."""
    UNKNOWN = "unknown"
    """It gave no answer, as when it timed out."""
    REFUSED = "refused"

    UNCONFIRMED = "unconfirmed"
    CONFIRMED = "confirmed"
    DECLINED = "declined"
    EXPIRED = "expired"
    NEEDS_SIGN_IN = "needs_sign_in"

    # These two are only shown, and never stored.
    LEFT_OUT = "left_out"
    WITHHELD = "withheld"

    @property
    def has_result(self) -> bool:
        return self not in SENTENCES

    @property
    def is_waiting(self) -> bool:
        """Whether it waits for the user's reply."""
        return self in (CallState.UNCONFIRMED, CallState.NEEDS_SIGN_IN)

    @property
    def is_unknown(self) -> bool:
        return self in (CallState.UNKNOWN, CallState.INTERRUPTED)


_NOT_STARTED = "Not run: the answer was interrupted before this call had any effect."
_INTERRUPTED = "Error: the answer was interrupted. Outcome unknown: it may have taken effect."
SENTENCES = {
    CallState.PENDING: _NOT_STARTED,
    CallState.CONFIRMED: _NOT_STARTED,
    CallState.RUNNING: _INTERRUPTED,
    CallState.INTERRUPTED: _INTERRUPTED,
    CallState.UNCONFIRMED: (
        "Not run: it needs the user's confirmation, and the user did not give it."
    ),
    CallState.NEEDS_SIGN_IN: "Not run: the user was asked to sign in first, and had not done so.",
    CallState.DECLINED: (
        "Not run: the user was asked and said no. Do not call it again unless they ask."
    ),
    CallState.EXPIRED: "Not run now: the user's confirmation has expired or was used before.",
    CallState.LEFT_OUT: "[The call was made. Its result is left out, for lack of room.]",
    CallState.WITHHELD: "[The call was made. Its result is withheld: its tool is unavailable.]",
}
"""What the model reads in place of a result."""


class CallRecord(Struct, omit_defaults=True):
    id: str
    name: str
    arguments: str
    result: str = ""
    images: tuple[Image, ...] = ()
    sources: tuple[Source, ...] = ()
    uses: Uses = ()
    extras: Json | None = None
    effects: tuple[str, ...] = ()
    """The tools with a side effect that started for it, and those that called them."""
    masked: bool = False
    """A secret in its result was replaced."""
    state: CallState = CallState.FINISHED
    asked: str = ""
    """The arguments in the question to the user, if a hook had changed the model's."""
    is_stand_in: bool = False
    """Its tool only leads to a sign-in, after which the real tools take its place."""
    files: tuple[StoredFile, ...] = ()
    file_notes: str = ""
    """What the model is told of the files. Unlike the result, it is never cut."""

    @property
    def text(self) -> str:
        """What the model is told."""
        text = SENTENCES.get(self.state, self.result)
        return "\n".join(filter(None, (text, self.file_notes))) if self.file_notes else text

    def without_result(self, state: CallState) -> "CallRecord":
        """A copy that shows `state` in place of its result. A call that never ran is unchanged."""
        if self.state is CallState.UNKNOWN:
            state = CallState.INTERRUPTED
        elif self.state is not CallState.FINISHED:
            return self
        return replace(self, state=state, result="", images=(), sources=(), files=(), file_notes="")

    def entry(self) -> Json:
        function = {"name": self.name, "arguments": self.arguments}
        return {"id": self.id, "type": "function", "function": function, **(self.extras or {})}


class Round(Struct, omit_defaults=True):
    calls: list[CallRecord]
    text: str = ""
    reasoning: str = ""
    reasoning_field: str = "reasoning_content"
    notice: str = ""
    """Added to the last result, since some templates take no other message after a result."""
    reasoning_details: tuple[Json, ...] = ()

    @classmethod
    def of(cls, reply: Reply, calls: list[CallRecord]) -> "Round":
        details = reply.reasoning_details
        return cls(calls, reply.text, reply.reasoning, reply.reasoning_field, "", details)

    def size(self) -> int:
        texts = [self.text, self.reasoning, self.notice]
        texts += (f"{call.name}{call.arguments}{call.text}" for call in self.calls)
        images = sum(len(call.images) for call in self.calls)
        frames = 1 + 2 * len(self.calls)
        return len("".join(texts).encode()) + images * IMAGE_BYTES + frames * FRAME_BYTES

    def messages(self, model: ModelCapabilities) -> list[Json]:
        groups = [[call] for call in self.calls] if model.one_call_per_message else [self.calls]
        messages: list[Json] = []
        for calls in groups:
            entries = [call.entry() for call in calls]
            message: Json = {"role": "assistant", "content": "", "tool_calls": entries}
            if not messages and self.reasoning:
                message[self.reasoning_field] = self.reasoning
            if not messages and self.reasoning_details:
                message["reasoning_details"] = self.reasoning_details
            if not messages and not (self.reasoning and model.quirks.no_text_beside_reasoning):
                message["content"] = self.text
            messages += [message, *(self._result(call, model) for call in calls)]
        return messages

    def _result(self, call: CallRecord, model: ModelCapabilities) -> Json:
        text = call.text
        if self.notice and call is self.calls[-1]:
            text += f"\n\n{self.notice}"
        content: str | list[Json] = text
        if call.images and model.vision:
            urls = (f"data:{image.media_type};base64,{image.base64}" for image in call.images)
            pictures = ({"type": "image_url", "image_url": {"url": url}} for url in urls)
            content = [{"type": "text", "text": text}, *pictures]
        return {"role": "tool", "tool_call_id": call.id, "content": content}


def size_of(rounds: Iterable[Round]) -> int:
    return sum(round.size() for round in rounds)


def calls_in(rounds: Iterable[Round]) -> Iterator[CallRecord]:
    return (call for round in rounds for call in round.calls)


class Addition(Struct, frozen=True, omit_defaults=True):
    """What the `before_turn` hooks gave the model to read with the user's message."""

    text: str
    uses: Uses = ()
    masked: bool = False

    def size(self) -> int:
        return len(self.text.encode())


class TurnRecord(Struct, omit_defaults=True):
    """What the client did not see of one turn."""

    rounds: list[Round] = []
    answer: str | None = None
    """What the model wrote last, where the client was shown something else."""
    reasoning: str = ""
    """The last round's reasoning. The client was shown the reasoning of all rounds."""
    mixed: bool = False
    """The last round also called the client's tools, so it is part of the visible answer."""
    id: str = ""
    state: TurnState = TurnState.FINISHED
    answer_digest: str = ""
    """The digest of the answer that the client was sent."""
    effect_at: float = 0
    """When its first side effect began."""
    mark: str = ""
    """Identifies the question that its last round is waiting on, if any."""
    confirm_by: float = 0
    ask_about: set[str] | None = None
    """The tools that need a yes here, since an equal turn has called them. None until looked up."""
    added: Addition | None = None
    request_id: str = ""
    """The last request that worked on it. The trace of a retry or of a yes points to that one."""

    @property
    def has_running_calls(self) -> bool:
        return any(call.state is CallState.RUNNING for call in calls_in(self.rounds[-1:]))

    def without_results(self) -> "TurnRecord":
        left_out = CallState.LEFT_OUT
        rounds = [Round([c.without_result(left_out) for c in r.calls]) for r in self.rounds]
        return replace(self, rounds=rounds, added=None)

    def permitted(self, permits: Permits) -> "TurnRecord":
        """Withhold the results of tools that the caller may no longer use."""

        def shown(call: CallRecord) -> CallRecord:
            is_allowed = all(permits(*use) for use in call.uses)
            return call if is_allowed else call.without_result(CallState.WITHHELD)

        added = self.added if self.added and all(permits(*u) for u in self.added.uses) else None
        if added is self.added and all(shown(call) is call for call in calls_in(self.rounds)):
            return self
        # The model's own words go too, since they may quote those results.
        rounds = [Round([*map(shown, r.calls)], notice=r.notice) for r in self.rounds]
        return replace(self, rounds=rounds, reasoning="", answer=None, added=added)
