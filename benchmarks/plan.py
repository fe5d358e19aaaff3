"""Every table that the benchmark prints, with its targets."""

from collections.abc import Callable

from benchmarks import interfaces, scenarios
from benchmarks.client import RequestSpec
from benchmarks.interfaces import Prepare, asking, get, measuring, post
from benchmarks.peers import AIOHTTP, LITELLM, NGINX, PORTKEY
from benchmarks.people import RotatingHeader, WithTokens, with_forwarded, with_own_key
from benchmarks.processes import ROOT
from benchmarks.rig.script import TOOL_RESULT, Script
from benchmarks.scenarios import load, paced, serial, start
from benchmarks.subjects import DEFAULT_TOOLS, Toolhop, with_probe
from benchmarks.table import Column, Row, Table, Target
from toolhop.json_data import Json

DEFAULT = Toolhop()
WITH_MCP = Toolhop(mcp=True)
WITH_PROBE = Toolhop(settings=with_probe())
BUSY_KEY = {"rate": "10000000/minute", "concurrent": 1000, "daily_tokens": 10**12}
PERSONAL_KEY = {"rate": "60/minute", "concurrent": 4, "daily_tokens": 100_000}


def with_keys(count: int, limits: Json) -> Toolhop:
    """Requests use the keys in turn, so there must be enough for none to reach a limit."""
    # The keys are too short for toolhop to mask in logs. In real use, so many keys would be kept in
    # the store, and those are not masked either.
    keys = {f"person-{number}": {"key": f"{number:03x}", **limits} for number in range(count)}
    headers = RotatingHeader("Authorization", (f"Bearer {key['key']}" for key in keys.values()))
    return Toolhop(settings=with_probe(keys=keys), headers=headers)


TOOL_ROUND = RequestSpec(Script(tool=True))
STREAMED_TOOL_ROUND = RequestSpec(Script(tool=True), stream=True)
MCP_ONLY = {"toolhop": WITH_MCP, "Portkey": None, "aiohttp": None, "nginx": None}

PER_REQUEST = "CPU per request, 32 at once (µs)"
PER_CHUNK = "CPU per streamed chunk, 100 streams (µs)"
PER_ROUND = "CPU per request with a tool round, 32 at once (µs)"
ADDED = "Added latency, median (ms)"


def less(times: float, than: str) -> Target:
    return Target("toolhop", 1 / times, than)


PEERS = Table(
    "Beside the peers",
    [Column(subject.name, subject) for subject in (DEFAULT, PORTKEY, LITELLM, AIOHTTP, NGINX)],
    [
        Row(PER_REQUEST, load, "cpu_us", targets=[less(3, "Portkey"), less(18, "LiteLLM")]),
        Row(ADDED, serial, "added_ms"),
        Row(PER_CHUNK, paced, "cpu_us", targets=[less(2, "Portkey"), less(10, "LiteLLM")]),
        Row("CPU with a 400 KB history (ms)", serial, "cpu_ms", RequestSpec(history_kb=400)),
        Row(
            "CPU for a streamed MCP tool round (ms)",
            serial,
            "cpu_ms",
            STREAMED_TOOL_ROUND,
            subjects=MCP_ONLY,
        ),
        Row(
            "Idle memory, one MCP server attached (MiB)",
            start,
            "idle_mib",
            targets=[less(3, "LiteLLM")],
            subjects=MCP_ONLY,
        ),
        Row(
            "Start to first reply, one MCP server attached (s)",
            start,
            "start_s",
            targets=[less(5, "LiteLLM")],
            subjects=MCP_ONLY,
        ),
        Row(
            "Idle memory (MiB)",
            start,
            "idle_mib",
            targets=[Target("toolhop", 80)],
            subjects={"LiteLLM": None},
        ),
        Row(
            "Start to first reply (s)",
            start,
            "start_s",
            targets=[Target("toolhop", 1.5)],
            subjects={"LiteLLM": None},
        ),
    ],
)

MEMORY = Table(
    "Memory of hidden rounds",
    [Column("off", Toolhop(settings=with_probe(memory=False))), Column("on", WITH_PROBE)],
    [
        Row(PER_REQUEST, load, "cpu_us", targets=[Target("on", 1.15, "off")]),
        Row(
            "The same, on a second turn (µs)",
            load,
            "cpu_us",
            RequestSpec(history_kb=4),
            [Target("on", 1.15, "off")],
        ),
        Row(PER_ROUND, load, "cpu_us", TOOL_ROUND),
    ],
)

HISTORY = Table(
    "Long histories",
    [Column("400 KB", DEFAULT, {"history_kb": 400}), Column("4 MB", DEFAULT, {"history_kb": 4000})],
    [
        Row("CPU per request (ms)", serial, "cpu_ms", targets=[Target("4 MB", 11, "400 KB")]),
        Row(ADDED, serial, "added_ms"),
    ],
)

FLAT = [Target("after", 1.2, "before")]
RESIDENT = Table(
    "Resident memory",
    [Column(when, WITH_PROBE, figure=f"{when}_mib") for when in ("before", "during", "after")],
    [
        Row(
            "A 50 MB tool result (MiB)",
            scenarios.large_result,
            "after_mib",
            RequestSpec(Script(tool=True, result_kb=50_000)),
            FLAT,
            {"during": None},
        ),
        Row(
            "A client that stops reading a 20 MB stream for a while (MiB)",
            scenarios.slow_reader,
            "after_mib",
            RequestSpec(Script(tokens=20_000, padding=1000), stream=True),
            FLAT,
        ),
    ],
)

TOOLS = Table(
    "Many tools",
    [Column(f"{count:,} tools", Toolhop(generated_tools=count)) for count in (5, 1000)],
    [
        Row(PER_REQUEST, load, "cpu_us", targets=[Target("1,000 tools", 1.2, "5 tools")]),
        Row(
            "Prompt, estimated at 3 bytes a token (tokens)",
            scenarios.prompt,
            "tokens",
            targets=[Target("1,000 tools", 1000)],
        ),
    ],
)

NEAR_CHAT = [Target(dialect, 1.5, "chat") for dialect in ("responses", "messages")]
DIALECTS = Table(
    "Dialects",
    [Column(name, DEFAULT, {"dialect": name}) for name in ("chat", "responses", "messages")],
    [
        Row(PER_REQUEST, load, "cpu_us", targets=NEAR_CHAT),
        Row(PER_CHUNK, paced, "cpu_us", targets=NEAR_CHAT),
    ],
)

PYTHON = Table(
    "A Python tool round",
    [Column("no call", WITH_PROBE), Column("one call", WITH_PROBE, {"script": TOOL_ROUND.script})],
    [
        Row("CPU per request (ms)", serial, "cpu_ms"),
        Row(ADDED, serial, "added_ms"),
        Row("CPU per streamed request (ms)", serial, "cpu_ms", RequestSpec(stream=True)),
    ],
)

IN_SERVER = Toolhop(settings={"tools": [*DEFAULT_TOOLS, "probe"]}, built_in_probe=True)
WORKER = Table(
    "A tool file's worker",
    [Column("in the server", IN_SERVER), Column("in a worker", WITH_PROBE)],
    [
        Row(
            "CPU per request with one call (ms)",
            serial,
            "cpu_ms",
            TOOL_ROUND,
            [Target("in a worker", 0.5, "in the server", added=True)],
        ),
        Row(PER_ROUND, load, "cpu_us", TOOL_ROUND),
        Row(
            "Idle memory (MiB)",
            start,
            "idle_mib",
            TOOL_ROUND,
            [Target("in a worker", 40, "in the server", added=True)],
        ),
        Row("Start to first reply (s)", start, "start_s", TOOL_ROUND),
    ],
)

CHEAP = [Target(heading, 1.25, "none") for heading in ("one busy key", "1,500 personal keys")]
KEYS = Table(
    "Keys, with limits on rate, concurrency and tokens",
    [
        Column("none", WITH_PROBE),
        Column("one busy key", with_keys(1, BUSY_KEY)),
        Column("1,500 personal keys", with_keys(1500, PERSONAL_KEY)),
    ],
    [
        Row(PER_REQUEST, load, "cpu_us", targets=CHEAP),
        Row(PER_ROUND, load, "cpu_us", TOOL_ROUND, CHEAP),
    ],
)

NO_DEARER = [
    Target("10 tokens", 1.1, "one key"),
    Target("1,000 tokens", 1.1, "10 tokens"),
    Target("1,000 forwarded", 1.1, "10 forwarded"),
]
PEOPLE = Table(
    "People in groups, by a provider's tokens or a forwarding key",
    [
        Column("one key", with_own_key()),
        *(Column(f"{count:,} tokens", WithTokens(people=count)) for count in (10, 1000)),
        *(Column(f"{count:,} forwarded", with_forwarded(count)) for count in (10, 1000)),
    ],
    [
        Row(PER_REQUEST, load, "cpu_us", targets=NO_DEARER),
        Row(PER_ROUND, load, "cpu_us", TOOL_ROUND, NO_DEARER),
    ],
)


def with_hooks(name: str) -> Toolhop:
    return Toolhop(settings=with_probe(hooks=[str(ROOT / "benchmarks" / "rig" / f"{name}.py")]))


HOOKS = Table(
    "Hooks",
    [
        Column("none", WITH_PROBE),
        Column("before_call and after_call", with_hooks("call_hooks")),
        Column("before_turn", with_hooks("turn_hook")),
    ],
    [
        Row(PER_REQUEST, load, "cpu_us"),
        Row(PER_ROUND, load, "cpu_us", TOOL_ROUND),
        Row("CPU per request with one call (ms)", serial, "cpu_ms", TOOL_ROUND),
        Row("Idle memory (MiB)", start, "idle_mib"),
    ],
)

SMALL, LARGE, HELD = "CPU (ms)", "At ten times the size", "Loop held then (ms)"


def both_sizes(make: Callable[[int], Toolhop]) -> dict[str, Toolhop]:
    return {SMALL: make(1)} | dict.fromkeys((LARGE, HELD), make(10))


def interface(label: str, prepare: Prepare, subjects: dict[str, Toolhop] | None = None) -> Row:
    return Row(label, measuring(prepare), "cpu_ms", subjects=subjects or {})


def with_many_tools(scale: int) -> Toolhop:
    secrets = {f"s{number}": {"token": f"secret-{number:032}"} for number in range(100 * scale)}
    return Toolhop(generated_tools=100 * scale, settings={"settings": {"records": secrets}})


MANY_TOOLS = both_sizes(with_many_tools)
OWN_SERVERS = both_sizes(lambda _: Toolhop(settings=with_probe()))
INTERFACES = Table(
    "Interfaces",
    [
        Column(SMALL, WITH_PROBE),
        Column(LARGE, WITH_PROBE, {"scale": 10}),
        Column(HELD, WITH_PROBE, {"scale": 10}, figure="held_ms", compared=False),
    ],
    [
        *(
            interface(
                f"{name.title()}, 1,000 tiny messages", asking(name, interfaces.tiny_messages)
            )
            for name in ("chat", "responses", "messages")
        ),
        interface("Chat, 1,000 parts", asking("chat", interfaces.parts)),
        interface("Chat, 1 MB of images", asking("chat", interfaces.images)),
        interface("Chat, 100 client tools", asking("chat", lambda _: [], tools=100)),
        interface("Chat, 20 turns with remembered rounds", interfaces.remembered_chat),
        interface("Chat, a 1 MB tool result", interfaces.large_result),
        interface("Responses, a stored chain of 20", interfaces.stored_chain),
        interface("`/embeddings`, 1,000 texts", post("/embeddings", interfaces.texts, "embedding")),
        interface(
            "`/tools/NAME`, 100 KB in and out",
            post("/tools/probe", interfaces.arguments, TOOL_RESULT),
        ),
        interface("`/mcp`, 100 KB in and out", post("/mcp", interfaces.mcp_call, TOOL_RESULT)),
        interface(
            "`/mcp`, a list of 100 tools",
            post("/mcp", lambda _: interfaces.mcp("tools/list"), "find_record_99"),
            MANY_TOOLS,
        ),
        interface("`/tools`, 100 tools", get("/tools", "find_record_99"), MANY_TOOLS),
        interface("`/openapi.json`, 100 tools", get("/openapi.json", "find_record_99"), MANY_TOOLS),
        interface(
            "`/tools/NAME`, 100 KB and 100 secrets",
            post(
                "/tools/find_record_0",
                lambda _: {"name": interfaces.arguments(1)["case"]},
                "A line",
            ),
            MANY_TOOLS,
        ),
        interface("`/audit`, no match in 500 calls", interfaces.audit_search, OWN_SERVERS),
    ],
)

SPANS = Table(
    "OpenTelemetry",
    [
        Column("off", DEFAULT),
        Column("on", Toolhop(collector="/collector")),
        Column("collector down", Toolhop(collector="/nowhere")),
    ],
    [Row(PER_REQUEST, load, "cpu_us"), Row("Idle memory (MiB)", start, "idle_mib")],
)

CHEAP_TRACES = [Target("calls", 1.1, "off")]
TRACES = Table(
    "Traces",
    [Column(each, Toolhop(settings=with_probe(traces=each))) for each in ("off", "calls", "full")],
    [
        Row(PER_REQUEST, load, "cpu_us", targets=CHEAP_TRACES),
        Row(PER_ROUND, load, "cpu_us", TOOL_ROUND, CHEAP_TRACES),
        Row(
            "The same, with a result of 8 KB (µs)",
            load,
            "cpu_us",
            RequestSpec(Script(tool=True, result_kb=8)),
            CHEAP_TRACES,
        ),
    ],
)

TABLES = {
    "peers": PEERS,
    "memory": MEMORY,
    "history": HISTORY,
    "resident": RESIDENT,
    "tools": TOOLS,
    "dialects": DIALECTS,
    "python": PYTHON,
    "worker": WORKER,
    "keys": KEYS,
    "people": PEOPLE,
    "spans": SPANS,
    "traces": TRACES,
    "hooks": HOOKS,
    "interfaces": INTERFACES,
}
