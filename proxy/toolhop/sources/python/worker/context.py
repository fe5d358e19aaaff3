"""The `toolhop.Context` of a call in a worker, which has the server run the calls that it makes."""

import asyncio
import itertools
import pickle
from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from pydantic_core import from_json, to_json

from toolhop.api import ToolError
from toolhop.caller import Caller
from toolhop.catalog.progress import ProgressThrottle
from toolhop.sources.python.http import SharedHttp
from toolhop.sources.python.messages import Cancel, Channel, InnerCall, Reply, Report
from toolhop.sources.python.results import plain_text

if TYPE_CHECKING:
    import httpx


class Services:
    """What all contexts in a worker share: the HTTP client, and the calls made to the server."""

    def __init__(self, channel: Channel) -> None:
        self.http = SharedHttp()
        self.loop = asyncio.get_running_loop()
        self._channel = channel
        self._ids = itertools.count()
        self._replies: dict[int, asyncio.Future[Reply]] = {}

    async def call(self, run_id: int, name: str, arguments: Any, for_value: bool) -> Any:
        self._channel.send(InnerCall(id := next(self._ids), run_id, name, arguments, for_value))
        self._replies[id] = self.loop.create_future()
        try:
            return (await self._replies[id]).unwrap()
        except asyncio.CancelledError:
            self._channel.send(Cancel(id))
            raise
        finally:
            del self._replies[id]

    def report(self, run_id: int, text: str) -> None:
        self._channel.send(Report(run_id, text))

    def receive(self, reply: Reply) -> None:
        if (future := self._replies.get(reply.id)) and not future.done():
            future.set_result(reply)


class WorkerContext:
    def __init__(
        self,
        caller: Caller,
        settings: Mapping[str, Any],
        pickled_tools: bytes,
        running: Sequence[str],
        *,
        run_id: int,
        services: Services,
    ) -> None:
        self.caller = caller
        self.settings = settings
        self.reports = ProgressThrottle(partial(services.report, run_id))
        self._pickled_tools = pickled_tools
        self._running = running
        self._run_id = run_id
        self._services = services

    @property
    def http(self) -> "httpx.AsyncClient":
        return self._services.http()

    @cached_property
    def tools(self) -> Mapping[str, Sequence[str]]:
        tools = pickle.loads(self._pickled_tools)
        return {name: tools[name] for name in tools if name not in self._running}

    def progress(self, text: str) -> None:
        self.reports.report(text)

    async def call(self, name: str, arguments: Mapping[str, Any]) -> str:
        text: str = await self._call(name, arguments, for_value=False)
        return text

    async def call_for_value(self, name: str, arguments: Mapping[str, Any]) -> Any:
        return await self._call(name, arguments, for_value=True)

    async def _call(self, name: str, arguments: Mapping[str, Any], for_value: bool) -> Any:
        try:
            as_json = from_json(to_json(dict(arguments)))
        except ValueError as error:
            raise ToolError(f"The arguments for {name} are not JSON: {error}") from error
        call = self._services.call(self._run_id, plain_text(name), as_json, for_value)
        if asyncio.get_running_loop() is self._services.loop:
            return await call
        # A sync tool has called `asyncio.run` on its own thread.
        return await asyncio.wrap_future(
            asyncio.run_coroutine_threadsafe(call, self._services.loop)
        )
