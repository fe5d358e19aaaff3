"""Loads the files that the config's `hooks` lists, into workers that no tool shares."""

import asyncio
from collections.abc import Collection
from pathlib import Path

from toolhop.catalog.hooks import Hook, Hooks
from toolhop.catalog.tool import Tool
from toolhop.config import Config
from toolhop.errors import BadSettings, Problem, SetupError
from toolhop.sources.python.files import load_files
from toolhop.sources.python.workers import RemoteFunction
from toolhop.telemetry.child_output import Show


async def load_hooks(config: Config, show: Show | None = None) -> Hooks:
    """Read the files afresh, or raise `SetupError`. The hooks must be closed."""
    paths = [*map(Path, config.hooks)]
    problems: list[Problem] = [
        (("hooks", index), f"{path} {problem}")
        for index, path in enumerate(paths)
        if (problem := _path_problem(path, paths[:index]))
    ]
    if problems:
        raise BadSettings(problems)
    files = await load_files(paths, config.settings, show, as_hooks=True)
    workers = [*{file.workers for file in files.values() if file.workers}]
    hooks: list[Hook] = []
    for path in paths:
        file, name = files[path], path.stem
        if not file.workers or file.loaded.bad_settings is not None:
            await asyncio.gather(*(each.close() for each in workers))
            if file.loaded.bad_settings is not None:
                raise BadSettings([(("settings", name), file.loaded.bad_settings)])
            raise SetupError(f"{path}: {file.problem}")
        for each in file.loaded.tools:
            function = RemoteFunction(file.workers, name, each)
            hooks.append(Hook(each.name, name, config.settings.get(name, {}), function.invoke))
    return Hooks(hooks, workers, [files[path].loaded.literals for path in paths])


def check_tool_names(config: Config, hooks: Hooks, tools: Collection[Tool]) -> None:
    """Refuse a file that knows a tool only by a name that `call.name` never has."""
    # The first covers the tools of a server that is down.
    own_names = {entry.name: key for key, entry in config.overrides.items() if entry.name}
    own_names |= {name: tool.hook_name for tool in tools for name in (tool.name, tool.listed.name)}
    problems: list[Problem] = [
        (("hooks", index), f'it names "{name}", but in a hook that tool\'s `call.name` is "{own}".')
        for index, literals in enumerate(hooks.literals)
        for name in sorted(literals & own_names.keys())
        if (own := own_names[name]) not in literals
    ]
    if problems:
        raise BadSettings(problems)


def _path_problem(path: Path, earlier: list[Path]) -> str | None:
    if path.is_dir():
        return "is a folder. List each file, in the order in which they are to run."
    if not path.exists():
        return "does not exist."
    if path.suffix != ".py":
        return "is not a Python file."
    return "is listed twice." if path in earlier else None
