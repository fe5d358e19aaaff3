"""Groups give tools, settings and limits, wherever a tool can be seen or run."""

import asyncio
import json
from dataclasses import replace
from pathlib import Path

import pytest

from tests.accounts.notes import serving
from tests.accounts.people import team as with_notes
from tests.conftest import KIT
from tests.support.client import assistant, eventually, user
from tests.support.upstream import calls, repeats_results, says, tool_names, tool_results
from tests.team.people import ANN, BOB, TEAM, WEBUI, get, named, status, tools_of
from toolhop.catalog.catalog import Catalog, Selection
from toolhop.config import Config
from toolhop.errors import SetupError
from toolhop.patterns import Reserved

PAYROLL = str(Path(__file__).with_name("payroll.py"))
EVE, MAX = named("eve"), named("max")


def hr(*members, tools=("ticket",), **more):
    return {"hr": {"members": members, "tools": tools, **more}}


async def run(proxy, tool, headers, **arguments):
    async with proxy.http.post(f"/tools/{tool}", headers=headers, json=arguments) as response:
        return await response.text()


async def over_mcp(proxy, headers, method, **params):
    body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    accepts = {"Accept": "application/json, text/event-stream"}
    async with proxy.http.post("/mcp", headers=headers | accepts, json=body) as response:
        return await response.text()


async def test_a_groups_tool_is_for_its_members_at_every_entry_point(team, upstream):
    proxy = await team(tools=[PAYROLL, "python"], groups=hr("eve", tools=["salary"]))

    async def in_a_chat(headers, step):
        upstream.script(step, repeats_results)
        return (await proxy.ask(headers=headers)).text

    claims = named("eve") | BOB
    for headers, is_member in (EVE, True), (MAX, False), (WEBUI, False), (claims, False):
        results = [
            await run(proxy, "salary", headers),
            await run(proxy, "budget", headers),  # Its shared cache holds the member's result.
            await over_mcp(proxy, headers, "tools/call", name="salary"),
            await in_a_chat(headers, calls("python", code="print(salary())")),
            await in_a_chat(headers, calls("salary")),
        ]
        assert ["crowns" in result for result in results] == [is_member] * 5
        listings = [
            upstream.requests[-1]["tools"],
            await get(proxy, "/tools", headers),
            await get(proxy, "/openapi.json", headers),
            await over_mcp(proxy, headers, "tools/list"),
        ]
        assert ["salary" in json.dumps(each) for each in listings] == [is_member] * 4


async def test_a_search_finds_only_ones_own_tools(team, upstream):
    proxy = await team(groups=hr("eve"), limits={"tool_tokens": 0})
    for headers in EVE, MAX:
        upstream.script(calls("toolhop_search_tools", query="draw a ticket"), repeats_results)
        found = (await proxy.ask("Draw a ticket.", headers=headers)).text
        assert ("ticket" in found) == ("ticket" in tool_names(upstream.requests[-1]))
        assert ("ticket" in found) == (headers is EVE)


async def test_groups_never_widen_a_key_and_follow_a_rename(team):
    keys = TEAM | {"bob": {"key": "bob-secret", "tools": ["now"]}}
    proxy = await team(keys=keys, groups=hr("key:bob", "eve"), overrides={"ticket": {"name": "t"}})
    assert await tools_of(proxy, BOB) == {"now"}
    assert await tools_of(proxy, EVE) - await tools_of(proxy, ANN) == {"t"}


async def test_a_tool_that_loses_its_short_name_stays_reserved(load):
    (source,) = await load("clock")
    tool = source.tools[0]
    twins = [replace(tool, name=name, short_name="pay") for name in ("a", "b")]
    source = replace(source, tools=twins)
    catalog = Catalog(Config(), [source])
    assert not catalog.select(Selection((Reserved(("pay",), ()),))).tools


@pytest.mark.parametrize(
    ("member", "holders"),
    [("key:webui", [EVE, MAX, WEBUI]), ("webui:*", [EVE, MAX]), ("webui:bob", [named("bob")])],
)
async def test_a_member_can_be_a_whole_key_or_all_its_people(team, member, holders):
    proxy = await team(groups=hr(member))
    for headers in *holders, BOB, WEBUI:
        assert ("ticket" in await tools_of(proxy, headers)) == (headers in holders)


@pytest.mark.parametrize(
    ("config", "error"),
    [
        ({"groups": hr("ann")}, 'could be several people. Write "key:ann" or "webui:ann".'),
        ({"groups": hr("key:webu")}, 'members.0: no key is called "webu". Did you mean "webui"?'),
        ({"groups": hr("bob:eve")}, '"bob" vouches for nobody.'),
        ({"groups": hr("oidc:eve")}, '"oidc" vouches for nobody.'),
        ({"groups": hr("*@example.org")}, "has a `*`, which can only stand for a whole id"),
        ({"groups": hr("webui:")}, "has no id after its colon"),
        ({"groups": hr("eve"), "keys": {}}, "neither `forwards_users` nor `oidc` is set"),
        ({"groups": hr(tools=["tickt"])}, 'groups.hr.tools.0: "tickt" matches no tool'),
        ({"groups": hr(settings={"kat": {}})}, "groups.hr.settings.kat: no source has this name"),
        ({"groups": hr(member=["eve"])}, 'Did you mean "members"?'),
    ],
)
async def test_a_bad_group_is_refused_with_its_cause(team, config, error):
    with pytest.raises(SetupError) as raised:
        await team(**config)
    assert error in str(raised.value)


async def test_a_member_is_not_taken_for_a_secret(team):
    keys = TEAM | {"nightly-build-7": {"key": "nightly-secret"}}
    groups = hr("key:nightly-build-7", settings={"kit": {"token": "hr-token-4f9a7c21"}})
    proxy = await team(keys=keys, groups=groups)
    echoed = await run(proxy, "echo", ANN, text="nightly-build-7 hr-token-4f9a7c21")
    assert json.loads(echoed) == "nightly-build-7 [secret]"


async def test_a_stored_key_can_be_a_member_but_cannot_take_a_persons_name(team, add_key):
    sam = await add_key("sam")
    proxy = await team(groups=hr("key:sam", "eve"))
    eve = await add_key("eve")
    has_it = ["ticket" in await tools_of(proxy, headers) for headers in (sam, EVE, eve)]
    assert has_it == [True, True, False]


async def test_the_settings_for_the_fewest_people_win(team):
    def folder(name, **more):
        return {"settings": {"payroll": {"folder": name, **more}}}

    keys = {name: TEAM[name] | folder(name) for name in ("bob", "webui")} | {"ann": TEAM["ann"]}
    groups = {
        "all": {"members": ["webui:*"], **folder("all", mode="read")},
        "hr": {"members": ["eve", "key:bob"], **folder("hr")},
    }
    proxy = await team(tools=[PAYROLL], keys=keys, groups=groups, **folder("shared"))
    found = [json.loads(await run(proxy, "folder", each)) for each in (EVE, MAX, WEBUI, BOB, ANN)]
    assert found == ["hr read", "all read", "webui", "bob", "shared"]


async def test_limits_hold_for_each_person_and_the_key_caps_them(team):
    keys = TEAM | {"webui": TEAM["webui"] | {"rate": "4/day"}}
    groups = {
        "all": {"members": ["webui:*"], "rate": "1/day"},
        "more": {"members": ["eve", "max"], "rate": "2/day"},
        "most": {"members": ["max"], "rate": "9/day"},
    }
    proxy = await team(keys=keys, groups=groups)
    for person, allowed in ("sam", 1), ("kim", 1), ("eve", 2), ("max", 4):
        answers = [await proxy.ask(headers=named(person), user=f"u{n}") for n in range(5)]
        assert [answer.status for answer in answers].count(200) == allowed
        assert f"You have reached your limit of {allowed}/day." in answers[-1].error["message"]


@pytest.mark.parametrize("is_applied", [True, False])
async def test_a_member_who_is_removed_loses_the_tool_in_mid_answer(
    team, upstream, runs, is_applied
):
    proxy, held = await team(groups=hr("eve")), asyncio.Event()
    step = calls("ticket")
    step.deltas.insert(0, held)
    upstream.script(step, repeats_results)
    asking = asyncio.create_task(proxy.ask(headers=EVE))
    await eventually(lambda: upstream.requests)
    if is_applied:
        await proxy.reload(groups=hr("max"))
    else:
        proxy.fail_reload(groups=hr("max"))
    held.set()
    cause = 'No tool is called "ticket"' if is_applied else "your groups change"
    assert cause in (await asking).text
    assert not runs()
    assert ("ticket" in await tools_of(proxy, MAX)) == is_applied


async def test_a_groups_settings_are_lost_in_mid_answer_too(team, upstream, runs, tmp_path):
    own = {"settings": {"kit": {"runs": str(tmp_path / "runs.jsonl"), "token": "of-the-group"}}}
    proxy, held = await team(groups=hr("eve", **own)), asyncio.Event()
    step = calls("now")
    step.deltas.insert(0, held)
    upstream.script(step, repeats_results)
    asking = asyncio.create_task(proxy.ask(headers=EVE))
    await eventually(lambda: upstream.requests)
    await proxy.reload(groups=hr(**own))
    held.set()
    assert (await asking).status == 200 and not runs()


async def test_a_former_member_is_not_shown_the_result_again(team, upstream, runs):
    proxy = await team(groups=hr("eve"))
    upstream.script(calls("ticket"), says("Drawn."))
    await proxy.ask("Draw.", headers=EVE)
    chat, number = [user("Draw."), assistant("Drawn."), user("Which?")], runs()[0][1]
    await proxy.ask(chat, headers=EVE)
    assert tool_results(upstream.requests[-1]) == [number]
    await proxy.reload(groups=hr())
    await proxy.ask(chat, headers=EVE)
    assert number not in json.dumps(upstream.requests[-1])


async def test_a_config_that_is_not_applied_only_narrows(team, provider):
    proxy = await team(groups=hr("eve", rate="1/day"))
    everything = await tools_of(proxy, EVE)
    proxy.fail_reload(groups={"new": {"members": ["max"], "tools": ["add"]}})
    assert await tools_of(proxy, EVE) == everything - {"add"}
    assert await tools_of(proxy, MAX) == everything - {"ticket"}
    assert [(await proxy.ask(headers=EVE)).status for _ in range(2)] == [200, 429]

    proxy.fail_reload(oidc=provider.config)  # That makes "eve" ambiguous.
    assert (await get(proxy, "/me", EVE))["groups"] == ["hr"]
    assert await status(proxy, "/me", provider.bearer()) == 401

    proxy.fail_reload(keys=TEAM | {"webui": {"key": "webui-secret", "admin": True}})
    me = await get(proxy, "/me", EVE)
    assert (me["person"], me["groups"], me["admin"]) == (None, [], False)


async def test_a_reload_logs_each_tool_that_becomes_open_to_all(spawn, edit):
    server = await spawn(keys=TEAM, groups=hr("eve", tools=["ticket", "add"]))
    edit(groups=hr("eve", tools=["add"]))
    await eventually(lambda: '"reloaded"' in server.log, 40)
    opened = [json.loads(line) for line in server.log.splitlines() if "tool_open_to_all" in line]
    assert [line["tool"] for line in opened] == ["ticket"]


async def test_check_shows_who_gets_which_tools(toolhop):
    _, output, _ = await toolhop(
        "check", tools=[KIT], keys=TEAM, groups=hr("eve", "key:bob", "ann")
    )
    for line in (
        "open to all: add, now, echo, nap, fail",
        "group hr (eve, key:bob, ann): ticket",
        "key bob, in hr: 6 tools",
        "key webui: 5 tools, and each person those of their groups",
        'PROBLEM  groups.hr.members.2: "ann" could be several people.',
    ):
        assert line in output


DENIES_HR = """
import toolhop

def {}:
    if "hr" in ctx.caller.groups:
        raise toolhop.ToolError("Not for HR.")
"""


@pytest.mark.parametrize(
    "hook", ["before_call(call, ctx)", "after_call(call, result, ctx)", "before_turn(text, ctx)"]
)
async def test_no_hook_decides_by_groups_that_are_about_to_change(team, upstream, tmp_path, hook):
    (file := tmp_path / "policy.py").write_text(DENIES_HR.format(hook))
    proxy = await team(hooks=[str(file)], groups=hr("eve"))

    async def answer(headers):
        upstream.always = lambda body: (
            repeats_results(body) if tool_results(body) else calls("echo", text="payday")
        )
        body = {"model": "mock", "messages": [user("Echo")]}
        async with proxy.http.post("/v1/chat/completions", headers=headers, json=body) as response:
            return await response.text()

    proxy.fail_reload(groups={"renamed": {"members": ["eve"]}})
    assert "your groups change" in await answer(EVE)
    assert "payday" in await answer(MAX)


async def test_no_call_of_an_earlier_answer_gets_groups_that_are_about_to_change(team, upstream):
    fixed = {"echo": {"arguments": {"text": "${caller:groups}"}}}
    proxy, release = await team(overrides=fixed, groups=hr("eve")), asyncio.Event()
    assert await run(proxy, "echo", EVE) == '"hr"'
    upstream.script(says(release, *calls("echo").deltas), repeats_results)
    begun = asyncio.create_task(proxy.ask(headers=EVE))
    await eventually(lambda: upstream.requests)

    proxy.fail_reload(groups={})
    release.set()
    assert "your groups change" in (await begun).text
    assert "your groups change" in await run(proxy, "now", EVE)
    await proxy.reload(groups={})
    assert await run(proxy, "echo", EVE) == '"_none"'


@pytest.mark.parametrize(
    "command", ["add eve", "add other --forwards-users", "edit sam --forwards-users"]
)
async def test_no_command_makes_a_member_ambiguous(toolhop, add_key, command):
    await add_key("webui", "--forwards-users")
    await add_key("sam", groups=hr("eve"))
    status, _, errors = await toolhop("keys", *command.split(), groups=hr("eve"))
    assert status == 1 and 'Write "webui:eve" there first' in errors
    assert (await toolhop("keys", *command.split(), groups=hr("webui:eve")))[0] == 0


@pytest.mark.parametrize(
    ("left", "opened"), [([], ["notes_erase"]), (["notes"], []), (["notes_e*"], [])]
)
async def test_a_reload_logs_an_opened_tool_that_only_a_sign_in_lists(spawn, edit, left, opened):
    async with serving() as notes:
        server = await spawn(**with_notes(notes, groups=hr("eve", tools=["notes_erase"])))
        edit(groups=hr("eve", tools=left))
        await eventually(lambda: '"reloaded"' in server.log, 40)
    lines = [json.loads(line) for line in server.log.splitlines() if "tool_open_to_all" in line]
    assert [line["tool"] for line in lines] == opened
