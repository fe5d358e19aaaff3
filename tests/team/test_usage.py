"""Usage by key, person and tool: who sees what, and that the totals are right."""

import csv
import json

from tests.support.upstream import calls, says
from tests.team.people import ANN, BOB, get, keys, listed, status

WEBUI = {"Authorization": "Bearer webui-secret"}
CY = WEBUI | {"X-Toolhop-User": "cy", "X-Toolhop-User-Email": "cy@example.org"}
DI = WEBUI | {"X-Toolhop-User": "=di"}
KEYS = keys() | {"webui": {"key": "webui-secret", "forwards_users": True}}


async def figures(proxy, query, headers, *fields):
    report = await get(proxy, f"/usage?{query}", headers)
    return [tuple(row[field] for field in fields) for row in report["rows"]]


async def test_the_command_adds_up_all_replicas_and_outlasts_the_audit_trail(
    start, toolhop, upstream
):
    config = {"keys": KEYS, "audit": {"max_mb": 0.0001}, "traces": "off"}
    one, other = await start(**config), await start(**config)
    upstream.script(calls("echo", text="x"), says("Done."))
    answers = [await proxy.ask(headers=CY) for proxy in (one, other)]
    await status(other, "/tools/echo", DI, {"wrong": 1})
    await toolhop("tools", "call", "now", **config)
    for proxy in one, other:
        await get(proxy, "/usage", ANN)  # Has it write what it has counted.

    _, lines, _ = await toolhop("usage", "--format", "jsonl", **config)
    rows = {(r["key"], r["person"], r["tool"]): r for r in map(json.loads, lines.splitlines())}
    assert {who: (r["requests"], r["calls"], r["failed_calls"]) for who, r in rows.items()} == {
        ("", "", "now"): (0, 1, 0),
        ("webui", "cy", ""): (2, 0, 0),
        ("webui", "cy", "echo"): (0, 1, 0),
        ("webui", "=di", ""): (1, 0, 0),
        ("webui", "=di", "echo"): (0, 1, 1),
    }
    tokens = sum(answer.usage["completion_tokens"] for answer in answers)
    assert rows["webui", "cy", ""]["completion_tokens"] == tokens > 0

    _, shown, _ = await toolhop("usage", "--person", "cy@example.org", **config)
    assert "webui  cy      cy@example.org  2 " in shown and "\necho  1 " in shown
    assert "=di" not in shown


async def test_the_audit_table_names_a_person_by_their_address(start, toolhop):
    proxy = await start(keys=KEYS)
    for who in CY, DI:
        await status(proxy, "/tools/now", who, {})
    await get(proxy, "/audit", ANN)  # Has it write what it has recorded.

    _, shown, _ = await toolhop("audit", keys=KEYS)
    assert [row.split()[2] for row in shown.splitlines()[1:]] == ["=di", "cy@example.org"]


async def test_only_an_admin_sees_others(start):
    proxy = await start(keys=KEYS)
    for who in BOB, BOB | {"X-User-Id": "cy"}, CY, DI, WEBUI:
        await status(proxy, "/tools/now", who, {})

    async def people(reader):
        return await figures(proxy, "by=person", reader, "key", "person")

    assert len(await people(ANN)) == 5
    assert await people(BOB) == [("bob", ""), ("bob", "cy")]
    assert await people(CY) == [("webui", "cy")]
    assert await people(WEBUI) == [("webui", "")]
    assert await figures(proxy, "person==di", CY, "calls") == []
    assert await status(proxy, "/usage?key=webui", BOB) == 403
    assert await status(proxy, "/usage?by=colour", ANN) == 400
    exported = await get(proxy, "/usage?by=person&key=webui&tool=kit&format=csv", ANN)
    rows = [(row["person"], row["calls"]) for row in csv.DictReader(exported.splitlines())]
    assert rows == [("", "1"), ("'=di", "1"), ("cy", "1")]
    for person in "cy", "cy@example.org":  # Not the "cy" that Bob's key claims.
        assert [c["key"] for c in await listed(proxy, f"/audit?person={person}", ANN)] == ["webui"]


async def test_an_address_finds_a_person_in_any_case(start):
    proxy = await start(keys=KEYS)
    await status(proxy, "/tools/now", CY | {"X-Toolhop-User-Email": "Cy@example.org"}, {})
    assert await figures(proxy, "by=person&person=cy@Example.org", ANN, "person") == [("cy",)]
    assert await figures(proxy, "by=person&person=CY", ANN, "person") == []


async def test_a_rotated_key_keeps_its_usage_and_a_new_holder_gets_none(proxy, add_key, toolhop):
    await proxy.ask(headers=await add_key("cy"))
    rotated = {"Authorization": f"Bearer {(await toolhop('keys', 'rotate', 'cy'))[1].strip()}"}
    assert await figures(proxy, "by=key", rotated, "requests") == [(1,)]
    await toolhop("keys", "revoke", "cy")
    assert await figures(proxy, "by=key", await add_key("cy"), "requests") == []


async def test_a_period_that_ends_before_it_begins_is_explained(toolhop):
    code, _, errors = await toolhop("usage", "--since", "1d", "--before", "7d")
    assert code == 1 and "--since is later than --before" in errors
