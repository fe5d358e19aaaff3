"""Writes the loop's events as chat completion chunks, or as one completion."""

import random
import time
from collections.abc import Sequence

import msgspec

from toolhop.errors import ApiError
from toolhop.events import (
    AnswerStarted,
    CallFinished,
    CallProgress,
    CallRestored,
    CallStarted,
    ClientCall,
    ConfirmationAsked,
    Done,
    Event,
    Picture,
    Progress,
    Reasoning,
    RoundFinished,
    Text,
)
from toolhop.history.results import start_of
from toolhop.json_data import Json
from toolhop.loop.request import Request
from toolhop.replies import Extras, Usage
from toolhop.telemetry.traces.ids import new_reply_id

_encode = msgspec.json.encode
_NO_EXTRAS = Extras()
_WITH_EXTRAS = (Text, Progress, Done)
_ERROR_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}


def error_body(error: ApiError) -> bytes:
    kind = "server_error" if error.status >= 500 else "invalid_request_error"
    details = {
        "message": error.message,
        "type": _ERROR_TYPES.get(error.status, kind),
        "param": error.param,
        "code": error.code,
    }
    return _encode({"error": details})


class ChatRenderer:
    def __init__(self, request: Request, shows_events: bool) -> None:
        self.id = new_reply_id("chatcmpl-", f"{random.getrandbits(32):08x}")
        self._head: Json = {
            "id": self.id,
            "object": "chat.completion.chunk",
            "created": int(time.time()),
            "model": request.model,
        }
        self._wants_usage = bool(request.options.get("stream_options", {}).get("include_usage"))
        self._shows_events = shows_events
        self._opening = b""
        self._calls = 0
        self._reporting: set[str] = set()
        """The ids of the running calls that have reported progress."""
        self._is_old = not request.has_call_ids
        """The request had `functions`, so its one call goes back as `function_call`."""

    def stream(self, events: Sequence[Event]) -> bytes:
        frames = []
        for event in events:
            if type(event) is Text:
                frames.append(self._delta({"content": event.text}, event.extras))
            elif type(event) is Reasoning:
                frames.append(self._delta({"reasoning_content": event.text}, event.extras))
            elif type(event) is AnswerStarted:
                self._name(event)
            elif type(event) is Done:
                frames.append(self._ending(event))
            elif type(event) is ClientCall and self._is_old:
                frames.append(self._delta({"function_call": _call(event)["function"]}))
            elif type(event) is ClientCall:
                frames.append(self._delta({"tool_calls": [{"index": self._calls, **_call(event)}]}))
                self._calls += 1
            elif type(event) is Progress:
                frames.append(self._delta({}, event.extras))
            elif type(event) is Picture:
                frames.append(self._delta({"images": [_image(event)]}))
            elif self._shows_events:
                if step := _hidden_step(event):
                    frames.append(self._delta({}, Extras(top={"toolhop": step})))
            elif type(event) is CallProgress:
                self._reporting.add(event.call.id)
                frames.append(self._status(event.text))
            elif type(event) is CallFinished and event.call.id in self._reporting:
                self._reporting.remove(event.call.id)
                ending = "finished" if event.status in ("ok", "cached") else "failed"
                frames.append(self._status(f"{event.call.name} {ending}"))
        return b"".join(frames)

    def heartbeat(self) -> bytes:
        # Not an SSE comment: LangChain does not count those, and Continue stalls on them.
        return self._delta({"content": ""})

    def is_streamed_failure(self, error: Exception) -> bool:
        return False

    def failure(self, error: ApiError) -> bytes:
        return b"data: %b\n\ndata: [DONE]\n\n" % error_body(error)

    def whole(self, events: Sequence[Event]) -> bytes:
        texts: list[str] = []
        thoughts: list[str] = []
        calls, hidden = [], []
        extras = Extras()
        for event in events:
            if type(event) is Text:
                texts.append(event.text)
            elif type(event) is Reasoning:
                thoughts.append(event.text)
            elif type(event) is AnswerStarted:
                self._name(event)
            elif type(event) is ClientCall:
                calls.append(_call(event))
            elif self._shows_events and (step := _hidden_step(event)):
                hidden.append(step)
            if isinstance(event, _WITH_EXTRAS) and event.extras:
                extras.absorb(event.extras)
        done = events[-1]
        assert isinstance(done, Done)
        content = "".join(texts) or (None if calls else "")
        message = {**extras.delta, "role": "assistant", "content": content, **_annotations(done)}
        if done.pictures:
            message["images"] = [_image(event) for event in events if type(event) is Picture]
        if thoughts:
            message["reasoning_content"] = "".join(thoughts)
        if calls and self._is_old:
            message["function_call"] = calls[0]["function"]
        elif calls:
            message["tool_calls"] = calls
        finish = self._finish_reason(done)
        choice = {"logprobs": None, **extras.choice, "index": 0, "finish_reason": finish}
        choice["message"] = {"refusal": None, **message}
        reply = {**self._head, "object": "chat.completion", "choices": [choice]}
        if self._shows_events:
            reply["toolhop"] = hidden + _file_steps(done)
        return _encode({**reply, "usage": _usage(done), **extras.top})

    def _name(self, event: AnswerStarted) -> None:
        if not self._opening:  # After a heartbeat, the stream keeps the name that it began with.
            self._head["model"] = event.model
            if event.fingerprint:
                self._head["system_fingerprint"] = event.fingerprint

    def _delta(self, delta: Json, extras: Extras | None = None, finish: str | None = None) -> bytes:
        if not self._opening:
            self._opening = b'data: %b,"choices":[{"index":0,"delta":' % _encode(self._head)[:-1]
            role = self._delta({"role": "assistant", "content": ""})
            return role + self._delta(delta, extras, finish)
        if extras is None and finish is None:
            return self._opening + _encode(delta) + b',"finish_reason":null}]}\n\n'
        extras = extras or _NO_EXTRAS
        delta = {**extras.delta, **delta}
        choice = {**extras.choice, "index": 0, "delta": delta, "finish_reason": finish}
        return self._chunk([choice], extras.top)

    def _status(self, text: str) -> bytes:
        """A status line for Open WebUI. It does not name itself, so every client gets this."""
        data = {"description": text, "done": not self._reporting}
        return self._delta({}, Extras(top={"event": {"type": "status", "data": data}}))

    def _chunk(self, choices: list[Json], fields: Json) -> bytes:
        return b"data: %b\n\n" % _encode({**self._head, "choices": choices, **fields})

    def _finish_reason(self, done: Done) -> str:
        return "function_call" if self._is_old and done.finish == "tool_calls" else done.finish

    def _ending(self, done: Done) -> bytes:
        extras, finish = done.extras or _NO_EXTRAS, self._finish_reason(done)
        frames = []
        if done.citations or done.files:
            steps = _file_steps(done) if self._shows_events else ()
            frames = [self._delta({}, Extras(top={"toolhop": step})) for step in steps]
            frames += [self._delta(_annotations(done))] if done.citations else []
        if self._wants_usage:  # `timings` goes on the last chunk, whichever that is.
            frames.append(self._delta({}, Extras({}, extras.choice, extras.delta), finish))
            frames.append(self._chunk([], {"usage": _usage(done), **extras.top}))
        else:
            frames.append(self._delta({}, extras, finish))
        return b"".join([*frames, b"data: [DONE]\n\n"])


def _hidden_step(event: Event) -> Json | None:
    """Describe an event for a client that asked with `X-Toolhop-Events`, if it is one of those."""
    match event:
        case RoundFinished(reply, seconds):
            return {"type": "round_finished", "usage": reply.usage, "seconds": seconds}
        case CallStarted(id=id, name=name, written=text):
            return {"type": "tool_started", "id": id, "name": name, "arguments": text or "{}"}
        case CallProgress(call, text):
            return {"type": "tool_progress", "id": call.id, "name": call.name, "text": text}
        case CallFinished(call, status, result, seconds):
            ending: Json = {"result": start_of(result), "outcome": status, "seconds": seconds}
            if result.sources:
                ending["sources"] = [source.as_json() for source in result.sources]
            if event.needs_sign_in:
                ending["needs_sign_in"] = True
            return {"type": "tool_finished", "id": call.id, "name": call.name, **ending}
        case CallRestored():
            return {"type": "tool_restored", **msgspec.structs.asdict(event)}
        case ConfirmationAsked(id, name, arguments):
            return {"type": "confirmation_asked", "id": id, "name": name, "arguments": arguments}
    return None


def _call(call: ClientCall) -> Json:
    function = {"name": call.name, "arguments": call.arguments}
    return {**(call.extras or {}), "id": call.id, "type": "function", "function": function}


def _file_steps(done: Done) -> list[Json]:
    return [{"type": "file", **msgspec.structs.asdict(link)} for link in done.files]


def _image(picture: Picture) -> Json:
    # OpenAI's SDK joins a delta's lists by `index`, and fails on a second entry without one.
    return {"index": picture.index, "type": "image_url", "image_url": {"url": picture.data_url}}


def _annotations(done: Done) -> Json:
    cited = [
        {"url": c.url, "title": c.title, "start_index": c.start, "end_index": c.end}
        for c in done.citations
    ]
    notes = [{"type": "url_citation", "url_citation": citation} for citation in cited]
    return {"annotations": notes} if notes else {}


def _usage(done: Done) -> Json:
    total = {"rounds": done.rounds, **_counts(done.total)}
    return {**done.usage_extras, **_counts(done.usage), "all_rounds": total}


def _counts(usage: Usage) -> Json:
    counts: Json = {
        "prompt_tokens": usage.prompt_tokens,
        "completion_tokens": usage.completion_tokens,
        "total_tokens": usage.prompt_tokens + usage.completion_tokens,
        "prompt_tokens_details": {"cached_tokens": usage.cached_tokens},
    }
    if usage.reasoning_tokens:
        counts["completion_tokens_details"] = {"reasoning_tokens": usage.reasoning_tokens}
    return counts
