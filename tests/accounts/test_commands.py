"""The owner's commands: `toolhop accounts`, and what `keys revoke` and `tools call` do."""

import asyncio
import re
from asyncio.subprocess import PIPE, STDOUT

import pytest

from tests.accounts.people import Person, team
from tests.accounts.test_shared import login
from tests.support.process import COMMAND
from tests.support.valkey import valkey_server
from toolhop.store import open_store
from toolhop.telemetry.redaction import KEY_PREFIX


@pytest.fixture
def toolhop(notes, write_config):
    """Run a command with the team's config. Return its exit code and what it printed."""

    async def run(*words, **config):
        file = write_config(**team(notes, **config))
        process = await asyncio.create_subprocess_exec(
            COMMAND, *words, "-c", file, stdout=PIPE, stderr=STDOUT
        )
        output, _ = await process.communicate()
        return process.returncode, re.sub(" +", " ", output.decode())

    return run


@pytest.fixture(params=["sqlite", "valkey"])
def store(request):
    if request.param == "sqlite":
        yield "toolhop.db"
    else:
        with valkey_server() as server:
            yield server.url


def signed_in(notes):
    return {token.subject for token in notes.provider.refresh.values()}


async def test_the_owner_sees_who_signed_in_and_erases_one_persons_tokens(
    notes, start, upstream, toolhop, store
):
    proxy = await start(**team(notes, store=store))
    ann, bob = Person("ann", proxy, upstream), Person("bob", proxy, upstream)
    ann.headers |= {"X-Toolhop-User-Name": "Ann%0A%1BLee", "X-Toolhop-User-Email": "a@example.org"}
    await bob.signs_in()
    await ann.signs_in()
    _, listed = await toolhop("accounts", "list", store=store)
    assert re.sub(r"\d{4}-\d\d-\d\d", "DAY", listed).splitlines() == [
        "SERVER KEY PERSON NAME SINCE STATE SCOPES",
        "notes webui ann Ann \ufffdLee a@example.org DAY connected notes",
        "notes webui bob - DAY connected notes",
    ]

    status, said = await toolhop("accounts", "disconnect", "--person", "a@example.org", store=store)
    assert status == 0 and "a@example.org yes" in said and "of 1 sign-in." in said
    assert signed_in(notes) == {"bob"}
    assert await ann.tools() == ["notes_open"] and "notes_read_notes" in await bob.tools()


async def test_an_address_finds_a_person_in_any_case(ann, notes, toolhop):
    ann.headers["X-Toolhop-User-Email"] = "Ann@example.org"
    await ann.signs_in()
    assert (await toolhop("accounts", "disconnect", "--person", "ann@Example.org"))[0] == 0
    assert not signed_in(notes)


@pytest.mark.parametrize(
    "flags", [(), ("--person", ""), ("--key", "other"), ("--server", "x"), ("--unused",)]
)
async def test_a_disconnect_that_names_nobody_fails(ann, notes, toolhop, flags):
    await ann.signs_in()
    status, said = await toolhop("accounts", "disconnect", *flags)
    assert status == 1 and ("No sign-in matches" if flags else "Say which") in said
    assert signed_in(notes) == {"ann"}


@pytest.mark.parametrize("lost", [{"keys": {}}, {"mcpServers": {}}], ids=["key", "server"])
async def test_sign_ins_that_the_config_has_no_use_for_can_be_ended(ann, notes, toolhop, lost):
    await ann.signs_in()
    assert " unused " in (await toolhop("accounts", "list", **lost))[1]
    assert "ann - yes" in (await toolhop("accounts", "disconnect", "--unused", **lost))[1]
    assert not signed_in(notes) and await ann.tools() == ["notes_open"]


async def test_tokens_are_erased_even_if_the_provider_is_down(ann, notes, toolhop):
    await ann.signs_in()
    notes.failing["/revoke"] = 503
    status, said = await toolhop("accounts", "disconnect", "--key", "webui")
    assert status == 0 and "ann - no" in said and "its own settings" in said
    assert await ann.tools() == ["notes_open"]


async def test_a_shared_login_is_listed(notes, toolhop, write_config):
    servers = {"notes": {"url": notes.url}}
    await login(write_config(mcpServers=servers))
    _, listed = await toolhop("accounts", "list", mcpServers=servers)
    assert "notes - (everyone) - - connected notes" in listed


async def test_revoking_a_key_ends_its_sign_ins(ann, bob, notes, toolhop, tmp_path):
    _, made = await toolhop("keys", "add", "bob")
    secret = next(word for word in made.split() if word.startswith(KEY_PREFIX))
    bob.headers = {"Authorization": f"Bearer {secret}"}
    store = open_store(str(tmp_path / "toolhop.db"), max_bytes=1 << 20)
    await ann.signs_in()
    before = await store.items("accounts")
    await bob.signs_in()
    status, said = await toolhop("keys", "revoke", "bob")
    after = await store.items("accounts")
    await store.close()
    assert status == 0 and "of 1 sign-in." in said
    assert signed_in(notes) == {"ann"} and after == before


async def test_tools_call_acts_in_the_owners_account(notes, start, upstream, toolhop):
    owner = Person("owner", await start(**team(notes, keys={})), upstream)
    owner.headers = {}
    assert "/#/accounts" in (await toolhop("tools", "call", "notes_read_notes", keys={}))[1]
    await owner.signs_in()
    called = await toolhop("tools", "call", "notes_read_notes", keys={})
    assert called == (0, "Notes of owner: none\n")


async def test_tools_call_says_what_to_do_on_a_toolhop_with_keys(toolhop):
    status, said = await toolhop("tools", "call", "notes_read_notes")
    assert status == 1 and "POST /tools/notes_read_notes" in said and "/#/accounts" not in said
