"""A tool's sources become citations, whether or not the model names them."""

import json
from pathlib import Path

from tests.results.conftest import MAKERS
from tests.results.links import links_in
from tests.support.dialects import Chat, Messages, Responses
from tests.support.upstream import call, calls, calls_all, says


def cited(answer):
    return [(note["url"], note["title"]) for note in answer.annotations]


async def test_sources_are_cited_in_each_dialect_and_for_their_own_turn_only(
    proxy, upstream, stream
):
    for dialect in Chat, Responses, Messages:
        upstream.script(calls("look"), says("It is so."), says("Welcome."))
        answer = await (client := dialect(proxy, stream)).ask(dialect.__name__)
        assert answer.text == "It is so."
        assert cited(answer) == [("https://a.example/one", "One"), ("https://b.example/two", "Two")]
        assert cited(await client.ask("Thanks")) == []


async def test_an_answer_that_names_a_source_has_chosen_among_that_calls_sources(proxy, upstream):
    upstream.script(calls("look"), calls("look", unsafe=True), says("See https://b.example/two."))
    assert cited(await Chat(proxy).ask("Look")) == [("https://b.example/two", "Two")]


async def test_a_source_is_a_web_address_with_a_title_of_one_line(proxy, upstream):
    script = call("cite", url="javascript:alert(1)", alias="https://a.example")
    page = call("cite", url="https://b.example/Q3 plan\x1b", title="A\nB" + "c" * 999)
    upstream.script(calls_all(script, page), says("See https://a.example"))
    assert cited(await Chat(proxy).ask("Look")) == [
        ("https://b.example/Q3%20plan%1B", f"A B{'c' * 197}…")
    ]
    async with proxy.http.post("/tools/look", json={"unsafe": True}) as response:
        assert await response.json() == "Found."


async def test_an_open_webui_tools_citation_event_is_a_source(start, upstream):
    proxy = await start(tools=[str(Path(__file__).with_name("webui_tools.py"))])
    upstream.script(calls("look_up"), says("It is so."))
    assert cited(await Chat(proxy).ask("Look")) == [("https://wiki.example/handbook", "Handbook")]


async def test_sources_wait_for_the_answer_that_follows_the_clients_own_calls(proxy, upstream):
    for dialect in Chat, Responses, Messages:
        upstream.script(calls_all(call("look"), call("make")), calls("mine"), says("It is so."))
        client = dialect(proxy, True)
        tools = [client.tool("mine")]
        first = await client.ask(dialect.__name__, tools=tools)
        assert (cited(first), len(links_in(first.text))) == ([], 1)
        answer = await client.ask(*client.results(first, "ok"), tools=tools)
        assert (answer.text, len(cited(answer))) == ("It is so.", 2)
        assert "toolhop-" not in json.dumps(upstream.last)


async def test_an_answer_with_no_words_still_has_its_sources(proxy, upstream):
    for dialect in Chat, Responses, Messages:
        upstream.script(calls_all(call("look"), call("make")), says(""))
        upstream.always = says("")
        assert len(cited(await dialect(proxy, True).ask(dialect.__name__))) == 2


async def test_an_answer_with_neither_words_nor_files_still_has_its_sources(
    proxy, upstream, stream
):
    upstream.always = says("")
    for dialect in Chat, Responses, Messages:
        upstream.script(calls("look"))
        assert len(cited(await dialect(proxy, stream).ask(dialect.__name__))) == 2


async def test_a_message_that_ends_in_thinking_still_has_its_sources(start, upstream):
    proxy = await start(tools=[MAKERS], preamble="show", activity="reasoning")
    upstream.always = says("")
    upstream.script(calls_all(call("look"), text=["Let me look."]))
    thinking = {"type": "enabled", "budget_tokens": 1024}
    assert len(cited(await Messages(proxy, True).ask("Look", thinking=thinking))) == 2
