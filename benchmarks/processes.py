"""Starts programs, and reads what they cost. Linux only."""

import asyncio
import os
import signal
import subprocess
import sys
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import IO

import psutil

from toolhop.cli.demo.servers import HOST, free_port

ROOT = Path(__file__).parent.parent
START_SECONDS = 120


class Failure(Exception):
    """A program did not start, or an answer was wrong. Nothing is measured then."""


@dataclass(frozen=True)
class Launch:
    command: Sequence[str | Path]
    env: Mapping[str, str] = field(default_factory=dict)


class Program:
    def __init__(self, pid: int, started: float) -> None:
        self._root = psutil.Process(pid)
        self.started = started

    def send(self, number: signal.Signals) -> None:
        self._root.send_signal(number)

    def cpu_seconds(self) -> float:
        """User and system time of the process tree, including children that have ended."""
        total = 0.0
        for process in self._tree():
            with suppress(psutil.Error, OSError):
                times = process.cpu_times()
                # The id that clock_getcpuclockid(3) gives: nanoseconds instead of 10 ms ticks.
                total += time.clock_gettime((~process.pid << 3) | 2)
                total += times.children_user + times.children_system
        return total

    def resident_mib(self) -> float:
        return sum(process.memory_info().rss for process in self._tree()) / 2**20

    def peak_mib(self) -> float:
        """The most that the main process has had resident."""
        status = Path(f"/proc/{self._root.pid}/status").read_text()
        return int(status.partition("VmHWM:")[2].split()[0]) / 1024

    def _tree(self) -> list[psutil.Process]:
        return [self._root, *self._root.children(recursive=True)]


@asynccontextmanager
async def listening(launch: Launch, port: int, folder: Path) -> AsyncIterator[Program]:
    # Nothing of the user's settings or keys reaches it, and nothing keeps it from caching bytecode.
    env = {"PATH": os.environ["PATH"], "HOME": str(folder), "LANG": "C.UTF-8", **launch.env}
    with TemporaryFile() as log:
        started = time.perf_counter()
        process = await asyncio.create_subprocess_exec(
            *launch.command,
            cwd=folder,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
        try:
            while not await _accepts(port):
                if process.returncode is not None or time.perf_counter() > started + START_SECONDS:
                    raise Failure(f"did not start: {_end_of(log)}")
                await asyncio.sleep(0.005)
            yield Program(process.pid, started)
        except Exception as error:
            if process.returncode is not None:
                error.add_note(f"Port {port} ended with {process.returncode}: {_end_of(log)}")
            raise
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            await process.wait()


@asynccontextmanager
async def rig_program(module: str) -> AsyncIterator[str]:
    """Run one of `benchmarks.rig`, and yield its host and port."""
    port = free_port()
    command = [sys.executable, "-m", f"benchmarks.rig.{module}", str(port)]
    with TemporaryDirectory() as folder:
        async with listening(Launch(command, {"PYTHONPATH": str(ROOT)}), port, Path(folder)):
            yield f"{HOST}:{port}"


def cancel_on_signals() -> None:
    """Let a signal unwind the current task, so that the programs that it started are stopped."""
    if task := asyncio.current_task():
        for number in signal.SIGTERM, signal.SIGHUP:
            asyncio.get_running_loop().add_signal_handler(number, task.cancel)


def _end_of(log: IO[bytes]) -> str:
    log.seek(0)
    return log.read()[-1000:].decode(errors="replace")


async def _accepts(port: int) -> bool:
    try:
        _, writer = await asyncio.open_connection(HOST, port)
    except OSError:
        return False
    writer.close()
    return True
