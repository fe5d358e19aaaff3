"""The Prometheus metrics. Label values come from the config or the code, never from callers.

Under `--workers`, prometheus_client keeps the values in files, so that any worker can sum them.
"""

import asyncio
import contextvars
import os
from collections import defaultdict
from collections.abc import Sequence
from functools import cache, partial
from typing import Protocol

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    disable_created_metrics,
    generate_latest,
)
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector

from toolhop.events import NOT_RUN, CallFinished
from toolhop.telemetry.log_output import dropped_lines
from toolhop.telemetry.traces.trace import Trace

SECONDS = (0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 900)
ROUNDS = (1, 2, 3, 4, 6, 8, 11, 16)
SAMPLE_SECONDS = 0.25


class UpstreamStatus(Protocol):
    """What the metrics read of a model server."""

    healthy: bool
    load: int

    @property
    def name(self) -> str: ...


class Metrics:
    """Holds one process's counters, which outlast a reload of the config."""

    def __init__(self) -> None:
        self.upstreams: Sequence[UpstreamStatus] = ()
        self.waiting: defaultdict[str, int] = defaultdict(int)
        """Requests in the queues of each model server, by its name."""
        self._upstream_names: set[str] = set()
        self._in_progress = 0
        self._sampler: asyncio.TimerHandle | None = None

        disable_created_metrics()  # type: ignore[no-untyped-call]
        self._registry = registry = CollectorRegistry()
        counter = partial(Counter, namespace="toolhop", registry=registry)
        histogram = partial(Histogram, namespace="toolhop", registry=registry, buckets=SECONDS)
        gauge = partial(Gauge, namespace="toolhop", registry=registry, multiprocess_mode="livesum")
        self._reloads = counter("reloads", "Reloads of the config.", ["outcome"])
        requests = counter("requests", "Finished requests.", ["route", "status", "key"])
        seconds = histogram("request_seconds", "Time for a request.", ["route"])
        tokens = counter("tokens", "Tokens of all rounds.", ["kind", "key"])
        # Every request counts in these, and `labels` costs more than the counting does.
        self._requests = cache(requests.labels)
        self._request_seconds = cache(seconds.labels)
        self._tokens = cache(tokens.labels)
        self._first_token = histogram("first_token_seconds", "Time until the first token.")
        self._rounds = histogram("rounds", "Requests to the model per answer.", buckets=ROUNDS)
        self._calls = counter("tool_calls", "Tool calls.", ["tool", "outcome"])
        self._call_seconds = histogram("tool_seconds", "Time for a tool call.", ["tool"])
        self._dropped = counter("log_lines_dropped", "Lines that could not be written.", ["log"])
        self._dropped.labels("server")
        self._load = gauge("requests_in_progress", "Requests in progress.")
        self._upstream_load = gauge(
            "upstream_requests", "Requests at a model server.", ["upstream"]
        )
        self._queued = gauge("queue_requests", "Requests that wait for a slot.", ["upstream"])
        self._queue_seconds = histogram("queue_seconds", "Time that a round waited for a slot.")

    def began(self) -> None:
        self._in_progress += 1
        if self._sampler is None:
            self._keep_sampling()

    def ended(self, route: str, trace: Trace) -> None:
        self._in_progress -= 1
        self._requests(route, trace.status, trace.key).inc()
        self._request_seconds(route).observe(trace.seconds)
        if trace.first_token_seconds is not None:
            self._first_token.observe(trace.first_token_seconds)
            self._rounds.observe(trace.rounds)
        if trace.rounds:
            self._tokens("prompt", trace.key).inc(trace.prompt_tokens)
            self._tokens("cached", trace.key).inc(trace.cached_tokens)
            self._tokens("completion", trace.key).inc(trace.completion_tokens)

    def called(self, event: CallFinished) -> None:
        # A caller or a model chose an unknown tool's name, so it must not become a label.
        tool = event.call.name if event.call.source else ""
        self._calls.labels(tool, event.status).inc()
        if event.status not in NOT_RUN:
            self._call_seconds.labels(tool).observe(event.seconds)

    def waited(self, seconds: float) -> None:
        self._queue_seconds.observe(seconds)

    def reloaded(self, outcome: str) -> None:
        self._reloads.labels(outcome).inc()

    def exposition(self, store_up: bool) -> bytes:
        """Return the body of `GET /metrics`. Health is as this worker sees it, and not summed."""
        self._sample_load()
        registry = self._registry
        if "PROMETHEUS_MULTIPROC_DIR" in os.environ:
            MultiProcessCollector(registry := CollectorRegistry())  # type: ignore[no-untyped-call]
        return generate_latest(registry) + generate_latest(_Health(self.upstreams, store_up))

    def close(self) -> None:
        if self._sampler:
            self._sampler.cancel()

    def _keep_sampling(self) -> None:
        """Update the gauges while requests run, since a scrape may reach another worker."""
        self._sample_load()
        self._sampler = None
        if self._in_progress:
            self._sampler = asyncio.get_running_loop().call_later(
                SAMPLE_SECONDS, self._keep_sampling, context=contextvars.Context()
            )

    def _sample_load(self) -> None:
        self._load.set(self._in_progress)
        for name in [*dropped_lines]:
            self._dropped.labels(name).inc(dropped_lines.pop(name))
        loads = {upstream.name: upstream.load for upstream in self.upstreams}
        self._upstream_names.update(loads)  # A server that a reload removed must drop to 0.
        for name in self._upstream_names:
            self._upstream_load.labels(name).set(loads.get(name, 0))
            self._queued.labels(name).set(self.waiting[name])


class _Health:
    """Collects the health gauges for one scrape."""

    def __init__(self, upstreams: Sequence[UpstreamStatus], store_up: bool) -> None:
        self._upstreams = upstreams
        self._store_up = store_up

    def collect(self) -> list[GaugeMetricFamily]:
        up = GaugeMetricFamily("toolhop_upstream_up", "Whether it answers.", labels=["upstream"])
        for name, healthy in {each.name: each.healthy for each in self._upstreams}.items():
            up.add_metric([name], healthy)
        return [up, GaugeMetricFamily("toolhop_store_up", "Whether it answers.", self._store_up)]
