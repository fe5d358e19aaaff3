"""`toolhop eval`, as the real command in front of a scripted model server."""

import asyncio
import json

import pytest

from tests.cli.command import run
from tests.conftest import KIT
from tests.support.upstream import (
    call,
    calls,
    calls_all,
    fails,
    repeats_results,
    roles,
    says,
    tool_results,
)


@pytest.fixture
def evaluate(tmp_path, write_config):
    async def evaluate(cases, *flags, **config):
        (tmp_path / "cases.yaml").write_text(cases, "utf-8")
        words = "eval", "cases.yaml", "-c", str(write_config(**config)), *flags
        return await asyncio.to_thread(run, tmp_path, *words)

    return evaluate


async def test_a_report_has_progress_each_failure_and_the_rate(evaluate, upstream, runs):
    cases = """
- {ask: What time is it?, calls: [{tool: now}], answer: NOON}
- {ask: Add 1 and 2, calls: [{tool: add, arguments: {a: 1, b: 2}, result: 3}], answer: 3}
- {ask: Hello, calls: []}
- {ask: Typo, calls: [{tool: ad}]}
"""
    upstream.script(calls("now"), repeats_results, calls("add", a=1, b=5), says("It is 30.\x1b"))
    upstream.script(fails(400, "no good"))
    done = await evaluate(cases)
    assert done.returncode == 1
    assert "1/4 pass" in done.stderr and "2/4 FAIL" in done.stderr
    for line in (
        '- expected add {"a": 1, "b": 2}',
        '- did not expect add {"a": 1, "b": 5}',
        "- the answer lacks 3",
        'called:   add {"a": 1, "b": 5} (not run) -> 3',
        "answered: It is 30.\ufffd",
        "200 prompt and 20 completion tokens",
        "no good",
        'there is no tool "ad". Did you mean "add"?',
        "1 of 4 (25%)",
        "5% to 70%",
    ):
        assert line in done.stdout
    assert runs() == [["now"]]


async def test_no_side_effect_happens_however_it_is_called(evaluate, upstream, runs, tmp_path):
    cases = """
- ask: Go
  calls: [{tool: python}, {tool: add, result: 99}, {tool: ticket}, {tool: now, result: dusk}]
"""
    code = "print(add(a=1, b=2)); print(nap(seconds=0))"
    upstream.script(calls("python", code=code), calls("ticket"), calls("now"), says("Done"))
    done = await evaluate(cases, tools=[KIT, "python"], confirm=["ticket"])
    assert done.returncode == 0, done.stdout
    assert [r.split() for r in tool_results(upstream.requests[-1])] == [
        ["99", "Done."],
        ["Done."],
        ["dusk"],
    ]
    assert runs() == []
    assert not (tmp_path / "toolhop.db").exists()


async def test_only_the_tools_named_by_run_have_their_effect(evaluate, upstream, runs):
    upstream.script(calls("add", a=1, b=2), calls("ticket"), says("3"))
    cases = "- {ask: Go, calls: [{tool: add, result: 99}, {tool: ticket}]}"
    assert (await evaluate(cases, "--run", "add")).returncode == 0
    assert runs() == [["add", 1, 2]]
    assert tool_results(upstream.requests[-1]) == ["3", "Done."]


async def test_later_turns_see_earlier_results_but_other_cases_do_not(evaluate, upstream):
    case = """
- ask: [Weather in Oslo?, And in Paris?]
  system: Be brief.
  calls:
    - {tool: weather, arguments: {city: Oslo}, result: %s}
    - {tool: weather, arguments: {city: Paris}, result: {sky: sun, degrees: 9}}
"""
    for _ in range(2):
        upstream.script(calls("weather", city="Oslo,NO"), says("So."))
        upstream.script(calls("weather", city="paris"), says("So."))
    tools = [__file__.replace("test_command", "cached")]
    done = await evaluate(case % "rain" + case % "snow", "--json", tools=tools)
    paris = '{"sky": "sun", "degrees": 9}'
    assert tool_results(upstream.requests[3]) == ["rain", paris]
    assert tool_results(upstream.requests[7]) == ["snow", paris]
    assert roles(upstream.requests[0]) == ["system", "user"]
    [report] = json.loads(done.stdout)["runs"]
    assert (report["passed"], report["total"], done.returncode) == (2, 2, 0)
    [call] = report["cases"][0]["turns"][1]["calls"]
    assert (call["tool"], call["arguments"], call["ran"]) == ("weather", {"city": "paris"}, False)


async def test_two_models_are_compared_on_the_same_cases(evaluate, upstream):
    upstream.always = lambda body: says("yes" if body["model"] == "large" else "no")
    cases = "".join(f"- {{ask: Case {n}, answer: yes}}\n" for n in range(7))
    done = await evaluate(cases, "--model", "small", "--model", "large", "--temperature", "0")
    rows = [line.split() for line in done.stdout.splitlines()]
    assert ["Case", "3", "FAIL", "pass"] in rows
    assert ["Passed", "0", "of", "7", "(0%)", "7", "of", "7", "(100%)"] in rows
    assert "is unlikely to be chance (p = 0.016)" in done.stdout
    assert upstream.requests[0]["temperature"] == 0


async def test_two_configs_are_compared_and_keys_are_no_obstacle(evaluate, upstream, write_config):
    upstream.script(says("No idea."), calls("now"))
    other = write_config(keys={"ann": {"key": "a-long-secret-of-anns"}})
    cases = "- {ask: When?, calls: [{tool: now}]}\n- {ask: Other, calls: []}"
    done = await evaluate(cases, "-c", str(other), "--json", "--stop-early", "--only", "when")
    first, second = json.loads(done.stdout)["runs"]
    assert (first["passed"], second["passed"], second["gained"], second["p"]) == (0, 1, 1, 1)
    assert len(upstream.requests) == 2


async def test_an_error_that_would_fail_every_case_ends_the_run(evaluate, upstream):
    upstream.always = fails(404, "no such model")
    done = await evaluate("- {ask: A, calls: []}\n- {ask: B, calls: []}")
    assert (done.returncode, done.stdout, len(upstream.requests)) == (1, "", 1)
    assert "no such model" in done.stderr and "Traceback" not in done.stderr


async def test_run_knows_a_renamed_tool_by_its_old_name(evaluate, upstream, runs):
    upstream.script(calls("plus", a=1, b=2), says("3"))
    await evaluate("- {ask: Go, answer: 3}", "--run", "add", overrides={"add": {"name": "plus"}})
    assert runs() == [["add", 1, 2]]


async def test_equal_calls_in_one_round_get_their_results_in_order(evaluate, upstream):
    upstream.script(calls_all(call("now"), call("now", "{ }")), says("So."))
    await evaluate("- {ask: Go, calls: [{tool: now, result: dawn}, {tool: now, result: dusk}]}")
    assert tool_results(upstream.last) == ["dawn", "dusk"]


async def test_a_call_that_outlasts_its_case_is_reported_with_that_case(evaluate, upstream):
    upstream.script(calls("nap", seconds=1.3), says("Hello."))
    cases = "- {ask: Rest, calls: [{tool: nap}]}\n- {ask: Hi, calls: []}"
    done = await evaluate(cases, "--run", "nap", "--json", limits={"answer_seconds": 1})
    slow, next_case = json.loads(done.stdout)["runs"][0]["cases"]
    assert [call["tool"] for call in slow["turns"][0]["calls"]] == ["nap"]
    assert next_case["turns"][0]["calls"] == []


async def test_a_teams_config_is_evaluated_with_all_its_tools(evaluate, upstream, tmp_path):
    (policy := tmp_path / "policy.py").write_text("def before_call(call, ctx): pass")
    team = {
        "hooks": [policy],
        "settings": {"policy": {"group": "hr"}},
        "keys": {"ui": {"key": "ui-secret", "forwards_users": True}},
        "groups": {"hr": {"members": ["ui:ann"], "tools": ["now"]}},
    }
    upstream.script(calls("now"), repeats_results)
    done = await evaluate("- {ask: Time, calls: [{tool: now}], answer: NOON}", **team)
    assert done.returncode == 0, done.stderr
