"""The demo's life cycle, on a stand-in llama-server. tests/model runs it on the real one."""

import asyncio
import hashlib
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import httpx
import psutil
import pytest
from aiohttp import web

from tests.builtins.services import Services
from tests.cli.command import run
from tests.support.client import Client, eventually
from tests.support.demo import running_demo
from tests.team.people import listed
from tests.traces.reading import in_terminal, redeem, results, trace_of
from toolhop.cli.demo import model
from toolhop.cli.demo.run import has_real_weather
from toolhop.errors import SetupError

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="uses scripts and signals")

STAND_IN = f"""#!{sys.executable}
import asyncio, sys
sys.path.insert(0, {str(Path(__file__).parents[2])!r})
from tests.support.upstream import ScriptedUpstream, calls, repeats_results

def step(body):
    done = body["messages"][-1]["role"] == "tool"
    return repeats_results if done else calls("get_current_weather", location="London")

async def serve():
    await ScriptedUpstream(port=int(sys.argv[-1]), always=step, pages={{"/health": {{}}}}).start()
    await asyncio.Event().wait()

asyncio.run(serve())
"""


@pytest.fixture
def program(tmp_path, monkeypatch):
    """The llama-server on PATH."""
    file = tmp_path / "bin" / "llama-server"
    file.parent.mkdir()
    file.write_text(STAND_IN)
    file.chmod(0o755)
    monkeypatch.setenv("PATH", str(file.parent), prepend=os.pathsep)
    return file


@pytest.fixture
def gguf(tmp_path):
    file = tmp_path / "tiny model.gguf"
    file.write_bytes(b"GGUF")
    return str(file)


@pytest.fixture
def demo(program, gguf, tmp_path):
    return lambda *flags, **variables: running_demo(tmp_path, "--model", gguf, *flags, **variables)


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_it_answers_says_that_the_weather_is_made_up_and_prints_a_curl_line_that_works(demo):
    with demo() as shown:
        assert '## final\n{"location":"London","temperature":22' in shown.output
        assert "weather is made up" in shown.output
        assert "22" in shown.follow_curl_line()
        assert shown.field("Web page") + "v1" == shown.field("OpenAI base URL")


async def test_in_a_terminal_it_prints_a_link_to_its_traces(program, gguf, stack):
    flags = "--model", gguf, "--port", "0", "--made-up-weather"
    link = await stack.enter_async_context(in_terminal("demo", *flags))
    proxy = Client(link.split("/#")[0])
    await stack.enter_async_context(proxy.http)
    (request,) = await listed(proxy, "/activity")
    (result,) = results(await trace_of(proxy, request["id"], await redeem(proxy, link)))
    assert '"temperature":22' in result


def test_a_taken_port_and_the_users_own_settings_do_not_get_in_the_way(demo, tmp_path):
    (tmp_path / "toolhop.yaml").write_text("not: valid")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with demo("--port", str(port), TOOLHOP_TOOLS="none") as shown:
            assert httpx.URL(shown.field("OpenAI base URL")).port != port
            assert '"temperature":22' in shown.output


@pytest.mark.parametrize("ending", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_a_signal_leaves_no_process_and_no_folder(demo, ending):
    with demo() as shown:
        children = psutil.Process(shown.process.pid).children(recursive=True)
        shown.process.send_signal(signal.Signals[ending])
        assert shown.process.wait(30) == 0
    assert len(children) >= 2 and all(map(is_gone, children))
    assert not Path(shown.field("Logs")).exists()


async def test_the_servers_stop_even_if_the_demo_is_killed(demo):
    with demo() as shown:
        children = psutil.Process(shown.process.pid).children(recursive=True)
        shown.process.kill()
    assert len(children) >= 2
    await eventually(lambda: all(map(is_gone, children)))


def test_the_demo_ends_when_a_server_dies(demo, program):
    with demo() as shown:
        children = psutil.Process(shown.process.pid).children(recursive=True)
        next(child for child in children if child.cmdline()[1] == str(program)).kill()
        assert shown.process.wait(30) == 1
    assert all(map(is_gone, children))


def test_a_llama_server_that_cannot_start_is_quoted(program, gguf, tmp_path):
    program.write_text("#!/bin/sh\necho 'unknown model architecture' >&2; exit 3")
    result = run(tmp_path, "demo", "--made-up-weather", "--port", "0", "--model", gguf)
    assert result.returncode == 1
    assert result.stderr.endswith("status 3. Its last lines:\nunknown model architecture\n")


def test_a_missing_extra_gets_an_install_hint():
    code = "import sys; sys.modules['rattler'] = None; from toolhop.cli import main; main()"
    command = [sys.executable, "-c", code, "demo", "--made-up-weather"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 1
    assert "--extra demo" in result.stderr and "Traceback" not in result.stderr


async def test_the_weather_counts_as_real_only_if_the_service_answers(aiohttp_server, write_config):
    services = Services()
    url = str((await aiohttp_server(services.app)).make_url(""))
    urls = {"open_meteo_url": url, "open_meteo_geocoding_url": url}
    config = write_config(tools=["weather"], settings={"weather": urls})
    assert await asyncio.to_thread(has_real_weather, config)
    services.script("/v1/search", "Forbidden", 403)
    assert not await asyncio.to_thread(has_real_weather, config)


@pytest.mark.parametrize("name", ["models/missing.gguf", "./missing", "llama3", "a/b/c"])
def test_a_model_that_is_no_file_and_no_hub_name_is_refused(name):
    with pytest.raises(SetupError, match="neither a file nor a hub name"):
        model.get_model(name)


def test_a_file_in_another_format_is_refused():
    with pytest.raises(SetupError, match="not a GGUF file"):
        model.get_model(__file__)


SHARDS = ["Q8_0/m-Q8_0-00001-of-00002.gguf", "Q8_0/m-Q8_0-00002-of-00002.gguf"]
FILES = ["README.md", "mmproj-F16.gguf", "m-BF16.gguf", "m-F16.gguf", "m-Q4_K_M.gguf", *SHARDS]


@pytest.mark.parametrize(
    ("files", "quant", "chosen"),
    [
        (FILES, None, ["m-Q4_K_M.gguf"]),
        (FILES, "f16", ["m-F16.gguf"]),
        (FILES, "Q8_0", SHARDS),
        (FILES, "m-BF16.gguf", ["m-BF16.gguf"]),
        (["only.gguf"], None, ["only.gguf"]),
    ],
)
def test_one_model_is_chosen_with_all_its_parts(files, quant, chosen):
    assert model.choose_shards(files, quant) == chosen


@pytest.mark.parametrize(
    ("files", "message"), [(FILES, "m-Q4_K_M.gguf"), (["model.safetensors"], "no GGUF file")]
)
def test_a_repository_without_the_model_says_what_it_has(files, message):
    with pytest.raises(SetupError, match=message):
        model.choose_shards(files, "Q2_K")


async def test_a_hub_model_is_downloaded_and_then_works_offline(aiohttp_server, tmp_path):
    async def listing(request):
        return web.json_response(
            [{"type": "file", "path": f, "size": 4, "oid": "0"} for f in FILES]
        )

    async def download(request):
        name = request.match_info["file"].encode()
        headers = {"X-Repo-Commit": "a" * 40, "ETag": hashlib.sha1(name).hexdigest()}
        return web.Response(body=name, headers=headers)

    app = web.Application()
    app.router.add_get("/api/models/owner/repo/tree/main", listing)
    app.router.add_get("/owner/repo/resolve/{revision}/{file:.*}", download)
    hub = await aiohttp_server(app)
    env = os.environ | {"HF_ENDPOINT": str(hub.make_url("")), "HF_HUB_CACHE": str(tmp_path)}
    code = f"from {model.__name__} import get_model; print(get_model('owner/repo:Q8_0'), end='')"

    async def get(**variables):
        command = [sys.executable, "-c", code]
        return await asyncio.to_thread(subprocess.check_output, command, env=env | variables)

    first = await get()
    assert [file.read_text() for file in sorted(Path(first.decode()).parent.iterdir())] == SHARDS
    await hub.close()
    assert await get(HF_HUB_OFFLINE="1") == first


def test_an_interrupted_conversion_is_done_again(tmp_path, monkeypatch):
    def interrupted(source, target):
        target.write_text("half")
        raise KeyboardInterrupt

    monkeypatch.setattr("platformdirs.user_cache_path", lambda *_, **__: tmp_path)
    monkeypatch.setattr(
        model, "hf_hub_download", lambda *_, local_dir: local_dir.mkdir(exist_ok=True)
    )
    monkeypatch.setattr("toolhop.cli.demo.granite.convert", interrupted)
    with pytest.raises(KeyboardInterrupt):
        model.get_model()
    monkeypatch.setattr("toolhop.cli.demo.granite.convert", lambda _, to: to.write_text("whole"))
    assert model.get_model().read_text() == "whole"
    assert not list(tmp_path.glob("*.partial"))
