"""Codex and Claude Code each call a tool of their own, send an image and overflow the context."""

import json
import shutil
from pathlib import Path

import pytest

from tests.clients.agents import ClaudeCode, Codex
from tests.clients.story import KEY
from tests.support.upstream import calls, overflows, repeats_results, says, tool_results
from tests.team.people import get, listed

pytestmark = pytest.mark.clients

LONG = "A long answer. " * 10_000
"""The scripted model's context has room for one of these."""


def prompt(body):
    return json.dumps(body["messages"])


def images(body):
    return prompt(body).count('"url": "data:image/')


def summarises(body):
    """Play a model with a limited context, which answers only once it is shown its summary."""
    if (tokens := len(prompt(body)) // 4) > 60_000:
        return overflows(tokens, 60_000)
    if "THE SUMMARY" in prompt(body):
        return says("Recovered.")
    return says("I would rather call a tool." if "tools" in body else "THE SUMMARY")


@pytest.fixture
async def root(start, upstream):
    upstream.props = {
        "modalities": {"vision": True},
        "default_generation_settings": {"n_ctx": 10**6},
    }
    return (await start(keys={"ann": {"key": KEY}})).url


def with_files(agent):
    (agent.project / "note.txt").write_text("The word is plum.")
    shutil.copy(Path(__file__).with_name("red.png"), agent.project)
    return agent


async def fill_context(agent, upstream):
    upstream.script(says(LONG), says(LONG))
    for text in "Say more.", "And more.":
        assert (await agent.ask(text)).answer.strip() == LONG.strip()
    upstream.always = summarises


async def test_codex(root, upstream, tmp_path):
    codex = with_files(Codex(tmp_path, root, "-c", 'web_search="live"'))
    upstream.script(
        calls("add", a=1, b=2),
        calls("exec_command", cmd="cat note.txt", login=False),
        calls("view_image", path="red.png"),
        says("Plum, and red."),
    )
    assert (await codex.ask("Read the note.", "--image", "red.png")).answer == "Plum, and red."
    hidden, note, *_ = tool_results(upstream.last)
    assert hidden == "3" and "The word is plum." in note
    assert images(upstream.last) == 2

    await fill_context(codex, upstream)
    # The turn that overflows fails. Codex then compacts, if the session has used few tokens so far.
    assert "context window" in (await codex.ask("Go on.")).error
    assert (await codex.ask("Go on, please.")).answer == "Recovered."


async def test_codex_drops_more_when_its_summary_finds_no_room(root, upstream, tmp_path):
    codex = Codex(tmp_path, root)
    upstream.script(says("Hi"), overflows(70_000, 60_000))
    for text in "Hello", "Go on.":
        await codex.ask(text)
    upstream.script(says("THE", finish="length", usage=(999_999, 1)))
    upstream.always = summarises
    assert (await codex.ask("Go on, please.")).answer == "Recovered."


async def test_codex_under_a_model_name_that_it_knows(root, upstream, tmp_path):
    """It then sends some tools as input, or only once the model has searched for them."""
    upstream.script(calls("tool_search", query="goal"), calls("goals__get_goal"), says("None."))
    assert (await Codex(tmp_path / "5", root, model="gpt-5.5").ask("My goal?")).answer == "None."
    assert json.loads(tool_results(upstream.last)[-1])["goal"] is None

    upstream.script(calls("functions__exec", input="text(600 * 7)"), says("4200"))
    assert (await Codex(tmp_path, root, model="gpt-6.2-sol").ask("600 * 7?")).answer == "4200"
    assert "4200" in str(tool_results(upstream.last))


async def test_claude_code(root, upstream, tmp_path):
    claude = with_files(ClaudeCode(tmp_path, root))
    upstream.script(
        calls("add", a=1, b=2),
        calls("Read", file_path=str(claude.project / "note.txt")),
        calls("Read", file_path=str(claude.project / "red.png")),
        says("Plum, and red."),
    )
    assert (await claude.ask("Read the note.")).answer == "Plum, and red."
    hidden, note, *_ = tool_results(upstream.last)
    assert hidden == "3" and "The word is plum." in note
    assert images(upstream.last) == 1

    await fill_context(claude, upstream)
    assert (await claude.ask("Go on.")).answer == "Recovered."


@pytest.mark.parametrize("kind", [Codex, ClaudeCode])
async def test_an_agent_with_a_personal_key_is_that_person(start, upstream, tmp_path, kind):
    fixed = {"echo": {"arguments": {"text": "${caller:id}"}}}
    proxy = await start(keys={"ann": {"key": KEY}}, overrides=fixed)
    upstream.script(calls("echo"), repeats_results)
    assert (await kind(tmp_path, proxy.url).ask("Who am I?")).answer == "ann"

    ann = {"Authorization": f"Bearer {KEY}"}
    [call] = await listed(proxy, "/audit", ann)
    await listed(proxy, "/activity", ann)
    trace = await get(proxy, f"/activity/{call['request_id']}", ann)
    assert [step["result"] for step in trace["steps"] if "result" in step] == ["ann"]
    assert "device_id" not in str([call, trace, await get(proxy, "/usage?by=person", ann)])


@pytest.mark.parametrize("kind", [Codex, ClaudeCode])
async def test_an_agent_that_knows_the_contexts_size_compacts_early(root, upstream, tmp_path, kind):
    options = ("-c", "model_context_window=65536") if kind is Codex else ()
    agent = kind(tmp_path, root, *options)
    agent.env["CLAUDE_CODE_MAX_CONTEXT_TOKENS"] = "65536"
    upstream.script(says("Hi"), says("Well.", usage=(62_000, 10)))
    for text in "Hello", "How are you?":
        await agent.ask(text)
    upstream.always = summarises
    assert (await agent.ask("Go on.")).answer == "Recovered."
