"""A reload that fails still takes rights away, and gives none."""

import json
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.conftest import KIT
from tests.support.client import eventually
from tests.team.people import ANN, BOB, get, keys, status
from tests.team.test_reload import TIME, logged
from tests.team.test_workers import workers
from toolhop.auth.narrowing import narrow_config
from toolhop.config import Config, KeyConfig
from toolhop.config.loading import load_config
from toolhop.config.partial import read_valid_parts
from toolhop.patterns import matches

EVE = {"Authorization": "Bearer eve-secret"}
CONFIG = """\
# The team.
tools: [clock, weather]
confirm: [weather]
keys:
  ann: {key: ann-secret, admin: true}
  bob: &limited
    key: bob-secret
    tools: [clock, weather]
    rate: 9/hour
# A guest:
  eve: {key: eve-secret}
mcpServers:
  notes: {url: "https://notes.example/mcp"}
limits:
  rounds: 5
"""


def tool(name, decorator="@toolhop.tool"):
    return f'import toolhop\n{decorator}\ndef {name}() -> str:\n    "Say."\n    return "{name}"\n'


@pytest.fixture
def box(tmp_path):
    (box := tmp_path / "box").mkdir()
    (box / "broken.py").write_text(tool("word"))
    return box


async def call(server, name, headers=None):
    return await status(server, f"/tools/{name}", headers, {})


async def test_keys_lose_rights_and_gain_none_until_the_file_is_mended(spawn, box, edit):
    old = keys(tools=["now", "ticket"], models=["m*"]) | {"eve": {"key": "eve-secret"}}
    server = await spawn(tools=[KIT, "./box"], keys=old)
    (box / "broken.py").write_text("def (\n")
    await logged(server, "reload_failed")
    bob = {"key": "bob-secret", "tools": ["now", "word"], "models": ["mo*", "x"], "admin": True}
    new = {"ann": {"key": "ann-secret", "rate": "1/hour"}, "bob": bob, "new": {"key": "new-secret"}}
    edit(keys=new)
    await logged(server, "reload_failed", 2)

    newcomer = {"Authorization": "Bearer new-secret"}
    assert [await status(server, "/me", who) for who in (EVE, newcomer, None)] == [401] * 3
    assert [await status(server, "/metrics", who) for who in (ANN, BOB)] == [403, 403]
    assert [await call(server, "word", ANN) for _ in range(2)] == [200, 429]
    assert [await call(server, name, BOB) for name in ("now", "ticket", "word")] == [200, 404, 404]
    answers = [await server.ask(headers=BOB, model=name) for name in ("mock", "mini", "x")]
    assert [answer.status for answer in answers] == [200, 403, 403]

    (box / "broken.py").write_text(tool("word"))
    await logged(server, "reloaded")
    assert [await call(server, "word", who) for who in (BOB, newcomer, EVE)] == [200, 200, 401]


async def test_tools_go_or_need_confirmation_while_another_file_is_broken(
    spawn, box, edit, tmp_path
):
    for name in "deleted", "unlisted":
        (box if name == "deleted" else tmp_path).joinpath(f"{name}.py").write_text(tool(name))
    (box / "edited.py").write_text(tool("kept") + tool("cut") + tool("guarded"))
    config = {"confirm": ["now"], "unattended": ["now"], "mcpServers": {"time": TIME}}
    server = await spawn(tools=[KIT, "./box", "unlisted.py", "clock"], **config)
    assert await status(server, "/tools/time_get_current_time", body={"timezone": "UTC"}) == 200

    (box / "broken.py").write_text("def (\n")
    (box / "deleted.py").unlink()
    guarded = tool("guarded", "@toolhop.tool(confirm=True)")
    (box / "edited.py").write_text(tool("kept") + guarded + tool("added"))
    edit(tools=[KIT, "./box"], confirm=["ticket"], unattended=[], mcpServers={})
    await logged(server, "reload_failed")

    expected = dict.fromkeys(("word", "kept"), 200)
    expected |= dict.fromkeys(("now", "ticket", "guarded"), 403)
    gone = "deleted", "cut", "added", "unlisted", "get_current_time", "time_get_current_time"
    expected |= dict.fromkeys(gone, 404)
    assert {name: await call(server, name) for name in expected} == expected

    edit(mcpServers={"time": TIME})
    await logged(server, "reload_failed", 2)
    assert await status(server, "/tools/time_get_current_time", body={"timezone": "UTC"}) == 200


async def test_a_source_with_new_settings_is_withheld_unless_those_are_the_error(spawn, edit, box):
    (box / "picky.py").write_text(
        tool("picky") + "def toolhop_notes(settings):\n"
        "    if settings:\n        raise toolhop.ToolError('No settings.')\n"
    )
    server = await spawn(tools=[KIT, "./box"], keys=keys(settings={"kit": {"token": "own"}}))
    kit = json.loads((box.parent / "toolhop0.yaml").read_text())["settings"]
    edit(settings=kit | {"picky": {"a": 1}, "broken": {"folder": "public"}}, keys=keys())
    await logged(server, "reload_failed")
    assert [await call(server, name, ANN) for name in ("picky", "word", "now")] == [200, 404, 200]
    assert [await call(server, name, BOB) for name in ("picky", "now")] == [200, 404]


async def test_a_deleted_key_does_not_wait_for_a_source_that_is_slow_to_start(
    spawn, edit, tmp_path
):
    server, go = await spawn(keys=keys()), tmp_path / "go"
    waits = f"import os, time\nwhile not os.path.exists({str(go)!r}): time.sleep(0.05)"
    slow = {"command": sys.executable, "args": ["-c", waits]}
    edit(keys={"ann": keys()["ann"]}, mcpServers={"slow": slow})

    async def refused():
        return await status(server, "/me", BOB) == 401

    await eventually(refused)
    assert await call(server, "now", ANN) == 200
    assert "reloaded" not in server.log
    go.touch()
    await logged(server, "reloaded")
    assert [await call(server, "now", who) for who in (ANN, BOB)] == [200, 401]


async def test_the_first_keys_close_a_server_although_the_rest_does_not_load(spawn, edit):
    server = await spawn()
    edit(keys=keys(), prot=1)
    await logged(server, "reload_failed")
    assert [await status(server, "/me", who) for who in (None, BOB)] == [401, 200]


async def test_a_deleted_key_stays_out_when_its_file_is_lost_and_the_workers_die(
    spawn, edit, tmp_path
):
    server = await spawn("--workers", "2", keys=keys())
    edit(keys={"ann": keys()["ann"]}, limits={"rounds": "many"})
    await logged(server, "reload_failed", 2)
    (tmp_path / "toolhop0.yaml").write_text("")
    await logged(server, "reload_failed", 4)
    for worker in workers(server):
        worker.kill()
    await eventually(lambda: server.log.count("worker_ended") == 2)
    assert await status(server, "/me", BOB) == 401
    assert (await get(server, "/me", ANN))["admin"]


@pytest.fixture
def read(tmp_path):
    """Return the config that loaded, and a function that reads an edit of it."""
    (file := tmp_path / "toolhop.yaml").write_text(CONFIG)
    flags = {"port": 1, "tools": None}
    last = load_config(file, flags)
    return last, lambda text: read_valid_parts(file, text.encode(), flags, last)


@pytest.mark.parametrize(
    ("good", "bad"),
    [
        ("rounds: 5", "rounds: many"),
        ("rounds: 5", "rounds: 5\nprot: 1"),
        ("rounds: 5", "rounds: 5\n\trequests: 1"),
        ("rounds: 5", "rounds: 5\n  rounds: 6"),
        ("rounds: 5", "rounds: 5\n```"),
        ("limits:", "limits"),
        ("confirm: [weather]", "confirm: [weather"),
        ("confirm: [weather]", "confirm: [*_weather]"),
        ("confirm: [weather]", 'confirm: ["weather]'),
        ("rate: 9/hour", "rate: fast"),
        ("rate: 9/hour", "rate: [9/hour"),
        ("admin: true}", "admin: true"),
        ("ann-secret", '"${NOT_SET}"'),
        ("  ann:", "  new: {tools: []}\n  ann:"),
        ('url: "https://notes.example/mcp"', "url: notes"),
    ],
)
def test_an_error_hides_no_other_change_and_changes_nothing_itself(read, good, bad):
    last, read = read
    assert read(CONFIG.replace(good, bad)) == last

    edited = CONFIG.replace("  eve:", "  # eve:").replace("    tools: [clock, ", "    tools: [")
    bob = last.keys["bob"].model_copy(update={"tools": ("weather",)})
    expected = last.model_copy(update={"keys": {"ann": last.keys["ann"], "bob": bob}})
    assert read(edited.replace(good, bad)) == expected


def test_a_key_that_broken_json_does_not_name_is_deleted(read):
    last, read = read
    config = read('{"keys": {"ann": {"key": "ann-secret"} "bob": {"key": "bob-secret"}}}')
    assert config == last.model_copy(update={"keys": {n: last.keys[n] for n in ("ann", "bob")}})


def test_any_cut_or_stray_character_can_be_read(read):
    _, read = read
    for at in range(0, len(CONFIG), 5):
        for text in CONFIG[:at], *(CONFIG[:at] + stray + CONFIG[at:] for stray in '["\0'):
            assert read(text).port == 1


GLOBS = st.none() | st.lists(st.text("ab*?[]", min_size=1, max_size=4), max_size=3)


@given(GLOBS, GLOBS, st.text("ab", max_size=4))
def test_narrowed_lists_allow_only_what_both_allowed(first, second, name):
    loaded, saved = (Config(keys={"k": {"key": "k", "models": each}}) for each in (first, second))
    narrowed, *both = (
        config.keys["k"].models
        for config in (narrow_config(loaded, saved, [], False), loaded, saved)
    )
    if matches(narrowed, name):
        assert all(matches(each, name) for each in both)
    elif all(matches(each, name) for each in both):
        assert all(each is not None and name not in each for each in both)


def test_each_setting_that_restricts_is_narrowed_and_never_widened():
    """A new setting fails this until it is narrowed, or listed as having no bearing on rights."""
    key = {"tools": [], "models": [], "rate": "1/day", "concurrent": 1, "daily_tokens": 1}
    key |= {"expires": "2030-01-01T00:00Z"}
    strict = {"keys": {"k": {"key": "k", **key}}, "models": {"m": {"tools": []}}, "confirm": ["a"]}
    strict |= {"reasoning": "hide", "memory": False, "traces": "off", "limits": {"rounds": 1}}
    lax = {"keys": {"k": {"key": "k", "admin": True, "rate": "1/hour"}}, "unattended": ["a"]}
    lax |= {"origins": ["https://chat.example"], "hosts": ["example"]}
    lax |= {"oidc": {"issuer": "https://login.example", "audience": "a"}}
    forwarding = {"forwards_users": True, "user_token_secret": ""}
    lax["keys"]["k"] |= forwarding
    for one, other in (lax, strict), (strict, lax):
        narrowed = narrow_config(Config(**one), Config(**other), [], False)
        assert narrowed.model_dump() == Config(**strict).model_dump()

    sources = {"tools", "hooks", "settings", "mcp_servers", "openapi", "overrides"}
    no_rights = {"host", "port", "workers", "upstream", "pinned", "store", "preamble", "activity"}
    no_rights |= {"warm_up", "move_time", "public_url", "files", "encryption_key"}
    no_rights |= {"groups"}  # They are narrowed for each caller, as test_groups.py shows.
    assert Config.model_fields.keys() == {*strict, *lax, *sources, *no_rights, "log_level", "audit"}
    assert KeyConfig.model_fields.keys() == {*key, *forwarding, "key", "admin", "settings"}
