"""Starts the workers for the user's tool files: one for each folder and environment."""

import asyncio
import sys
from collections.abc import Iterable
from contextlib import AsyncExitStack
from pathlib import Path
from typing import NamedTuple

from toolhop.errors import SetupError
from toolhop.json_data import Json
from toolhop.sources.python.environments import EnvironmentUnavailable, environment_for, python_for
from toolhop.sources.python.frameworks.frontmatter import frontmatter_header
from toolhop.sources.python.header import read_header
from toolhop.sources.python.installed import is_module
from toolhop.sources.python.messages import LoadedFile
from toolhop.sources.python.workers import Workers
from toolhop.telemetry.child_output import Show
from toolhop.telemetry.logs import log
from toolhop.telemetry.masking import mask


class ToolFile(NamedTuple):
    loaded: LoadedFile
    workers: Workers | None = None
    problem: str | None = None
    """Why it has no workers and no tools."""


async def load_files(
    paths: Iterable[Path], settings: dict[str, Json], show: Show | None, as_hooks: bool = False
) -> dict[Path, ToolFile]:
    """Load all files at once. If one fails, raise `SetupError` and leave no worker running."""
    headers = {path: _header(path) for path in paths}
    groups: dict[Path, list[Path]] = {}
    for path, header in headers.items():
        groups.setdefault(environment_for(path, header) if header else path.parent, []).append(path)

    async def load(group: list[Path]) -> dict[Path, ToolFile]:
        header = headers[group[0]]
        try:
            python = await python_for(group[0], header, show) if header else sys.executable
        except EnvironmentUnavailable as error:
            log.warning("tool_packages_unavailable", source=group[0].stem, problem=str(error))
            return dict.fromkeys(group, ToolFile(LoadedFile([], []), problem=mask(str(error))))
        workers = Workers(group, python, settings, show, as_hooks)
        on_failure.push_async_callback(workers.close)
        loaded = await workers.load()
        return {path: ToolFile(loaded.files[str(path)], workers) for path in group}

    async with AsyncExitStack() as on_failure:
        try:
            async with asyncio.TaskGroup() as tasks:
                loads = [tasks.create_task(load(group)) for group in groups.values()]
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None
        on_failure.pop_all()
    return {path: file for task in loads for path, file in task.result().items()}


def _header(path: Path) -> Json | None:
    try:
        code = b"" if is_module(path) else path.read_bytes()
        header = read_header(code)
        return frontmatter_header(code.decode("utf-8-sig", "replace")) if header is None else header
    except OSError as error:
        raise SetupError(f"{path} cannot be read: {error.strerror}.") from error
    except ValueError as error:
        raise SetupError(f"{path}: its `# /// script` header is not valid: {error}.") from error
