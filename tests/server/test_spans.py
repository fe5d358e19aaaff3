"""OpenTelemetry spans, as a collector receives them."""

import asyncio
import json
import sys

import pytest

from tests.mcp_in.mock import Mock
from tests.support.client import assistant, eventually, user
from tests.support.collector import Collector
from tests.support.upstream import calls, fails, says
from toolhop.catalog import runner
from toolhop.errors import SetupError
from toolhop.events import CallStarted
from toolhop.telemetry.otel import export

TRACE, PARENT = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
INCOMING = {"traceparent": f"00-{TRACE}-{PARENT}-01", "tracestate": "acme=1"}
CHAT = "POST /v1/chat/completions"
CAPTURE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
OUTER = '''
import toolhop

async def outer(ctx: toolhop.Context) -> str:
    """Call another tool."""
    return await ctx.call("echo", {"text": "inner"})
'''


@pytest.fixture
async def collector(stack, monkeypatch):
    collector = Collector()
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", await collector.serve_http(stack))
    monkeypatch.setenv("OTEL_BSP_SCHEDULE_DELAY", "20")
    # In these tests a stopping toolhop blocks the event loop on which the collector runs.
    monkeypatch.setattr(export, "EXIT_SECONDS", 0)
    return collector


async def test_a_request_its_rounds_and_calls_continue_the_clients_trace(
    collector, start, upstream, stream
):
    upstream.script(calls("add", a=1, b=2), says("3", usage=(120, 5)))
    proxy = await start()
    answer = await proxy.ask(stream=stream, temperature=0.5, headers=INCOMING | {"baggage": "a=b"})

    [request] = await collector.named(CHAT)
    first, second = await collector.named("chat mock", 2)
    [call] = await collector.named("execute_tool add")
    assert [span.trace for span in collector.spans] == [TRACE] * 4
    assert not any(span.failed for span in collector.spans)
    assert (request.parent, {first.parent, call.parent, second.parent}) == (PARENT, {request.id})
    assert request.resource["service.name"] == "toolhop"
    assert request.attributes["toolhop.request.id"] == answer.headers["X-Request-Id"]
    assert request.attributes["http.response.status_code"] == 200
    assert first.attributes["gen_ai.response.finish_reasons"] == ["tool_calls"]
    assert second.attributes == {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "openai",
        "gen_ai.request.model": "mock",
        "gen_ai.request.stream": stream,
        "gen_ai.request.temperature": 0.5,
        "gen_ai.response.finish_reasons": ["stop"],
        "gen_ai.usage.input_tokens": 120,
        "gen_ai.usage.output_tokens": 5,
        "gen_ai.usage.cache_read.input_tokens": 0,
        "server.address": "127.0.0.1",
        "server.port": upstream.port,
    }
    for span, sent in zip((first, second), upstream.headers, strict=True):
        assert sent["traceparent"].startswith(span.traceparent)
        assert (sent["tracestate"], sent.get("baggage")) == ("acme=1", None)


async def test_a_malformed_traceparent_begins_a_new_trace(collector, start, upstream, caplog):
    upstream.always = says("Hi")
    proxy = await start()
    values = ["", "nonsense", f"00-{'0' * 32}-{PARENT}-01", f"00-{TRACE}-{PARENT}"]
    for value in values:
        assert (await proxy.ask(headers={"traceparent": value, "baggage": "=;"})).text == "Hi"
    requests = await collector.named(CHAT, len(values))
    assert {span.parent for span in requests} == {""}
    assert len({span.trace for span in requests} - {TRACE}) == len(values)
    assert not caplog.records


async def test_a_call_from_a_tool_file_is_a_child_of_that_files_call(
    collector, start, write_config, tmp_path
):
    (file := tmp_path / "mine.py").write_text(OUTER)
    proxy = await start(tools=[*json.loads(write_config().read_text())["tools"], file])
    await proxy.http.post("/tools/outer", json={})
    [request] = await collector.named("POST /tools/{name}")
    [outer] = await collector.named("execute_tool outer")
    [inner] = await collector.named("execute_tool echo")
    assert (inner.parent, outer.parent) == (outer.id, request.id)
    assert inner.attributes["toolhop.entry_point"] == "code"


async def test_the_trace_goes_from_an_mcp_client_to_an_mcp_server(collector, start, tmp_path):
    (mock := Mock(tmp_path)).offer("reject")
    proxy = await start(mcpServers={"s": mock.stdio()})
    params = {"name": "s_reject", "arguments": {}, "_meta": INCOMING}
    message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    await proxy.http.post("/mcp", json=message)
    [request] = await collector.named("POST /mcp")
    [call] = await collector.named("execute_tool s_reject")
    assert (call.trace, call.parent, call.links, call.failed) == (TRACE, PARENT, [request.id], True)
    [sent] = mock.received("tools/call")
    assert sent["params"]["_meta"]["traceparent"].startswith(call.traceparent)
    assert len(collector.spans) == 2  # The MCP SDK's own spans would quote the error.


async def test_the_trace_goes_to_an_openapi_service(collector, start, upstream):
    paths = {"/seen": {"get": {"operationId": "seen", "responses": {}}}}
    upstream.pages["/openapi.json"] = {"openapi": "3.1.0", "paths": paths}
    upstream.pages["/seen"] = lambda request: {"traceparent": request.headers["traceparent"]}
    proxy = await start(openapi={"api": {"spec": upstream.url.replace("v1", "openapi.json")}})
    seen = await (await proxy.http.post("/tools/api_seen", json={})).json()
    [call] = await collector.named("execute_tool api_seen")
    assert seen["traceparent"].startswith(call.traceparent)


async def test_no_content_is_exported_even_from_failures(collector, start, upstream):
    upstream.script(
        calls("echo", text="walrus"),
        calls("fail", message="walrus"),
        calls("add", a="walrus"),
        says("walrus"),
        fails(500, "walrus", type="walrus"),
    )
    proxy = await start()
    await proxy.ask("walrus", user="walrus")
    await proxy.ask("walrus again")
    await collector.named(CHAT, 2)
    assert b"walrus" not in collector.received
    failures = [(s.name, s.attributes["error.type"]) for s in collector.spans if s.failed]
    assert failures[:3] == [
        ("execute_tool fail", "error"),
        ("execute_tool add", "invalid"),
        ("chat mock", "UpstreamError"),
    ]
    assert failures[3][0] == CHAT


async def test_content_is_masked_and_bounded_when_it_is_asked_for(
    collector, start, upstream, monkeypatch
):
    monkeypatch.setenv(CAPTURE, "SPAN_ONLY")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "x-team=Zq81%2Fkx77Lm,a=b")
    upstream.script(calls("echo", text="Say Zq81/kx77Lm"), says("Done Zq81/kx77Lm"))
    history = [user("x" * 9000), assistant("y" * 9000)] * 10
    await (await start()).ask([*history, user([{"type": "text", "text": "Hi Zq81/kx77Lm"}])])
    first, second = await collector.named("chat mock", 2)
    [call] = await collector.named("execute_tool echo")
    assert collector.headers["x-team"] == "Zq81/kx77Lm"
    assert b"Zq81" not in collector.received
    assert call.attributes["gen_ai.tool.call.arguments"] == '{"text":"Say [secret]"}'
    assert call.attributes["gen_ai.tool.call.result"] == "Say [secret]"
    prompt = json.loads(first.attributes["gen_ai.input.messages"])
    assert prompt[-1] == {"role": "user", "parts": [{"type": "text", "content": "Hi [secret]"}]}
    assert len(prompt) == 5
    [said] = json.loads(second.attributes["gen_ai.output.messages"])
    assert said["parts"] == [{"type": "text", "content": "Done [secret]"}]


async def test_a_number_that_python_cannot_hold_is_left_out(
    collector, start, upstream, monkeypatch
):
    monkeypatch.setenv(CAPTURE, "true")
    upstream.script(says("Hi"))
    fields = {"model": "mock", "top_k": "N", "messages": [user("Hello") | {"n": "N"}]}
    body = json.dumps(fields).replace('"N"', "1e999")
    assert (await (await start()).http.post("/v1/chat/completions", data=body)).status == 200
    [span] = await collector.named("chat mock")
    assert "gen_ai.request.top_k" not in span.attributes


async def test_nothing_of_a_private_call_or_after_it_is_exported(
    collector, start, upstream, monkeypatch
):
    monkeypatch.setenv(CAPTURE, "true")
    monkeypatch.setattr(runner, "CallStarted", lambda **f: CallStarted(**f | {"private": True}))
    upstream.script(calls("echo", text="walrus"), says("It is walrus"), says("Bye"))
    proxy, chat = await start(), {"X-Toolhop-Chat": "c"}
    await proxy.ask("Hello", headers=chat)
    await proxy.ask([user("Hello"), assistant("It is"), user("Thanks")], headers=chat)
    await collector.named(CHAT, 2)
    assert "tool" in [message["role"] for message in upstream.last["messages"]]
    assert b"Thanks" in collector.received
    assert b"walrus" not in collector.received


async def test_the_sampler_and_the_service_name_are_followed(
    collector, start, upstream, monkeypatch
):
    monkeypatch.setenv("OTEL_TRACES_SAMPLER", "parentbased_always_off")
    monkeypatch.setenv("OTEL_SERVICE_NAME", "gateway")
    upstream.always = says("Hi")
    proxy = await start()
    await proxy.ask()
    await proxy.ask(headers=INCOMING)
    [request] = await collector.named(CHAT)
    assert (request.trace, request.resource["service.name"]) == (TRACE, "gateway")


async def test_an_outage_is_logged_once_and_export_resumes(collector, spawn, upstream):
    collector.status, upstream.always = 401, says("Hi")
    proxy = await spawn(tools=[])
    await proxy.ask()
    await eventually(lambda: "span_export_failed" in proxy.log)
    attempts = collector.attempts
    await proxy.ask(headers=INCOMING)
    assert upstream.headers[-1]["traceparent"] == INCOMING["traceparent"]
    await eventually(lambda: collector.attempts > attempts)
    collector.status = 200
    await eventually(lambda: "span_export_resumed" in proxy.log)
    await proxy.ask(model="later")
    await collector.named("chat later")
    assert TRACE not in {span.trace for span in collector.spans}
    lines = [json.loads(line) for line in proxy.log.splitlines()]
    [warning] = [line for line in lines if line["level"] != "info"]
    assert "401" in warning["reason"]


async def test_a_hung_collector_holds_up_neither_requests_nor_a_stop(collector, spawn, upstream):
    collector.status, upstream.always = None, says("Hi")
    proxy = await spawn(tools=[], env={"OTEL_EXPORTER_OTLP_TIMEOUT": "600"})
    await proxy.ask()
    await eventually(lambda: collector.attempts)
    assert (await proxy.ask()).text == "Hi"
    proxy.process.terminate()
    assert await asyncio.wait_for(proxy.process.wait(), 20) == 0


async def test_workers_send_their_last_spans_over_grpc_as_they_stop(spawn, stack, upstream):
    collector, upstream.always = Collector(), says("Hi")
    env = {
        "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT": collector.serve_grpc(stack),
        "OTEL_EXPORTER_OTLP_PROTOCOL": "grpc",
        "OTEL_EXPORTER_OTLP_HEADERS": "authorization=Bearer%20abc",
        "OTEL_BSP_SCHEDULE_DELAY": "600000",
    }
    proxy = await spawn(workers=2, env=env)
    await asyncio.gather(*(proxy.ask(f"Hello {n}") for n in range(8)))
    proxy.process.terminate()
    await collector.named(CHAT, 8)
    assert collector.headers["authorization"] == "Bearer abc"
    assert {json.loads(line)["level"] for line in proxy.log.splitlines()} == {"info"}


@pytest.mark.parametrize(
    ("name", "value", "complaint"),
    [
        ("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json", "Use http/protobuf or grpc"),
        ("OTEL_TRACES_EXPORTER", "zipkin", "Use otlp, console or none"),
        ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "collector", "must begin with http"),
        ("OTEL_BSP_MAX_QUEUE_SIZE", "0", "max_queue_size"),
    ],
)
async def test_a_wrong_variable_is_named(collector, start, monkeypatch, name, value, complaint):
    monkeypatch.setenv(name, value)
    with pytest.raises(SetupError, match=complaint):
        await start()


@pytest.mark.parametrize("off", ["OTEL_SDK_DISABLED=true", "OTEL_TRACES_EXPORTER=none"])
async def test_the_extra_is_needed_only_for_export(collector, start, upstream, monkeypatch, off):
    monkeypatch.delitem(sys.modules, export.__name__)
    monkeypatch.setitem(sys.modules, "opentelemetry.sdk.resources", None)
    with pytest.raises(SetupError, match="`otel` extra"):
        await start()
    monkeypatch.setenv(*off.split("="))
    upstream.script(says("Hi"))
    await (await start()).ask(headers=INCOMING)
    assert "traceparent" not in upstream.headers[0]


async def test_nothing_is_imported_without_the_variables(spawn, upstream):
    upstream.script(says("Hi"))
    proxy = await spawn(tools=[], env={"PYTHONPROFILEIMPORTTIME": "1"})
    await proxy.ask()
    assert "toolhop.telemetry.otel" in proxy.log
    assert "opentelemetry" not in proxy.log
