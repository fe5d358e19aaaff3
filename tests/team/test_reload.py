import asyncio
import json
import os
import signal
import sys
from types import SimpleNamespace

import psutil
import pytest

from tests.support.client import eventually
from tests.support.upstream import ScriptedUpstream, calls, repeats_results, says
from tests.team.people import ANN, BOB, get, keys, listed, status
from toolhop.app import AppVersions
from toolhop.process.reload import ConfigLoader, Reloader

TOOL = '''import itertools
import words
numbers = itertools.count(1)
def word() -> str:
    """Say the word."""
    return f"{words.WORD} {next(numbers)}"
'''
SLOW_SCHEMA = '''import pathlib, time, typing
class Slow:
    def __get_pydantic_core_schema__(self, kind, handler):
        pathlib.Path(__file__).with_name("held").touch()
        while not pathlib.Path(__file__).with_name("released").exists():
            time.sleep(0.01)
        return handler(kind)
def word(text: typing.Annotated[str, Slow()] = "new") -> str:
    """Say the word."""
    return text
'''
TIME = {"command": sys.executable, "args": ["-m", "mcp_server_time", "--local-timezone", "UTC"]}


@pytest.fixture
def tool_file(tmp_path):
    (tmp_path / "words.py").write_text('WORD = "old"\n')
    (file := tmp_path / "mine.py").write_text(TOOL)
    return file


async def logged(server, event, times=1):
    await eventually(lambda: server.log.count(f'"event":"{event}"') >= times, 40)


async def word(server):
    async with server.http.post("/tools/word", json={}) as response:
        return await response.json()


async def test_an_answer_in_flight_finishes_on_what_it_began_with(
    spawn, edit, upstream, tool_file, stack
):
    server, other = await spawn(tools=["mine.py"]), ScriptedUpstream(always=says("Other."))
    await other.start()
    stack.push_async_callback(other.stop)
    first = calls("word")
    first.deltas.insert(0, go := asyncio.Event())
    upstream.script(first, repeats_results)
    asking = asyncio.create_task(server.ask(stream=True))
    await eventually(lambda: upstream.requests)

    edit(tools=["clock"], upstream=other.url, store="other.db")
    await logged(server, "reloaded")
    assert (await server.ask()).text == "Other."
    go.set()
    assert (await asking).text == "old 1"


async def test_tool_files_are_read_again_only_when_they_change_or_on_sighup(spawn, edit, tool_file):
    server = await spawn(tools=["mine.py"])
    assert await word(server) == "old 1"
    edit(preamble="hide")
    await logged(server, "reloaded")
    assert await word(server) == "old 2"
    tool_file.with_name("words.py").write_text('WORD = "new"\n')
    await logged(server, "reloaded", 2)
    assert await word(server) == "new 1"
    server.process.send_signal(signal.SIGHUP)
    await logged(server, "reloaded", 3)
    assert await word(server) == "new 1"


async def test_what_a_tool_file_opens_works_after_a_reload(spawn, tool_file):
    tool_file.write_text(
        "import sqlite3\n"
        "db = sqlite3.connect(':memory:')\n"
        "async def word() -> str:\n"
        "    'Say the word.'\n"
        "    return db.execute(\"select 'hi'\").fetchone()[0]\n"
    )
    server = await spawn(tools=["mine.py"])
    server.process.send_signal(signal.SIGHUP)
    await logged(server, "reloaded")
    assert await word(server) == "hi"


@pytest.mark.parametrize("stops", [False, True])
async def test_requests_and_signals_are_served_while_a_reload_makes_schemas(
    spawn, tool_file, tmp_path, stops
):
    server = await spawn(tools=["mine.py"])
    tool_file.write_text(SLOW_SCHEMA)
    await eventually((tmp_path / "held").exists)
    try:
        assert await asyncio.wait_for(word(server), 20) == "old 1"
        if stops:
            server.process.terminate()
    finally:
        (tmp_path / "released").touch()
    if stops:
        assert (await server.process.wait(), "Traceback" in server.log) == (0, False)
    else:
        await logged(server, "reloaded")
        assert await word(server) == "new"


async def test_files_come_and_go_in_a_folder_of_tools(spawn, tmp_path):
    (tmp_path / "box").mkdir()
    server = await spawn(tools=["./box"])
    (file := tmp_path / "box" / "new.py").write_text('def word() -> str:\n "Say."\n return "hi"\n')
    await logged(server, "reloaded")
    assert await word(server) == "hi"
    file.unlink()
    await logged(server, "reloaded", 2)
    assert await status(server, "/tools/word", body={}) == 404


async def test_broken_and_half_saved_edits_change_nothing(spawn, tool_file, tmp_path):
    server = await spawn(tools=["mine.py"])
    config = tmp_path / "toolhop0.yaml"
    settings = json.loads(config.read_text()).items()
    good = "".join(f"{name}: {json.dumps(value)}\n" for name, value in settings)
    config.write_text(good)
    await logged(server, "reloaded")
    edits = [
        (config, "", "is empty"),
        (config, good[: good.index("tools:") + 6], "ends in mid-line"),
        (config, good + "confirm: [nothing]\n", "line 5, confirm.0"),
        (config, good + "prot: 1\n", "unknown setting"),
        (tool_file, TOOL + "def (", "SyntaxError"),
        (tool_file, TOOL[: TOOL.index("return") + 6], "ends in mid-line"),
    ]
    for number, (file, text, reason) in enumerate(edits, 1):
        if file == tool_file:
            config.write_text(good)
        seen = len(server.log)
        file.write_text(text)
        await eventually(lambda: reason in server.log[seen:])  # noqa: B023
        assert await word(server) == f"old {number}"

    tool_file.write_text(TOOL.replace("words.WORD", "'mended'"))

    async def mended():
        return await word(server) == "mended 1"

    await eventually(mended)


async def test_an_edit_that_names_a_missing_file_applies_once_that_is_there(spawn, edit, tmp_path):
    server = await spawn()
    edit(tools=["mine.py"])
    await logged(server, "reload_failed")
    (tmp_path / "mine.py").write_text(TOOL)
    await logged(server, "reload_failed", 2)
    (tmp_path / "words.py").write_text('WORD = "late"\n')
    await logged(server, "reloaded")
    assert await word(server) == "late 1"


async def test_only_mcp_servers_that_changed_are_started_or_stopped(spawn, edit):
    server = await spawn(tools=[], mcpServers={"kept": TIME})
    children = psutil.Process(server.process.pid).children
    kept = children()
    edit(mcpServers={"kept": TIME, "added": TIME})
    await logged(server, "reloaded")
    assert len(children()) == 2 * len(kept) > 0
    edit(mcpServers={"kept": TIME})
    await logged(server, "reloaded", 2)
    await eventually(lambda: children() == kept)
    assert await status(server, "/tools/kept_get_current_time", body={"timezone": "UTC"}) == 200


async def test_a_reload_revokes_keys_but_neither_resets_limits_nor_opens_the_server(spawn, edit):
    server = await spawn(keys=keys(rate="1/hour"))
    assert (await server.ask(headers=BOB)).status == 200
    edit(keys={"bob": keys(rate="1/hour")["bob"]}, port=1)
    await logged(server, "reloaded")
    assert [(await server.ask(headers=who)).status for who in (ANN, BOB)] == [401, 429]
    assert "restart_needed" in server.log
    edit(keys={})
    await logged(server, "reloaded", 2)
    assert [(await server.ask(headers=who)).status for who in (BOB, None)] == [401, 401]


async def test_sigterm_lets_an_answer_finish(spawn, upstream):
    server = await spawn()
    upstream.script(says(go := asyncio.Event(), "Finished."))
    asking = asyncio.create_task(server.ask(stream=True))
    await eventually(lambda: upstream.requests)
    server.process.terminate()
    connections = psutil.Process(server.process.pid).net_connections
    await eventually(lambda: all(each.status != "LISTEN" for each in connections()))
    go.set()
    assert (await asking).text == "Finished."
    assert await server.process.wait() == 0


async def test_sigterm_ends_a_slow_answer_with_an_error_and_records_its_call(
    spawn, start, upstream, runs, stream
):
    server = await spawn(limits={"shutdown_seconds": 0.2}, overrides={"nap": {"read_only": True}})
    upstream.script(calls("nap", seconds=600))
    asking = asyncio.create_task(server.ask(stream=stream))
    await eventually(runs)
    server.process.terminate()

    assert (await asking).error["code"] == "shutting_down"
    assert await server.process.wait() == 0
    later = await start()
    assert (await listed(later, "/audit"))[0]["outcome"] == "unknown"
    assert (await get(later, "/activity"))["requests"][0]["status"] == 503


GUARDED = "tools: [clock]\nconfirm: [clock]\nkeys:\n  bob:\n    key: bob-secret\n    tools: []\n"


@pytest.fixture
async def watched(tmp_path):
    """A config file, and the configs that its reloader has put in use."""
    (file := tmp_path / "toolhop.yaml").write_text(GUARDED)
    loader, taken = ConfigLoader(file, {}), []

    async def switch(config, reread_tools):
        taken.append(config)

    versions = AppVersions(open_access=False, had_keys=None)
    versions.switch = switch
    versions.current = versions.loaded = SimpleNamespace(
        catalog=SimpleNamespace(tools={}), files=[]
    )
    task = asyncio.create_task(Reloader(loader, loader.with_content(loader.load())).run(versions))
    yield file, taken
    task.cancel()


@pytest.mark.parametrize("renamed", [False, True], ids=["in place", "old one moved away"])
async def test_a_slow_save_never_drops_a_restriction(watched, renamed):
    file, taken = watched
    await asyncio.sleep(0)
    if renamed:
        file.rename(file.with_suffix(".bak"))
    with file.open("w", buffering=1) as saving:
        saving.write(f"# {'Longer than before. ' * 9}\npreamble: hide\n")
        for line in GUARDED.splitlines(keepends=True):
            await asyncio.sleep(0.4)
            saving.write(line)
    await eventually(lambda: taken)
    assert [(config.confirm, config.keys["bob"].tools) for config in taken] == [(("clock",), ())]


async def test_a_save_that_begins_as_the_last_one_is_read_changes_nothing(watched, monkeypatch):
    file, taken = watched
    await asyncio.sleep(0)
    load = ConfigLoader.load

    def load_in_mid_save(loader):
        monkeypatch.setattr(ConfigLoader, "load", load)
        file.write_text("")
        config = load(loader)
        file.write_text(f"preamble: show\n{GUARDED}")
        return config

    monkeypatch.setattr(ConfigLoader, "load", load_in_mid_save)
    file.write_text(f"preamble: hide\n{GUARDED}")
    await eventually(lambda: taken)
    assert [(config.preamble, config.confirm) for config in taken] == [("show", ("clock",))]


@pytest.mark.parametrize("later", [0.5, -60], ids=["in the same second", "from a backup"])
async def test_an_edit_is_seen_whatever_its_modification_time(watched, later):
    file, taken = watched
    for count, (preamble, modified) in enumerate([("hide", 1000), ("show", 1000 + later)], 1):
        await asyncio.sleep(0)
        file.write_text(f"preamble: {preamble}\n{GUARDED}")
        os.utime(file, (modified, modified))
        await eventually(lambda: len(taken) == count)  # noqa: B023
    assert [config.preamble for config in taken] == ["hide", "show"]


async def test_a_config_behind_a_linked_folder_follows_the_link(watched, tmp_path):
    """Config maps and deployment tools publish a new version by replacing one link."""
    file, taken = watched
    for preamble in "hide", "show":
        (tmp_path / "versions" / preamble).mkdir(parents=True)
        (tmp_path / "versions" / preamble / file.name).write_text(
            f"preamble: {preamble}\n{GUARDED}"
        )

    def link(path, target):
        (new := path.with_name("new")).symlink_to(target)
        new.replace(path)

    await asyncio.sleep(0)
    link(current := tmp_path / "versions" / "current", "hide")
    link(file, current / file.name)
    await eventually(lambda: taken)
    link(current, "show")
    await eventually(lambda: len(taken) == 2)
    assert [config.preamble for config in taken] == ["hide", "show"]
