import pytest

from tests.support.client import assistant, user
from tests.support.upstream import calls, says, tool_names, tool_results
from tests.team.people import ANN, BOB, DOORS, get, keys, status
from toolhop.errors import SetupError

FOLLOW_UP = [user("Time?"), assistant("Noon."), user("Sure?")]


async def test_every_door_refuses_a_wrong_key(start):
    proxy = await start(keys=keys())
    for headers in None, {"Authorization": "Bearer wrong"}:
        for path in DOORS:
            assert await status(proxy, path, headers, {}) == 401, path
        for path in "/v1/models", "/tools", "/me", "/metrics", "/audit", "/activity", "/slots":
            assert await status(proxy, path, headers) == 401, path
    assert await status(proxy, "/health") == 200


async def test_me_tells_who_is_asking(start):
    locked, keyless = await start(keys=keys()), await start()
    me = await get(locked, "/me", BOB)
    assert (me["key"], me["admin"], me["keys_required"]) == ("bob", False, True)
    assert (await get(locked, "/me", ANN))["admin"]
    owner = {"key": "", "admin": True, "keys_required": False, "person": None, "groups": []}
    assert await get(keyless, "/me") == owner | {"has_accounts": False}


async def test_an_added_key_works_at_once_on_its_terms(proxy, add_key, toolhop, upstream, tmp_path):
    carol = await add_key("carol", "--tools", "now,echo", "--models", "mo*", "--rate", "2/hour")

    assert (await proxy.ask()).status == 401
    assert (await proxy.ask(headers=carol)).text == "Hi."
    assert tool_names(upstream.last) == ["now", "echo"]
    assert "Authorization" not in upstream.headers[-1]
    assert (await proxy.ask(headers=carol, model="other")).status == 403
    assert (await proxy.ask(headers=carol)).status == 429

    _, listing, _ = await toolhop("keys", "list", keys=keys())
    assert [line.split()[0] for line in listing.splitlines()] == ["NAME", "ann", "bob", "carol"]
    assert listing.split()[-6:] == ["now,echo", "mo*", "2/hour", "-", "-", "no"]
    kept = listing.encode() + b"".join(file.read_bytes() for file in tmp_path.glob("toolhop.db*"))
    assert carol["Authorization"][-40:].encode() not in kept


async def test_revoking_the_last_key_opens_nothing_until_unlocked(start, add_key, toolhop):
    carol, proxy = await add_key("carol"), await start()
    assert (await proxy.ask(headers=carol)).status == 200
    assert (await toolhop("keys", "unlock"))[0] == 1
    assert (await toolhop("keys", "revoke", "carol"))[0] == 0

    for server in proxy, await start():
        assert (await server.ask(headers=carol)).status == 401
        assert (await server.ask()).status == 401
        assert await status(server, "/ready") == 503
    assert (await toolhop("keys", "unlock"))[0] == 0
    assert (await (await start()).ask()).status == 200


async def test_a_broken_file_opens_nothing_that_had_keys(start, add_key, tmp_path):
    carol = await add_key("carol")
    for name in "toolhop.db", "keyless.db":
        (tmp_path / name).write_text("Not a database. " * 100)

    proxy = await start()
    assert (await proxy.ask()).status == 401
    assert (await proxy.ask(headers=carol)).status == 503
    assert (await (await start(store="keyless.db")).ask()).status == 200


async def test_a_stored_key_is_enough_to_listen_beyond_loopback(start, add_key, toolhop):
    with pytest.raises(SetupError, match="without keys"):
        await start(host="0.0.0.0")
    assert "PROBLEM  access" in (await toolhop("check", host="0.0.0.0"))[1]
    await add_key("carol")
    assert "PROBLEM  access" not in (await toolhop("check", host="0.0.0.0"))[1]


@pytest.mark.parametrize("flags", [(), ("--same-holder",)])
async def test_a_name_used_again_keeps_its_past_only_on_request(
    proxy, add_key, toolhop, upstream, flags
):
    upstream.script(calls("now"), says("Noon."))
    await proxy.ask("Time?", headers=await add_key("carol"))
    await toolhop("keys", "revoke", "carol")
    carol = await add_key("carol", *flags)

    assert len((await get(proxy, "/audit", carol))["calls"]) == len(flags)
    assert len((await get(proxy, "/activity", carol))["requests"]) == len(flags)
    await proxy.ask(FOLLOW_UP, headers=carol)
    assert tool_results(upstream.last) == ["noon"] * len(flags)


@pytest.mark.parametrize(
    ("flags", "row"),
    [
        (["--same-holder"], "now mo* 5/minute 2 900 no"),
        (["--same-holder", "--tools", "*", "--concurrent", "3"], "* mo* 5/minute 3 900 no"),
        (["--same-holder", "--reset-limits", "--concurrent", "3"], "all all - 3 - no"),
        ([], "all all - - - no"),
    ],
)
async def test_a_key_that_replaces_another_keeps_its_limits(add_key, toolhop, flags, row):
    limits = "--tools now --models mo* --rate 5/minute --concurrent 2 --daily-tokens 900"
    await add_key("kiosk", "--admin", *limits.split())
    await toolhop("keys", "revoke", "kiosk")
    await add_key("kiosk", *flags)
    assert (await toolhop("keys", "list"))[1].split()[-6:] == row.split()


async def test_a_key_that_moves_from_the_config_keeps_its_limits(start, add_key):
    await start(keys=keys(tools=[]))
    bob = await add_key("bob", "--same-holder")
    assert await status(await start(), "/tools/now", bob, {}) == 404


async def test_a_stored_key_does_not_come_back_when_its_name_leaves_the_config(team, add_key):
    stored = await add_key("bob")
    proxy, others = await team(), {"ann": keys()["ann"]}
    proxy.fail_reload(keys=others)
    assert await status(proxy, "/me", stored) == 401
    await proxy.reload(keys=others)
    assert await status(proxy, "/me", stored) == 401
    assert await status(proxy, "/me", await add_key("bob", "--same-holder")) == 200


@pytest.mark.parametrize(("removed", "results"), [(False, ["noon"]), (True, [])])
async def test_a_new_secret_in_the_config_keeps_memory_unless_the_name_had_gone(
    start, upstream, removed, results
):
    upstream.script(calls("now"), says("Noon."))
    await (await start(keys={"bob": {"key": "an-older-secret"}})).ask(
        "Time?", headers={"Authorization": "Bearer an-older-secret"}
    )
    if removed:
        await start(keys={"ann": keys()["ann"]})
    await (await start(keys=keys())).ask(FOLLOW_UP, headers=BOB)
    assert tool_results(upstream.last) == results


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["add", "x", "--rate", "fast"], '--rate: write it like "60/minute"'),
        (["add", "x", "--daily-tokens", "0"], "--daily-tokens: "),
        (["add", "x", "--tools", "nwo"], '--tools: "nwo" matches no tool'),
        (["add", "a\nb"], "A name has 1 to 64 printable"),
        (["add", "ann"], 'The config has a key called "ann"'),
        (["add", "x", "--same-holder"], 'key called "x" are not on record'),
        (["revoke", "ann"], "delete it there"),
        (["revoke", "x"], 'No key is called "x"'),
    ],
)
async def test_a_mistaken_command_names_its_fault(toolhop, arguments, message):
    status, output, errors = await toolhop("keys", *arguments, keys=keys())
    assert (status, output) == (1, "")
    assert message in errors


async def test_a_name_in_use_is_not_given_out_again(proxy, add_key, toolhop):
    carol = await add_key("carol")
    assert (await toolhop("keys", "add", "carol"))[:2] == (1, "")
    assert (await proxy.ask(headers=carol)).status == 200


async def test_a_deleted_file_opens_nothing_that_had_keys(start, add_key, tmp_path):
    await add_key("carol")
    (tmp_path / "toolhop.db").unlink()
    assert (await (await start()).ask()).status == 401


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"kitt": {"token": "own"}}, 'kitt: no source has this name. Did you mean "kit"'),
        ({"git": {"header": {"Authorization": "own"}}}, "git.header: unknown setting"),
    ],
)
async def test_credentials_that_would_go_unused_stop_the_start(start, settings, message):
    servers = {"git": {"command": "git", "disabled": True}}
    with pytest.raises(SetupError, match=f"keys.bob.settings.{message}"):
        await start(keys=keys(settings=settings), mcpServers=servers)


async def test_ready_tells_strangers_no_address(start, upstream):
    proxy = await start(keys=keys())
    await upstream.stop()
    async with proxy.http.get("/ready") as response:
        assert (await response.json())["error"]["message"] == "No model server answers."
