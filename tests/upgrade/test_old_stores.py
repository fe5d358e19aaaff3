"""A store that an earlier release wrote opens whole. `write_stores.py` made the samples."""

import asyncio
import json
import re
from pathlib import Path

import pytest

from tests.support.client import assistant, user
from tests.support.process import COMMAND
from tests.support.upstream import calls, repeats_results, says, tool_results
from tests.support.valkey import valkey_server
from tests.team.people import get, status
from tests.upgrade.dumps import load_sqlite, load_valkey
from tests.upgrade.write_stores import CONFIG, KEYS, LINE, LINES, bearer

RELEASES = {"format 1": "67248c7", "format 2": "4c5e416"}
REMEMBERED = [
    "no ids",
    "a user",
    "both ids",
    "a configured key",
    "cut",
    "confirmed",
    "stopped in its answer",
]


@pytest.fixture(scope="module")
def valkey():
    with valkey_server() as server:
        yield server


@pytest.fixture(params=["sqlite", "valkey"])
def kind(request):
    return request.param


@pytest.fixture(params=RELEASES)
def samples(request):
    return Path(__file__).with_name(RELEASES[request.param])


@pytest.fixture
def held(samples, kind):
    """What the old release's clients were left with."""
    return json.loads((samples / f"{kind}-clients.json").read_text())


@pytest.fixture
def age():
    """Seconds between the old release's stop and the upgrade."""
    return 0


@pytest.fixture
def config(request, samples, kind, held, age, tmp_path):
    """Load the old store, and return the config that goes with it."""
    if kind == "sqlite":
        store = tmp_path / "old.db"
        load_sqlite(store, (samples / "sqlite.sql").read_text(), held["saved_at"], age)
    else:
        store = request.getfixturevalue("valkey").url
        load_valkey(store, (samples / "valkey.jsonl").read_text(), held["saved_at"], age)
    return CONFIG | {"store": str(store), "keys": KEYS}


@pytest.fixture
async def proxy(start, config):
    return await start(**config)


@pytest.fixture
def ann(held):
    return bearer(held["secrets"]["ann"])


@pytest.fixture
def toolhop(write_config, config):
    async def toolhop(*arguments):
        command = COMMAND, *arguments, "-c", write_config(**config)
        assert await (await asyncio.create_subprocess_exec(*command)).wait() == 0

    return toolhop


async def send(proxy, chat, *added, headers=None):
    """Send an old chat's history with more messages, and return the answer."""
    headers = chat["headers"] | (headers or {})
    answer = await proxy.ask([*chat["messages"], *added], headers=headers, **chat["fields"])
    assert answer.status == 200, answer.raw
    return answer


@pytest.fixture
def recalled(upstream):
    async def recalled(proxy, chat, *added, **options):
        """Ask once more in an old chat, and return the results that the model is shown."""
        upstream.script(says("As I said."))
        await send(proxy, chat, *added, user("And then?"), **options)
        return tool_results(upstream.last)

    return recalled


async def test_old_chats_are_remembered(proxy, held, recalled):
    for name in REMEMBERED:
        chat = held["chats"][name]
        assert await recalled(proxy, chat) == chat["results"] != [], name


async def test_an_old_chat_goes_on_with_old_and_new_results(proxy, held, upstream, recalled):
    for name in "no ids", "both ids", "confirmed":
        chat = held["chats"][name]
        upstream.script(calls("echo", text="new"), says("There."))
        await send(proxy, chat, user("Echo."))
        results = await recalled(proxy, chat, user("Echo."), assistant("There."))
        assert results == [*chat["results"], "new"], name


async def test_old_results_stay_with_their_chat_and_person(proxy, held, recalled):
    chats = held["chats"]
    for other in {"X-Toolhop-Chat": "other"}, {"X-Toolhop-User": "eve"}, bearer("bob-secret"):
        assert await recalled(proxy, chats["both ids"], headers=other) == []


async def test_equal_old_chats_without_ids_get_neither_result(proxy, held, recalled):
    assert await recalled(proxy, held["chats"]["one of two equal chats"]) == []


async def test_a_new_chat_is_not_given_an_equal_old_one_s_result(proxy, held, upstream, recalled):
    chat = held["chats"]["no ids"]
    upstream.script(says("It is open."))
    await proxy.ask(chat["messages"][:1], headers=chat["headers"])
    assert await recalled(proxy, chat) == []


async def test_chats_from_before_there_were_keys_are_remembered(
    start, config, held, toolhop, recalled
):
    await asyncio.gather(*(toolhop("keys", "revoke", name) for name in ("ann", "kiosk")))
    await toolhop("keys", "unlock")
    proxy = await start(**config | {"keys": {}})
    for name in "no key", "a token but no key":
        assert await recalled(proxy, held["chats"][name]) == held["chats"][name]["results"]


async def test_a_mixed_round_is_completed_by_the_client_s_result(proxy, held, upstream, runs):
    chat = held["chats"]["mixed"]
    (own,) = chat["messages"][-1]["tool_calls"]
    upstream.script(repeats_results)
    answer = await send(proxy, chat, {"role": "tool", "tool_call_id": own["id"], "content": "Oslo"})
    assert re.fullmatch(r"T-\w{8}\nOslo", answer.text)
    assert runs() == []


async def test_a_cut_result_can_still_be_paged(proxy, held, upstream):
    chat = held["chats"]["cut"]
    result_id = re.search(r'"id": "(\w+)"', chat["results"][0])[1]
    last_line = calls("toolhop_read_result", id=result_id, offset=len(LINE) * (LINES - 1))
    upstream.script(last_line, says("That is its end."))
    await send(proxy, chat, user("How does it end?"))
    assert tool_results(upstream.last)[-1] == LINE


async def test_a_confirmed_call_does_not_run_again_on_a_regenerate(proxy, held, upstream, runs):
    chat = held["chats"]["confirmed"]
    upstream.script(repeats_results)
    assert (await send(proxy, chat | {"messages": chat["messages"][:-1]})).text == "3"
    assert runs() == []


async def test_a_declined_call_stays_declined(proxy, held, upstream, recalled, runs):
    chat = held["chats"]["declined"]
    (result,) = await recalled(proxy, chat)
    assert result.startswith("Not run")
    upstream.script(says("It was cancelled."))
    await send(proxy, chat | {"messages": chat["messages"][:2]}, user("yes"))
    assert runs() == []


@pytest.mark.parametrize("name", ["pending", "pending without ids"])
async def test_a_pending_confirmation_runs_once(proxy, held, upstream, recalled, runs, name):
    chat = held["chats"][name]
    upstream.always = repeats_results
    assert [(await send(proxy, chat, user("yes"))).text for _ in range(2)] == ["3", "3"]
    assert await recalled(proxy, chat, user("yes"), assistant("3")) == ["3"]
    assert runs() == [["add", 1, 2]]


async def test_a_pending_confirmation_can_be_cancelled_for_good(proxy, held, upstream, runs):
    upstream.always = says("Very well.")
    for reply in "Wait, which numbers?", "yes":
        await send(proxy, held["chats"]["pending"], user(reply))
    assert runs() == []


async def test_a_retry_across_the_upgrade_resumes(proxy, held, upstream, runs):
    chat = held["chats"]["stopped before any text"]
    upstream.always = lambda body: repeats_results if tool_results(body) else calls("ticket")
    answer = await send(proxy, chat, headers={"X-Stainless-Retry-Count": "1"})
    assert ([answer.text], runs()) == (chat["results"], [])


@pytest.mark.parametrize("age", [11 * 60])
async def test_an_upgrade_gives_a_confirmation_no_more_time(proxy, held, upstream, recalled, runs):
    upstream.script(says("It is too late."))
    await send(proxy, held["chats"]["pending"], user("yes"))
    assert runs() == []
    assert await recalled(proxy, held["chats"]["confirmed"]) == ["3"]


@pytest.mark.parametrize("age", [31 * 86400])
async def test_old_memory_expires_when_it_would_have_and_keys_never(proxy, held, recalled):
    assert await recalled(proxy, held["chats"]["both ids"]) == []


async def test_old_memory_can_be_erased(proxy, held, toolhop, recalled, ann):
    await toolhop("memory", "clear")
    assert await recalled(proxy, held["chats"]["both ids"]) == []
    assert await status(proxy, f"/v1/responses/{held['responses'][0]['id']}", ann) == 404


async def test_keys_keep_their_rights_and_limits(start, config, held, ann):
    proxy = await start(**config | {"keys": {}})
    kiosk, revoked = (bearer(held["secrets"][name]) for name in ("kiosk", "revoked"))
    assert [await status(proxy, "/me", who) for who in (None, revoked)] == [401, 401]
    assert [await status(proxy, "/metrics", who) for who in (ann, kiosk)] == [200, 403]
    statuses = [
        await status(proxy, f"/tools/{name}", kiosk, {}) for name in ("ticket", "now", "now")
    ]
    assert statuses == [404, 200, 429]


async def test_stored_responses_can_be_read_and_continued(proxy, held, upstream, ann):
    for response in held["responses"]:
        path = f"/v1/responses/{response['id']}"
        assert response.items() <= (await get(proxy, path, ann)).items()
        assert await status(proxy, path, bearer("bob-secret")) == 404

    upstream.script(says("As I said."))
    body = {"model": "mock", "input": "Again?", "previous_response_id": response["id"]}
    assert await status(proxy, "/v1/responses", ann, body) == 200
    said = [message["content"] for message in upstream.last["messages"] if message["content"]]
    (ticket,) = held["response_results"]
    assert said == ["One, please.", ticket, "It is open.", "Thanks.", "You are welcome.", "Again?"]


async def test_the_audit_trail_is_whole(proxy, held, ann):
    ((name, old),) = held["audit"].items()
    entries = (await get(proxy, "/audit", ann))[name]
    assert len(entries) == len(old) > 10
    for entry, old_entry in zip(entries, old, strict=True):
        del old_entry["at"]  # Loading has moved the times.
        assert old_entry.items() <= entry.items()
    own = (await get(proxy, "/audit", bearer("bob-secret")))[name]
    assert [(entry["key"], entry["tool"]) for entry in own] == [("bob", "ticket")]


async def test_several_servers_open_an_old_store_at_once_and_again(spawn, config, held, recalled):
    servers = await asyncio.gather(spawn(**config), spawn(**config))
    chat = held["chats"]["both ids"]
    for server in *servers, await spawn(**config):
        assert await recalled(server, chat) == chat["results"]
        assert "store_failed" not in server.log
