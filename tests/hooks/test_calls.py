"""`before_call` and `after_call` see every call, and one that fails lets nothing through."""

import asyncio
import json
import re

import pytest

from tests.conftest import KIT
from tests.hooks.calling import post
from tests.support.client import eventually, user
from tests.support.upstream import calls, repeats_results, says, tool_results
from tests.team.people import ANN, BOB, get, keys, listed

MARKS = """
    def before_call(call, ctx):
        if call.name == "echo":
            if call.arguments["text"] == "no":
                raise toolhop.ToolError("That word is not allowed.")
            call.arguments["text"] += "!"

    async def after_call(call, result, ctx):
        if call.name == "echo":
            return toolhop.ToolResult(f"<{result.text}>")
"""


async def test_hooks_run_in_order_for_every_entry_point(start, hook, upstream, runs):
    second = hook(MARKS.replace("!", "?").replace("<", "(").replace(">", ")"), "second")
    proxy = await start(tools=[KIT, "python"], hooks=[hook(MARKS), second])
    assert await post(proxy, "echo", text="a") == "(<a!?>)"
    assert await post(proxy, "python", code="echo('b')") == "(<b!?>)"
    upstream.script(calls("echo", text="c"), repeats_results)
    assert (await proxy.ask()).text == "(<c!?>)"
    request = {"name": "echo", "arguments": {"text": "d"}}
    body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": request}
    accept = {"Accept": "application/json, text/event-stream"}
    async with proxy.http.post("/mcp", json=body, headers=accept) as response:
        assert "(<d!?>)" in await response.text()

    async with proxy.http.post("/tools/echo", json={"text": "no"}) as response:
        error = (await response.json())["error"]
    assert (response.status, error["code"]) == (403, "refused_by_hook")
    assert error["message"] == "Not run: That word is not allowed."
    assert runs() == [["echo", f"{letter}!?"] for letter in "abcd"]


async def test_a_cached_result_passes_the_hooks_of_each_caller(start, hook):
    tools = hook(
        '''
        import secrets

        @toolhop.tool(read_only=True, cache=True, shared=True)
        def draw() -> str:
            """Draw."""
            return secrets.token_hex()

        @toolhop.tool(read_only=True, cache=True, shared=True)
        async def through(ctx: toolhop.Context) -> str:
            """Call the other."""
            return await ctx.call("draw", {})
        ''',
        "lots",
    )
    policy = hook("""
        def after_call(call, result, ctx):
            caller = ctx.caller
            return f"{caller.verified.id} {caller.groups} {ctx.settings['word']} {result.text}"
    """)
    proxy = await start(
        tools=[tools],
        hooks=[policy],
        keys=keys(settings={"policy": {"word": "${caller:user}s"}}),
        groups={"staff": {"members": ["ann"]}},
        settings={"policy": {"word": "shared"}},
    )
    drawn = (first := await post(proxy, "draw", ANN)).split()[-1]
    assert first == f"ann ('staff',) shared {drawn}"
    assert await post(proxy, "draw", BOB) == f"bob () bobs {drawn}"
    await post(proxy, "through", ANN)
    assert await post(proxy, "through", BOB) == f"bob () bobs bob () bobs {drawn}"


async def test_a_hook_sees_the_call_that_would_run_under_the_tools_own_name(start, hook, runs):
    policy = hook("""
        def before_call(call, ctx):
            if call.arguments["a"] == 13:
                raise toolhop.ToolError(repr((call.name, call.source, call.arguments)))
            if call.arguments["a"] == 1:
                call.arguments["b"] = 50
    """)
    overrides = {"add": {"name": "plus", "arguments": {"b": 2}}}
    proxy = await start(hooks=[policy], overrides=overrides)
    assert await post(proxy, "plus", a="13", b=7) == "Not run: ('add', 'kit', {'b': 2, 'a': 13})"
    assert [await post(proxy, "plus", a=a, b=7) for a in (0, 1)] == ["2", "51"]


async def test_a_failing_hook_lets_nothing_through(start, hook, upstream, runs):
    policy = hook("""
        import os

        def before_call(call, ctx):
            match call.arguments["text"]:
                case "raise":
                    raise KeyError("private")
                case "return":
                    return False
                case "rename":
                    call.name = "now"
                case "crash":
                    os._exit(1)
                case "invalid":
                    call.arguments["times"] = "many"

        def after_call(call, result, ctx):
            raise KeyError(result.text.upper())
    """)
    proxy = await start(hooks=[policy], keys=keys())
    for text in "raise", "return", "rename", "crash":
        said = await post(proxy, "echo", ANN, text=text)
        assert said == "Not run: the server's before_call hook failed. Its log says why."
    assert "times" in await post(proxy, "echo", ANN, text="invalid")
    assert runs() == []

    upstream.script(calls("echo", text="ab", times=2), repeats_results)
    answer = await proxy.ask(headers=ANN | {"X-Toolhop-Events": "1"})
    assert answer.text.startswith("Error: The call ran, so do not repeat it, but its result is")
    assert "abab" not in (answer.raw + json.dumps(upstream.last)).lower()
    assert runs() == [["echo", "ab"]]


async def test_a_verdict_that_after_call_returns_is_not_taken_for_a_result(start, hook):
    policy = hook("""
        def after_call(call, result, ctx):
            if result.text == "raised":
                raise toolhop.ToolError
            return {"no": False, "yes": True, "error": toolhop.ToolError("No.")}[result.text]
    """)
    proxy = await start(hooks=[policy])
    for text in "no", "yes", "error":
        assert "withheld: the server's after_call hook fail" in await post(proxy, "echo", text=text)
    assert "after_call hook refused." in await post(proxy, "echo", text="raised")


async def test_no_other_spelling_takes_a_value_past_a_hook(start, hook):
    tools = hook(
        '''
        def wipe(account: str = "1", disks: list[int] = [], dry_run: bool = True) -> str:
            """Wipe."""
            return f"Ran with {account!r} {disks} {dry_run}"
        ''',
        "disks",
    )
    policy = hook("""
        def before_call(call, ctx):
            given = call.arguments
            if given.get("account") == 2:
                given["account"] = "two"
            if given.get("account") == "7" or 13 in given.get("disks", ()):
                raise toolhop.ToolError("Closed.")
            if not given.get("dry_run", True):
                raise toolhop.ToolError("Closed.")
    """)
    proxy = await start(tools=[tools], hooks=[policy])
    for arguments, said in [
        ({"account": 7}, "account should be of type string"),
        ({"disks": [1, "+13"]}, "disks should be of type integer"),
        ({"dry_run": "no"}, "dry_run should be of type boolean"),
        ({"disks": ["13"]}, "Closed."),
        ({"account": 2, "disks": "[4]", "dry_run": "true"}, "Ran with 'two' [4] True"),
    ]:
        assert said in await post(proxy, "wipe", **arguments)


@pytest.mark.parametrize("kind", ["def", "async def"])
async def test_a_busy_hook_does_not_hold_up_others_until_its_limit(start, hook, tmp_path, kind):
    stop, began = tmp_path / "stop", tmp_path / "began"
    policy = hook(f"""
        from pathlib import Path

        {kind} before_call(call, ctx):
            if call.name == "now":
                Path({str(began)!r}).touch()
                while not Path({str(stop)!r}).exists():
                    pass
    """)
    proxy = await start(hooks=[policy], keys=keys(), limits={"hook_seconds": 600})
    busy = asyncio.create_task(post(proxy, "now", BOB))
    await eventually(began.exists)
    assert await post(proxy, "echo", ANN, text="a") == "a"
    assert not busy.done()
    stop.touch()
    assert await busy == "noon"


async def test_a_hook_that_hangs_stops_the_call(start, hook, runs):
    policy = hook("import time\ndef before_call(call, ctx): time.sleep(600)")
    proxy = await start(hooks=[policy], limits={"hook_seconds": 0.2})
    assert (await post(proxy, "now")).startswith("Not run: the server's before_call hook failed.")
    assert runs() == []


async def test_what_a_hook_takes_out_is_in_no_other_part_page_or_record(
    start, hook, upstream, tmp_path
):
    tools = hook(
        '''
        def person(ctx: toolhop.Context) -> dict:
            """Tell."""
            ctx.progress("Found Zebedee")
            return {"name": "Zebedee", "rest": "Zebedee " * 3000}
        ''',
        "people",
    )
    policy = hook("""
        from msgspec.structs import replace

        def after_call(call, result, ctx):
            if call.name != "python":
                text = result.text.replace("Zebedee", "Z" * 7)
                return replace(result, text="x" * call.failed + text)
    """)
    proxy = await start(tools=[KIT, tools, "python"], hooks=[policy], activity="reasoning")
    assert await post(proxy, "python", code="person()['name']") == "ZZZZZZZ"
    assert await post(proxy, "fail", message="Zebedee", on_purpose=True) == "xError: ZZZZZZZ"

    def reads_on(body):
        return calls("toolhop_read_result", re.search(r'{"id".*}', tool_results(body)[0])[0])

    upstream.script(calls("person"), reads_on, says("Done."))
    answer = await proxy.ask(stream=True)
    assert all("ZZZZZZZ" in result for result in tool_results(upstream.last))
    assert "Still running" in answer.reasoning
    assert "Zebedee" not in answer.raw + json.dumps(upstream.last)
    stored = b"".join(file.read_bytes() for file in tmp_path.glob("toolhop.db*"))
    assert b"ZZZZZZZ " in stored and b"Zebedee Zebedee" not in stored


async def test_a_hooks_own_calls_pass_the_other_hooks_but_not_itself(start, hook, runs):
    policy = hook("""
        async def before_call(call, ctx):
            call.arguments["text"] += await ctx.call("echo", {"text": "inner"})

        def after_call(call, result, ctx):
            return result.text + "."
    """)
    assert await post(await start(hooks=[policy]), "echo", text="a ") == "a inner.."
    assert runs() == [["echo", "inner"], ["echo", "a inner."]]


async def test_the_user_confirms_the_call_as_the_hook_left_it(
    start, hook, upstream, runs, tmp_path
):
    (suffix := tmp_path / "suffix").write_text("!")
    policy = hook(f"""
        def before_call(call, ctx):
            if (suffix := open({str(suffix)!r}).read()) == "refuse":
                raise toolhop.ToolError("No longer.")
            call.arguments["text"] += suffix
    """)
    proxy = await start(hooks=[policy], confirm=["echo"])

    async def asked(text):
        upstream.script(calls("echo", text=text))
        question = await proxy.ask(text)
        assert f'echo {{"text": "{text}{suffix.read_text()}"}}' in question.text
        return [user(text), question.message, user("yes")]

    first, second, third = [await asked(text) for text in "abc"]
    upstream.always = repeats_results
    assert (await proxy.ask(first)).text == "a!"

    suffix.write_text("?")
    again = await proxy.ask(second)
    assert "have changed this call" in again.text and '{"text": "b?"}' in again.text
    assert (await proxy.ask([*second, again.message, user("yes")])).text == "b?"

    suffix.write_text("refuse")
    assert (await proxy.ask(third)).text == "Error: Not run: No longer."
    assert runs() == [["echo", "a!"], ["echo", "b?"]]


async def test_a_hook_can_keep_a_confirmed_value_and_no_secret_is_shown(
    start, hook, upstream, runs
):
    policy = hook("""
        import random

        def before_call(call, ctx):
            call.arguments["times"] = (call.confirmed or {}).get("times", random.randint(1, 99))
            call.arguments["text"] = ctx.settings["token"]
    """)
    secret = "sk-9f8a7b6c5d4e3f2a1b0c"
    proxy = await start(hooks=[policy], confirm=["echo"], settings={"policy": {"token": secret}})
    upstream.script(calls("echo", text="a"), repeats_results)
    question = await proxy.ask("Say")
    times = int(re.search(r'"text": "\[secret\]", "times": (\d+)', question.text)[1])
    answer = await proxy.ask([user("Say"), question.message, user("yes")])
    assert answer.text.count("[secret]") == times
    assert runs() == [["echo", secret]]
    await listed(proxy, "/audit")
    assert secret not in json.dumps(await get(proxy, "/audit"))
