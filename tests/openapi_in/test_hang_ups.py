"""What becomes of a request to the service when toolhop's own client leaves."""

import asyncio

import pytest

from tests.support.client import eventually
from tests.support.upstream import calls
from tests.team.people import listed, noticed_hang_up


@pytest.mark.parametrize(("method", "outcome"), [("GET", "unknown"), ("POST", "ok")])
async def test_a_read_is_cancelled_and_a_write_runs_to_its_end(
    start, new_desk, upstream, method, outcome
):
    desk, go = new_desk(), asyncio.Event()

    async def slow():
        await go.wait()

    desk.app.add_api_route("/slow", slow, methods=[method])
    await desk.start()
    proxy = await start(tools=[], openapi={"desk": {"spec": desk.spec, "operations": "slow"}})
    upstream.script(calls("desk_slow"))
    asking = asyncio.create_task(proxy.ask())
    await eventually(lambda: desk.calls)
    asking.cancel()
    await noticed_hang_up(proxy)
    go.set()
    assert [entry["outcome"] for entry in await listed(proxy, "/audit")] == [outcome]
    assert len(desk.calls) == 1
