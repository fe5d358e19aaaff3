"""Makes a source of each built-in module and each file that the config's `tools` lists."""

import asyncio
import importlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from types import ModuleType

from toolhop.api import ToolError
from toolhop.catalog.tool import Tool
from toolhop.config import BUILT_IN_PACKAGE, Config, built_in_sources
from toolhop.errors import BadSettings, Problem
from toolhop.sources.python.discovery import functions_of, notes_of, path_of
from toolhop.sources.python.files import ToolFile, load_files
from toolhop.sources.python.installed import as_file, is_module, location_of
from toolhop.sources.python.tools import local_tool, remote_tools
from toolhop.sources.python.workers import RemoteFunction, Workers
from toolhop.spelling import did_you_mean
from toolhop.telemetry.child_output import Show

NOT_TOOL_FILES = ("_*", ".*", "test_*.py", "*_test.py", "conftest.py")


@dataclass(frozen=True, eq=False)
class PythonSource:
    name: str
    path: Path
    tools: Sequence[Tool]
    notes: Sequence[str] = ()
    problem: str | None = None
    workers: Workers | None = None
    """Where its tools run, unless they are built in. Other sources may share these."""
    kind: str = "python"

    async def start(self, changed: Callable[[], None]) -> None:
        """A file's tools are known once it is loaded."""

    async def close(self) -> None:
        if self.workers:
            await self.workers.close()


class _BadEntry(Exception):
    """An entry of `tools` is at fault, rather than the code that it names."""


async def load_python_sources(config: Config, show: Show | None = None) -> list[PythonSource]:
    """Load what `config.tools` lists, reading files afresh. The sources must be closed.

    With `show`, what the files print goes there and not to the log.
    """
    paths: list[Path] = []
    for item in config.tools:
        with suppress(_BadEntry):  # `_Collector` reports all such entries together.
            paths += _files_of(item)
    files = await load_files(paths, config.settings, show)
    sources: list[PythonSource] = []
    try:
        # Many schemas take a while to make, and during a reload streams must go on.
        sources = await asyncio.to_thread(_Collector(config, files).collect)
    finally:
        unused = {file.workers for file in files.values()} - {each.workers for each in sources}
        await asyncio.gather(*(workers.close() for workers in unused if workers))
    return sources


async def close_all(sources: Sequence[PythonSource]) -> None:
    await asyncio.gather(*(source.close() for source in sources))


def _files_of(item: str) -> list[Path]:
    path = Path(item)
    if not path.is_absolute():
        return [as_file(item)] if _is_installed(item) else []
    if path.is_dir():
        try:
            files = sorted(file for file in path.iterdir() if file.suffix == ".py")
        except OSError as error:
            raise _BadEntry(f"cannot read {path}: {error.strerror}.") from error
        return [file for file in files if not any(map(file.match, NOT_TOOL_FILES))]
    if not path.exists():
        raise _BadEntry(f"{path} does not exist.")
    if path.suffix != ".py":
        raise _BadEntry(f"{path} is not a Python file.")
    return [path]


def _is_installed(item: str) -> bool:
    """Whether an entry means an installed module. A built-in source or tool comes first."""
    if item in built_in_sources() or not location_of(item):
        return False
    try:
        _source_of(item)
    except _BadEntry:
        return True
    return False


class _Collector:
    """Collects the sources in the order of the entries of `tools`, once their files are loaded."""

    def __init__(self, config: Config, files: dict[Path, ToolFile]) -> None:
        self._config = config
        self._files = files
        self._sources: dict[str, PythonSource] = {}

    def collect(self) -> list[PythonSource]:
        problems: list[Problem] = []
        for index, item in enumerate(self._config.tools):
            try:
                self._add_entry(item)
            except _BadEntry as error:
                problems.append((("tools", index), str(error)))
        if problems:
            raise BadSettings(problems)
        return list(self._sources.values())

    def _add_entry(self, item: str) -> None:
        if item in built_in_sources():
            self._add_built_in(_built_in(item))
        elif not Path(item).is_absolute() and not _is_installed(item):
            self._add_built_in(_built_in(_source_of(item)), only=item)
        for path in _files_of(item):
            # A file that has just been made is left to the next reload.
            if not (file := self._files.get(path)):
                continue
            loaded, is_named = file.loaded, path == Path(item) or is_module(path)
            if loaded.tools or loaded.bad_settings is not None or file.problem:
                self._add_file(path, file)
            elif is_named:
                why = " ".join(loaded.notes) or "A tool is a public function with a docstring."
                raise _BadEntry(f"{item} has no tools. {why}")
            elif loaded.notes:
                self._add_file(path, file)

    def _add_file(self, path: Path, file: ToolFile) -> None:
        name, loaded = path.stem, file.loaded
        if loaded.bad_settings is not None:
            raise BadSettings([(("settings", name), loaded.bad_settings)])
        workers = file.workers
        functions = [RemoteFunction(workers, name, each) for each in loaded.tools if workers]
        tools, skipped = remote_tools(functions, name)
        path = (is_module(path) and location_of(name)) or path
        self._add(PythonSource(name, path, tools, [*loaded.notes, *skipped], file.problem, workers))

    def _add_built_in(self, module: ModuleType, only: str | None = None) -> None:
        name = (path := path_of(module)).stem
        functions = [f for f in functions_of(module) if only in (None, f.description.name)]
        try:
            notes = notes_of(module, self._config.settings.get(name, {}))
        except ToolError as error:
            raise BadSettings([(("settings", name), str(error))]) from error
        self._add(PythonSource(name, path, [local_tool(f, name) for f in functions], notes))

    def _add(self, source: PythonSource) -> None:
        if (known := self._sources.get(source.name)) is not None:
            if not known.path.samefile(source.path):
                clash = f'{known.path} and {source.path} are both called "{source.name}".'
                raise _BadEntry(f"{clash} Rename one.")
            names = {tool.name for tool in known.tools}
            added = [tool for tool in source.tools if tool.name not in names]
            source = replace(known, tools=[*known.tools, *added])
        self._sources[source.name] = source


def _built_in(source: str) -> ModuleType:
    return importlib.import_module(f"{BUILT_IN_PACKAGE}.{source}")


def _source_of(tool_name: str) -> str:
    """Find the built-in source of a tool. Demo tools return made-up data, and are not searched."""
    sources = built_in_sources()
    known = list(sources)
    for source in sources:
        if not source.startswith("demo_"):
            known += [function.description.name for function in functions_of(_built_in(source))]
            if tool_name in known:
                return source
    hint = did_you_mean(tool_name, known) or (
        f'Built in: {", ".join(sources)}. For a file, write "./{tool_name}.py".'
    )
    problem = f'no built-in source or tool is called "{tool_name}".'
    if "." in tool_name:
        problem, hint = f'no file or installed module is called "{tool_name}".', ""
    raise _BadEntry(f"{problem} {hint}".strip())
