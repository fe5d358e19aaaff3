"""The `ModelClient` that talks to real model servers, with failover, a queue and slots."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import closing
from typing import TypeVar

from toolhop.errors import UpstreamDown, UpstreamError
from toolhop.json_data import Json
from toolhop.replies import Reply
from toolhop.telemetry.logs import log
from toolhop.telemetry.otel import round_span
from toolhop.upstream.bodies import WholeBody
from toolhop.upstream.failures import may_be_about_schemas
from toolhop.upstream.fitting import fit, refit
from toolhop.upstream.http import LOAD_SECONDS
from toolhop.upstream.model import ModelCapabilities, PreambleCounts
from toolhop.upstream.opening import opening_of
from toolhop.upstream.pool import Failover, Pool
from toolhop.upstream.queue import Ticket
from toolhop.upstream.server import Upstream
from toolhop.upstream.slots import Slot
from toolhop.upstream.stream import ReplyStream

T = TypeVar("T")


class HttpModelClient:
    def __init__(
        self,
        pool: Pool,
        model: str,
        ticket: Ticket,
        *,
        alias: str = "",
        conversation: bytes = b"",
        is_new: bool = True,
        move_time: bool = False,
    ) -> None:
        """Requests of one `conversation` go to one server and slot, which has their prompt."""
        self._pool = pool
        self._authorization = ticket.caller.rights.upstream_authorization
        self._failover = Failover(pool, model, self._authorization, conversation, is_new=is_new)
        self._model = model
        self._ticket = ticket
        self._alias = alias
        self._move_time = move_time
        self._conversation = conversation

    @property
    def preambles(self) -> PreambleCounts:
        return self._pool.preambles.of(self._pool.identify(self._model))

    def note_call(self, text_before: str) -> None:
        self._pool.preambles.add(self._pool.identify(self._model), text_before)

    async def capabilities(self) -> ModelCapabilities:
        upstream = await self._failover.upstream()
        return await upstream.capabilities(self._model, self._authorization)

    async def complete(
        self,
        build: Callable[[ModelCapabilities], Awaitable[Json]],
        read: Callable[[ReplyStream], Awaitable[T]],
        prefill: str = "",
    ) -> T:
        stream: ReplyStream | None = None

        def whole() -> Reply | None:
            return stream.whole if stream else None

        async def attempt(upstream: Upstream) -> T:
            nonlocal stream
            capabilities = await upstream.capabilities(self._model, self._authorization)
            # Before `build`, which starts the round: one that is given up here costs no tokens.
            with await self._pool.queues.wait(self._ticket, upstream, self._model, capabilities):
                request = await build(capabilities)
                slot = await self._prepare(request, upstream, capabilities)
                span = round_span(request, upstream.http.base, capabilities.kind.name, whole)
                try:
                    with span, closing(await self._send(request, upstream, capabilities)) as body:
                        stream = ReplyStream(body, self._model, self._alias, prefill)
                        reading = read(stream)
                        # Each chunk resumes its task's whole stack, so a stream gets a shallow one.
                        return await (asyncio.ensure_future(reading) if body.streamed else reading)
                finally:
                    if slot:
                        slot.release()

        result = await self._failover.run(attempt, lambda: bool(stream and stream.committed))
        if (reply := whole()) and reply.reasoning_details:
            self._pool.reasoning_details.keep(self._ticket.caller, reply)
        return result

    async def count_tokens(self, request: Json) -> int | None:
        http, authorization = (await self._failover.upstream()).http, self._authorization
        try:
            request = {**request, "model": self._model}
            url = http.root / "apply-template"
            rendered = await http.fetch(url, authorization, request, LOAD_SECONDS)
            text = {"model": self._model, "content": rendered["prompt"], "add_special": True}
            return len((await http.fetch(http.root / "tokenize", authorization, text))["tokens"])
        except UpstreamError as error:
            cannot_count = error.status in (404, 405, 501, 502) or may_be_about_schemas(error)
            if isinstance(error, UpstreamDown) or not cannot_count:
                raise
            return None
        except (KeyError, TypeError):  # Some servers answer any path with a 200.
            return None

    async def _send(
        self, request: Json, upstream: Upstream, capabilities: ModelCapabilities
    ) -> WholeBody:
        tried: dict[str, str | None] = {}
        while True:
            try:
                body = await upstream.http.complete(request, capabilities.kind, self._authorization)
            except UpstreamError as error:
                if not (renames := refit(request, error, capabilities.quirks.renames | tried)):
                    raise
                tried |= renames
                log.info("round_retried", reason=error.message)
            else:
                # Only what has helped is kept, or one bad request would change everyone's.
                capabilities.quirks.renames |= tried
                return body

    async def _prepare(
        self, request: Json, upstream: Upstream, capabilities: ModelCapabilities
    ) -> Slot | None:
        """Fit a request to its server. Return the slot that it is pinned to, if any."""
        model, conversation, authorization = self._model, self._conversation, self._authorization
        if model:
            request["model"] = model
        fit(request, capabilities)
        if self._pool.reasoning_details.is_used:
            self._pool.reasoning_details.restore(self._ticket.caller, request["messages"])
        if not capabilities.is_llama_server:
            return None
        if self._move_time:
            await upstream.move_time(request, model, capabilities, conversation, authorization)
        if "id_slot" in request:
            return None
        slots = upstream.slots(model, capabilities)
        if slot := await slots.claim(conversation, opening_of(request), authorization):
            request["id_slot"] = slot.id
        return slot
