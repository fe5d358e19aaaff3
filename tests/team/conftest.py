import asyncio
import json

import pytest

from tests.support.client import Client
from tests.support.process import COMMAND
from tests.support.provider import Provider
from tests.support.upstream import says
from tests.team.people import TEAM
from toolhop.config.loading import load_config
from toolhop.process.serving import running
from toolhop.sources.remaining import SavedConfig


@pytest.fixture(autouse=True)
def _answers(upstream):
    upstream.always = says("Hi.")


@pytest.fixture
def toolhop(write_config):
    """Run a command beside the server. Return its status, output and errors."""

    async def toolhop(*arguments, **config):
        pipes = {"stdout": asyncio.subprocess.PIPE, "stderr": asyncio.subprocess.PIPE}
        file = write_config(**config)
        process = await asyncio.create_subprocess_exec(COMMAND, *arguments, "-c", file, **pipes)
        output, errors = await process.communicate()
        return process.returncode, output.decode(), errors.decode()

    return toolhop


@pytest.fixture
def add_key(toolhop):
    """Make a key with the command, and return the header that carries it."""

    async def add_key(*arguments, **config):
        status, secret, errors = await toolhop("keys", "add", *arguments, **config)
        assert status == 0, errors
        return {"Authorization": f"Bearer {secret.strip()}"}

    return add_key


@pytest.fixture
def edit(tmp_path):
    """Change settings in the file of the first server that the test started."""

    def edit(**changes):
        file = tmp_path / "toolhop0.yaml"
        file.write_text(json.dumps(json.loads(file.read_text()) | changes))

    return edit


@pytest.fixture
async def provider():
    async with Provider() as provider:
        yield provider


@pytest.fixture
def team(write_config, stack, _kit_as_built_in):
    """Like `start`, with the team's keys, and with ways to change the config without a wait."""

    def load(**config):
        return load_config(write_config(**{"keys": TEAM, **config}), {})

    async def team(**config):
        url, versions = await stack.enter_async_context(running(load(**config)))
        client = Client(url)
        await stack.enter_async_context(client.http)
        client.reload = lambda **new: versions.switch(load(**config | new), reread_tools=False)
        client.fail_reload = lambda **new: versions.restrict(SavedConfig(load(**config | new)))
        return client

    return team
