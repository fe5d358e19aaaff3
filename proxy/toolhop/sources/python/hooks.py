"""Loads the files that the config's `hooks` lists, into workers that no tool shares."""

import asyncio
from collections.abc import Collection, Iterator
from pathlib import Path

from toolhop.catalog.catalog import Catalog
from toolhop.catalog.hooks import Hook, Hooks
from toolhop.catalog.tool import Tool
from toolhop.config import Config
from toolhop.errors import BadSettings, Problem, SetupError
from toolhop.sources.python.files import load_files
from toolhop.sources.python.workers import RemoteFunction
from toolhop.spelling import did_you_mean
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


def check_names(config: Config, hooks: Hooks, catalog: Catalog) -> None:
    """Refuse a name that would never match, since a hook that compares with it guards nothing."""
    problems = [
        *_misnamed_tools(config, hooks, catalog.tools.values()),
        *_unknown_in_settings(config, catalog),
    ]
    if problems:
        raise BadSettings(problems)


def _misnamed_tools(config: Config, hooks: Hooks, tools: Collection[Tool]) -> list[Problem]:
    """Find files that know a tool only by a name that `call.name` never has."""
    # The first covers the tools of a server that is down.
    own_names = {entry.name: key for key, entry in config.overrides.items() if entry.name}
    own_names |= {name: tool.hook_name for tool in tools for name in (tool.name, tool.listed.name)}
    return [
        (("hooks", index), f'it names "{name}", but in a hook that tool\'s `call.name` is "{own}".')
        for index, literals in enumerate(hooks.literals)
        for name in sorted(literals & own_names.keys())
        if (own := own_names[name]) not in literals
    ]


def _unknown_in_settings(config: Config, catalog: Catalog) -> Iterator[Problem]:
    """Find a hook's `group` or `source` setting that names none."""
    # The config also has the servers that are disabled.
    sources = {*(source.name for source in catalog.sources), *config.mcp_servers, *config.openapi}
    for file in (Path(path).stem for path in config.hooks):
        settings = config.settings.get(file, {})
        for field, names in ("group", [*config.groups]), ("source", sorted(sources)):
            if field in settings and (name := settings[field]) not in names:
                hint = did_you_mean(str(name), names)
                yield ("settings", file, field), f"no {field} has this name. {hint}".strip()


def _path_problem(path: Path, earlier: list[Path]) -> str | None:
    if path.is_dir():
        return "is a folder. List each file, in the order in which they are to run."
    if not path.exists():
        return "does not exist."
    if path.suffix != ".py":
        return "is not a Python file."
    return "is listed twice." if path in earlier else None
