"""The files in config/deploy: they agree with toolhop's settings, and nginx really runs its own."""

import asyncio
import contextlib
import json
import re
import shutil
import socket
import ssl
import subprocess
import sys
from pathlib import Path

import aiohttp
import pytest
from ruamel.yaml import YAML

from tests.support.client import Client, eventually
from tests.support.process import COMMAND, serving
from tests.support.upstream import calls, says
from toolhop.cli.demo.servers import HOST, free_port
from toolhop.config.loading import load_config
from toolhop.errors import SetupError

ROOT = Path(__file__).parents[1]
DEPLOY = ROOT / "config" / "deploy"
CONFIG = DEPLOY / "toolhop" / "toolhop.yaml"
DOCKERFILE = (DEPLOY / "Dockerfile").read_text()
SITE = (DEPLOY / "nginx.conf").read_text()
UNIT = dict(re.findall(r"^(\w+)=(.*)", (DEPLOY / "toolhop.service").read_text(), re.MULTILINE))
COMPOSE = YAML(typ="safe").load(DEPLOY / "compose.yaml")
TOOLHOP, LLAMA = COMPOSE["services"]["toolhop"], COMPOSE["services"]["llama"]
IMAGE_ENV = dict(re.findall(r"(TOOLHOP_\w+)=(\S+)", DOCKERFILE))
KEY = "a-long-random-secret"
BEARER = {"Authorization": f"Bearer {KEY}"}


@pytest.fixture
def config(monkeypatch):
    monkeypatch.setenv("ADMIN_KEY", KEY)
    return load_config(CONFIG, {})


@pytest.mark.parametrize("key", [None, ""], ids=["unset", "empty"])
def test_the_config_does_not_load_without_a_key(monkeypatch, key):
    monkeypatch.delenv("ADMIN_KEY", raising=False)
    if key is not None:
        monkeypatch.setenv("ADMIN_KEY", key)
    with pytest.raises(SetupError, match="admin"):
        load_config(CONFIG, {})


def test_the_image_does_not_start_with_a_config_that_has_no_keys(write_config):
    env = IMAGE_ENV | {"TOOLHOP_CONFIG": str(write_config()), "TOOLHOP_PORT": "0"}
    run = subprocess.run([COMMAND, "serve"], env=env, capture_output=True, text=True, timeout=60)
    assert run.returncode and "without keys" in run.stderr


def test_a_stop_waits_longer_than_toolhop_does(config):
    # Code in the python tool may start another call just before its own time is up.
    longest = config.limits.shutdown_seconds + 2 * config.limits.tool_seconds
    for seconds in TOOLHOP["stop_grace_period"].removesuffix("s"), UNIT["TimeoutStopSec"]:
        assert int(seconds) >= longest + 15


def test_there_are_sockets_for_all_the_requests_that_are_let_in(config):
    for files in TOOLHOP["ulimits"]["nofile"], int(UNIT["LimitNOFILE"]):
        assert files > 3 * config.limits.requests


def test_the_store_is_on_the_volume_and_in_the_state_folder(config):
    folder = str(Path(config.store).parent)
    assert f"VOLUME {folder}\n" in DOCKERFILE
    assert f"state:{folder}" in TOOLHOP["volumes"]
    assert folder == f"/var/lib/{UNIT['StateDirectory']}"


def test_nothing_runs_as_root():
    for user in (
        re.findall(r"^USER (.*)", DOCKERFILE, re.MULTILINE)[-1],
        LLAMA["user"],
        UNIT["User"],
    ):
        assert user.partition(":")[0] not in ("0", "root")


def test_only_toolhop_is_published_and_only_on_loopback(config):
    assert TOOLHOP["ports"] == [f"{config.host}:{config.port}:{IMAGE_ENV['TOOLHOP_PORT']}"]
    assert "ports" not in LLAMA
    assert all(COMPOSE["networks"][name]["internal"] for name in LLAMA["networks"])


def test_toolhop_is_pointed_at_a_llama_server_with_slots(config, monkeypatch):
    monkeypatch.setenv("LLAMA_URL", TOOLHOP["environment"]["LLAMA_URL"])
    flags = dict(zip(LLAMA["command"][::2], LLAMA["command"][1::2], strict=True))
    assert load_config(CONFIG, {}).upstream[0].url == f"http://llama:{flags['--port']}/v1"
    assert int(flags["-np"]) > 1


def test_the_build_is_sent_what_it_copies_and_nothing_else():
    lines = re.findall(r"^COPY (?!--from)(.*) \S+$", DOCKERFILE, re.MULTILINE)
    copied = {source for line in lines for source in line.split()}
    rules = (ROOT / ".dockerignore").read_text().splitlines()
    assert "*" in rules
    assert copied == {rule[1:] for rule in rules if rule.startswith("!")}


def test_nginx_is_no_stricter_than_toolhop(config):
    limits = config.limits
    assert int(re.search(r"proxy_read_timeout (\d+)s", SITE)[1]) > limits.answer_seconds
    assert int(re.search(r"client_max_body_size (\d+)m", SITE)[1]) >= limits.request_mb


async def test_the_health_check_needs_no_key_or_model_server_but_a_live_toolhop(tmp_path):
    _, *check = json.loads(re.search(r"HEALTHCHECK .*\n\s*CMD (.*)", DOCKERFILE)[1])
    file = Path(shutil.copy(CONFIG, tmp_path))

    async def is_healthy(port):
        process = await asyncio.create_subprocess_exec(
            sys.executable, *check, env={"TOOLHOP_PORT": port}, stderr=subprocess.DEVNULL
        )
        return await process.wait() == 0

    env = {"ADMIN_KEY": KEY, "TOOLHOP_STORE": str(tmp_path / "toolhop.db")}
    with socket.socket() as deaf:
        deaf.bind((HOST, 0))
        nobody = str(deaf.getsockname()[1])
        env["LLAMA_URL"] = f"http://{HOST}:{nobody}"
        async with serving(file, "--port", "0", env=env) as toolhop:
            assert (await toolhop.ask()).status == 401
            assert await is_healthy(toolhop.url.rpartition(":")[2])
        assert not await is_healthy(nobody)


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    if not shutil.which("nginx"):
        pytest.skip("nginx is not installed")
    folder = tmp_path_factory.mktemp("tls")
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1"
    command += f" -subj /CN=toolhop -addext subjectAltName=IP:{HOST}"
    command += " -out fullchain.pem -keyout privkey.pem"
    subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    return folder


@pytest.fixture
def behind_nginx(start, stack, certificate, tmp_path):
    """Start toolhop, and nginx with the shipped file, changed only in its ports and paths."""

    async def behind_nginx(**config):
        toolhop, port = await start(**config), free_port()
        site = (
            SITE.replace("127.0.0.1:8081", toolhop.url.removeprefix("http://"))
            .replace("listen 443", f"listen {HOST}:{port}")
            .replace("/etc/ssl/toolhop", str(certificate))
        )
        await stack.enter_async_context(nginx(site, tmp_path))
        trust = ssl.create_default_context(cafile=certificate / "fullchain.pem")
        client = Client(f"https://{HOST}:{port}")
        await client.http.close()
        session = aiohttp.ClientSession(client.url, connector=aiohttp.TCPConnector(ssl=trust))
        client.http = await stack.enter_async_context(session)
        return client

    return behind_nginx


@contextlib.asynccontextmanager
async def nginx(site, folder):
    kinds = "client_body", "proxy", "fastcgi", "uwsgi", "scgi"
    folders = "".join(f"{kind}_temp_path {kind};" for kind in kinds)
    main = "daemon off; master_process off; pid nginx.pid; events {}"
    (folder / "nginx.conf").write_text(f"{main} http {{ access_log off; {folders}\n{site}}}")
    flags = "-p", folder, "-c", "nginx.conf", "-e", "stderr"
    process = await asyncio.create_subprocess_exec("nginx", *flags)
    try:
        await eventually((folder / "nginx.pid").exists)  # Written once it listens.
        yield
    finally:
        with contextlib.suppress(ProcessLookupError):
            process.kill()
        await process.wait()


KEYS = {"admin": {"key": KEY}}


async def test_each_word_passes_nginx_before_the_next_is_written(behind_nginx, upstream):
    gates = {word: asyncio.Event() for word in ("alpha", "beta", "gamma")}
    upstream.script(
        calls("add", a=1, b=2), says(*(step for pair in gates.items() for step in pair))
    )
    proxy = await behind_nginx(keys=KEYS, preamble="show")
    headers = BEARER | {"Accept-Encoding": "gzip"}
    async with asyncio.timeout(20), proxy.post_chat(stream=True, headers=headers) as response:
        for word, gate in gates.items():
            await response.content.readuntil(word.encode())
            gate.set()
        assert (await response.content.read()).endswith(b"data: [DONE]\n\n")


async def test_a_hang_up_passes_nginx_and_stops_the_model(behind_nginx, upstream):
    upstream.script(says("alpha", asyncio.Event()))
    proxy = await behind_nginx(keys=KEYS, preamble="show")
    async with proxy.post_chat(stream=True, headers=BEARER) as response:
        await response.content.readuntil(b"alpha")
        # asyncio's close() keeps a TLS socket open until the peer answers, and nginx sees nothing.
        response.connection.transport.abort()
    await eventually(lambda: upstream.hang_ups, 10)  # Before a heartbeat could give it away.


async def test_a_large_request_passes_nginx_only_with_a_key(behind_nginx, upstream):
    upstream.script(says("Seen."))
    proxy = await behind_nginx(keys=KEYS)
    assert (await proxy.ask()).status == 401
    assert (await proxy.ask("word " * 400_000, headers=BEARER)).text == "Seen."


async def test_a_files_link_passes_nginx_without_a_key(behind_nginx):
    proxy = await behind_nginx(keys=KEYS)
    async with proxy.http.get("/files/toolhop-00/a.csv") as response:
        assert "expired" in (await response.json())["error"]["message"]


async def test_a_toolhop_without_keys_is_not_opened_by_nginx(behind_nginx):
    proxy = await behind_nginx()
    answer = await proxy.ask(headers={"Host": "localhost"})
    assert (answer.status, answer.error["code"]) == (403, "host_not_allowed")
