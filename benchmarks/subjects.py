"""`Subject`, the base class of a proxy to be measured, and `Toolhop`, which takes settings."""

import sys
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from benchmarks.processes import ROOT, Launch, Program, listening
from benchmarks.rig.upstream import UNLIMITED_SLOTS
from toolhop.cli.demo.servers import HOST, free_port
from toolhop.config import Config
from toolhop.json_data import Json

DEFAULT_TOOLS = Config.model_fields["tools"].default
PROBE = str(ROOT / "benchmarks" / "rig" / "probe.py")
MORE_BUILT_INS = ROOT / "benchmarks" / "rig" / "more_built_ins.py"
GENERATED_TOOL = '''
async def find_record_{0}(name: str, limit: int = 10) -> str:
    """Find records of kind {0} by name, newest first."""
    return name
'''


@dataclass(frozen=True)
class Backends:
    """The host and port of each server that a proxy is put in front of."""

    upstream: str
    mcp: str = ""


@dataclass(frozen=True, eq=False, kw_only=True)
class Subject:
    name: str
    headers: Mapping[str, str] = field(default_factory=dict)
    tools: Sequence[Json] = ()

    def launch(self, backends: Backends, port: int, folder: Path) -> Launch:
        raise NotImplementedError

    def request_headers(self, backends: Backends) -> Mapping[str, str]:
        return self.headers

    @asynccontextmanager
    async def running(self, backends: Backends) -> AsyncIterator[tuple[Program, str]]:
        """Yield the program and its base URL."""
        port = free_port()
        with TemporaryDirectory() as name:
            async with listening(
                self.launch(backends, port, Path(name)), port, Path(name)
            ) as program:
                yield program, f"http://{HOST}:{port}/v1"


@dataclass(frozen=True, eq=False, kw_only=True)
class Toolhop(Subject):
    name: str = "toolhop"
    settings: Json = field(default_factory=dict)
    mcp: bool = False
    generated_tools: int = 0
    """Offer this many tools instead of the default ones."""
    built_in_probe: bool = False
    """Make `probe` one of the built-in sources, which need no worker."""
    collector: str = ""
    """Send spans to this path of the scripted server. It refuses all but `/collector`."""

    def launch(self, backends: Backends, port: int, folder: Path) -> Launch:
        config = {
            "port": port,
            "upstream": {"url": f"http://{backends.upstream}/v1", "slots": UNLIMITED_SLOTS},
            "store": "./toolhop.db",
        }
        extra: Json = (
            {"mcpServers": {"web": {"url": f"http://{backends.mcp}/mcp"}}} if self.mcp else {}
        )
        if self.generated_tools:
            source = "".join(map(GENERATED_TOOL.format, range(self.generated_tools)))
            (folder / "records.py").write_text(source)
            extra["tools"] = ["./records.py"]
        (folder / "toolhop.yaml").write_bytes(msgspec.json.encode(config | extra | self.settings))
        if self.built_in_probe:
            return Launch([sys.executable, "-P", MORE_BUILT_INS, "serve"])
        spans = {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://{backends.upstream}{self.collector}"}
        command: list[str | Path] = [Path(sys.executable).with_name("toolhop"), "serve"]
        return Launch(command, spans if self.collector else {})


def with_probe(**settings: object) -> Json:
    return {"tools": [*DEFAULT_TOOLS, PROBE], **settings}
