"""Sends a turn's events to its sink, so that the text of several rounds reads as one reply."""

import asyncio
from contextlib import suppress

from toolhop.config import Config
from toolhop.events import (
    AnswerStarted,
    CallEvent,
    CallFinished,
    CallProgress,
    CallStarted,
    Event,
    Reasoning,
    Sink,
    Text,
)
from toolhop.history.messages import ACTIVITY_PREFIX

ACTIVITY_CHARACTERS = 200
_ACTIVITY = CallStarted, CallProgress, CallFinished


class OutputStream:
    """Knows what the client has been sent so far, and puts blank lines between rounds."""

    def __init__(self, sink: Sink, config: Config, wants_events: bool) -> None:
        self.is_started = False
        self.model = ""
        self.pieces_sent = 0
        """Pieces of text and reasoning. Asking the model again would repeat them."""
        self._sink = sink
        self._shows_reasoning = config.reasoning == "show"
        self._shows_activity = config.activity == "reasoning" and not wants_events
        self._queued: list[Event] = []
        self._sender: asyncio.Task[None] | None = None
        self._is_closed = False
        self._text: list[str] = []
        self._has_reasoning = False
        self._text_gap = self._reasoning_gap = ""

    @property
    def text(self) -> str:
        return "".join(self._text)

    def text_after(self, more: str) -> str:
        """Return all the text that the client will have once `more` is sent."""
        return self.text + (more and self._text_gap + more)

    def start(self, event: AnswerStarted) -> None:
        if not self.is_started:
            self.is_started, self.model = True, event.model
            self._queued.insert(0, event)

    def queue(self, event: Event) -> None:
        """Have an event go out with the next `send`."""
        self._queued.append(event)

    def send_soon(self, event: Event) -> None:
        """Have an event go out while the loop waits for something else."""
        if not self._is_closed:
            self._queued.append(event)
            if not self._sender or self._sender.done():
                self._sender = asyncio.create_task(self._send_queued())

    def close(self) -> None:
        """Ignore `send_soon` from now on, as a call with a side effect may outlive its request."""
        self._is_closed = True
        if self._sender:
            self._sender.cancel()

    def new_paragraph(self) -> None:
        self._text_gap = _gap_after(self._text[-1]) if self._text else ""
        self._reasoning_gap = "\n\n" if self._has_reasoning else ""

    async def send(self, events: list[Event]) -> None:
        if self._queued:
            events, self._queued = self._queued + events, []
        ready: list[Event] = []
        for event in events:
            if type(event) is Text:
                if self._text_gap:
                    event, self._text_gap = Text(self._text_gap + event.text, event.extras), ""
                self._text.append(event.text)
                self.pieces_sent += 1
            elif type(event) is Reasoning:
                if not self._shows_reasoning:
                    continue
                event = self._after_gap(event)
                self.pieces_sent += 1
            elif self._shows_activity and isinstance(event, _ACTIVITY):
                self._reasoning_gap = "\n\n" if self._has_reasoning else ""
                ready.append(self._after_gap(Reasoning(_activity_line(event))))
                self._reasoning_gap = "\n\n"
            ready.append(event)
        if ready:
            await self._sink(ready)

    async def _send_queued(self) -> None:
        with suppress(ConnectionError):  # The turn's own next write ends it.
            while self._queued:
                await self.send([])

    def _after_gap(self, event: Reasoning) -> Reasoning:
        gap, self._reasoning_gap, self._has_reasoning = self._reasoning_gap, "", True
        return Reasoning(gap + event.text, event.extras) if gap else event


def _gap_after(text: str) -> str:
    return "" if text.endswith("\n\n") else "\n" if text.endswith("\n") else "\n\n"


def _activity_line(event: CallEvent | CallProgress) -> str:
    if isinstance(event, CallProgress):
        return f"{ACTIVITY_PREFIX}{_one_line(event.call.name)}: {_one_line(event.text)}"
    if isinstance(event, CallStarted):
        return (
            f"{ACTIVITY_PREFIX}calling {_one_line(event.name)} {_one_line(event.written or '{}')}"
        )
    name, result = _one_line(event.call.name), _one_line(event.result.text)
    return f"{ACTIVITY_PREFIX}{name} answered in {event.seconds:.1f} s: {result}"


def _one_line(text: str) -> str:
    # No angle brackets, since some UIs put thinking text into their pages as it is.
    line = " ".join(text[:ACTIVITY_CHARACTERS].split()).replace("<", "‹").replace(">", "›")
    return f"{line}…" if len(text) > ACTIVITY_CHARACTERS else line
