"""`toolhop trace`, and the cases that it writes for `toolhop eval`."""

import json
from typing import get_args

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.results import makers
from tests.support.client import assistant, client_tool, user
from tests.support.upstream import call, calls, calls_all, fails, repeats_results, says
from tests.team.people import BOB, status
from tests.traces.reading import KEYS, id_of, results, trace_of
from toolhop.cli.trace import Outcome
from toolhop.evaluation.cases import read_cases
from toolhop.evaluation.from_trace import case_from
from toolhop.telemetry.traces.activity import OUTCOMES
from toolhop.telemetry.traces.trace import RoundStep, ToolStep, Trace


async def test_the_owner_sees_an_sdk_clients_request_whole(proxy, upstream, toolhop):
    both = calls_all(call("echo", text="a\x1b[2J\nRound 9"), call("fail", message="Disk full"))
    upstream.script(both, says("Sorry."))
    answer = await proxy.ask(headers={"Authorization": "Bearer unused"}, user="zoe")
    await trace_of(proxy, answer)

    _, shown, _ = await toolhop("trace", json.loads(answer.raw)["id"])
    assert shown.startswith(f"Request {id_of(answer)}: error")
    for part in "(all tools fit)", "100 in (0 from the cache), 10 out", "Call fail", "Disk full":
        assert part in shown
    assert "\x1b" not in shown and "\nRound 9" not in shown

    _, rows, _ = await toolhop("trace", "--user", "zoe", "--tool", "fail", "--outcome", "error")
    assert id_of(answer) in rows
    assert (await toolhop("trace", "--outcome", "ok"))[1] == "No requests.\n"
    assert json.loads((await toolhop("trace", id_of(answer), "--json"))[1])["user"] == "zoe"


def test_the_command_offers_every_outcome():
    assert get_args(Outcome) == OUTCOMES


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["abc"], 'No request has the id "abc"'),
        (["--case"], "Give its id"),
        (["abc", "--tool", "add"], "not both"),
    ],
)
async def test_a_mistake_is_explained(proxy, toolhop, arguments, message):
    code, _, errors = await toolhop("trace", *arguments)
    assert code == 1 and message in errors


async def test_a_full_trace_becomes_a_case_that_passes_until_the_model_differs(
    start, upstream, toolhop, tmp_path, runs
):
    proxy = await start(traces="full")
    upstream.script(calls("add", a=1, b=2), repeats_results)
    history = [{"role": "system", "content": "Be brief."}, user("Hi"), assistant("Hello.")]
    answer = await proxy.ask([*history, user('1 + 2: "${HOME}"?')])
    await trace_of(proxy, answer)
    file = tmp_path / "cases.yaml"
    file.write_text((await toolhop("trace", id_of(answer), "--case"))[1])

    upstream.script(says("Hello."), calls("add", a=1, b=2), repeats_results)
    code, output, errors = await toolhop("eval", file)
    assert code == 0, output + errors
    assert upstream.last["messages"][:4] == upstream.requests[0]["messages"]
    assert runs() == [["add", 1, 2]]  # The case supplies the result.
    upstream.script(says("Hello."), calls("add", a=1, b=5), repeats_results)
    assert (await toolhop("eval", file))[0] == 1


async def test_a_default_trace_needs_the_question_for_a_case(proxy, upstream, toolhop, tmp_path):
    upstream.script(*[calls("add", a=1, b=2), repeats_results] * 2)
    await trace_of(proxy, answer := await proxy.ask("1 + 2?"))
    code, _, errors = await toolhop("trace", id_of(answer), "--case")
    assert code == 1 and "--ask" in errors
    assert await status(proxy, f"/activity/{id_of(answer)}/case") == 400

    file = tmp_path / "cases.yaml"
    file.write_text((await toolhop("trace", id_of(answer), "--ask", "1 + 2?"))[1])
    assert (await toolhop("eval", file))[0] == 0


VALUES = st.recursive(
    st.text() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.booleans(),
    lambda inner: (
        st.lists(inner) | st.dictionaries(st.sampled_from(["a", "regex", "one_of"]), inner)
    ),
    max_leaves=4,
)


@given(st.text(min_size=1), VALUES, st.text())
def test_any_traced_call_makes_a_case_that_accepts_it(tmp_path_factory, question, value, result):
    step = ToolStep(0, 0, "echo", "ok", json.dumps({"text": value}), result=result)
    trace = Trace("1", 0, steps=[RoundStep(0, 0, 1, 1, 0), step])
    file = tmp_path_factory.getbasetemp() / "case.yaml"
    file.write_text(case_from(trace, [question]), encoding="utf-8")
    (case,) = read_cases(file)
    assert (case.ask, case.calls[0].result) == ((question,), result)
    assert case.calls[0].accepts({"text": value})


async def test_a_case_says_that_the_model_called_a_clients_tool(proxy, upstream, toolhop):
    upstream.script(calls("mine"))
    await trace_of(proxy, answer := await proxy.ask(tools=[client_tool("mine")]))
    _, case, _ = await toolhop("trace", id_of(answer), "--ask", "Hi")
    assert 'did not run: ["mine"]' in case


async def test_a_case_has_each_call_of_a_turn_that_waited_for_a_yes(
    start, upstream, toolhop, tmp_path
):
    proxy = await start(confirm=["echo"])
    script = calls("add", a=1, b=2), calls("echo", text="a"), calls("echo", text="b"), says("Done.")
    upstream.script(*script, *script)
    history = [user("Go")]
    for reply in "yes", "no", "Thanks":
        await trace_of(proxy, answer := await proxy.ask(history))
        history += [assistant(answer.text), user(reply)]

    file = tmp_path / "cases.yaml"
    file.write_text((await toolhop("trace", id_of(answer), "--ask", "Go"))[1])
    (case,) = read_cases(file)
    listed = [(call.tool, call.result) for call in case.calls]
    assert listed == [("add", "3"), ("echo", "a"), ("echo", None)]
    assert (await toolhop("eval", file))[0] == 0


async def test_a_retrys_case_has_the_earlier_results_that_its_reader_may_see(start, upstream):
    proxy = await start(keys=KEYS)
    for fields, is_shown in ({}, True), ({"user": "zoe"}, False):
        upstream.script(calls("add", a=1, b=2), fails(400, "No."), says("3"))
        headers = BOB | {"Idempotency-Key": str(is_shown)}
        for _ in range(2):
            await trace_of(proxy, answer := await proxy.ask(headers=headers, **fields), BOB)
        async with proxy.http.get(f"/activity/{id_of(answer)}/case?ask=Go", headers=BOB) as reply:
            case = await reply.text()
        assert 'tool: "add"' in case and ('result: "3"' in case) == is_shown


async def test_a_trace_names_a_results_files_and_its_case_holds_no_link(start, upstream, toolhop):
    proxy = await start(tools=[makers.__file__], traces="full", keys=KEYS)
    upstream.script(calls("make"), calls("chart"), says("Here."))
    trace = await trace_of(proxy, answer := await proxy.ask(headers=BOB), BOB)
    assert results(trace) == [
        '[File: "report.csv" (text/csv, 4 bytes)]',
        "Drawn.\n[Image: image/png]",
    ]
    assert '# It answered: "Here."\n' in (await toolhop("trace", id_of(answer), "--case"))[1]
