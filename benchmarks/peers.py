"""The other proxies: how each is installed, and started on loopback with no telemetry."""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from string import Template

import aiohttp
import msgspec
import platformdirs

from benchmarks.processes import Failure, Launch
from benchmarks.subjects import Backends, Subject
from toolhop.cli.demo.servers import HOST

CACHE = platformdirs.user_cache_path("toolhop-benchmarks")
RELAY = Path(__file__).parent / "rig" / "relay.py"
CONFIGS = Path(__file__).with_name("configs")


@dataclass(frozen=True, eq=False, kw_only=True)
class Peer(Subject):
    def install(self) -> str:
        """Make it ready to launch, and return its version."""
        raise NotImplementedError


class Portkey(Peer):
    version = "1.15.2"
    home = CACHE / f"portkey-{version}"

    def install(self) -> str:
        _once(self.home, self._download)
        return f"{self.version} on Node {_run('node', '--version')}"

    def _download(self) -> None:
        package = {
            "dependencies": {"@portkey-ai/gateway": self.version},
            # With later versions, each of its streamed requests fails.
            "overrides": {"@hono/node-server": "1.13.8"},
        }
        (self.home / "package.json").write_bytes(msgspec.json.encode(package))
        _run("npm", "install", "--prefix", self.home, "--ignore-scripts", "--no-audit", "--no-fund")

    def launch(self, backends: Backends, port: int, folder: Path) -> Launch:
        main = self.home / "node_modules/@portkey-ai/gateway/build/start-server.js"
        return Launch(
            ["node", "-r", CONFIGS / "loopback.cjs", main, f"--port={port}", "--headless"],
            {"NODE_ENV": "production"},
        )

    def request_headers(self, backends: Backends) -> Mapping[str, str]:
        return {
            "Authorization": "Bearer none",
            "x-portkey-provider": "openai",
            "x-portkey-custom-host": f"http://{backends.upstream}/v1",
        }


class LiteLLM(Peer):
    version = "1.108.22"
    home = CACHE / f"litellm-{version}"
    # Files that it would otherwise download at start.
    downloads = (
        "ANTHROPIC_BETA_HEADERS",
        "AUTOROUTER_PRESETS",
        "BLOG_POSTS",
        "MODEL_COST_MAP",
        "POLICY_TEMPLATES",
    )

    def install(self) -> str:
        _once(self.home, self._download)
        return self.version

    def _download(self) -> None:
        _run("uv", "venv", "--allow-existing", "--python", sys.executable, self.home)
        wanted = f"litellm[proxy]=={self.version}"
        _run("uv", "pip", "install", "--compile-bytecode", "--python", self.home, wanted)

    def launch(self, backends: Backends, port: int, folder: Path) -> Launch:
        model = {
            "model": "openai/mock",
            "api_base": f"http://{backends.upstream}/v1",
            "api_key": "none",
        }
        config = {
            "model_list": [{"model_name": "mock", "litellm_params": model}],
            "mcp_servers": {"web": {"transport": "http", "url": f"http://{backends.mcp}/mcp"}},
            "general_settings": {"master_key": "sk-benchmark"},
        }
        (folder / "litellm.yaml").write_bytes(msgspec.json.encode(config))
        flags = f"--config litellm.yaml --host {HOST} --port {port} --num_workers 1"
        env = {"LITELLM_TELEMETRY_DISABLED": "true", "LITELLM_LOG": "ERROR"}
        env |= {f"LITELLM_LOCAL_{name}": "True" for name in self.downloads}
        return Launch([self.home / "bin/litellm", *flags.split()], env)


class Nginx(Peer):
    """The system's nginx, which shows the least that any relay costs."""

    program = shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin") or "nginx"

    def install(self) -> str:
        return _run(self.program, "-v").rpartition("/")[2]

    def launch(self, backends: Backends, port: int, folder: Path) -> Launch:
        template = Template((CONFIGS / "nginx.conf").read_text())
        (folder / "nginx.conf").write_text(
            template.substitute(upstream=backends.upstream, port=port)
        )
        return Launch([self.program, "-p", folder, "-e", "stderr", "-c", "nginx.conf"])


class BareRelay(Peer):
    """A bare aiohttp relay, which shows the least that toolhop's libraries cost."""

    def install(self) -> str:
        return aiohttp.__version__

    def launch(self, backends: Backends, port: int, folder: Path) -> Launch:
        return Launch([sys.executable, "-P", RELAY, str(port), backends.upstream])


PORTKEY = Portkey(name="Portkey")
LITELLM = LiteLLM(
    name="LiteLLM",
    headers={"Authorization": "Bearer sk-benchmark"},
    tools=[
        {
            "type": "mcp",
            "server_url": "litellm_proxy",
            "server_label": "litellm",
            "require_approval": "never",
        }
    ],
)
NGINX = Nginx(name="nginx")
AIOHTTP = BareRelay(name="aiohttp")
PEERS = {peer.name.lower(): peer for peer in (PORTKEY, LITELLM, AIOHTTP, NGINX)}


def _once(home: Path, download: Callable[[], None]) -> None:
    mark = home / ".complete"
    if not mark.exists():
        print(f"Installing into {home}", file=sys.stderr)
        home.mkdir(parents=True, exist_ok=True)
        download()
        mark.touch()


def _run(*command: str | Path) -> str:
    try:
        return subprocess.check_output(command, stderr=subprocess.STDOUT, text=True).strip()
    except FileNotFoundError:
        raise Failure(f"{command[0]} is not on PATH") from None
    except subprocess.CalledProcessError as error:
        raise Failure(f"{command[0]} failed:\n{error.output[-1000:]}") from None
