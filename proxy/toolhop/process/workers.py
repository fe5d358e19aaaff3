"""`--workers`: several processes behind one listening socket.

Like replicas, they share nothing but the store. This process only starts them, passes signals on,
and replaces one that dies. The new one gets the config in use, as the file may be half-saved.
"""

import multiprocessing
import os
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from ctypes import c_bool
from dataclasses import dataclass
from functools import partial
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from pathlib import Path
from tempfile import TemporaryDirectory

from toolhop.app import App
from toolhop.config import Config
from toolhop.errors import SetupError
from toolhop.process import parent_watchdog, serving
from toolhop.process.reload import ConfigLoader, LoadedConfig
from toolhop.telemetry import logs
from toolhop.telemetry.logs import log
from toolhop.telemetry.reload_status import ReloadStatus

RETRY_SECONDS = 2
SHARED_MEMORY = "/dev/shm"

# Not forked, since ids that modules generate on import must differ between workers.
_processes = multiprocessing.get_context("spawn")


@dataclass(frozen=True)
class WorkerSetup:
    """What each worker process is started with, beside the config."""

    loader: ConfigLoader
    open_access: bool
    describe: Callable[[str, App], str]
    shared: serving.WorkerState


def serve(
    config: Config, loader: ConfigLoader, *, open_access: bool, describe: Callable[[str, App], str]
) -> None:
    """Serve until SIGINT or SIGTERM. Once all workers are up, print what `describe` returns."""
    if sys.platform == "win32":
        raise SetupError("`workers` needs Linux or macOS.")
    logs.configure(config.log_level, serving=True)
    sockets = serving.listen(config)
    # The metrics' files are mapped into memory, and on a full disk a write to one kills the worker.
    in_memory = SHARED_MEMORY if os.access(SHARED_MEMORY, os.W_OK) else None
    with TemporaryDirectory(prefix="toolhop-metrics-", dir=in_memory) as folder:
        os.environ["PROMETHEUS_MULTIPROC_DIR"] = folder
        had_keys, reload_status = _processes.RawValue(c_bool), ReloadStatus(Path(folder))
        shared = serving.WorkerState(sockets, had_keys, reload_status)
        setup = WorkerSetup(loader, open_access, describe, shared)
        _Supervisor(setup, loader.with_content(config)).run()


class _Supervisor:
    """Keeps the workers running. Each has a pipe, on which it reports its start and reloads."""

    def __init__(self, setup: WorkerSetup, loaded: LoadedConfig) -> None:
        self._setup = setup
        self._loaded = loaded
        self._count = loaded.config.workers
        self._workers: dict[Connection, BaseProcess] = {}
        self._starting: set[Connection] = set()
        self._stopping = False

    def run(self) -> None:
        signal.signal(signal.SIGTERM, self._stop)
        signal.signal(signal.SIGINT, self._stop)
        signal.signal(signal.SIGHUP, self._forward_signal)
        try:
            self._start(1)  # One first, so that a bad setup is reported only once.
            description = self._start(self._count - 1)
            if not self._stopping:
                logs.announce(description)
            while not self._stopping:
                wait([worker.sentinel for worker in self._workers.values()], 0.2)
                self._receive_reloads()
                self._replace_dead()
        finally:
            for listener in self._setup.shared.sockets:
                listener.close()
            for worker in self._workers.values():
                worker.terminate()
            for worker in self._workers.values():
                worker.join()

    def _start(self, count: int) -> str:
        """Start more workers, wait until all serve, and return the last one's description."""
        for _ in range(0 if self._stopping else count):
            ours, theirs = _processes.Pipe(duplex=False)
            worker = _processes.Process(target=_work, args=(self._setup, self._loaded, theirs))
            worker.start()
            theirs.close()
            self._starting.add(ours)
            self._workers[ours] = worker
        report: str | SetupError = ""
        while self._starting and not self._stopping:
            for pipe in [pipe for pipe in self._starting if pipe.poll(0.05)]:
                try:
                    report = pipe.recv()
                except EOFError:
                    report = SetupError("A worker ended as it started.")
                if isinstance(report, SetupError):
                    raise report
                self._starting.remove(pipe)
        return str(report)

    def _receive_reloads(self) -> None:
        for pipe in self._workers.keys() - self._starting:
            with suppress(EOFError, OSError):  # It has died.
                while pipe.poll():
                    self._loaded = pipe.recv()

    def _replace_dead(self) -> None:
        from prometheus_client.multiprocess import mark_process_dead

        for pipe, worker in [*self._workers.items()]:
            if not worker.is_alive() and not self._stopping:
                log.error("worker_ended", pid=worker.pid, status=worker.exitcode)
                mark_process_dead(worker.pid)  # type: ignore[no-untyped-call]
                if reload_status := self._setup.shared.reload_status:
                    reload_status.clear(worker.pid)
                self._starting.discard(pipe)
                del self._workers[pipe]
        try:
            self._start(self._count - len(self._workers))
        except SetupError as error:
            log.error("worker_not_started", reason=str(error))
            time.sleep(RETRY_SECONDS)

    def _stop(self, *_: object) -> None:
        if self._stopping:  # A second signal does not wait for answers to finish.
            for worker in self._workers.values():
                worker.kill()
        self._stopping = True

    def _forward_signal(self, number: int, _: object) -> None:
        for pipe, worker in self._workers.items():
            if worker.pid and pipe not in self._starting:
                with suppress(ProcessLookupError):
                    os.kill(worker.pid, number)


def _work(setup: WorkerSetup, loaded: LoadedConfig, supervisor: Connection) -> None:
    # A terminal sends Ctrl-C to every process. The supervisor turns it into SIGTERM.
    signal.signal(signal.SIGINT, lambda *_: None)

    def ready(url: str, app: App) -> None:
        parent = multiprocessing.parent_process()
        assert parent
        parent_watchdog.on_parent_exit(
            parent.sentinel, partial(os.kill, os.getpid(), signal.SIGTERM)
        )
        supervisor.send(setup.describe(url, app))

    shared = setup.shared._replace(loaded=loaded, on_reload=supervisor.send)
    try:
        serving.serve(
            loaded.config, setup.loader, open_access=setup.open_access, ready=ready, shared=shared
        )
    except SetupError as error:
        supervisor.send(SetupError(str(setup.loader.explain(error))))
