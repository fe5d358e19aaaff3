"""Has idle llama-servers read the system text and the tools before a new chat needs them."""

import asyncio
import contextlib
from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

import msgspec

from toolhop.app import App, AppVersions
from toolhop.caller import Caller, Rights
from toolhop.dialects.chat import read_request
from toolhop.errors import StoreError, UpstreamError
from toolhop.history.messages import SYSTEM_ROLES
from toolhop.json_data import Json
from toolhop.loop.request import Request
from toolhop.telemetry.logs import log
from toolhop.upstream.opening import TEMPLATE_FIELDS, Opening, opening_of
from toolhop.upstream.server import AwakeModel, Upstream
from toolhop.upstream.warm_up import WarmUp

CHECK_SECONDS = 1
LEASE_SECONDS = 10

_NO_QUESTION = {"role": "user", "content": "."}


class Example(NamedTuple):
    """A new chat without its question, from which the engine builds a prompt's opening."""

    request: Request
    caller: Caller

    @classmethod
    def default(cls, app: App, model: AwakeModel) -> "Example":
        """Guess that clients use the first name under `models` that has tools for this model."""
        names = (name for name, entry in app.config.models.items() if entry.tools != ())
        name = next((name for name in names if _goes_to(app, name, model)), model.name)
        in_no_group = Caller(rights=Rights((app.access.policy.groups.tools(()),)))
        return cls(_read({"model": name, "messages": [_NO_QUESTION]}), in_no_group)

    @classmethod
    def like(cls, request: Request, caller: Caller) -> "Example":
        system = takewhile(lambda message: message.role in SYSTEM_ROLES, request.messages)
        fields = _only(request.options, *TEMPLATE_FIELDS)
        fields["messages"] = [*(message.raw for message in system), _NO_QUESTION]
        fields |= {"model": request.model, "tools": list(request.client_tools.values())}
        return cls(_read(fields), Caller(rights=Rights(caller.rights.tools)))


class ModelWarmer:
    """Holds which opening one model's spare slots are to have, and the warm-up under way."""

    def __init__(self, versions: AppVersions, upstream: Upstream) -> None:
        self._versions = versions
        self._upstream = upstream
        self._learned: Example | None = None
        self._latest_chat: Opening | None = None
        self._model: AwakeModel | None = None
        self._opening: Opening | None = None
        self._warm_up: WarmUp | None = None

    async def visit(self, app: App, model: AwakeModel, new_chats: Sequence[Example]) -> None:
        if model is not self._model:  # It has been restarted, loaded or woken, with an empty cache.
            self._model, self._opening, self._warm_up = model, None, None
            return  # The request that woke it may not have been given its slot yet.
        request, opening = await self._choose(app, model, new_chats)
        if opening != self._opening:
            warm_up = WarmUp(self._upstream.http, model.name, model.slots, request, opening)
            is_ours = "tools" in request and await self._lease(app, model, opening)
            self._opening, self._warm_up = opening, warm_up if is_ours else None
        try:
            if self._warm_up and await self._run(app, self._warm_up):
                self._warm_up = None
                log.debug("warmed_up", upstream=self._upstream.name, model=model.name)
        except UpstreamError as error:
            self._warm_up = None
            log.warning("warm_up_failed", upstream=self._upstream.name, reason=error.message)

    async def _choose(
        self, app: App, model: AwakeModel, new_chats: Sequence[Example]
    ) -> tuple[Json, Opening]:
        """Return the request whose opening the next new chat most likely has."""
        likeliest = self._learned or Example.default(app, model)
        request, opening = await self._build(app, model, likeliest)
        if self._opening and opening != self._opening:  # The config or the tools have changed.
            model.slots.outdate(self._opening)
        for example in new_chats:
            its_request, its_opening = await self._build(app, model, example)
            # One chat is not enough, since its system text may never come again.
            if its_opening == self._latest_chat and "tools" in its_request:
                self._learned, request, opening = example, its_request, its_opening
            self._latest_chat = its_opening
        return request, opening

    async def _build(self, app: App, model: AwakeModel, example: Example) -> tuple[Json, Opening]:
        request = _only(app.engine.first_round(*example), "messages", "tools", *TEMPLATE_FIELDS)
        if app.config.move_time:
            await self._upstream.move_time(request, model.name, model.capabilities, b"", None)
        return request, opening_of(request)

    async def _run(self, app: App, warm_up: WarmUp) -> bool:
        """Go on while the server has nothing else to do. Return whether the warm-up has ended."""
        while self._may_go_on(app):
            if not (slots := await warm_up.slots_left()):
                return slots is not None
            if self._may_go_on(app):
                await warm_up.step(slots[0])
        return False

    def _may_go_on(self, app: App) -> bool:
        return app is self._versions.current and self._upstream.is_idle_for(CHECK_SECONDS)

    async def _lease(self, app: App, model: AwakeModel, opening: Opening) -> bool:
        """Return False if another worker or replica has just set about the same warm-up."""
        server = model.capabilities.run_id or self._upstream.name
        lease = {f"warm {server} {self._opening} {opening}".encode(): b""}
        with contextlib.suppress(StoreError):
            return not await app.store.add("routes", lease, owner="", seconds=LEASE_SECONDS)
        return True


async def keep_warm(versions: AppVersions) -> None:
    """Run until cancelled. A model's warmer outlives reloads, and restarts of its server."""
    warmers: dict[tuple[Upstream, str], ModelWarmer] = {}

    async def visit(app: App, upstream: Upstream, new_chats: list[Example]) -> None:
        for model in await upstream.awake_models():
            if (key := (upstream, model.name)) not in warmers:
                warmers[key] = ModelWarmer(versions, upstream)
            its_chats = [chat for chat in new_chats if _goes_to(app, chat.request.model, model)]
            await warmers[key].visit(app, model, its_chats)

    while True:
        await asyncio.sleep(CHECK_SECONDS)
        app = versions.enter()
        try:
            if app.config.warm_up:
                new_chats = [Example.like(*chat) for chat in app.engine.take_new_chats()]
                await asyncio.gather(*(visit(app, each, new_chats) for each in app.pool.upstreams))
        except Exception as error:
            log.error("warm_up_failed", exc_info=error)
        finally:
            versions.leave(app)
        warmers = {key: each for key, each in warmers.items() if key[0] in app.pool.upstreams}


def _goes_to(app: App, asked: str, model: AwakeModel) -> bool:
    name = app.engine.model_config(asked, Caller()).model or asked
    is_listed = any(name in (upstream.model_names or ()) for upstream in app.pool.upstreams)
    return name in model.names or not is_listed  # llama-server answers to any name.


def _only(fields: Json, *names: str) -> Json:
    return {name: fields[name] for name in names if name in fields}


def _read(fields: Json) -> Request:
    return read_request(msgspec.json.encode(fields))
