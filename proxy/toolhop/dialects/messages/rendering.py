"""Writes the loop's events as a message, streamed or whole."""

import secrets
from collections.abc import Sequence

import msgspec

from toolhop.dialects.incremental import IncrementalRenderer, as_object, frame, usage_of_all_rounds
from toolhop.dialects.messages import signature
from toolhop.dialects.messages.request import MessagesRequest
from toolhop.errors import ApiError, ContextOverflow
from toolhop.events import Citation, Done
from toolhop.json_data import Json
from toolhop.telemetry.traces.ids import new_reply_id

_encode = msgspec.json.encode
_PING = frame("ping", {})
_STOP = frame("message_stop", {})
_STOP_REASONS = {
    "stop": "end_turn",
    "length": "max_tokens",
    "tool_calls": "tool_use",
    "content_filter": "refusal",
}
_ERROR_TYPES = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    503: "overloaded_error",
    504: "timeout_error",
}
_DELTA = (
    b'event: content_block_delta\ndata: {"type":"content_block_delta","index":%d,'
    b'"delta":{"type":"%b_delta","%b":%%b}}\n\n'
)


def error_body(error: ApiError) -> bytes:
    kind = "api_error" if error.status >= 500 else "invalid_request_error"
    opening = _too_long(error) if isinstance(error, ContextOverflow) else ""
    details = {"type": _ERROR_TYPES.get(error.status, kind), "message": opening + error.message}
    return _encode({"type": "error", "error": details})


def _too_long(error: ContextOverflow) -> str:
    """Claude Code compacts when it reads these words, and drops as much as the numbers call for."""
    if error.prompt_tokens > error.context_tokens > 0:
        return (
            f"prompt is too long: {error.prompt_tokens} tokens > {error.context_tokens} maximum. "
        )
    return "prompt is too long. "


class MessageRenderer(IncrementalRenderer):
    """Holds the content blocks of one reply. Only the last block is open for more text."""

    def __init__(self, parsed: MessagesRequest) -> None:
        self.id = new_reply_id("msg_", secrets.token_hex(4))
        message: Json = {
            "id": self.id,
            "type": "message",
            "role": "assistant",
            "model": parsed.request.model,
            "content": [],
            "stop_reason": None,
            "stop_sequence": None,
            "usage": {"input_tokens": 0, "output_tokens": 0},
        }
        super().__init__(message, parsed.request.stream)
        self._parsed = parsed
        self._blocks: list[Json] = []
        self._block_type = ""
        """The type of the open block, `text` or `thinking`. Empty before the first block."""
        self._pieces: list[str] = []
        self._delta_template = b""
        """The delta frame of the open block, with `%b` for the text. Empty if none is sent."""

    def heartbeat(self) -> bytes:
        self._begin()
        return self._flush() + _PING

    def is_streamed_failure(self, error: Exception) -> bool:
        return False

    def failure(self, error: ApiError) -> bytes:
        return b"event: error\ndata: %b\n\n" % error_body(error)

    def _write(self, text: str, thinking: bool) -> None:
        if not text or (thinking and self._parsed.thinking_display == "none"):
            return
        kind = "thinking" if thinking else "text"
        if kind != self._block_type:
            self._open(kind)
        self._pieces.append(text)
        if self._delta_template:
            self._frames.append(self._delta_template % _encode(text))

    def _open(self, kind: str) -> None:
        self._close()
        self._start({"type": kind, kind: ""} | ({"signature": ""} if kind == "thinking" else {}))
        self._block_type, self._pieces = kind, []
        sent = self._streams and (kind == "text" or self._parsed.thinking_display == "shown")
        name = kind.encode()
        self._delta_template = _DELTA % (len(self._blocks) - 1, name, name) if sent else b""

    def _close(self, citations: Sequence[Citation] = ()) -> None:
        if not self._block_type:
            return
        block, text = self._blocks[-1], "".join(self._pieces)
        if self._block_type == "text":
            block["text"] = text
            for citation in map(_citation, citations):
                block.setdefault("citations", []).append(citation)
                self._emit_delta({"type": "citations_delta", "citation": citation})
        else:
            shown = self._parsed.thinking_display == "shown"
            block["thinking"] = text if shown else ""
            block["signature"] = signature.PLAIN if shown else signature.with_thinking(text)
            self._emit_delta({"type": "signature_delta", "signature": block["signature"]})
        self._emit("content_block_stop", {"index": len(self._blocks) - 1})

    def _finish(self, done: Done) -> None:
        if not self._calls and all(block["type"] != "text" for block in self._blocks):
            # Clients leave a reply with no content out of the history that they send back.
            self._open("text")
        if done.citations and self._block_type != "text":  # No other kind of block can hold them.
            self._open("text")
        self._close(done.citations)
        for call in self._calls:
            self._start({"type": "tool_use", "id": call.id, "name": call.name, "input": {}})
            self._blocks[-1]["input"] = msgspec.Raw(arguments := as_object(call.arguments))
            self._emit_delta({"type": "input_json_delta", "partial_json": arguments})
            self._emit("content_block_stop", {"index": len(self._blocks) - 1})
        ending, usage = self._ending(done), _usage(done)
        extras = done.extras.top if done.extras else {}
        if self._streams:
            self._emit("message_delta", extras | {"delta": ending, "usage": usage})
            self._frames.append(_STOP)
        else:
            content = {"content": self._blocks, "usage": usage}
            self.body = _encode(extras | self._reply | ending | content)

    def _ending(self, done: Done) -> Json:
        # Chat completions have no field for the stop string that ended a reply. vLLM adds one.
        matched = done.extras.choice.get("stop_reason") if done.extras else None
        if done.finish == "stop" and matched in self._parsed.stop_sequences:
            return {"stop_reason": "stop_sequence", "stop_sequence": matched}
        if done.is_context_full:
            return {"stop_reason": "model_context_window_exceeded", "stop_sequence": None}
        refused = self._refused and done.finish == "stop"
        return {
            "stop_reason": "refusal" if refused else _STOP_REASONS[done.finish],
            "stop_sequence": None,
        }

    def _begin(self) -> None:
        if self._streams and not self._stream_started:
            self._stream_started = True
            self._emit("message_start", {"message": self._reply})

    def _start(self, block: Json) -> None:
        self._begin()
        self._emit("content_block_start", {"index": len(self._blocks), "content_block": block})
        self._blocks.append(block)

    def _emit_delta(self, delta: Json) -> None:
        self._emit("content_block_delta", {"index": len(self._blocks) - 1, "delta": delta})

    def _emit(self, kind: str, fields: Json) -> None:
        if self._streams:
            self._frames.append(frame(kind, fields))


def _citation(citation: Citation) -> Json:
    page = {"url": citation.url, "title": citation.title}
    return {"type": "web_search_result_location", **page, "cited_text": "", "encrypted_index": ""}


def _usage(done: Done) -> Json:
    usage = done.usage
    return {
        "input_tokens": max(0, usage.prompt_tokens - usage.cached_tokens),
        "cache_read_input_tokens": usage.cached_tokens,
        "cache_creation_input_tokens": 0,
        "output_tokens": usage.completion_tokens,
        "all_rounds": usage_of_all_rounds(done),
    }
