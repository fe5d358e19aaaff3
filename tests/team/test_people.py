"""Who is verified: a key's holder, or the person that a forwarding key names."""

import re
import time

import jwt
import pytest

from tests.support.client import assistant, user
from tests.support.upstream import calls, repeats_results, says, tool_results
from tests.team.people import ANN, BOB, TEAM, WEBUI, get, named, refusal, status
from toolhop.caller import Caller, Person
from toolhop.history.index import TurnIndex

SECRET = "a-secret-that-open-webui-and-toolhop-share"


def signed(secret=SECRET, **changes):
    """The header that Open WebUI sends in place of the plain ones once it has a secret."""
    claims = {"sub": "u1", "email": "eve@example.org", "name": "Ève", "role": "admin"}
    claims |= {"iss": "open-webui", "iat": int(time.time()), "exp": int(time.time()) + 300}
    claims = {name: value for name, value in (claims | changes).items() if value is not None}
    return WEBUI | {"X-OpenWebUI-User-Jwt": jwt.encode(claims, secret, "HS256")}


EVE = {"id": "u1", "vouched_by": "key:webui", "name": "Ève", "email": "eve@example.org"}
PLAIN = named("u1") | {
    "X-OpenWebUI-User-Name": "%C3%88ve",
    "X-OpenWebUI-User-Email": "eve@example.org",
    "X-OpenWebUI-User-Role": "admin",
}


@pytest.mark.parametrize(
    ("headers", "person", "groups", "admin"),
    [
        (ANN, {"id": "ann", "vouched_by": "key", "name": "", "email": ""}, ["ops"], True),
        (PLAIN | ANN, None, ["ops"], True),
        (signed() | ANN, None, ["ops"], True),
        (WEBUI, None, [], True),
        (PLAIN, EVE, ["hr"], False),
        (signed(exp=2**32), EVE, ["hr"], False),
        (
            named("ann"),
            {"id": "ann", "vouched_by": "key:webui", "name": "", "email": ""},
            [],
            False,
        ),
    ],
)
async def test_only_a_forwarding_key_is_believed(start, headers, person, groups, admin):
    members = {"hr": {"members": ["EVE@example.org"]}, "ops": {"members": ["key:ann"]}}
    me = await get(await start(keys=TEAM, groups=members), "/me", headers)
    assert (me["person"], me["groups"], me["admin"]) == (person, groups, admin)


async def test_with_a_secret_only_a_token_signed_with_it_names_a_person(start):
    proxy = await start(keys=TEAM | {"webui": TEAM["webui"] | {"user_token_secret": SECRET}})
    assert (await get(proxy, "/me", signed() | named("someone-else")))["person"] == EVE
    for headers, cause in [
        (PLAIN, "X-OpenWebUI-User-Jwt is missing."),
        (signed(SECRET.upper()), "has a wrong signature"),
        (signed(exp=int(time.time()) - 1), "has expired"),
        (signed(iss="someone"), 'another issuer than "open-webui"'),
        (signed(sub=None), "has no `sub` claim"),
        (WEBUI | {"X-OpenWebUI-User-Jwt": "junk"}, "is not a well-formed JWT"),
    ]:
        code, message = await refusal(proxy, headers)
        assert code == 401 and cause in message


def test_a_user_in_the_body_verifies_nobody():
    holder, forwarded = Person("bob", "key"), Person("u1", "key:webui")
    assert Caller("bob", verified=holder).with_user("eve").verified is None
    assert Caller("webui", "u1", verified=forwarded).with_user("eve").verified == forwarded


def test_a_persons_store_key_never_changes():
    person = Person("u1", "key:webui", "Eve", "eve@example.org")
    assert (
        person.store_key
        == Person("u1", "key:webui").store_key
        == "c79560c3aacf541d538ff77c35597590"
    )
    others = Person("u1", "key"), Person("u1", "oidc", issuer="a"), Person("u1", "oidc", issuer="b")
    assert len({each.store_key for each in (person, *others)}) == 4


async def test_memory_from_before_forwarding_stays_that_persons(team, upstream):
    proxy = await team(keys={"webui": {"key": "webui-secret"}})
    upstream.script(calls("now"), says("Noon."))
    await proxy.ask("Time?", headers=named("u1"))
    await proxy.reload(keys=TEAM)

    async def restored(headers, **fields):
        chat = [user("Time?"), assistant("Noon."), user("Sure?")]
        await proxy.ask(chat, headers=headers, **fields)
        return tool_results(upstream.requests[-1])

    assert await restored(named("u1")) == await restored(signed()) == ["noon"]
    assert await restored(named("u2"), user="u1") == await restored(WEBUI, user="u1") == []


async def test_a_person_reads_nothing_of_another(team, upstream, toolhop):
    proxy, eve, max = await team(), named("eve"), named("max")
    upstream.script(calls("echo", text="private ", times=20_000), says("Done."))
    body = {"model": "mock", "input": "Go."}
    async with proxy.http.post("/v1/responses", headers=eve, json=body) as response:
        stored = f"/v1/responses/{(await response.json())['id']}"
    page = re.search(r'\{"id".*\}', tool_results(upstream.requests[-1])[0])[0]

    for headers in eve, max, WEBUI | {"X-User-Id": "eve/max"}, named("eve") | BOB:
        is_eve = headers is eve
        assert await status(proxy, stored, headers) == (200 if is_eve else 404)
        assert bool((await get(proxy, "/audit?user=eve", headers))["calls"]) == is_eve
        assert bool((await get(proxy, "/activity?key=", headers))["requests"]) == is_eve
        assert bool((await get(proxy, "/activity/summary", headers))["keys"]) == is_eve
        assert await status(proxy, "/metrics", headers) == 403
        upstream.script(calls("toolhop_read_result", page), repeats_results)
        assert ("private" in (await proxy.ask(headers=headers)).text) == is_eve

    everyone = (await get(proxy, "/audit?key=webui", ANN))["calls"]
    assert {(call["key"], call["user"]) for call in everyone} == {
        ("webui", name) for name in ("eve", "max", "eve/max")
    }
    assert "max" in (await toolhop("audit", "--key", "webui"))[1]


async def test_an_open_webui_tool_is_told_who_is_verified(team, upstream, tmp_path):
    (file := tmp_path / "owui.py").write_text(
        "class Tools:\n"
        "    def me(self, __user__: dict) -> str:\n"
        '        """Say who is asking."""\n'
        "        return ' '.join(__user__[name] for name in ('id', 'name', 'email', 'role'))\n"
    )
    proxy = await team(tools=[str(file)])
    for headers, told in (
        (PLAIN, "webui:u1 Ève eve@example.org user"),
        (PLAIN | BOB, "bob:u1 u1  user"),
    ):
        async with proxy.http.post("/tools/me", headers=headers, json={}) as response:
            assert await response.json() == told

    upstream.script(calls("me"), repeats_results)
    assert (await proxy.ask(headers=PLAIN, user="max")).text.startswith("webui:u1 ")


def test_a_person_gains_no_room_in_the_store_by_naming_users():
    def holder(caller):
        return TurnIndex(caller).write(b"key", b"value", 60).person

    eve, max = (Caller("webui", id, verified=Person(id, "key:webui")) for id in ("eve", "max"))
    assert holder(eve) == holder(eve.with_user("someone")) != holder(max)


async def test_only_an_address_matches_in_any_case(team):
    proxy = await team(groups={"hr": {"members": ["eve@example.org"]}})
    for headers, groups in [
        (named("eve@example.org"), ["hr"]),
        (named("EVE@example.org"), []),
        (named("u1") | {"X-OpenWebUI-User-Email": "EVE@example.org"}, ["hr"]),
    ]:
        assert (await get(proxy, "/me", headers))["groups"] == groups


async def test_an_id_is_not_taken_for_another_persons_number(team):
    proxy = await team(overrides={"add": {"arguments": {"a": "${caller:user}"}}})

    async def added(person):
        async with proxy.http.post("/tools/add", headers=named(person), json={"b": 1}) as response:
            return await response.text()

    assert await added("7") == '"8"'
    for person in "007", "7.0":
        assert "names the caller does not fit" in await added(person)
