"""A bad hook file is named at the start, and on a reload it leaves no call unguarded."""

import asyncio
import json

import pytest

from tests.hooks.calling import post
from tests.hooks.test_calls import MARKS
from tests.support.client import eventually
from tests.support.process import COMMAND
from tests.support.upstream import calls, repeats_results, says
from tests.team.test_reload import logged
from toolhop.errors import SetupError


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("def before_call(call, ctx) pass", "policy.py, line 2: SyntaxError"),
        (f"{MARKS}\n    def befor_turn(text, ctx): pass", 'no hook is called "befor_turn"'),
        ("def after_call(call, ctx): pass", r"must be a function after_call\(call, result, ctx\)"),
        ("def before_call(ctx, call): pass", r"must be a function before_call\(call, ctx\)"),
        ("def after_hours(): pass", "policy.py has no hook"),
        ("def before_call(call, ctx): assert call.name != 'plus'", '"plus", but .* is "add"'),
    ],
)
async def test_a_mistake_stops_the_start(start, hook, code, cause):
    with pytest.raises(SetupError, match=cause):
        await start(hooks=[hook(code)], overrides={"add": {"name": "plus"}})


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"group": "intern"}, r'policy.group: no group has this name. Did you mean "interns"\?'),
        ({"source": "kits"}, r'policy.source: no source has this name. Did you mean "kit"\?'),
        ({"group": ["interns"]}, "policy.group: no group has this name"),
    ],
)
async def test_a_setting_that_names_nothing_stops_the_start(start, hook, settings, cause):
    with pytest.raises(SetupError, match=cause):
        await start(hooks=[hook(MARKS)], settings={"policy": settings}, groups={"interns": {}})


async def test_a_setting_may_name_a_server_that_is_disabled(start, hook):
    proxy = await start(
        hooks=[hook(MARKS)],
        settings={"policy": {"source": "files"}},
        mcpServers={"files": {"command": "false", "disabled": True}},
    )
    assert await post(proxy, "echo", text="a") == "<a!>"


async def test_each_path_that_is_no_hook_file_is_named(start, tmp_path):
    with pytest.raises(SetupError, match=r"hooks.0: .* does not exist.\nhooks.1: .* is a folder"):
        await start(hooks=["./gone.py", tmp_path])


async def test_the_commands_load_the_hooks(write_config, hook):
    async def run(*words, code=MARKS):
        file, pipe = write_config(hooks=[hook(code)]), asyncio.subprocess.PIPE
        process = await asyncio.create_subprocess_exec(
            COMMAND, *words, "-c", file, stdout=pipe, stderr=asyncio.subprocess.STDOUT
        )
        return (await process.communicate())[0].decode(), process.returncode

    assert await run("tools", "call", "echo", '{"text": "a"}') == ("<a!>\n", 0)
    assert "policy (hooks): before_call, after_call" in (await run("check"))[0]
    output, status = await run("check", code="def before_cal(call, ctx): pass")
    assert status and 'no hook is called "before_cal"' in output


async def test_a_reload_applies_at_once_and_a_failed_one_opens_nothing(
    spawn, hook, upstream, tmp_path
):
    server, file = await spawn(), tmp_path / "toolhop0.yaml"
    config = json.loads(file.read_text())
    release = asyncio.Event()
    upstream.script(says(release, *calls("echo", text="old").deltas), repeats_results)
    begun = asyncio.create_task(server.ask())
    await eventually(lambda: upstream.requests)

    file.write_text(json.dumps(config | {"hooks": [hook("def before_call(")]}))
    await logged(server, "reload_failed")
    assert "a hook file that is not loaded" in await post(server, "echo", text="a")

    hook(MARKS)
    await logged(server, "reloaded")
    release.set()
    assert (await begun).text == "<old!>"

    failures = server.log.count('"event":"reload_failed"')
    hook(f"def broken(\n{MARKS}")
    await logged(server, "reload_failed", failures + 1)
    assert await post(server, "echo", text="a") == "<a!>"

    hook(MARKS.replace("!", "?" * 20))
    await logged(server, "reloaded", 2)
    assert await post(server, "echo", text="a") == f"<a{'?' * 20}>"
