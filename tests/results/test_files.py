"""A tool's files reach the user, and their links never reach the model."""

import base64
import json

import msgspec
import pytest

from tests.results.conftest import MAKERS
from tests.results.links import fetch, link_from, links_in
from tests.results.makers import PNG
from tests.support.client import user
from tests.support.dialects import Chat, Messages, Responses
from tests.support.upstream import calls, fails, says, tool_results
from toolhop.history.records import CallRecord
from toolhop.history.turn_store import Answer
from toolhop.store.files import StoredFile

CHART = {
    "index": 0,
    "type": "image_url",
    "image_url": {"url": f"data:image/png;base64,{base64.b64encode(PNG).decode()}"},
}
TOLD = '[Sent to the user as an attachment: "report.csv" (text/csv, 4 bytes)]'


def images_in(answer):
    said = (c.get("delta") or c.get("message") or {} for k in answer.chunks for c in k["choices"])
    return [image for each in said for image in each.get("images", ())]


async def test_the_user_gets_a_link_and_the_model_a_description(proxy, upstream, stream):
    for dialect in Chat, Responses, Messages:
        upstream.script(calls("make"), says("Here."), says("Welcome."))
        client = dialect(proxy, stream)
        answer = await client.ask(f"Report for {dialect.__name__}")
        [url] = links_in(answer.text)
        assert answer.text == f"Here.\n\n[report.csv]({url})"
        status, headers, data = await fetch(url)
        assert (status, headers["Content-Type"], data) == (200, "text/csv", b"a,b\n")
        await client.ask(f"Thanks for {url}")
        assert tool_results(upstream.last) == [TOLD]
        assert upstream.last["messages"][-2]["content"] == "Here."
        assert "toolhop-" not in json.dumps(upstream.last)


async def test_a_link_that_a_ui_quotes_in_its_system_text_is_made_useless(proxy, upstream):
    url = await link_from(proxy, upstream)
    upstream.script(says("Hi."))
    await proxy.ask([{"role": "system", "content": f"Earlier: {url}"}, user("Hello")])
    assert upstream.last["messages"][0]["content"] == f"Earlier: {proxy.url}/files/…/report.csv"


async def test_a_picture_is_shown_once_in_each_kind_of_client(proxy, upstream, stream):
    async def ask(dialect, padding=0, **fields):
        upstream.script(calls("chart", padding=padding), says("See."))
        answer = await dialect(proxy, stream).ask(str(len(upstream.requests)), **fields)
        assert (await fetch(*links_in(answer.text)))[2] == PNG + bytes(padding)
        return answer

    answer = await ask(Chat)
    assert (images_in(answer), "![" in answer.text) == ([CHART], False)
    answer = await ask(Chat, padding=5 << 20)
    assert (images_in(answer), "![chart.png](" in answer.text) == ([], True)
    for dialect in Responses, Messages:  # These are served from the cache.
        assert "![chart.png](" in (await ask(dialect)).text
    answer = await ask(Chat, headers={"X-Toolhop-Events": "1"})
    events = [c["toolhop"] for c in answer.chunks if "toolhop" in c]
    [url] = links_in(answer.text)
    event = {"type": "file", "name": "chart.png", "media_type": "image/png", "size": len(PNG)}
    assert (events if stream else events[0])[-1] == event | {"url": url}
    assert (images_in(answer), "![" in answer.text) == ([], False)


async def test_a_replayed_retry_gets_the_same_link_and_picture(proxy, upstream):
    upstream.script(calls("chart"), says("See."))
    first, again = [await proxy.ask(stream=True, headers={"Idempotency-Key": "k"}) for _ in "12"]
    assert (again.text, images_in(again), len(upstream.requests)) == (first.text, [CHART], 2)


async def test_under_a_response_format_the_link_is_a_citation(proxy, upstream):
    upstream.script(calls("make"))
    upstream.always = says('{"ok": true}')
    answer = await proxy.ask(stream=True, response_format={"type": "json_object"})
    [note] = answer.annotations
    assert answer.text == '{"ok": true}'
    assert (await fetch(note["url_citation"]["url"]))[2] == b"a,b\n"
    await proxy.ask([user("Hello"), answer.message | {"annotations": [note]}, user("And?")])
    assert "toolhop-" not in json.dumps(upstream.last)


async def test_files_and_pictures_pass_through_sandbox_code(proxy, upstream):
    upstream.script(calls("python", code="make()\nchart()\nmake()\n7"), says("Here."))
    answer = await proxy.ask(stream=True)
    assert [(await fetch(url))[2] for url in links_in(answer.text)] == [b"a,b\n", PNG]
    assert images_in(answer) == [CHART]


async def test_a_file_may_be_given_in_several_ways(proxy, upstream):
    upstream.script(calls("several"), says(""))
    urls = links_in((await proxy.ask()).text)
    files = {url.rpartition("/")[2]: (await fetch(url))[2] for url in urls}
    assert files == {"text.txt": "é".encode(), "file.png": PNG, "empty.csv": b""}
    assert "its data is a int" in tool_results(upstream.last)[0]


async def test_an_open_file_is_read_from_its_start_and_a_path_is_never_sent_as_text(
    proxy, upstream
):
    upstream.script(calls("written"), says(""))
    urls = links_in((await proxy.ask()).text)
    files = {url.rpartition("/")[2]: (await fetch(url))[2] for url in urls}
    assert files == {"file": b"BMW,3", "file.txt": b"Notes"}
    assert "it is a str, and not a toolhop.File or a Path" in tool_results(upstream.last)[0]


async def test_only_its_bytes_make_a_file_a_picture(proxy, upstream):
    for name, kind, told in [
        ("a.csv", "image/png", '"a.csv" (text/csv'),
        ("a.png", "", '"a.png" (application/octet-stream'),
        ("v1.2 notes", "application/pdf", '"v1.2 notes.pdf" (application/pdf'),
    ]:
        await link_from(proxy, upstream, name=name, kind=kind)
        assert told in tool_results(upstream.last)[0]


async def test_a_name_without_an_extension_gets_that_of_its_type(proxy, upstream):
    for name, kind, saved_as in [
        ("sales 2026.01", "application/pdf", "sales 2026.01.pdf"),
        ("note", "audio/wav", "note.wav"),
        ("logs.7z", "application/x-7z-compressed", "logs.7z"),
    ]:
        await link_from(proxy, upstream, name=name, kind=kind)
        assert f'"{saved_as}"' in tool_results(upstream.last)[0]


async def test_an_answer_with_a_link_is_continued_and_not_repeated(proxy, upstream, stream):
    rest = says(" the file." if stream else "Here is the file.")  # As llama-server sends it.
    upstream.script(calls("make"), says("Here is"), rest)
    await (client := Chat(proxy, stream)).ask("Report")
    assert (await client.ask()).text == " the file."
    assert upstream.last["messages"][-1]["content"] == "Here is"


async def test_a_file_comes_with_a_request_for_confirmation_and_not_again(proxy, upstream):
    upstream.script(calls("make"), calls("send"), says("Done."))
    client = Chat(proxy)
    assert len(links_in((await client.ask("Send it")).text)) == 1
    assert (await client.ask("yes")).text == "Done."
    assert tool_results(upstream.last) == [TOLD, "Sent."]


async def test_the_file_of_an_answer_that_broke_off_comes_with_the_next(proxy, upstream):
    upstream.script(calls("make"), fails(400, "No."), says("Yes."))
    chat = {"X-Toolhop-Chat": "c"}
    assert (await proxy.ask("Report", headers=chat)).error
    answer = await proxy.ask([user("Report"), user("Did it work?")], headers=chat)
    assert (await fetch(*links_in(answer.text)))[2] == b"a,b\n"


@pytest.mark.parametrize(
    ("result", "shown"),
    [
        ("File('a,b', 'report.csv')", ""),
        ("ToolResult('Drawn.', images=(Image('image/png', b'x'),))", '"Drawn."'),
    ],
)
async def test_asking_about_a_repeat_shows_no_note_for_the_model(
    start, upstream, tmp_path, result, shown
):
    tool = f'from toolhop import File, Image, ToolResult\ndef make():\n "Make."\n return {result}\n'
    (tmp_path / "own.py").write_text(tool)
    proxy, chat = await start(tools=["./own.py"]), {"X-Toolhop-Chat": "c"}
    upstream.script(calls("make"), fails(400, "No."), calls("make"))
    await proxy.ask("Report", headers=chat)
    text = (await proxy.ask([user("Report"), user("Did it work?")], headers=chat)).text
    reason = text[text.index("I already made") : text.index("May I make this call again?")]
    assert reason.partition("stopped.")[2].strip() == (
        shown and f"Its result was:\n\n```\n{shown}\n```"
    )
    assert len(links_in(text)) == 1


async def test_only_what_after_call_lets_through_is_stored(start, upstream, tmp_path):
    (tmp_path / "policy.py").write_text(
        "import toolhop\n"
        "def after_call(call, result, ctx):\n"
        "    files = [toolhop.File(f.data.replace(b'salary', b'-')) for f in result.files]\n"
        "    return toolhop.ToolResult('Checked.', files=files)\n"
    )
    proxy = await start(tools=[MAKERS], hooks=[str(tmp_path / "policy.py")])
    assert (await fetch(await link_from(proxy, upstream, text="a salary")))[2] == b"a -"
    upstream.script(calls("chart"), says("See."))
    assert (await proxy.ask()).text == "See."
    assert not any(b"a salary" in file.read_bytes() for file in tmp_path.glob("toolhop.db.files*"))


async def test_a_secret_in_a_file_or_its_name_is_masked(start, upstream):
    secret = "tok-5be1a90c77d2"
    proxy = await start(tools=[MAKERS], settings={"makers": {"token": secret}})
    url = await link_from(proxy, upstream, text=f"key={secret}", name=f"{secret}.txt")
    assert (secret in url, (await fetch(url))[2]) == (False, b"key=[secret]")
    url = await link_from(proxy, upstream, text=f"key={secret}", encoding="utf-16")
    assert (await fetch(url))[2] == "key=[secret]".encode("utf-16")


@pytest.mark.parametrize(
    ("config", "times", "told"),
    [
        ({}, 9 << 20, "had to be dropped"),
        ({"files": {"max_mb": 1}}, 1 << 20, "could not be stored"),
    ],
)
async def test_the_model_is_told_of_a_file_that_is_too_large(start, upstream, config, times, told):
    upstream.script(calls("make", times=times), says("Sorry."))
    assert (await (await start(tools=[MAKERS], **config)).ask()).text == "Sorry."
    assert told in tool_results(upstream.last)[0]


async def test_a_huge_file_costs_the_result_nothing_else(proxy, upstream, tmp_path):
    with (huge := tmp_path / "huge.bin").open("wb") as file:
        file.truncate(1 << 30)
    assert (await link_from(proxy, upstream, "export", path=str(huge))).endswith("/small.txt")
    assert tool_results(upstream.last)[0].startswith("Exported.\n[A file had to be dropped")


async def test_pictures_count_as_files_and_the_model_is_told_of_those_left_out(proxy, upstream):
    upstream.script(calls("album"), says("See."))
    assert len(links_in((await proxy.ask()).text)) == 20
    assert "3 files had to be dropped" in tool_results(upstream.last)[0]


def test_stored_records_with_files_still_open():
    file = '{"token":"toolhop-0a","name":"a.png","media_type":"image/png","size":4}'
    stored = f'{{"id":"1","name":"chart","arguments":"{{}}","files":[{file}],"file_notes":"[A]"}}'
    call = msgspec.json.decode(stored, type=CallRecord)
    assert (call.files, call.text) == ((StoredFile("toolhop-0a", "a.png", "image/png", 4),), "[A]")
    link = {"name": "a.png", "media_type": "image/png", "size": 4, "url": "http://t/files/a"}
    done = {"finish": "stop", "usage": {}, "total": {}, "rounds": 2}
    done |= {"files": [link], "pictures": ["toolhop-0a"]}
    answer = msgspec.convert({"model": "m", "text": "", "calls": [], "done": done}, Answer)
    assert (answer.done.files[0].url, answer.done.pictures) == (link["url"], ("toolhop-0a",))
