"""Writes the loop's events as a response, streamed or whole."""

import itertools
import time
from collections.abc import Iterable

import msgspec

from toolhop.dialects.incremental import IncrementalRenderer, frame, usage_of_all_rounds
from toolhop.dialects.responses import output
from toolhop.dialects.responses.ids import new_response_id
from toolhop.dialects.responses.output import ANSWER, TextItem, TextItemFormat, WireEvent
from toolhop.dialects.responses.request import ResponsesRequest
from toolhop.errors import ApiError, ContextOverflow
from toolhop.events import Done
from toolhop.json_data import Json

_encode = msgspec.json.encode
_INCOMPLETE_REASONS = {"length": "max_output_tokens", "content_filter": "content_filter"}


class ResponseRenderer(IncrementalRenderer):
    """Holds the output items of one response. Only the last item is open for more text.

    If the response is to be stored, `stream` holds back its closing frames. The route sends
    `last_frames()` after storing it, since a client may continue the response as soon as it ends.
    """

    def __init__(self, parsed: ResponsesRequest, stores: bool, is_codex: bool) -> None:
        self.id = new_response_id()
        response: Json = {
            "id": self.id,
            "object": "response",
            "created_at": int(time.time()),
            "model": parsed.body.model or "",
            "status": "in_progress",
            "error": None,
            "incomplete_details": None,
            "output": [],
            "store": stores,
            **parsed.echo(),
        }
        super().__init__(response, bool(parsed.body.stream))
        self._stores = stores
        self._is_codex = is_codex
        self._tools = parsed.tools
        # Some clients show reasoning only as a summary. They request one, and get it all there.
        self._reasoning_format = output.SUMMARY if parsed.wants_summary else output.REASONING
        self._sequence_numbers = itertools.count()
        self._text_items: list[TextItem] = []
        self._delta_template = b""
        """The delta frame of the open item, with `%d` for its number and `%b` for the text."""
        self._held_frames: list[bytes] = []

    def heartbeat(self) -> bytes:
        if self._text_items:
            # Send an empty delta, since a snapshot would replace the text that a client collected.
            self._frames.append(self._delta_template % (next(self._sequence_numbers), b'""'))
        elif self._stream_started:
            self._frames.append(self._status_frame("in_progress", self._snapshot()))
        else:
            self._begin()
        return self._flush()

    def is_streamed_failure(self, error: Exception) -> bool:
        # OpenAI reports an overflow in the stream, and Codex compacts only if it finds it there.
        return _is_too_long(error)

    def failure(self, error: ApiError) -> bytes:
        if self.body:  # The error came after the complete answer was sent.
            return b""
        code = "server_error" if error.status >= 500 else "invalid_prompt"
        code = "rate_limit_exceeded" if error.status == 429 else code
        code = "context_length_exceeded" if _is_too_long(error) else code
        if not self._stream_started:
            self._begin()
        if self._text_items:
            self._text_items[-1].status = "incomplete"
        self._reply |= {
            "status": "failed",
            "error": {"code": code, "message": error.message},
            "output": [text_item.item() for text_item in self._text_items],
            "store": False,
        }
        return self._flush() + self._status_frame("failed", self._snapshot())

    def mark_unstored(self) -> None:
        self._reply["store"] = False
        self.body = self._snapshot()

    def last_frames(self) -> bytes:
        return b"".join([*self._held_frames, self._status_frame(self._reply["status"], self.body)])

    def _write(self, text: str, thinking: bool) -> None:
        if not text:
            return
        item_format, text_items = self._reasoning_format if thinking else ANSWER, self._text_items
        if not text_items or text_items[-1].item_format is not item_format:
            self._open(item_format)
        text_items[-1].pieces.append(text)
        if self._streams:
            self._frames.append(
                self._delta_template % (next(self._sequence_numbers), _encode(text))
            )

    def _open(self, item_format: TextItemFormat) -> None:
        self._close()
        self._text_items.append(text_item := TextItem(item_format, self.id, len(self._text_items)))
        self._emit(text_item.opening_events())
        if self._streams:
            blank = frame(
                f"response.{item_format.text_event}.delta",
                text_item.location | item_format.text_fields,
            )
            self._delta_template = (
                blank.removesuffix(b"}\n\n") + b',"sequence_number":%d,"delta":%b}\n\n'
            )

    def _close(self) -> None:
        if self._text_items:
            self._emit(self._text_items[-1].closing_events())

    def _finish(self, done: Done) -> None:
        if done.is_context_full and self._is_codex and self._streams:
            # To compact, Codex drops items until its prompt just fits, which may leave no room for
            # the summary. It drops more only on this error, and gives up on an incomplete response.
            self._frames = [self.failure(ContextOverflow("The answer filled the model's context."))]
            return
        reason = _INCOMPLETE_REASONS.get(done.finish)
        status = "incomplete" if reason else "completed"
        answers = [text_item for text_item in self._text_items if text_item.item_format is ANSWER]
        if not answers and not self._calls:
            # With no output item, this turn would be missing from the history that comes back.
            self._open(ANSWER)
            answers = self._text_items[-1:]
        offset = 0
        for text_item in answers if done.citations else ():
            offset = text_item.cite(done.citations, offset)
        if not self._calls:
            self._text_items[-1].status = status
        self._close()
        items = [text_item.item() for text_item in self._text_items]
        for index, call in enumerate(self._calls, len(items)):
            items.append(output.call_item(call, self._tools, self.id, index, status))
            self._emit(output.call_events(items[-1], index))
        self._reply = (done.extras.top if done.extras else {}) | self._reply
        self._reply |= {"status": status, "output": items, "usage": _usage(done)}
        if reason:
            self._reply["incomplete_details"] = {"reason": reason}
        else:
            self._reply["completed_at"] = int(time.time())
        self.body = self._snapshot()
        if self._stores:
            self._held_frames, self._frames = self._frames, []
        elif self._streams:
            self._frames.append(self.last_frames())

    def _begin(self) -> None:
        self._stream_started = True
        snapshot = self._snapshot()
        self._frames += (
            self._status_frame("created", snapshot),
            self._status_frame("in_progress", snapshot),
        )

    def _emit(self, events: Iterable[WireEvent]) -> None:
        if not self._streams:
            return
        if not self._stream_started:
            self._begin()
        for name, fields in events:
            fields["sequence_number"] = next(self._sequence_numbers)
            self._frames.append(frame(f"response.{name}", fields))

    def _status_frame(self, name: str, snapshot: bytes) -> bytes:
        fields = {
            "sequence_number": next(self._sequence_numbers),
            "response": msgspec.Raw(snapshot),
        }
        return frame(f"response.{name}", fields)

    def _snapshot(self) -> bytes:
        # The request's schemas are echoed undecoded, and a line break would end a `data:` line.
        return _encode(self._reply).replace(b"\n", b"").replace(b"\r", b"")


def _is_too_long(error: Exception) -> bool:
    """Under status 500, other requests filled a shared cache, so the client should only retry."""
    return isinstance(error, ContextOverflow) and error.status == 400


def _usage(done: Done) -> Json:
    usage = done.usage
    return {
        "input_tokens": usage.prompt_tokens,
        "input_tokens_details": {"cached_tokens": usage.cached_tokens, "cache_write_tokens": 0},
        "output_tokens": usage.completion_tokens,
        "output_tokens_details": {"reasoning_tokens": usage.reasoning_tokens},
        "total_tokens": usage.prompt_tokens + usage.completion_tokens,
        "all_rounds": usage_of_all_rounds(done),
    }
