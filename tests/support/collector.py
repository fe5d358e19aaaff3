"""An OTLP receiver on a real socket, over HTTP or gRPC."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import grpc
from aiohttp import web
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as messages
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2_grpc as service

from tests.support.client import eventually


@dataclass
class Span:
    name: str
    trace: str
    id: str
    parent: str
    failed: bool
    attributes: dict
    resource: dict
    links: list

    @property
    def traceparent(self):
        """The start of the header that continues it. The flags follow."""
        return f"00-{self.trace}-{self.id}-"


class Collector(service.TraceServiceServicer):
    def __init__(self):
        self.spans = []
        self.received = b""
        self.headers = {}
        self.attempts = 0
        self.status = 200
        """What it answers over HTTP. With None, it never answers."""

    async def serve_http(self, stack):
        app = web.Application()
        app.router.add_post("/v1/traces", self._post)
        runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.01)
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        return f"http://127.0.0.1:{runner.addresses[0][1]}"

    def serve_grpc(self, stack):
        server = grpc.server(ThreadPoolExecutor(1))
        service.add_TraceServiceServicer_to_server(self, server)
        port = server.add_insecure_port("127.0.0.1:0")
        server.start()
        stack.callback(lambda: server.stop(0).wait())
        return f"http://127.0.0.1:{port}"

    async def named(self, name, count=1):
        """Wait for `count` spans of this name."""

        def found():
            spans = [span for span in self.spans if span.name == name]
            return spans if len(spans) >= count else None

        return await eventually(found)

    def Export(self, request, context):  # noqa: N802
        self._take(request, dict(context.invocation_metadata()))
        return messages.ExportTraceServiceResponse()

    async def _post(self, request):
        self.attempts += 1
        if self.status is None:
            await asyncio.Future()
        if self.status == 200:
            export = messages.ExportTraceServiceRequest.FromString(await request.read())
            self._take(export, request.headers)
        return web.Response(status=self.status)

    def _take(self, export, headers):
        self.headers = headers
        self.received += export.SerializeToString()
        self.spans += [
            Span(
                span.name,
                span.trace_id.hex(),
                span.span_id.hex(),
                span.parent_span_id.hex(),
                span.status.code == span.status.STATUS_CODE_ERROR,
                _attributes(span),
                _attributes(batch.resource),
                [link.span_id.hex() for link in span.links],
            )
            for batch in export.resource_spans
            for scope in batch.scope_spans
            for span in scope.spans
        ]


def _attributes(owner):
    return {pair.key: _value(pair.value) for pair in owner.attributes}


def _value(value):
    kind = value.WhichOneof("value")
    if kind == "array_value":
        return [_value(item) for item in value.array_value.values]
    return getattr(value, kind)
