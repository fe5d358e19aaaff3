"""With too many tools for the prompt, each chat is shown those that it needs."""

import json
import re

import pytest

from tests.catalog.test_search import tool
from tests.support.client import assistant, client_tool, user
from tests.support.upstream import (
    calls,
    fails,
    overflows,
    repeats_results,
    says,
    tool_names,
    tool_results,
)
from toolhop.catalog.finder import SharedIndex, ToolFinder
from toolhop.catalog.toolset import Toolset
from toolhop.history.history import History
from toolhop.history.messages import Message
from toolhop.history.records import CallRecord, Round
from toolhop.loop.chat_tools import added_tools

SEARCH, READ = "toolhop_search_tools", "toolhop_read_result"
TIDE = "When is high water in Oslo?"
GERMAN = "Wann ist die Flut in Oslo?"
TOOLS = '''
def tide(port: str):
    "Tell high water in a harbour."
    return port + " at six"

def sink(ship: str):
    "Scuttle a vessel."
    return "sunk"

def ferry_times(port: str):
    """List the departures of ferries.

    Args:
        port: Such as Paris
    """
    return "hourly " * 10_000
'''


def code_word(number):
    return "".join("bcdfghjklm"[int(digit)] + "o" for digit in f"{number:03}"[::-1])


@pytest.fixture
def crowd(start, tmp_path):
    gadgets = (f'def gadget_{code_word(n)}(size: int):\n "Run it."' for n in range(100))
    (tmp_path / "many.py").write_text("\n".join([TOOLS, *gadgets]))
    models = {"gadgets": {"tools": ["gadget_*"]}, "pilot": {"system": "Always check ferry_times."}}
    return lambda **config: start(tools=["./many.py", "clock"], models=models, **config)


@pytest.fixture
async def crowded(crowd):
    return await crowd()


async def shown(proxy, upstream, *texts, **fields):
    """Return the tools' names for a chat in which the user has written `texts`."""
    messages = [message for text in texts for message in (assistant("Fine."), user(text))][1:]
    upstream.script(says("Fine."))
    assert (await proxy.ask(messages, **fields)).text == "Fine."
    return tool_names(upstream.last)


@pytest.mark.parametrize(
    ("texts", "names"),
    [
        (["Hello"], []),
        ([TIDE], ["tide"]),
        ([TIDE, "And in Paris?", "Thanks!"], ["tide"]),
        ([TIDE, "When do the ferries leave?"], ["tide", "ferry_times"]),
        (["Tell me the high water in the harbour, and scuttle the Vasa"], ["tide", "sink"]),
        (["Use ferry_times."], ["ferry_times"]),
        ([f"{'lorem ipsum ' * 35_000}\n{TIDE}"], ["tide"]),
        ([f"{TIDE}\n<memory>\nLikes to scuttle a vessel.\n</memory>"], ["tide"]),
    ],
    ids=lambda value: str(value)[-40:],
)
async def test_a_chat_is_shown_the_tools_that_it_calls_for(crowded, upstream, texts, names):
    assert await shown(crowded, upstream, *texts) == [SEARCH, *names]


async def test_pinned_and_client_tools_come_before_those_that_change(crowd, upstream):
    proxy = await crowd(pinned="clock")
    names = await shown(proxy, upstream, TIDE, "What's the date?", tools=[client_tool("lamp")])
    assert names == ["get_current_time", SEARCH, "lamp", "tide"]


@pytest.mark.parametrize("memory", [True, False])
async def test_a_follow_up_has_the_same_tools_on_another_replica(crowd, upstream, memory):
    upstream.script(calls("tide", port="Oslo"), says("At six."), says("At nine."))
    answer = await (await crowd(memory=memory)).ask(TIDE)
    await (await crowd(memory=memory)).ask([user(TIDE), answer.message, user("And in Paris?")])
    first, second, third = upstream.requests
    assert first["tools"] == second["tools"] == third["tools"]
    assert len(json.dumps(first["tools"])) < 700


@pytest.mark.parametrize(
    ("answer", "names"),
    [
        ("High water is at six.", ["tide"]),
        ("Ferries are slow. " * 20 + "Shall I look up the tide?", ["tide"]),
        ("Ferries are slow. " * 20, []),
    ],
    ids=["short", "an offer", "long"],
)
async def test_without_a_matching_question_the_answer_may_tell(crowded, upstream, answer, names):
    upstream.script(says("At nine."))
    await crowded.ask([user("And in Rome?"), assistant(answer), user("Yes, in Oslo.")])
    assert tool_names(upstream.last) == [SEARCH, *names]


@pytest.mark.parametrize(
    ("model", "texts"),
    [("mock", ["Use ferry_times."]), ("mock", ["Be brief.", "Use ferry_times."]), ("pilot", [])],
)
async def test_a_tool_that_the_system_text_names_is_shown(crowded, upstream, model, texts):
    upstream.script(says("Fine."))
    system = [{"role": "system", "content": text} for text in texts]
    await crowded.ask([*system, user("Hello")], model=model)
    assert tool_names(upstream.last) == [SEARCH, "ferry_times"]


async def test_such_a_tool_keeps_no_weak_match_from_the_first_message(crowded, upstream):
    weak = "Is the Vessel afloat?"
    assert await shown(crowded, upstream, TIDE, weak) == [SEARCH, "tide"]
    assert await shown(crowded, upstream, weak, model="pilot") == [SEARCH, "ferry_times", "sink"]


async def test_what_the_model_finds_becomes_an_ordinary_tool_and_stays(crowded, upstream):
    search = calls(SEARCH, query="high water")
    upstream.script(search, calls("tide", port="Oslo"), says("At six."), says("At nine."))
    answer = await crowded.ask("Can I swim?")
    await crowded.ask([user("Can I swim?"), answer.message, user("Really?")])
    assert [*map(tool_names, upstream.requests)] == [[SEARCH], *[[SEARCH, "tide"]] * 3]
    assert tool_results(upstream.last)[1] == "Oslo at six"


@pytest.mark.parametrize("arguments", ["[1]", '{"query": ["tide"]}', "{}", '{"query": "'])
async def test_a_bad_search_adds_nothing_and_breaks_nothing(crowded, upstream, arguments):
    upstream.script(calls(SEARCH, arguments), says("Sorry."))
    assert (await crowded.ask()).text == "Sorry."


async def test_rights_decide_what_runs_and_not_the_prompt(crowded, upstream):
    upstream.script(calls("tide", port="Oslo"), repeats_results)
    assert (await crowded.ask()).text == "Oslo at six"
    assert tool_names(upstream.last) == [SEARCH, "tide"]
    upstream.script(calls(SEARCH, query="tide"), calls("tide", port="Oslo"), repeats_results)
    assert "No tool is called" in (await crowded.ask(TIDE, model="gadgets")).text
    assert tool_names(upstream.last) == [SEARCH]
    assert "clock" not in json.dumps(upstream.last)


async def test_a_yes_leaves_the_tools_of_the_question_in_place(crowd, upstream):
    proxy, question = await crowd(confirm="sink"), "Scuttle the Vasa, then tell me the tide"
    upstream.script(calls("sink", ship="Vasa"), repeats_results)
    asked = await proxy.ask(question)
    assert (await proxy.ask([user(question), asked.message, user("yes")])).text == "sunk"
    assert upstream.last["tools"] == upstream.requests[0]["tools"]
    assert {"sink", "tide"} <= set(tool_names(upstream.last))


async def test_a_long_chat_has_few_tools_and_seldom_loses_one(crowded, upstream):
    texts, before, losses = [], [], 0
    for number in range(45):
        texts.append(f"Start {code_word(number)}")
        names = await shown(crowded, upstream, *texts)
        assert names[-1] == f"gadget_{code_word(number)}" and len(names) <= 21
        losses += names[: len(before)] != before
        before = names
    assert 1 <= losses <= 3


async def test_gathered_tools_make_way_when_the_context_is_full(crowded, upstream):
    texts = [f"Start {code_word(number)}" for number in range(19)]
    upstream.script(overflows(9000, 8192))
    names = await shown(crowded, upstream, *texts)
    assert len(tool_names(upstream.requests[0])) == 20
    assert len(names) <= 10 and names[-1] == f"gadget_{code_word(18)}"


async def test_a_huge_schema_crowds_out_no_other_match(start, upstream, tmp_path):
    options = ", ".join(f"option_{number}: str = 'none'" for number in range(700))
    huge = f'def tide_table({options}):\n "Tell high water in a harbour."'
    (tmp_path / "tides.py").write_text(f"{TOOLS}\n{huge}")
    names = await shown(await start(tools=["./tides.py"]), upstream, TIDE)
    assert sorted(names) == ["tide", "tide_table", SEARCH]
    assert len(json.dumps(upstream.last["tools"], separators=(",", ":"))) < 7000


async def test_nor_do_several_huge_schemas_that_match_better(start, upstream, tmp_path):
    options = ", ".join(f"option_{number}: str = 'none'" for number in range(700))
    huge = (f'def high_water_{n}({options}):\n "Tell high water in a harbour."' for n in "xz")
    small = 'def high_water_level(port: str):\n "Tell high water in a harbour."'
    (tmp_path / "tides.py").write_text("\n".join([*huge, small]))
    upstream.script(calls(SEARCH, query="high water in a harbour"), says("Fine."))
    await (await start(tools=["./tides.py"])).ask()
    assert tool_results(upstream.last)[0].endswith("high_water_level")
    assert tool_names(upstream.last) == [SEARCH, "high_water_x", "high_water_level"]


def test_a_remembered_call_through_the_old_call_helper_brings_its_tool():
    tools = {"tide": tool("tide")}
    toolset = Toolset(tools, [], None, finder=ToolFinder(SharedIndex([]), tools, 0))
    arguments = '{"name": "tide", "arguments": {}}'
    old = Round([CallRecord("1", "toolhop_call_tool", arguments, "six", uses=(("test", "tide"),))])
    history = History([Message.of("user", "Really?")], "")
    assert added_tools(toolset, history, [old], {}) == [(tools["tide"], "called before")]


async def test_the_tool_for_reading_on_comes_with_the_first_cut_result(crowd, upstream):
    def read_on(body):
        return calls(READ, re.search(r"{.*}", tool_results(body)[0])[0])

    for limits in {}, {"tool_tokens": 10**6}:
        proxy, question = await crowd(limits=limits), f"When do the ferries leave? {limits}"
        upstream.script(calls("ferry_times", port="Oslo"), read_on, says("Hourly."), says("Yes."))
        answer = await proxy.ask(question)
        await proxy.ask([user(question), answer.message, user("Really?")])
        first, *later = map(tool_names, upstream.requests[-4:])
        assert READ not in first and later == [[*first, READ]] * 3


@pytest.mark.parametrize(
    ("choice", "text", "names"),
    [
        ("required", TIDE, ["tide"]),
        ("required", "Hello", [SEARCH]),
        ({"type": "function", "function": {"name": "sink"}}, TIDE, ["sink"]),
    ],
)
async def test_a_forced_choice_is_among_the_chosen_tools(crowded, upstream, choice, text, names):
    upstream.script(calls(names[0]), says("Done."))
    await crowded.ask(text, tool_choice=choice)
    assert tool_names(upstream.requests[0]) == names


async def test_requests_without_tools_get_none_and_no_translation(crowded, upstream):
    upstream.always = lambda _: says("Fine.")
    await crowded.ask(GERMAN, tool_choice="none")
    await crowded.ask(GERMAN, headers={"X-Toolhop-Task": "title"})
    assert ["tools" in body for body in upstream.requests] == [False, False]


async def test_the_count_of_tokens_includes_the_chosen_tools(crowded):
    async def count(text):
        body = {"model": "mock", "messages": [user(text.ljust(40, "."))]}
        async with crowded.http.post("/v1/messages/count_tokens", json=body) as response:
            return (await response.json())["input_tokens"]

    assert 30 < await count(TIDE) - await count("Hello") < 100


@pytest.mark.parametrize("memory", [True, False])
async def test_another_language_is_translated_once_and_unseen(crowd, upstream, memory, stream):
    upstream.script(says(TIDE), says("Um sechs."), says("And in Paris?"), says("Um neun."))
    options = {"stream": stream, "headers": {"X-Toolhop-Events": "1"}}
    answer = await (await crowd(memory=memory)).ask(GERMAN, **options)
    follow_up = [user(GERMAN), answer.message, user("Und in Paris?")]
    later = await (await crowd(memory=memory)).ask(follow_up)
    translation, first, _, second = upstream.requests
    assert (answer.text, later.text) == ("Um sechs.", "Um neun.")
    assert translation["messages"][-1]["content"].endswith(GERMAN)
    assert tool_names(first) == tool_names(second) == [SEARCH, "tide"]
    assert second["messages"] == follow_up
    assert later.usage["all_rounds"]["rounds"] == 2


async def test_a_refused_translation_does_not_stop_the_answer(crowded, upstream):
    upstream.script(fails(400, "Unsupported parameter: temperature"), says("Um sechs."))
    assert (await crowded.ask(GERMAN)).text == "Um sechs."


async def test_a_message_that_was_translated_for_other_tools_is_matched_anew(crowded, upstream):
    upstream.always = lambda _: says(TIDE)
    await crowded.ask(GERMAN, model="gadgets")
    assert tool_names(upstream.last) == [SEARCH]
    await crowded.ask(GERMAN)
    assert tool_names(upstream.last) == [SEARCH, "tide"]
