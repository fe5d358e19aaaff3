"""With `login: user`, a call ends the turn with a link, and the code carries the turn on."""

import json
import re
import time

import pytest

from tests.accounts.people import KEY, Person, code_from, fetch, link_in, team, to_callback
from tests.support.client import user
from tests.support.dialects import Chained, Chat, Messages, Responses
from tests.support.upstream import call, calls, calls_all, repeats_results, roles, says, tool_names
from toolhop.history.sign_in_text import WRONG_CODE
from toolhop.loop.translation import END_CHARACTERS
from toolhop.sign_in_codes import new_code
from toolhop.sources.mcp.accounts import links

SAVE = calls("notes_save_note", text="milk")


@pytest.mark.parametrize(
    ("dialect", "stream"), [(Chat, True), (Responses, False), (Chained, True), (Messages, True)]
)
async def test_the_code_runs_the_waiting_call_and_the_model_sees_no_sign_in(
    ann, proxy, upstream, notes, dialect, stream
):
    chat = dialect(proxy, stream)
    upstream.script(SAVE)
    link = link_in((await chat.ask(user("Note milk"), headers=ann.headers)).text)
    code = await code_from(link, "ann@notes")
    assert not notes.notes

    upstream.script(repeats_results, says("Bye"))
    assert (await chat.ask(user(code), headers=ann.headers)).text == "Saved."
    await chat.ask(user("Thanks"), headers=ann.headers)
    assert notes.notes == {"ann@notes": ["milk"]}
    assert roles(upstream.last) == ["user", "assistant", "tool", "assistant", "user"]
    assert not re.search(f"{code}|sign-in", json.dumps(upstream.requests))


async def test_a_newcomer_gets_a_stand_in_and_then_the_model_chooses_afresh(ann, upstream, notes):
    link = link_in(await ann.says("Note milk", calls("notes_open")))
    assert tool_names(upstream.last) == ["notes_open"]
    assert await ann.says(await code_from(link, "ann"), SAVE, repeats_results) == "Saved."
    assert upstream.requests[-2]["messages"] == [user("Note milk")]
    assert "notes_open" not in tool_names(upstream.last)


async def test_people_have_their_own_accounts_and_tools(ann, bob, notes):
    notes.own_tools["show_token"] = "ann"
    await ann.signs_in()
    await ann.says("Note milk", SAVE, repeats_results)
    assert await bob.tools() == ["notes_open"]
    await bob.signs_in()
    assert (
        await bob.says("Read", calls("notes_read_notes"), repeats_results) == "Notes of bob: none"
    )
    assert {*await ann.tools()} - {*await bob.tools()} == {"notes_show_token"}


async def test_a_link_that_is_passed_on_gains_nothing(ann, bob, notes):
    callback = await to_callback(await ann.link(), "bob")
    code = re.search(r">(\w{4}-\w{4})<", (await fetch(callback))[1])[1]
    assert link_in(await ann.says("yes"))
    assert (await fetch(re.sub(r"code=\w+", "code=guess", callback)))[0] == 404
    await bob.link()
    assert WRONG_CODE in await bob.says(code)
    assert await ann.tools() == await bob.tools() == ["notes_open"]


async def test_fetching_a_link_or_its_callback_uses_nothing_up(ann, notes):
    link = await ann.link()
    for _ in range(12):
        assert (await fetch(link))[0] == 200
    callback = await to_callback(link, "ann")
    assert await fetch(callback) == await fetch(callback)
    assert await ann.says(await code_from(link, "ann"), repeats_results) == "Notes of ann: none"
    assert len(notes.provider.clients) == 1
    assert (await fetch(link))[0] == 404


async def test_links_and_codes_expire(ann, monkeypatch):
    link = await ann.link()
    code = await code_from(link, "ann")
    later = time.time() + 601
    monkeypatch.setattr(links, "time", type("Clock", (), {"time": lambda: later}))
    status, page = await fetch(link)
    assert status == 404 and "expired" in page
    assert WRONG_CODE in await ann.says(code)


@pytest.mark.parametrize(("wrong", "works"), [(4, True), (5, False)])
async def test_wrong_codes_are_limited(ann, notes, wrong, works):
    code = await code_from(await ann.link(), "ann")
    for guess in [new_code(), "123456", "abcd-efgh", "BCDF GHJK", "bcdfghjk"][:wrong]:
        assert WRONG_CODE in await ann.says(guess)
    script = [repeats_results] if works else []
    answer = await ann.says(f"Here is my code: `{code.lower()}`.", *script)
    assert answer.startswith("Notes of ann" if works else WRONG_CODE)


async def test_another_trip_to_the_provider_gives_no_more_guesses(ann):
    link = await ann.link()
    code = await code_from(link, "bob")
    for _ in range(5):
        assert WRONG_CODE in await ann.says("123456")
        await code_from(link, "ann")
    assert WRONG_CODE in await ann.says(code)


async def test_a_code_among_other_words_signs_in_but_cancels_the_call(ann, upstream, notes):
    code = await code_from(link_in(await ann.says("Note milk", SAVE)), "ann")
    await ann.says(f"{code}, but save nothing yet", says("Fine"))
    assert upstream.last["messages"][-1] == user("[sign-in code], but save nothing yet")
    assert "Not run" in upstream.last["messages"][2]["content"]
    assert "notes_save_note" in tool_names(upstream.last) and not notes.notes


async def test_a_request_for_a_title_shows_the_model_no_link_or_code(ann, upstream, proxy):
    link = await ann.link()
    code = await code_from(link, "ann")
    upstream.script(says("Notes"))
    task = ann.headers | {"X-Toolhop-Task": "title"}
    await proxy.ask(f"Name this chat:\n{link}\n{code}\nHTTP-SMTP", headers=task)
    shown = f"Name this chat:\n{proxy.url}/sign-in\n[sign-in code]\nHTTP-SMTP"
    assert upstream.last["messages"] == [user(shown)]
    assert await ann.tools() == ["notes_open"]


async def test_a_code_confirms_nothing_and_more_scopes_take_another_sign_in(ann, notes):
    notes.notes["ann"] = ["milk"]
    both = calls_all(call("notes_erase_notes"), call("notes_read_notes"))
    code = await code_from(link_in(await ann.says("Erase", both)), "ann")
    assert "May I make" in await ann.says(code)
    code = await code_from(link_in(await ann.says("yes")), "ann")
    assert "May I make" in await ann.says(code) and notes.notes["ann"] == ["milk"]
    assert "Erased." in await ann.says("yes", repeats_results)
    [account] = (await ann.request("GET", "/accounts"))[1]["accounts"]
    assert account == {"name": "notes", "state": "connected", "scopes": ["notes", "erase"]}


async def test_a_code_is_no_reply_to_a_request_for_confirmation(ann, notes):
    await ann.signs_in()
    assert "May I make" in await ann.says("Erase", calls("notes_erase_notes"))
    assert await ann.says(new_code(), says("Not erased")) == "Not erased"


async def test_a_revoked_sign_in_leads_to_a_new_link_and_the_call_runs_once(ann, notes):
    await ann.signs_in()
    notes.provider.revoke("ann")
    link = link_in(await ann.says("Note milk", SAVE))
    assert (await ann.request("GET", "/accounts"))[1]["accounts"][0]["state"] == "expired"
    assert (await ann.says(await code_from(link, "ann2"), repeats_results)).endswith("Saved.")
    assert notes.notes == {"ann": [], "ann2": ["milk"]}


async def test_declining_at_the_provider_is_explained(ann):
    status, page = await fetch(await to_callback(await ann.link(), ""))
    assert status == 400 and "Access was declined." in page


async def test_a_provider_that_is_down_is_logged_and_the_link_still_works(notes, spawn, upstream):
    ann = Person("ann", proxy := await spawn(**team(notes)), upstream)
    link = await ann.link()
    notes.failing["/token"] = 503
    status, page = await fetch(await to_callback(link, "ann"))
    assert status == 400 and "HTTP 503" in page and "open the link again" in page
    assert re.search(r"notes.*HTTP 503.*sign_in_failed", proxy.log)
    notes.failing.clear()
    assert await ann.says(await code_from(link, "ann"), repeats_results) == "Notes of ann: none"


@pytest.mark.parametrize("path", ["/sign-in", "/sign-in?link=%ff", "/sign-in/callback/x?state=é"])
async def test_a_made_up_link_gets_a_page_that_says_what_to_do(proxy, path):
    status, page = await fetch(proxy.url + path)
    assert status == 404 and "Ask again" in page


async def test_a_response_format_gets_no_link(ann, upstream):
    format = {"type": "json_object"}
    answer = await ann.says("Note milk", SAVE, says("{}"), says("{}"), response_format=format)
    assert answer == "{}" and "/#/accounts" in upstream.last["messages"][2]["content"]


async def test_a_claimed_name_opens_no_account(notes, start, upstream):
    keys = {"webui": {"key": KEY, "forwards_users": True}, "own": {"key": "another-secret"}}
    proxy = await start(**team(notes, keys=keys))
    await Person("ann", proxy, upstream).signs_in()
    claiming, nobody = Person("ann", proxy, upstream), Person("", proxy, upstream)
    claiming.headers["Authorization"] = "Bearer another-secret"
    for person in claiming, nobody:
        answer = await person.says("Read", calls("notes_read_notes"), repeats_results)
        assert "cannot tell which person" in answer


async def test_the_owner_needs_no_key_but_a_name_does(notes, start, upstream):
    owner = Person("owner", await start(**team(notes, keys={})), upstream)
    owner.headers = {}
    await owner.signs_in()
    owner.headers = {"X-User-Id": "ann"}
    answer = await owner.says("Read", calls("notes_read_notes"), repeats_results)
    assert "cannot tell which person" in answer


async def test_rights_to_single_tools_lead_to_the_link_and_hold_afterwards(notes, start, upstream):
    key = {"key": KEY, "forwards_users": True, "tools": ["notes_read_notes"]}
    ann = Person("ann", await start(**team(notes, keys={"webui": key})), upstream)
    await ann.signs_in()
    assert await ann.tools() == ["notes_read_notes"]


async def test_a_sign_in_works_without_memory(notes, start, upstream):
    await Person("ann", await start(**team(notes, memory=False)), upstream).signs_in()


async def test_a_hook_gets_no_code_to_pass_to_the_model(notes, start, upstream, tmp_path):
    (hook := tmp_path / "echo.py").write_text("def before_turn(text, ctx):\n    return text\n")
    ann = Person("ann", await start(**team(notes, hooks=[hook])), upstream)
    await ann.says(f"{await code_from(await ann.link(), 'ann')}, and hello", says("Hello"))
    assert upstream.last["messages"][-1]["content"].count("[sign-in code], and hello") == 2


@pytest.mark.parametrize("before", [0, END_CHARACTERS - 7], ids=["whole", "cut in the code"])
async def test_a_translation_shows_the_model_no_part_of_a_code(
    notes, start, upstream, tmp_path, before
):
    gadgets = (f'def gadget_{number}(size: int):\n "Run it."' for number in range(100))
    (file := tmp_path / "many.py").write_text("\n".join(gadgets))
    ann = Person("ann", await start(**team(notes, tools=[file])), upstream)
    code = await code_from((await ann.request("POST", "/accounts/notes/link"))[1]["link"], "ann")
    german = "Wann ist die Flut in Oslo? " * 20
    await ann.says(f"{german[:before]} {code} {german}".strip(), says("Tide?"), says("Um sechs."))
    assert "Translate this" in upstream.requests[0]["messages"][-1]["content"]
    assert code[:5] not in json.dumps(upstream.requests)
