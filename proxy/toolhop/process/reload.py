"""Reloads the config, its secret files and the tool files when they change, or on request.

If they cannot be applied, what they take away from the running config takes effect even so.
"""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from toolhop.app import AppVersions
from toolhop.config import Config
from toolhop.config.loading import config_path, explain, load_config
from toolhop.config.partial import read_valid_parts
from toolhop.errors import BadSettings, SetupError
from toolhop.process.snapshots import (
    Snapshot,
    check_complete,
    contents,
    may_be_incomplete,
    snapshot,
)
from toolhop.sources.remaining import SavedConfig
from toolhop.telemetry.logs import log
from toolhop.telemetry.masking import mask

POLL_SECONDS = 0.25
SAVE_SECONDS = 0.1
"""How long changed files must stay the same before they are loaded."""
SLOW_SAVE_SECONDS = 1.5
"""The same, if one of them may be only partly written."""
SLOW_RELOAD_SECONDS = 1
"""How long a reload may take before the rights that it takes away go ahead of it."""
NEED_RESTART = ("host", "port", "workers", "log_level")
SOURCE_FIELDS = ("tools", "hooks", "settings", "mcp_servers", "openapi")
SOURCE_SETTINGS = ("settings", "mcpServers", "openapi")


class LoadedConfig(NamedTuple):
    """A valid config, and the content of its file, if any, when it was loaded."""

    config: Config
    content: dict[Path, bytes]
    saved: SavedConfig | None = None
    """A later config that could not be applied, and restricts this one."""


@dataclass(frozen=True)
class ConfigLoader:
    """The command line's `--config` and other flags, kept to load the config again."""

    path: Path | None
    flags: Mapping[str, object]

    def load(self) -> Config:
        return load_config(self.path, self.flags)

    def files(self) -> set[Path]:
        return {file} if (file := config_path(self.path)) else set()

    def with_content(self, config: Config) -> LoadedConfig:
        return LoadedConfig(config, contents(snapshot(self.files())))

    def explain(self, error: SetupError) -> SetupError:
        """Add the line, flag or variable of each bad setting."""
        return explain(error, self.path, self.flags) if isinstance(error, BadSettings) else error


class Reloader:
    """Watches the files that the running config was made from, and applies changes to them.

    Create it before the tools are first loaded. Files are always recorded before they are loaded,
    so that an edit in between causes another reload.
    """

    def __init__(
        self,
        loader: ConfigLoader,
        loaded: LoadedConfig,
        on_reload: Callable[[LoadedConfig], None] | None = None,
    ) -> None:
        self._loader = ConfigLoader(config_path(loader.path), loader.flags)
        self._config_files = self._loader.files()
        self._on_reload = on_reload
        self._requested = asyncio.Event()
        self._config = loaded.config
        self._saved = loaded.saved
        self._failed: Config | None = None
        """The config that could not be applied, if that is how the last attempt ended."""
        self._imported: set[Path] = set()
        self._seen = snapshot(self._watched())
        """The watched files as of the last attempt. Any difference starts a new one."""
        self._in_use = contents(self._seen) | loaded.content
        """What the files held when the running config was made."""

    def request(self) -> None:
        """Reload at once, and import the tool files again even if they have not changed."""
        self._requested.set()

    async def run(self, versions: AppVersions) -> None:
        self._watch_imports(versions)
        if self._saved:  # A worker that replaces another must not give back what was taken away.
            versions.restrict(self._saved)
        if self._saved or self._config_changed_during_start():
            self._seen = {}
        while True:
            if await self._pause(POLL_SECONDS) or self._snapshot() != self._seen:
                await self._wait_until_saved()
                versions.metrics.reloaded(await self._try_reload(versions))

    def _config_changed_during_start(self) -> bool:
        """The first config was loaded before the first snapshot, perhaps in mid-save."""
        try:
            return bool(snapshot(self._config_files)) and self._loader.load() != self._config
        except SetupError:
            return True

    async def _pause(self, seconds: float) -> bool:
        """Sleep, but return True as soon as a reload is requested."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._requested.wait()
        return self._requested.is_set()

    async def _wait_until_saved(self) -> None:
        while True:
            self._seen = self._snapshot()
            now = contents(self._seen)
            slow = any(may_be_incomplete(now.get(p, b""), old) for p, old in self._in_use.items())
            requested = await self._pause(SLOW_SAVE_SECONDS if slow else SAVE_SECONDS)
            before, self._seen = self._seen, self._snapshot()
            if requested or self._seen == before:
                return

    async def _try_reload(self, versions: AppVersions) -> str:
        try:
            await self._reload(versions)
        except Exception as error:
            cause = None if isinstance(error, SetupError) else error
            effect = "only changes that take rights away apply"
            log.error("reload_failed", effect=effect, reason=str(error), exc_info=cause)
            versions.reload_status.failed(mask(str(error) or repr(error)))
            return "failed"
        versions.reload_status.clear()
        log.info("reloaded", tools=len(versions.current.catalog.tools))
        return "ok"

    async def _reload(self, versions: AppVersions) -> None:
        requested = self._requested.is_set()
        self._requested.clear()
        self._check_complete(self._config_files)
        try:
            loaded = await asyncio.to_thread(self._loader.load)  # Long YAML would stall streams.
        except SetupError as error:
            await self._restrict(versions, await asyncio.to_thread(self._read_valid_parts), error)
            raise
        self._failed = config = self._keep_restart_settings(loaded)  # Until it is applied.
        files = self._snapshot()
        if snapshot(self._seen, files) != self._seen:
            raise SetupError("A file was saved again while it was read. It is read once more.")
        self._seen = files
        tool_files = _named_by(config) | self._imported
        now = contents(files)
        ever_used = tool_files | (self._in_use.keys() - self._config_files - self._secret_files())
        tools_changed = any(now.get(path) != self._in_use.get(path) for path in ever_used)
        loop = asyncio.get_running_loop()
        timer = loop.call_later(SLOW_RELOAD_SECONDS, self._restrict_meanwhile, versions, config)
        try:
            with ExitStack() as done:
                done.callback(timer.cancel)
                self._check_complete(tool_files)
                await versions.switch(config, reread_tools=requested or tools_changed)
        except Exception as error:
            await self._restrict(versions, config, error)
            if isinstance(error, SetupError):
                raise self._loader.explain(error) from None
            raise
        self._config, self._failed, self._saved, self._in_use = config, None, None, now
        self._watch_imports(versions)
        self._report()

    def _read_valid_parts(self) -> Config:
        config = self._saved.config if self._saved else self._config
        for path in self._config_files & self._seen.keys():
            config = read_valid_parts(path, self._seen[path].content, self._loader.flags, config)
        return config

    async def _restrict(self, versions: AppVersions, config: Config, error: Exception) -> None:
        problems = error.problems if isinstance(error, BadSettings) else []
        faulty = {str(key[1]) for key, _ in problems if key[0] in SOURCE_SETTINGS}
        now = contents(self._seen)
        edited = {path for path, old in self._in_use.items() if now.get(path) != old}
        known = self._saved.file_tools if self._saved else {}
        file_tools = {path: known[path] for path in edited & known.keys()}
        self._saved = SavedConfig(config, faulty, file_tools)
        versions.restrict(self._saved)  # Before any tool file's code runs, which may be slow.
        if found := await versions.read_file_tools(set(filter(self._is_complete, edited))):
            self._saved = SavedConfig(config, faulty, {**file_tools, **found})
            versions.restrict(self._saved)
        self._report()
        named = {name: key for name, key in self._config.keys.items() if name in config.keys}
        await versions.current.keyring.follow(named)

    def _restrict_meanwhile(self, versions: AppVersions, config: Config) -> None:
        """Do not let a slow source delay a revocation. The old sources serve until it is up."""
        before = self._saved or SavedConfig(self._config)
        sources = {name: getattr(before.config, name) for name in SOURCE_FIELDS}
        versions.restrict(replace(before, config=config.model_copy(update=sources)))

    def _is_complete(self, path: Path) -> bool:
        try:
            self._check_complete({path})
        except SetupError:
            return False
        return True

    def _report(self) -> None:
        if self._on_reload:
            content = {p: self._in_use[p] for p in self._in_use.keys() & self._config_files}
            self._on_reload(LoadedConfig(self._config, content, self._saved))

    def _check_complete(self, paths: set[Path]) -> None:
        for path in paths & self._seen.keys() & self._in_use.keys():
            check_complete(path, self._seen[path].content, self._in_use[path])

    def _keep_restart_settings(self, config: Config) -> Config:
        kept = {name: getattr(self._config, name) for name in NEED_RESTART}
        if changed := [name for name in NEED_RESTART if getattr(config, name) != kept[name]]:
            log.warning("restart_needed", settings=changed)
        return config.model_copy(update=kept)

    def _watch_imports(self, versions: AppVersions) -> None:
        """After a load, add the files that tool files imported, and drop those now unused."""
        self._imported = _imported_by(versions)
        watched = self._watched()
        # A file that was deleted during the load stays, so that its absence counts as a change.
        kept = {p: file for p, file in self._seen.items() if p in watched or not p.exists()}
        self._seen = snapshot(self._imported, kept) | kept
        known = contents(self._seen) | self._in_use
        self._in_use = {p: known[p] for p in known if p in self._seen or p in self._config_files}

    def _snapshot(self) -> Snapshot:
        return snapshot(self._watched(), self._seen)

    def _watched(self) -> set[Path]:
        paths = _named_by(self._config)
        if self._failed:  # The fix may be in a file that a tool file could not import.
            paths |= _named_by(self._failed)
            paths = paths.union(*map(_python_files, {path.parent for path in paths}))
        return paths | self._imported | self._config_files | self._secret_files()

    def _secret_files(self) -> set[Path]:
        """Those of a config that failed count too, since the fix may be to create one."""
        configs = self._config, self._failed, self._saved and self._saved.config
        return {path for config in configs if config for path in config.secret_files}


def _named_by(config: Config) -> set[Path]:
    """The tool files, hook files and OpenAPI documents that a config names."""
    paths = {Path(api.spec) for api in config.openapi.values() if "://" not in api.spec}
    for path in filter(Path.is_absolute, map(Path, config.tools)):
        paths |= _python_files(path) or {path}
    return paths | {*map(Path, config.hooks)}


def _imported_by(versions: AppVersions) -> set[Path]:
    """The files that tool and hook files imported from their own folders as they were loaded."""
    workers = [*(source.workers for source in versions.loaded.files), *versions.hooks.workers]
    return {Path(file) for each in workers if each for file in each.code_by_path}


def _python_files(folder: Path) -> set[Path]:
    try:
        return {file for file in folder.iterdir() if file.suffix == ".py"}
    except OSError:
        return set()
