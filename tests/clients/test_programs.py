"""Clients that run in a process of their own: the `llm` command, and the libraries for Node."""

import asyncio
import inspect
import json
import os
import shutil
import sys
from pathlib import Path

import pytest

from tests.clients.story import FOLLOW_UP, KEY, QUESTION, lamp
from tests.support.node import node_modules

pytestmark = pytest.mark.clients

PACKAGES = (
    "openai@7.83.0",
    "ai@7.1.21",
    "@ai-sdk/openai@4.0.145",
    "@ai-sdk/openai-compatible@3.0.103",
    "@ai-sdk/anthropic@4.0.129",
    "zod@4.6.7",
)


async def output_of(*command, **env):
    pipes = {"stdout": asyncio.subprocess.PIPE, "stderr": asyncio.subprocess.PIPE}
    process = await asyncio.create_subprocess_exec(
        *command, stdin=asyncio.subprocess.DEVNULL, env=os.environ | env, **pipes
    )
    output, errors = await process.communicate()
    assert process.returncode == 0, errors.decode()
    return output.decode().strip()


@pytest.fixture(scope="module")
def scripts(tmp_path_factory):
    folder = tmp_path_factory.mktemp("node")
    (folder / "node_modules").symlink_to(node_modules(*PACKAGES))
    for script in Path(__file__).parent.glob("*.mjs"):
        shutil.copy(script, folder)
    return folder


@pytest.mark.parametrize(
    ("script", "api"),
    [
        ("openai", "chat"),
        ("openai", "responses"),
        ("vercel", "chat"),
        ("vercel", "compatible"),
        ("vercel", "responses"),
        ("vercel", "messages"),
    ],
)
async def test_node(scripts, story, stream, script, api):
    given = {"baseURL": story.url, "apiKey": KEY, "api": api, "stream": stream}
    given["questions"] = [QUESTION, FOLLOW_UP]
    story.check(*json.loads(await output_of("node", scripts / f"{script}.mjs", json.dumps(given))))


@pytest.mark.parametrize("responses", [False, True], ids=["chat", "responses"])
async def test_llm(story, tmp_path, responses):
    model = {"model_id": "hop", "model_name": "mock", "api_base": story.url, "api_key_name": "hop"}
    model |= {"supports_tools": True, "responses": responses}
    (tmp_path / "extra-openai-models.yaml").write_text(json.dumps([model]))

    def llm(*arguments):
        command = Path(sys.executable).with_name("llm")
        return output_of(command, "--key", KEY, *arguments, LLM_USER_PATH=str(tmp_path))

    answer = await llm("-m", "hop", "--functions", inspect.getsource(lamp), QUESTION)
    links, _, answer = answer.partition("/two.png)")  # It prints the message with the call too.
    assert "/one.png)" in links
    story.check(answer.strip(), await llm("--continue", FOLLOW_UP))
