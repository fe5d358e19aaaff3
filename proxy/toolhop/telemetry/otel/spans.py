"""The spans of a request, its rounds and its calls, by the conventions for generative AI.

A failure is recorded by its kind alone, since its message may quote the conversation.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING

from opentelemetry import context, propagate
from opentelemetry.trace import (
    INVALID_SPAN,
    Link,
    Span,
    SpanKind,
    StatusCode,
    Tracer,
    get_current_span,
    set_span_in_context,
)

from toolhop.events import CallEvent, CallFinished, CallStarted
from toolhop.json_data import Json
from toolhop.replies import Reply
from toolhop.telemetry.otel import content, current
from toolhop.telemetry.redaction import redact_text
from toolhop.telemetry.traces import trace

if TYPE_CHECKING:
    from yarl import URL

MAX_NAME = 200
PROVIDERS = {"an OpenAI-compatible server": "openai", "Gemini": "gcp.gemini"}
"""By the kind of model server. Any other goes by its own name, in lower case."""
PARAMETERS = {
    "max_completion_tokens": "max_tokens",
    **{name: name for name in ("max_tokens", "temperature", "top_p", "top_k", "seed")},
}


class RequestSpans:
    """Holds a request's span, and whether content may still go into the spans under it."""

    def __init__(self, tracer: Tracer, with_content: bool) -> None:
        self._tracer = tracer
        self._with_content = with_content
        self._request: Span = INVALID_SPAN

    @contextmanager
    def request(self, route: str, path: str, headers: Mapping[str, str]) -> Iterator[None]:
        """Time a POST request. Its baggage is not passed on, since it can hold anything."""
        attributes = {
            "http.request.method": "POST",
            "http.route": route,
            "url.scheme": "http",
            "url.path": route if path == route else redact_text(path, MAX_NAME),
        }
        parent = propagate.extract(headers)
        span = self._tracer.start_span(f"POST {route}", parent, SpanKind.SERVER, attributes)
        self._request = span
        current.set(self)
        with _as_current(span):
            try:
                yield
            finally:
                if span.is_recording() and (record := trace.current.get()):
                    _describe_request(span, record)

    @contextmanager
    def round(
        self, request: Json, server: "URL", kind: str, reply: Callable[[], Reply | None]
    ) -> Iterator[None]:
        if not self._request.is_recording():
            yield
            return
        model = redact_text(request.get("model", ""), MAX_NAME)
        attributes = {
            "gen_ai.operation.name": "chat",
            "gen_ai.provider.name": PROVIDERS.get(kind, kind.lower()),
            "gen_ai.request.model": model,
            "gen_ai.request.stream": request["stream"],
            "server.address": server.host,
            "server.port": server.port,
            **_parameters(request),
        }
        if self._with_content:
            attributes["gen_ai.input.messages"] = content.input_messages(request["messages"])
        self._request.set_attribute("gen_ai.operation.name", "invoke_agent")
        span = self._tracer.start_span(f"chat {model}".strip(), None, SpanKind.CLIENT, attributes)
        with _as_current(span):
            try:
                yield
            except BaseException as error:
                _fail(span, type(error).__name__)
                raise
            if whole := reply():
                self._describe_reply(span, whole)

    def observe(self, event: CallEvent) -> None:
        """Each call runs in a task of its own, so its span stays current until that ends."""
        if isinstance(event, CallFinished):
            self._end_call(get_current_span(), event)
        elif isinstance(event, CallStarted):
            # What follows a private call may repeat its result.
            self._with_content = self._with_content and not event.private
            context.attach(set_span_in_context(self._start_call(event)))

    def headers(self) -> dict[str, str]:
        headers: dict[str, str] = {}
        propagate.inject(headers)
        return headers

    def _describe_reply(self, span: Span, reply: Reply) -> None:
        finish = "tool_calls" if reply.calls else reply.finish
        span.set_attributes(
            {
                "gen_ai.response.finish_reasons": [finish],
                "gen_ai.usage.input_tokens": reply.usage.prompt_tokens,
                "gen_ai.usage.output_tokens": reply.usage.completion_tokens,
                "gen_ai.usage.cache_read.input_tokens": reply.usage.cached_tokens,
            }
        )
        if self._with_content:
            span.set_attribute("gen_ai.output.messages", content.output_messages(reply))

    def _start_call(self, call: CallStarted) -> Span:
        name = call.name if call.source else ""  # An unknown name is the model's own text.
        attributes = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": name,
            "gen_ai.tool.call.id": redact_text(call.id, MAX_NAME),
            "toolhop.tool.source": call.source,
            "toolhop.entry_point": call.entry_point,
        }
        # At /mcp, the MCP SDK has continued the trace that the message's `_meta` names.
        request, parent = self._request.get_span_context(), get_current_span().get_span_context()
        return self._tracer.start_span(
            f"execute_tool {name}".strip(),
            attributes={key: value for key, value in attributes.items() if value},
            links=[] if request.trace_id == parent.trace_id else [Link(request)],
        )

    def _end_call(self, span: Span, event: CallFinished) -> None:
        span.set_attribute("toolhop.tool.outcome", event.status)
        if event.status not in ("ok", "cached"):
            _fail(span, event.status)
        if self._with_content and span.is_recording():
            span.set_attribute("gen_ai.tool.call.arguments", content.arguments(event.call))
            if event.call.source != "toolhop":  # Those read earlier results, private ones too.
                span.set_attribute("gen_ai.tool.call.result", content.text(event.result.text))
        span.end()


@contextmanager
def _as_current(span: Span) -> Iterator[None]:
    token = context.attach(set_span_in_context(span))
    try:
        yield
    finally:
        context.detach(token)
        span.end()


def _describe_request(span: Span, record: trace.Trace) -> None:
    attributes: Json = {
        "http.response.status_code": record.status,
        "gen_ai.request.model": record.model and redact_text(record.model, MAX_NAME),
        "toolhop.request.id": record.id,
        "toolhop.key": record.key,
    }
    span.set_attributes({key: value for key, value in attributes.items() if value})
    if not record.status or record.status >= 500:
        _fail(span, str(record.status or "client_disconnected"))


def _parameters(request: Json) -> Json:
    sent = request.keys() & PARAMETERS
    values = ((PARAMETERS[field], content.plain(request[field])) for field in sent)
    return {
        f"gen_ai.request.{name}": value
        for name, value in values
        if isinstance(value, int | float) and abs(value) < 2**63
    }


def _fail(span: Span, kind: str) -> None:
    span.set_attribute("error.type", kind)
    span.set_status(StatusCode.ERROR)
