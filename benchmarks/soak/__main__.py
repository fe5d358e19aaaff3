"""Holds toolhop under load while its upstreams, MCP servers and store are killed. Linux only.

Exits with 1 if a condition fails.
"""

import argparse
import asyncio
import resource
import shutil
import sys
import time
from pathlib import Path

import uvloop

from benchmarks.client import new_session
from benchmarks.processes import Failure, cancel_on_signals
from benchmarks.soak import verdict
from benchmarks.soak.census import Census, Observer
from benchmarks.soak.clients import Crowd
from benchmarks.soak.faults import RECOVERY_SECONDS, Faults
from benchmarks.soak.world import World, running_world

SHOWN_BREACHES = 3
CALM_CLIENTS = 12


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "python -m benchmarks.soak",
        description=__doc__,
        formatter_class=argparse.ArgumentDefaultsHelpFormatter,
    )
    add = parser.add_argument
    add("--streams", type=positive, default=1000, help="clients that stream at once")
    add("--seconds", type=positive, default=300, help="how long the faults go on")
    add("--tokens", type=positive, default=20, help="an answer's length, at one token a second")
    add("--settle", type=positive, default=30, help="seconds for tasks and memory to return")
    add("--seed", type=int, default=0, help="of the faults' schedule and the clients' choices")
    add("--tools", type=Path, action="append", default=[], help="a tool file to load as well")
    add("--log", type=Path, help="keep toolhop's log in this file")
    return parser.parse_args()


def positive(text: str) -> int:
    if (number := int(text)) < 1:
        raise ValueError
    return number


async def soak(options: argparse.Namespace) -> list[verdict.Condition]:
    cancel_on_signals()
    async with running_world(options.streams, options.tools) as world, new_session() as session:
        observer = Observer(world)
        crowd = Crowd(session, f"http://{world.toolhop.address}/v1", world.keys, options.seed)
        started = await observer.take()
        try:
            say(f"toolhop has started, in {started.resident_mib} MiB.")
            return await trial(options, world, observer, crowd)
        finally:
            await observer.stop_toolhop(10)
            if options.log:
                shutil.copy(world.log, options.log)


async def trial(
    options: argparse.Namespace, world: World, observer: Observer, crowd: Crowd
) -> list[verdict.Condition]:
    streams, tokens = options.streams, options.tokens
    # The allocator keeps the memory that a full load takes, so take the baseline after one.
    say(f"Warming up: one conversation for each of {streams:,} clients.")
    conversations = await crowd.talk(streams, tokens)
    await asyncio.sleep(RECOVERY_SECONDS)
    before = await observer.take()

    say(f"Under fire for {options.seconds} s.")
    faults = Faults(world, observer.process, options.seed)
    async with asyncio.TaskGroup() as group:
        group.create_task(faults.strike_for(options.seconds))
        conversations += await crowd.talk(streams, tokens, options.seconds, hang_ups=True)
    say(f"  most streams at once: {crowd.most_open:,}")
    for name, count in faults.struck.most_common():
        say(f"  {name}: {count}")

    say("Calm again: a few more conversations, where no error has an excuse.")
    await asyncio.sleep(max(o.end for o in faults.outages) + RECOVERY_SECONDS - time.monotonic())
    conversations += await crowd.talk(CALM_CLIENTS, 1)
    after = await settled(observer, before, options.settle)

    runs = world.runs.read_text().splitlines()
    record = verdict.Record(conversations, runs, world.log_lines(), faults.was_down)
    for message, count in verdict.error_kinds(record).most_common(10):
        say(f"  {count:,} × {message}")
    return [*(check(record) for check in verdict.CHECKS), *verdict.resources(before, after)]


async def settled(observer: Observer, before: Census, seconds: float) -> Census:
    end = time.monotonic() + seconds
    while True:
        after = await observer.take()
        if time.monotonic() > end or not any(c.breaches for c in verdict.resources(before, after)):
            return after


def say(text: str) -> None:
    print(text, flush=True)


def main() -> int:
    options = arguments()
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))  # The programs inherit it.
    try:
        conditions = uvloop.run(soak(options))
    except Failure as error:
        sys.exit(str(error))
    except (KeyboardInterrupt, asyncio.CancelledError):
        sys.exit("Stopped.")
    say("")
    for condition in conditions:
        breaches = condition.breaches
        say(f"{'FAILED' if breaches else 'ok':6} {condition.claim} ({condition.figures})")
        for breach in breaches[:SHOWN_BREACHES]:
            say(f"         {breach}")
        if len(breaches) > SHOWN_BREACHES:
            say(f"         and {len(breaches) - SHOWN_BREACHES:,} more")
    return int(any(condition.breaches for condition in conditions))


if __name__ == "__main__":
    sys.exit(main())
