"""Enforces limits on rate, concurrency and daily tokens, exactly and across processes.

Each key has counts of its own, and so has each person behind a forwarding key or `oidc`.

A request waits for the store when it starts and when it ends. Requests that wait at the same time
share one store operation: one for each would cost a third more CPU per request under load. While
the store is down, each process applies the same rule to its own counts.
"""

import asyncio
import contextvars
import math
import secrets
import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from toolhop.caller import PERSON_MARK
from toolhop.config import PERIODS, GroupConfig, KeyConfig
from toolhop.errors import ApiError, StoreError
from toolhop.json_data import Json
from toolhop.store import Store
from toolhop.store.quota import DAY, LEASE_SECONDS, QuotaCounters, QuotaDecision, QuotaRequest
from toolhop.telemetry.logs import log

RENEW_SECONDS = LEASE_SECONDS / 6
RETRY_PAUSES = (0.03, 0.05, 0.07)
"""At the `concurrent` limit, a request waits up to 150 ms before it gets a 429, because a client
that hangs up can send its next request before toolhop notices the hang-up."""
TOO_MANY_AT_ONCE = "concurrency_limit_exceeded"


@dataclass(eq=False, slots=True)
class _KeyState:
    """What this process knows of one key's use, and the requests that wait for the store."""

    name: str
    key: KeyConfig
    busy: int = 0
    """Requests in progress."""
    new_tokens: int = 0
    """Tokens spent since the last store operation."""
    unsent_tokens: int | None = None
    """Tokens from operations that failed. None if the last one succeeded."""
    counters: QuotaCounters = field(default_factory=QuotaCounters)
    """The store's last counts, on which counting goes on while it is down."""
    acquiring: list[asyncio.Future[ApiError | None]] = field(default_factory=list)
    releasing: list[asyncio.Future[None]] = field(default_factory=list)

    def quota_request(self) -> QuotaRequest:
        key = self.key
        rate, _, period = (key.rate or "0/second").partition("/")
        unsent = (self.unsent_tokens or 0) if self.counters.day == time.time() // DAY else 0
        use = len(self.acquiring), self.busy, self.new_tokens + unsent
        limits = int(rate), PERIODS[period], key.concurrent or 0, key.daily_tokens or 0
        return QuotaRequest(self.name, *use, *limits)


class KeyLimits:
    """Admits or refuses requests, and keeps the store told of those in progress here."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._process = secrets.token_hex(8)
        self._states: dict[str, _KeyState] = {}
        self._changed: set[_KeyState] = set()
        self._syncing: asyncio.Task[None] | None = None
        self._renewal: asyncio.TimerHandle | None = None

    async def acquire(self, name: str, key: KeyConfig) -> None:
        """Admit a request, which must then `release`, or raise a 429. A refusal uses up nothing."""
        if not (state := self._states.get(name)):
            state = self._states[name] = _KeyState(name, key)
        state.key = key
        refusal = await self._try_acquire(state)
        for pause in RETRY_PAUSES:
            if refusal and refusal.code == TOO_MANY_AT_ONCE:
                await asyncio.sleep(pause)
                refusal = await self._try_acquire(state)
        if refusal:
            raise refusal

    def release(self, name: str, tokens: int) -> asyncio.Future[None]:
        """End a request. The future waits for the store; if it is cancelled, the tokens count."""
        state = self._states[name]
        state.busy -= 1
        state.new_tokens += tokens
        state.releasing.append(stored := asyncio.get_running_loop().create_future())
        self._sync_soon(state)
        return stored

    async def close(self) -> None:
        self._renew()
        if self._syncing:
            await self._syncing
        if self._renewal:
            self._renewal.cancel()

    async def _try_acquire(self, state: _KeyState) -> ApiError | None:
        refusal: asyncio.Future[ApiError | None] = asyncio.get_running_loop().create_future()
        state.acquiring.append(refusal)
        self._sync_soon(state)
        try:
            return await refusal
        except asyncio.CancelledError:
            if not refusal.cancelled() and refusal.result() is None:  # It was just admitted.
                self.release(state.name, 0)
            raise

    def _renew(self) -> None:
        """Report long requests again before their lease ends, and retry failed reports."""
        if self._renewal:
            self._renewal.cancel()
            self._renewal = None
        yesterday = time.time() // DAY - 1
        for state in [*self._states.values()]:
            if state.busy or state.unsent_tokens is not None:
                self._sync_soon(state)
            elif state.counters.day < yesterday and not (state.acquiring or state.releasing):
                del self._states[state.name]  # People come and go.

    def _sync_soon(self, state: _KeyState) -> None:
        self._changed.add(state)
        if self._syncing is None:
            self._syncing = asyncio.create_task(self._sync_all(), context=contextvars.Context())

    async def _sync_all(self) -> None:
        try:
            while self._changed:
                states, self._changed = list(self._changed), set()
                await self._sync(states)
        finally:
            self._syncing = None
        if self._renewal is None:
            self._renewal = asyncio.get_running_loop().call_later(RENEW_SECONDS, self._renew)

    async def _sync(self, states: list[_KeyState]) -> None:
        """Make one store operation for these keys. What arrives meanwhile waits for the next."""
        requests = [state.quota_request() for state in states]
        included = [(state.new_tokens, len(state.releasing)) for state in states]
        try:
            decisions = await self._store.claim(self._process, requests)
        except Exception as error:  # The waiting requests need an answer, whatever went wrong.
            if not isinstance(error, StoreError):
                log.error("limits_failed", exc_info=error)
            decisions = None
        now = time.time()
        for index, state in enumerate(states):
            request, (tokens, released) = requests[index], included[index]
            state.new_tokens -= tokens
            if decisions:
                decision, state.unsent_tokens = decisions[index], None
                state.counters = QuotaCounters(
                    int(now // DAY), decision.tokens, now - decision.age, decision.requests
                )
            else:
                decision = state.counters.apply(self._process, replace(request, tokens=tokens), now)
                state.unsent_tokens = request.tokens
            self._wake(state, request, decision, released)

    def _wake(
        self, state: _KeyState, request: QuotaRequest, decision: QuotaDecision, released: int
    ) -> None:
        room = decision.admitted
        for refusal in state.acquiring[: request.wanted]:
            if refusal.cancelled():
                continue
            refusal.set_result(None if room else _refusal(request, decision))
            if room:
                room -= 1
                state.busy += 1
        if room:  # Clients hung up while they waited, and the store still counts them as busy.
            self._changed.add(state)
        for stored in state.releasing[:released]:
            if not stored.cancelled():
                stored.set_result(None)
        del state.acquiring[: request.wanted], state.releasing[:released]


def is_limited(key: KeyConfig) -> bool:
    return bool(key.rate or key.concurrent or key.daily_tokens)


def lowest_limits(*sections: KeyConfig | GroupConfig) -> Json:
    return {name: min(values, key=_size, default=None) for name, values in _set_limits(sections)}


def highest_limits(groups: Sequence[GroupConfig]) -> GroupConfig:
    """A group that leaves a limit out has no say in it."""
    limits = {name: max(values, key=_size, default=None) for name, values in _set_limits(groups)}
    return GroupConfig.model_validate(limits)


def _set_limits(sections: Sequence[KeyConfig | GroupConfig]) -> list[tuple[str, list[int | str]]]:
    names = "rate", "concurrent", "daily_tokens"
    return [(name, [value for s in sections if (value := getattr(s, name))]) for name in names]


def _size(limit: int | str) -> tuple[float, int]:
    """Rates compare by requests per second, and then by the burst that they allow."""
    count, _, period = str(limit).partition("/")
    return int(count) / PERIODS.get(period, 1), int(count)


def _refusal(request: QuotaRequest, decision: QuotaDecision) -> ApiError:
    if 0 < request.daily_tokens <= decision.tokens:
        limit = f"{request.daily_tokens:,} tokens a day"
        error = _limit_error(request, limit, "daily_tokens_exceeded", DAY - time.time() % DAY)
        error.headers["X-Should-Retry"] = "false"
        return error
    if 0 < request.rate <= decision.requests:
        period = next(name for name, seconds in PERIODS.items() if seconds == request.period)
        wait = request.period - decision.age
        return _limit_error(request, f"{request.rate}/{period}", "rate_limit_exceeded", wait)
    return _limit_error(request, f"{request.concurrent:,} at once", TOO_MANY_AT_ONCE, 1)


def _limit_error(request: QuotaRequest, limit: str, code: str, wait: float) -> ApiError:
    seconds = math.ceil(wait)
    whose = "You have reached your" if PERSON_MARK in request.key else "This key has reached its"
    message = f"{whose} limit of {limit}. Try again in {seconds:,} s."
    return ApiError(429, message, code=code, headers={"Retry-After": str(seconds)})
