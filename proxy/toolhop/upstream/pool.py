"""The model servers, and which one a request goes to."""

import asyncio
import contextlib
from collections.abc import Collection, Sequence
from typing import overload

from toolhop.config import UpstreamConfig
from toolhop.errors import ApiError, StoreError, UpstreamError
from toolhop.json_data import Json
from toolhop.store.base import Store
from toolhop.upstream.server import Upstream

ROUTE_SECONDS = 6 * 3600
FIRST_CHECK_SECONDS = 2


class Pool:
    def __init__(self, configs: Sequence[UpstreamConfig], store: Store | None = None) -> None:
        """The store holds each conversation's server, so that all replicas agree on it."""
        self.upstreams = [Upstream(config) for config in configs]
        self._store = store
        self._rotation = list(self.upstreams)
        self._watchers: list[asyncio.Task[None]] = []

    def start(self) -> None:
        self._watchers = [asyncio.create_task(upstream.watch()) for upstream in self.upstreams]

    @overload
    async def choose(
        self, model: str, conversation: bytes = b"", *, is_new: bool = True
    ) -> Upstream: ...

    @overload
    async def choose(
        self, model: str, conversation: bytes, avoid: Collection[Upstream], *, is_new: bool = True
    ) -> Upstream | None: ...

    async def choose(
        self,
        model: str,
        conversation: bytes = b"",
        avoid: Collection[Upstream] = (),
        *,
        is_new: bool = True,
    ) -> Upstream | None:
        """Return the server for this request. None if all that could serve it are in `avoid`."""
        if len(self.upstreams) == 1:
            return None if avoid else self.upstreams[0]
        serving = await self._serving(model)
        able = _healthy_or_all([upstream for upstream in serving if upstream not in avoid])
        if not able:
            return None
        route = conversation + model.encode()[:200] if conversation else b""
        home = await self._home(route)
        chosen = min(able, key=lambda u: (u.load, u.name != home, self._rotation.index(u)))
        if not is_new:
            chosen = next((upstream for upstream in able if upstream.name == home), chosen)
        if chosen.name != home:
            self._rotation.remove(chosen)
            self._rotation.append(chosen)
            await self._settle(route, chosen)
        return chosen

    async def models(self, authorization: str | None) -> list[Json]:
        """List the models of every server that answers."""
        asked = _healthy_or_all(self.upstreams)
        listings = await asyncio.gather(
            *(upstream.models(authorization) for upstream in asked), return_exceptions=True
        )
        errors = [listing for listing in listings if isinstance(listing, BaseException)]
        for error in errors:
            if len(errors) == len(listings) or not isinstance(error, UpstreamError):
                raise error
        entries = (entry for listing in listings if isinstance(listing, list) for entry in listing)
        return list({entry["id"]: entry for entry in entries}.values())

    async def problem(self) -> str | None:
        """Say why no request could be answered now."""
        asked = _healthy_or_all(self.upstreams)
        problems = await asyncio.gather(*(upstream.problem() for upstream in asked))
        return problems[0] if all(problems) else None

    async def close(self) -> None:
        for watcher in self._watchers:
            watcher.cancel()
        await asyncio.gather(*(upstream.close() for upstream in self.upstreams))

    async def _serving(self, model: str) -> list[Upstream]:
        await self._first_checks()
        listing = [upstream for upstream in self.upstreams if model in (upstream.model_names or ())]
        if listing:
            return listing
        # llama-server answers to any name, which is unambiguous while all serve the same.
        kinds = {upstream.model_names for upstream in self.upstreams if upstream.model_names}
        if len(kinds) < 2 or not model:
            return self.upstreams
        if unlisted := [upstream for upstream in self.upstreams if not upstream.model_names]:
            return unlisted
        message = f'No model server has the model "{model[:100]}". GET /v1/models lists theirs.'
        raise ApiError(404, message, code="model_not_found", param="model")

    async def _first_checks(self) -> None:
        if self._watchers and not all(upstream.checked.is_set() for upstream in self.upstreams):
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(FIRST_CHECK_SECONDS):
                    for upstream in self.upstreams:
                        await upstream.checked.wait()

    async def _home(self, route: bytes) -> str:
        if self._store and route:
            with contextlib.suppress(StoreError):
                return (await self._store.get("routes", [route])).get(route, b"").decode()
        return ""

    async def _settle(self, route: bytes, upstream: Upstream) -> None:
        if self._store and route:
            with contextlib.suppress(StoreError):
                name = upstream.name.encode()
                await self._store.put("routes", route, name, owner="", seconds=ROUTE_SECONDS)


def _healthy_or_all(upstreams: list[Upstream]) -> list[Upstream]:
    """If all seem down, try them anyway: one may be back already."""
    return [upstream for upstream in upstreams if upstream.healthy] or upstreams
