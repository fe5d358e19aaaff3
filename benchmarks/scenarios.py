"""The ways of measuring a running proxy. Each returns its figures by name."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from statistics import median

from msgspec.json import decode
from msgspec.structs import replace

from benchmarks.client import Client, RequestSpec
from benchmarks.processes import Program
from benchmarks.rig.script import Script

Figures = dict[str, float]

CONCURRENCY = 32
STREAMS = 100
TOKENS_PER_SECOND = 50
FEWEST_SAMPLES = 5
SETTLE_SECONDS = 0.2


@dataclass(frozen=True)
class RunningProxy:
    """A running proxy, with a client for it and one that goes straight to its upstream."""

    proxy: Client
    direct: Client
    program: Program
    seconds: float

    async def cpu_seconds(self) -> float:
        # Work that is put off until after a reply counts too.
        await asyncio.sleep(min(SETTLE_SECONDS, self.seconds))
        return self.program.cpu_seconds()

    async def idle_mib(self) -> float:
        await asyncio.sleep(min(1, self.seconds))
        return self.program.resident_mib()


Scenario = Callable[[RunningProxy, RequestSpec], Awaitable[Figures]]


async def start(running: RunningProxy, spec: RequestSpec) -> Figures:
    await running.proxy.ask(spec)
    seconds = time.perf_counter() - running.program.started
    return {"start_s": seconds, "idle_mib": await running.idle_mib()}


async def serial(running: RunningProxy, spec: RequestSpec) -> Figures:
    """One request at a time, taking turns with the same request sent straight to the upstream."""
    plain = replace(spec, script=replace(spec.script, tool=False), dialect="chat")
    for _ in range(3):
        await running.proxy.ask(spec)
    proxied: list[float] = []
    direct: list[float] = []
    before, end = await running.cpu_seconds(), time.monotonic() + running.seconds
    while time.monotonic() < end or len(proxied) < FEWEST_SAMPLES:
        proxied.append((await running.proxy.ask(spec)).seconds)
        direct.append((await running.direct.ask(plain)).seconds)
    rounds = 2 if spec.script.tool else 1
    return {
        "samples": len(proxied),
        "cpu_ms": (await running.cpu_seconds() - before) / len(proxied) * 1e3,
        "added_ms": (median(proxied) - rounds * median(direct)) * 1e3,
    }


async def load(running: RunningProxy, spec: RequestSpec) -> Figures:
    await running.proxy.ask_together(spec, CONCURRENCY)
    count = 0
    before, end = await running.cpu_seconds(), time.monotonic() + running.seconds

    async def work() -> None:
        nonlocal count
        while time.monotonic() < end or not count:
            await running.proxy.ask(spec)
            count += 1

    async with asyncio.TaskGroup() as group:
        for _ in range(CONCURRENCY):
            group.create_task(work())
    return {"samples": count, "cpu_us": (await running.cpu_seconds() - before) / count * 1e6}


async def paced(running: RunningProxy, spec: RequestSpec) -> Figures:
    """Many streams at a model's pace. The work per request is part of the figure."""
    await running.proxy.ask(replace(spec, stream=True))
    before = await running.cpu_seconds()
    spec = _at_pace(running, spec)
    # Not a round number, so that the streams' tokens do not arrive in step.
    await running.proxy.ask_together(spec, STREAMS, spread=0.47)
    chunks = STREAMS * spec.script.tokens
    return {"samples": chunks, "cpu_us": (await running.cpu_seconds() - before) / chunks * 1e6}


async def prompt(running: RunningProxy, spec: RequestSpec) -> Figures:
    reply = await running.proxy.ask(spec)
    return {"tokens": decode(reply.body)["usage"]["prompt_tokens"]}


async def large_result(running: RunningProxy, spec: RequestSpec) -> Figures:
    await running.proxy.ask(RequestSpec(Script(tool=True)))
    before = await running.idle_mib()
    await running.proxy.ask(spec)
    return {"before_mib": before, "after_mib": await running.idle_mib()}


async def slow_reader(running: RunningProxy, spec: RequestSpec) -> Figures:
    await running.proxy.ask(RequestSpec(stream=True))
    figures = {"before_mib": await running.idle_mib()}

    async def stall() -> None:
        await asyncio.sleep(running.seconds)
        figures["during_mib"] = running.program.resident_mib()

    await running.proxy.ask(spec, stall)
    return figures | {"after_mib": await running.idle_mib()}


def paced_tokens(seconds: float) -> int:
    return max(2, round(2 * seconds * TOKENS_PER_SECOND))


def _at_pace(running: RunningProxy, spec: RequestSpec) -> RequestSpec:
    script = Script(tokens=paced_tokens(running.seconds), rate=TOKENS_PER_SECOND)
    return replace(spec, script=script, stream=True)


NEED_A_NEW_PROCESS = (start, large_result, slow_reader)
