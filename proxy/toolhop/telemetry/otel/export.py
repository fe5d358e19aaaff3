"""Sets up the SDK, and keeps a failing collector from costing time or filling the log."""

import logging
import os
import threading
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from importlib.metadata import version

from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan, TracerProvider
from opentelemetry.sdk.trace.export import (
    BatchSpanProcessor,
    ConsoleSpanExporter,
    SpanExporter,
    SpanExportResult,
)
from opentelemetry.trace import NoOpTracer

from toolhop.errors import SetupError
from toolhop.telemetry.logs import log
from toolhop.telemetry.otel import otlp_variable, variable
from toolhop.telemetry.otel.spans import RequestSpans

RETRY_SECONDS = 2
EXIT_SECONDS = 1
BATCH_WITH_CONTENT = 32
"""The SDK's 512 spans would be more than the 4 MB that collectors take over gRPC."""


class Export:
    """One process's tracer, and the thread that sends its spans.

    It is not made the global tracer, or the MCP SDK would add spans that quote error messages.
    """

    def __init__(self, exporter: str) -> None:
        capture = variable("INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT").lower()
        self._with_content = capture in ("true", "span_only", "span_and_event")
        is_limited = self._with_content and not variable("BSP_MAX_EXPORT_BATCH_SIZE")
        batch = BATCH_WITH_CONTENT if is_limited else None
        try:
            self._collector = _Collector(_exporter(exporter))
            self._provider = TracerProvider(resource=_resource(), shutdown_on_exit=False)
            processor = BatchSpanProcessor(self._collector, max_export_batch_size=batch)
        except (ValueError, OSError) as error:
            raise SetupError(f"An OTEL_* variable is wrong: {error}") from error
        self._provider.add_span_processor(processor)
        self._tracer = self._provider.get_tracer("toolhop", version("toolhop"))
        # From here on the SDK would warn of every retry, and of every client's malformed header.
        sdk_log = logging.getLogger("opentelemetry")
        sdk_log.handlers, sdk_log.propagate = [self._collector.complaints], False

    def request_span(
        self, route: str, path: str, headers: Mapping[str, str]
    ) -> AbstractContextManager[None]:
        """While the collector is down, a request only passes on a trace that it came with."""
        is_down = self._collector.is_down
        if is_down and "traceparent" not in headers:
            return nullcontext()
        tracer = NoOpTracer() if is_down else self._tracer
        return RequestSpans(tracer, self._with_content).request(route, path, headers)

    def close(self) -> None:
        """Send the last spans. The SDK by itself would wait for a hung collector for 30 seconds."""
        self._collector.stopping.set()
        if not self._collector.is_down:
            flush = threading.Thread(target=self._provider.shutdown, daemon=True)
            flush.start()
            flush.join(EXIT_SECONDS)


class _Collector(SpanExporter):
    """Knows whether exports work, and logs one line when that changes."""

    def __init__(self, exporter: SpanExporter) -> None:
        self.is_down = False
        self.stopping = threading.Event()
        self.complaints = _Complaints()
        self._exporter = exporter

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        """After a failure, offer the collector one span until it takes that."""
        result = self._exporter.export(spans)
        if result is SpanExportResult.FAILURE:
            self.is_down = True
            log.warning("span_export_failed", reason=self.complaints.take())
            while not self.stopping.wait(RETRY_SECONDS):
                if self._exporter.export(spans[:1]) is SpanExportResult.SUCCESS:
                    self.is_down = False
                    log.info("span_export_resumed")
                    break
        self.complaints.take()
        return result

    def shutdown(self) -> None:
        self._exporter.shutdown()


class _Complaints(logging.Handler):
    """Keeps an export's first warning, the only place where the SDK says why it failed."""

    _first = ""

    def emit(self, record: logging.LogRecord) -> None:
        if record.name.startswith("opentelemetry.exporter"):
            self._first = self._first or record.getMessage()

    def take(self) -> str:
        first, self._first = self._first, ""
        return first


def _exporter(name: str) -> SpanExporter:
    if name == "console":
        return ConsoleSpanExporter()
    if name != "otlp":
        raise ValueError(f'OTEL_TRACES_EXPORTER is "{name}". Use otlp, console or none.')
    protocol = otlp_variable("PROTOCOL") or "http/protobuf"
    if protocol == "grpc":
        # Its fork handlers would print to stderr whenever a tool's process is started.
        os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
        from opentelemetry.exporter.otlp.proto.grpc import trace_exporter as grpc

        return grpc.OTLPSpanExporter()
    if protocol != "http/protobuf":
        raise ValueError(f'the OTLP protocol is "{protocol}". Use http/protobuf or grpc.')
    if (url := otlp_variable("ENDPOINT")) and not url.startswith(("http://", "https://")):
        raise ValueError("the OTLP endpoint must begin with http:// or https://.")
    from opentelemetry.exporter.otlp.proto.http import trace_exporter as http

    return http.OTLPSpanExporter()


def _resource() -> Resource:
    resource = Resource.create()
    if str(resource.attributes["service.name"]).startswith("unknown_service"):
        resource = resource.merge(Resource({"service.name": "toolhop"}))
    return Resource({"service.version": version("toolhop")}).merge(resource)
