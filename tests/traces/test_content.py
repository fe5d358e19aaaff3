"""What a trace holds, how it is found, and its bounds."""

import asyncio
import json
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.client import assistant, client_tool, eventually, user
from tests.support.dialects import Chat, Messages, Responses
from tests.support.upstream import call, calls, calls_all, fails, says
from tests.support.valkey import valkey_server
from tests.team.people import ANN, BOB, get, listed, noticed_hang_up, status
from tests.traces.reading import KEYS, id_of, results, steps, trace_of
from toolhop.telemetry.traces import prompts
from toolhop.telemetry.traces.activity import DAYS
from toolhop.telemetry.traces.ids import new_request_id, read_id
from toolhop.telemetry.traces.trace import Prompt


async def test_a_trace_has_the_tools_rounds_results_and_errors_but_no_words(
    start, upstream, stream
):
    proxy = await start(keys=KEYS)
    both = calls_all(call("add", a=1, b=2), call("fail", message="Disk full", on_purpose=True))
    upstream.script(both, calls("add", '{"a": 1, "b": "many"}'), says("Private answer"))
    theirs = [client_tool("open_file")]
    answer = await proxy.ask("Private question", headers=BOB, stream=stream, tools=theirs)

    trace = await trace_of(proxy, answer, BOB)
    first, second, _ = steps(trace, "round")
    assert first["tools"]["the client's own"] == ["open_file"]
    assert "add" in first["tools"]["all tools fit"] and "tools" not in second
    assert (first["calls"], first["prompt_tokens"]) == (["add", "fail"], 100)
    done = {call["outcome"]: call for call in steps(trace, "tool")}
    assert (done["ok"]["arguments"], done["ok"]["result"]) == ('{"a":1,"b":2}', "3")
    assert "Disk full" in done["error"]["result"]
    assert "many" in done["invalid"]["arguments"] and "integer" in done["invalid"]["result"]
    assert trace["outcome"] == "error"
    assert "Private" not in json.dumps(trace)


async def test_among_many_tools_each_offered_one_has_its_reason(start, upstream):
    proxy = await start(limits={"tool_tokens": 200}, pinned=["now"])
    upstream.script(says("Three."))
    (only,) = steps(await trace_of(proxy, await proxy.ask("Add two numbers")), "round")
    offered = [name for names in only["tools"].values() for name in names]
    assert sorted(offered) == sorted(tool["function"]["name"] for tool in upstream.last["tools"])
    assert only["tools"]["in every prompt"] == ["now"]
    assert "add" in only["tools"]["matches the question"]
    assert only["tools_left_out"] > 0


@pytest.mark.parametrize("dialect", [Chat, Responses, Messages])
async def test_a_replys_id_finds_its_trace(proxy, upstream, dialect):
    upstream.always = says("Hi.")
    answers = [await dialect(proxy).ask("Hello") for _ in range(3)]
    reply_id = json.loads(answers[1].raw)["id"]
    assert (await trace_of(proxy, reply_id))["id"] == id_of(answers[1])
    assert [r["id"] for r in await listed(proxy, f"/activity?search={reply_id}")] == [
        id_of(answers[1])
    ]


@given(st.floats(-60, DAYS * 86400))
def test_an_id_tells_when_its_request_began(age):
    request_id = new_request_id(at := time.time() - age)
    found, since, before = read_id(f"chatcmpl-{request_id}0123abcd")
    assert found == request_id and since <= at < before < since + 0.01


@pytest.mark.parametrize("wrong", ["nonsense", "0" * 16, "0" * 12, "%FF", "f" * 4000])
async def test_an_unknown_id_is_a_404(proxy, wrong):
    assert await status(proxy, f"/activity/{wrong}") == 404


async def test_requests_are_found_by_person_tool_and_outcome(start, upstream):
    proxy = await start(confirm=["echo"])
    upstream.script(
        calls("add", a=1, b=2), says("3"), calls("fail", message="no", on_purpose=True), says("No.")
    )
    upstream.script(calls("echo", text="hi"), fails(400, "Too long."))
    for person in "ann", "bob", "cat", "dan":
        await proxy.ask(user=person)
    for query, people in {
        "user=ann": ["ann"],
        "tool=fail": ["bob"],
        "tool=*a*": ["bob", "ann"],
        "tool=echo": ["cat"],
        "outcome=ok": ["ann"],
        "outcome=error": ["bob"],
        "outcome=unconfirmed": ["cat"],
        "outcome=failed": ["dan"],
        "tool=add&outcome=error": [],
        "search=AD": ["ann"],
    }.items():
        found = (await get(proxy, f"/activity?{query}"))["requests"]
        assert [request["user"] for request in found] == people, query
    assert await status(proxy, "/activity?outcome=fine") == 400


async def test_a_side_effect_that_outlasts_its_client_is_in_the_trace(start, upstream, tmp_path):
    (tmp_path / "slow.py").write_text(
        "import asyncio, pathlib\n"
        "async def pay(folder: str) -> str:\n"
        "    'Pay.'\n"
        "    pathlib.Path(folder, 'began').touch()\n"
        "    while not pathlib.Path(folder, 'go').exists():\n"
        "        await asyncio.sleep(0.01)\n"
        "    return 'Paid.'\n"
    )
    proxy = await start(keys=KEYS, tools=["./slow.py"])
    upstream.script(calls("pay", folder=str(tmp_path)))
    asking = asyncio.create_task(proxy.ask(headers=BOB))
    await eventually((tmp_path / "began").exists)
    asking.cancel()
    await noticed_hang_up(proxy, ANN)
    (tmp_path / "go").touch()
    (request,) = await listed(proxy, "/activity", BOB)
    trace = await trace_of(proxy, request["id"], BOB)
    assert (trace["outcome"], results(trace)) == ("stopped", ["Paid."])


@pytest.mark.parametrize("config", [{"traces": "off"}, {"traces": False}, {"memory": False}])
async def test_with_traces_or_memory_off_only_names_times_and_tokens_are_kept(
    start, upstream, config
):
    proxy = await start(keys=KEYS, **config)
    upstream.script(calls("echo", text="Private"), says("Done."))
    trace = await trace_of(proxy, await proxy.ask(headers=BOB), BOB)
    assert "Private" not in json.dumps(trace)
    assert steps(trace, "tool")[0]["note"].startswith("Not traced")
    assert trace["prompt_tokens"] == 200


async def test_secrets_are_masked_before_they_are_stored(start, upstream, tmp_path):
    proxy = await start(keys=KEYS, traces="full")
    text = "ann-secret https://u:hunter2@db.example/?api_key=hunter3 password=hunter4"
    upstream.script(calls("echo", text=text), says(text))
    trace = await trace_of(proxy, await proxy.ask(text, headers=BOB), BOB)
    assert "db.example" in trace["answer"] and "db.example" in results(trace)[0]
    assert "hunter" not in json.dumps(trace) and "ann-secret" not in json.dumps(trace)


async def test_a_trace_is_bounded_however_much_its_calls_return(start, upstream):
    proxy = await start(keys=KEYS)
    many = [call("echo", text=f"{number:02} " * 100, times=40) for number in range(16)]
    upstream.script(calls_all(*many), says("Done."))
    trace = await trace_of(proxy, await proxy.ask(headers=BOB), BOB)
    assert [step["result_length"] for step in steps(trace, "tool")] == [12_000] * 16
    assert [len(result) for result in results(trace)] == [8001] * 8 + [301] * 8


async def test_a_full_trace_has_each_prompt_as_it_was_sent(start, upstream, stream):
    proxy = await start(keys=KEYS, traces="full")
    upstream.script(calls("add", a=1, b=2), says("Three."), says("Yes."))
    history = [{"role": "system", "content": "Be brief."}, user("1 + 2?")]
    fields = {"headers": BOB, "stream": stream, "temperature": 0.5}
    first = await trace_of(proxy, await proxy.ask(history, **fields), BOB)
    asked, answered = steps(first, "round")
    assert asked["prompt"]["messages"] == upstream.requests[0]["messages"]
    assert asked["prompt"]["fields"]["tools"] == upstream.requests[0]["tools"]
    assert asked["prompt"]["fields"]["temperature"] == 0.5
    assert asked["reply"]["tool_calls"][0]["function"]["name"] == "add"
    assert answered["prompt"]["messages"] == [[0, 2], *upstream.requests[1]["messages"][2:]]
    assert first["answer"] == "Three."

    history += [assistant("Three."), user("Sure?")]
    (follow_up,) = steps(await trace_of(proxy, await proxy.ask(history, **fields), BOB), "round")
    assert follow_up["prompt"]["messages"] == upstream.last["messages"]


async def test_a_full_trace_leaves_out_pictures_and_cuts_long_texts(start, upstream):
    proxy = await start(keys=KEYS, traces="full")
    upstream.script(says("A cat."))
    picture = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 500_000}}
    question = user([picture, {"type": "text", "text": "word " * 100_000}])
    trace = await trace_of(proxy, await proxy.ask([question], headers=BOB), BOB)
    assert 32_000 < len(json.dumps(trace)) < 40_000


@given(st.lists(st.lists(st.sampled_from("abcd").map(user), max_size=8), min_size=1, max_size=4))
def test_prompts_that_refer_to_earlier_ones_can_be_made_whole(sent):
    hashes, before = [], []
    for messages in sent:
        items, hashes = prompts._new_messages(messages, hashes, prompts.MAX_PROMPT)
        before = prompts.whole_messages(Prompt(items), before)
        assert before == messages


@pytest.mark.parametrize("kind", ["sqlite", "valkey"])
async def test_another_replica_shows_the_trace(start, upstream, stack, kind):
    store = "toolhop.db" if kind == "sqlite" else stack.enter_context(valkey_server()).url
    one, other = [await start(keys=KEYS, store=store, traces="full") for _ in range(2)]
    upstream.script(calls("add", a=1, b=2), says("Three."))
    answer = await one.ask(headers=BOB)
    trace = await trace_of(other, json.loads(answer.raw)["id"], BOB)
    assert (results(trace), trace["answer"]) == (["3"], "Three.")


@pytest.mark.parametrize("first_call", [[], [calls("add", a=1, b=2)]], ids=["plain", "called"])
async def test_a_replays_trace_names_the_request_that_did_the_work(
    proxy, upstream, toolhop, first_call
):
    upstream.script(*first_call, says("3"))
    first, again = [await proxy.ask(headers={"X-Stainless-Retry-Count": count}) for count in "01"]
    assert "continues" not in await trace_of(proxy, first)
    assert (await trace_of(proxy, again))["continues"] == id_of(first)
    reply_id = again.chunks[0]["id"]
    assert f"continues  request {id_of(first)}" in (await toolhop("trace", reply_id))[1]
    assert id_of(first) in (await toolhop("trace", reply_id, "--case"))[2]


async def test_each_resumed_request_names_the_one_before_it(proxy, upstream):
    upstream.script(calls("add", a=1, b=2), fails(400, "No."), fails(400, "No."), says("3"))
    answers = [await proxy.ask(headers={"Idempotency-Key": "one"}) for _ in range(3)]
    named = [(await trace_of(proxy, answer)).get("continues") for answer in answers]
    assert named == [None, *map(id_of, answers[:2])]


async def test_a_search_finds_a_person_whose_id_looks_like_a_requests(proxy, upstream):
    upstream.script(says("Hi."))
    person = "65f1c2d4e8a9b0c1d2e3f4a5"  # As LibreChat's are.
    await trace_of(proxy, answer := await proxy.ask(headers={"X-User-Id": person}))
    (found,) = (await get(proxy, f"/activity?search={person}"))["requests"]
    assert found["id"] == id_of(answer)
