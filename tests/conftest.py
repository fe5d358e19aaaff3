"""The fixtures that all tests share: a scripted upstream, and toolhop in front of it."""

import contextlib
import itertools
import json
import os
import sys

import pytest
from hypothesis import settings

from tests.support import kit
from tests.support.client import Client
from tests.support.process import serving
from tests.support.upstream import ScriptedUpstream
from toolhop.config import Config
from toolhop.config.loading import load_config
from toolhop.process.serving import running
from toolhop.sources.python import source as python_source
from toolhop.sources.python.source import close_all, load_python_sources

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

KIT = kit.__file__


@pytest.fixture(autouse=True)
def _own_environment(monkeypatch, tmp_path):
    """Keep the developer's settings, keys and state out of the tests."""
    for name in os.environ:
        if name.startswith(("TOOLHOP_", "OTEL_")) or name in ("OWM_API_KEY", "BRAVE_API_KEY"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))


@pytest.fixture(params=[True, False], ids=["streamed", "whole"])
def stream(request):
    return request.param


@pytest.fixture
async def upstream():
    server = ScriptedUpstream()
    await server.start()
    yield server
    await server.stop()
    assert not server.faults


@pytest.fixture
def runs(tmp_path):
    """Return what the kit's tools have done so far, as lists such as ["add", 1, 2]."""
    file = tmp_path / "runs.jsonl"
    file.touch()
    return lambda: [json.loads(line) for line in file.read_text().splitlines()]


@pytest.fixture
def write_config(tmp_path, upstream):
    """Write a config file. Unless told otherwise: the kit, the scripted upstream, one store."""
    numbers = itertools.count()

    def write(**config):
        defaults = {"port": 0, "upstream": upstream.url, "tools": [KIT], "store": "toolhop.db"}
        config = defaults | config
        if KIT in config["tools"]:
            settings = {"kit": {"runs": str(tmp_path / "runs.jsonl")}}
            config["settings"] = settings | config.get("settings", {})
        file = tmp_path / f"toolhop{next(numbers)}.yaml"
        file.write_text(json.dumps(config, default=str, ensure_ascii=False), encoding="utf-8")
        return file

    return write


@pytest.fixture
async def stack():
    async with contextlib.AsyncExitStack() as exits:
        yield exits


@pytest.fixture
def _kit_as_built_in(monkeypatch):
    """Run the kit in the server, which spares most tests the start of a worker process.

    Any other tool file gets its worker, and so does the kit under `spawn`.
    """
    built_in = [*python_source.built_in_sources(), "kit"]

    def load(config):
        tools = ["kit" if item == KIT else item for item in config.tools]
        return python_source.load_python_sources(config.model_copy(update={"tools": tools}))

    monkeypatch.setitem(sys.modules, "toolhop_tools.kit", kit)
    monkeypatch.setattr(python_source, "built_in_sources", lambda: built_in)
    monkeypatch.setattr("toolhop.app.load_python_sources", load)


@pytest.fixture
def start(write_config, stack, _kit_as_built_in):
    """Start toolhop in this process, on a real socket. Keywords are the config's keys."""

    async def start(**config):
        loaded = load_config(write_config(**config), {})
        url, _ = await stack.enter_async_context(running(loaded))
        client = Client(url)
        await stack.enter_async_context(client.http)
        return client

    return start


@pytest.fixture
def spawn(write_config, stack):
    """Like `start`, but run the `toolhop serve` command, for signals, restarts and the log."""

    async def spawn(*flags, env=None, **config):
        return await stack.enter_async_context(serving(write_config(**config), *flags, env=env))

    return spawn


@pytest.fixture
async def proxy(start):
    return await start()


@pytest.fixture
def load(stack):
    """Load Python tool sources without a server, and close them after the test."""

    async def load(*items, **settings):
        config = Config.model_validate({"tools": items, "settings": settings})
        sources = await load_python_sources(config)
        stack.push_async_callback(close_all, sources)
        return sources

    return load
