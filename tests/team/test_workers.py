import asyncio
import signal

import psutil
import pytest

from tests.support.client import Client, eventually
from tests.team.people import ANN, BOB, keys, metric

TOOL = 'import os\ndef pid() -> int:\n    "Tell the server."\n    return os.getppid()\n'


@pytest.fixture
async def server(spawn, tmp_path):
    (tmp_path / "own.py").write_text(TOOL)
    return await spawn("--workers", "2", tools=["own.py"], keys=keys(rate="6/hour"))


def workers(server):
    children = psutil.Process(server.process.pid).children()
    return [c for c in children if c.status() != "zombie" and "spawn_main" in str(c.cmdline())]


async def connect_to(worker, server, stack):
    """Open connections until one reaches the worker."""

    async def attempt():
        client = Client(server.url)
        await stack.enter_async_context(client.http)
        async with client.http.post("/tools/pid", json={}, headers=ANN) as response:
            return int(await response.json()) == worker.pid and client

    return await eventually(attempt, 60)


async def test_workers_share_limits_and_metrics(server, stack):
    clients = [await connect_to(worker, server, stack) for worker in workers(server)]
    statuses = [(await client.ask(headers=BOB)).status for client in clients * 4]
    assert statuses == [200] * 6 + [429] * 2

    async def counted():
        counts = [await metric(c, "toolhop_requests_total", ANN, key="bob") for c in clients]
        return counts == [8, 8]

    await eventually(counted)


async def test_a_dead_worker_is_replaced_and_signals_reach_all(server, stack):
    before = workers(server)
    server.process.send_signal(signal.SIGHUP)
    await eventually(lambda: server.log.count('"reloaded"') == 2)
    before[0].kill()
    (new,) = await eventually(lambda: set(workers(server)) - set(before))
    await connect_to(new, server, stack)

    server.process.terminate()
    assert await server.process.wait() == 0
    assert not (new.is_running() or before[1].is_running())
    assert "Traceback" not in server.log


async def test_workers_end_with_a_supervisor_that_is_killed(server):
    left = workers(server)
    server.process.kill()
    await asyncio.wait_for(server.process.stdout.read(), 30)  # They hold the pipe until they end.
    assert len(left) == 2


async def test_a_bad_setup_is_reported_once(toolhop):
    status, output, errors = await toolhop("serve", "--workers", "2", confirm=["nothing"])
    assert (status, output, errors.count("matches no tool")) == (1, "", 1)
    assert "line 1, confirm.0" in errors


async def test_a_new_worker_stays_locked_after_the_last_key_has_gone(server, edit):
    edit(keys={})
    await eventually(lambda: server.log.count('"reloaded"') == 2)
    for worker in workers(server):
        worker.kill()
    await eventually(lambda: server.log.count("worker_ended") == 2)
    assert (await server.ask()).status == 401


async def test_a_new_worker_takes_the_config_in_use_not_a_half_saved_file(server, edit, tmp_path):
    edit(models={"renamed": {"model": "mock"}})
    await eventually(lambda: server.log.count('"reloaded"') == 2)
    (tmp_path / "toolhop0.yaml").write_text("")
    for worker in workers(server):
        worker.kill()
    await eventually(lambda: server.log.count("worker_ended") == 2)
    async with asyncio.timeout(30):
        assert (await server.http.get("/models/renamed", headers=ANN)).status == 200


async def test_a_reload_that_fails_in_one_worker_is_reported_by_all(server, stack, tmp_path):
    async def errors(headers=ANN):
        replies = [await client.http.get("/tools", headers=headers) for client in clients]
        return [(await reply.json())["reload_error"] for reply in replies]

    async def all_report(wanted):
        return all(bool(error) == wanted for error in await errors())

    unlucky = workers(server)[0]
    clients = [await connect_to(worker, server, stack) for worker in workers(server)]
    failing = f"{TOOL}if os.getppid() == {unlucky.pid}: raise OSError('It is taken.')\n"
    (tmp_path / "own.py").write_text(failing)
    await eventually(lambda: '"reloaded"' in server.log and all_report(True))
    assert all("It is taken." in error for error in await errors())
    assert await errors(BOB) == ["toolhop's log has the reason."] * 2

    (tmp_path / "own.py").write_text(TOOL)
    await eventually(lambda: all_report(False))
    (tmp_path / "own.py").write_text(failing)
    await eventually(lambda: all_report(True))
    clients.pop(0)
    unlucky.kill()
    await eventually(lambda: all_report(False))
