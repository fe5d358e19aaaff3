"""Builds toolhop from a config, and rebuilds it on a reload while requests go on."""

import asyncio
import contextvars
from collections.abc import Callable, Collection, Hashable, Sequence
from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Protocol, TypeVar

from msgspec.structs import replace

from toolhop.auth.access import Access
from toolhop.auth.keyring import Keyring
from toolhop.auth.limits import KeyLimits
from toolhop.auth.narrowing import narrow_config, narrow_toolset
from toolhop.auth.user_names import UserNames
from toolhop.caller import GROUPS_PENDING
from toolhop.catalog.call import Call, Handler, Middleware, Outcome
from toolhop.catalog.catalog import Catalog
from toolhop.catalog.files import store_files
from toolhop.catalog.hooks import Hooks
from toolhop.catalog.runner import Runner
from toolhop.catalog.tool import Refused, ToolSource
from toolhop.config import Config
from toolhop.engine import Engine
from toolhop.events import CallEvent, CallFinished
from toolhop.history.turn_store import SharedMemory
from toolhop.sources.loading import remote_sources
from toolhop.sources.python.hooks import check_names, load_hooks
from toolhop.sources.python.http import SharedHttp
from toolhop.sources.python.source import PythonSource, close_all, load_python_sources
from toolhop.sources.remaining import FileTools, SavedConfig, read_file_tools, remaining_sources
from toolhop.store import Store, store_of
from toolhop.store.files import FileStore
from toolhop.telemetry import otel
from toolhop.telemetry.audit import Audit
from toolhop.telemetry.logs import log
from toolhop.telemetry.masking import conceal_secrets_of
from toolhop.telemetry.metrics import Metrics
from toolhop.telemetry.reload_status import ReloadStatus
from toolhop.telemetry.traces import trace
from toolhop.telemetry.traces.activity import Activity
from toolhop.telemetry.traces.tracer import add_call
from toolhop.telemetry.usage.recorder import UsageRecorder
from toolhop.upstream.client import HttpModelClient
from toolhop.upstream.pool import Pool
from toolhop.upstream.queue import ModelQueues


class Component(Protocol):
    async def close(self) -> None: ...


class Flag(Protocol):
    value: bool


C = TypeVar("C", bound=Component)


class App:
    """The components for one version of the config.

    A reload reuses the components whose settings did not change, with their connections and state.
    """

    def __init__(
        self,
        config: Config,
        versions: "AppVersions",
        previous: "App | None",
        files: list[PythonSource],
        only: list[ToolSource] | None = None,
        saved: Config | None = None,
    ) -> None:
        """With `only`, offer just these of the previous app's sources, and keep the others open.

        `saved` is then the config that could not be applied.
        """
        self.config = config
        self.metrics = versions.metrics
        self.files = files
        self.requests = 0
        self.components: dict[Hashable, Any] = {}
        """By the settings that each was made from. Each comes after those that it uses."""
        self._reusable = dict(previous.components) if previous else {}

        # These come first because they can fail, and nothing needs closing yet.
        keep = self._component
        sizes = config.memory.max_mb, config.files.max_mb
        self.store = store = keep(partial(store_of, config), config.store, *sizes)
        if previous and only is not None:
            remote = previous.remote
        else:
            remote = {
                key: self._reusable.get(key) or make()
                for key, make in _remote_sources(*versions.sign_ins or (config, store))
            }
        self.remote: dict[Hashable, ToolSource] = remote
        self.catalog = Catalog(config, [*files, *remote.values()] if only is None else only, saved)

        self.keyring = keep(partial(Keyring, store, config.store), store)
        user_names = keep(partial(UserNames, store, self.keyring), store)
        self.limits = keep(partial(KeyLimits, store), store)
        self.audit = keep(partial(Audit, store, config.audit), store, config.audit)
        self.activity = keep(partial(Activity, store, config.audit), store, config.audit)
        usage = partial(UsageRecorder, store, config.audit, self.keyring.held_since)
        self.usage = keep(usage, store, config.audit)
        self.file_store = FileStore(store, config)
        memory = keep(partial(SharedMemory, store, config.memory), store, config.memory)
        pool = partial(Pool, config.upstream, store, versions.queues, config.upstream_candidates)
        self.pool = keep(pool, store, config.upstream, config.upstream_candidates)
        http = self.components[SharedHttp] = SharedHttp()
        self.components |= remote
        current_rights = partial(versions.with_current_rights, self)
        self.runner = Runner(
            config,
            http,
            [self._observe],
            [partial(store_files, self.file_store), current_rights],
            versions.call_middleware,
            user_name=user_names.of,
        )
        self.engine = Engine(
            config, self.catalog, self.runner, partial(HttpModelClient, self.pool), memory
        )
        self.provider = None
        if config.oidc:
            from toolhop.auth.oidc import IdentityProvider

            self.provider = keep(partial(IdentityProvider, config.oidc), config.oidc)
        had_keys = versions.had_keys.value
        self.access = Access(
            config, self.keyring, versions.open_access, had_keys, self.provider, saved
        )

    async def start(self, tools_changed: Callable[[], None]) -> None:
        """Start the components that are new. Whatever is wrong with the config is raised here."""
        running, self._reusable = [*self._reusable.values()], {}
        await self.keyring.read()
        self.access.check_address()
        self.access.check_groups()
        if self.pool not in running:
            await self.pool.start()
        new = [s for s in self.catalog.sources if all(s is not other for other in running)]
        await asyncio.gather(*(source.start(tools_changed) for source in new))
        self.catalog.check()
        if self.provider:
            self.provider.start()
        self.audit.start()
        self.activity.start()
        self.usage.start()
        await self.keyring.follow(self.config.keys)

    def _component(self, make: "partial[C]", *settings: object) -> C:
        key = (make.func, *settings)
        component: C = self._reusable.get(key) or make()
        self.components[key] = component
        return component

    def _observe(self, event: CallEvent) -> None:
        if spans := otel.current.get():
            spans.observe(event)
        request = trace.current.get()
        if isinstance(event, CallFinished):
            entry = self.audit.record(event)
            self.metrics.called(event)
            self.usage.count_call(event)
            if request:
                add_call(request, event, entry, self.config.trace_level, self._is_private(event))
                self.activity.call_finished(request)
        elif request:
            self.activity.call_started(request)

    def _is_private(self, event: CallFinished) -> bool:
        """Whether a result comes from a person's own account, as a further page of one does."""
        personal = (source.name for source in self.catalog.personal_sources)
        return event.call.private or any(name in dict(event.uses) for name in personal)


class AppVersions:
    """The current `App`, and the earlier ones on which requests are still running."""

    current: App
    loaded: App
    """The last version that loaded whole. It is the current one, unless that is restricted."""

    def __init__(
        self, open_access: bool, had_keys: Flag | None, call_middleware: Sequence[Middleware] = ()
    ) -> None:
        self.call_middleware = call_middleware
        """Gets each valid call before it is confirmed or run."""
        self.sign_ins: tuple[Config, Store] | None = None
        """The config and store whose sign-ins remote sources use, if not the app's own."""
        self.open_access = open_access
        self.had_keys: Flag = SimpleNamespace(value=False) if had_keys is None else had_keys
        """Once a version has needed keys, no later one serves without. Workers share this."""
        self.metrics = Metrics()
        self.reload_status = ReloadStatus()
        self.queues = ModelQueues(self.metrics)
        self.changed = asyncio.Event()
        """Set, and replaced with a new event, on a reload, a change of tools, or a stop."""
        self.stopping = False
        self.hooks = Hooks()
        """These apply at once, to requests that began on an earlier version too."""
        self._closing_hooks: set[asyncio.Task[None]] = set()
        self._live: list[App] = []
        self._finishing: list[App] = []
        """Retired versions, until their last calls have ended."""
        self._closing: asyncio.Task[None] | None = None

    async def switch(self, config: Config, *, reread_tools: bool = True) -> None:
        """Serve new requests with `config`. If this raises, nothing has changed."""
        conceal_secrets_of(config)  # Before a tool file's code can fail with one in its error.
        old = self.loaded.config if self._live and not reread_tools else None
        is_same = old and (config.hooks, config.settings) == (old.hooks, old.settings)
        hooks = self.hooks if is_same else await load_hooks(config)
        try:
            await self._switch(config, hooks, reread_tools)
        except BaseException:
            if not is_same:
                await hooks.close()
            raise

    async def _switch(self, config: Config, hooks: Hooks, reread_tools: bool) -> None:
        kept = self.loaded if self._live and not reread_tools else None
        if kept and (config.tools, config.settings) != (kept.config.tools, kept.config.settings):
            kept = None
        files = kept.files if kept else await load_python_sources(config)
        previous = self.current if self._live else None
        self._note_keys(previous)
        try:
            app = App(config, self, previous, files)
        except BaseException:
            await close_all([] if kept else files)
            raise
        self._live.append(app)
        try:
            await app.start(self._tools_changed)
            check_names(config, hooks, app.catalog)
        except BaseException:
            self._retire(app)
            raise
        if previous:
            _log_opened_tools(self.loaded, app)
        self.loaded = app
        self._use_hooks(hooks, is_incomplete=False)
        self._replace(previous and self.current, app)  # `restrict` may have run meanwhile.

    def restrict(self, saved: SavedConfig) -> None:
        """Serve the loaded version, less what a config that is not applied yet takes away."""
        loaded = self.loaded
        loaded.catalog.refresh()  # Once it is retired, it no longer follows its sources.
        tools, was_open = loaded.catalog.tools.values(), not loaded.access.keys_required
        config = narrow_config(loaded.config, saved.config, tools, was_open)
        sources = remaining_sources(loaded.catalog.sources, loaded.config, saved)
        app = App(config, self, self.current, loaded.files, sources, saved.config)
        self._live.append(app)
        self._use_hooks(self.hooks, is_incomplete=not {*saved.config.hooks} <= {*config.hooks})
        self._replace(self.current, app)

    async def read_file_tools(self, edited: Collection[Path]) -> FileTools:
        """See what the loaded tool files among those edited offer now."""
        return await read_file_tools(self.loaded.config, self.loaded.files, edited)

    async def with_current_rights(self, app: App, call: Call, proceed: Handler) -> Outcome:
        """Run a call of a request that began on `app`, less the rights that it has lost since."""
        current, scope = self.current, call.scope
        groups, rights = await current.access.current_rights(scope.caller)
        if rights.groups_pending:
            raise Refused(f"Not run: {GROUPS_PENDING}")
        allowed = rights.tools
        if current is not app or allowed != scope.caller.rights.tools[: len(allowed)]:
            toolset = narrow_toolset(scope.toolset, allowed, current.catalog)
            call.scope = replace(scope, toolset=toolset)
        if groups != scope.caller.groups:
            call.scope = replace(call.scope, caller=replace(scope.caller, groups=groups))
        return await proceed(call)

    def enter(self) -> App:
        """Return the current app, which stays open until it is passed to `leave`."""
        self.current.requests += 1
        return self.current

    def leave(self, app: App) -> None:
        app.requests -= 1
        if app is not self.current and not app.requests:
            self._retire(app)

    def stop(self) -> None:
        self.stopping = True
        self._announce()

    async def aclose(self) -> None:
        self.metrics.close()
        for app in [*self._live]:
            self._retire(app)
        if self._closing:
            await self._closing
        await asyncio.gather(self.hooks.close(), *self._closing_hooks)

    def _use_hooks(self, hooks: Hooks, *, is_incomplete: bool) -> None:
        if hooks is not self.hooks:
            closing = asyncio.create_task(self.hooks.close(), context=contextvars.Context())
            self._closing_hooks.add(closing)
            closing.add_done_callback(self._closing_hooks.discard)
        self.hooks, hooks.is_incomplete = hooks, is_incomplete
        for app in (*self._live, *self._finishing):
            app.runner.use_hooks(hooks)

    def _replace(self, previous: App | None, app: App) -> None:
        self.current = app
        self._note_keys(app)
        self.metrics.upstreams = app.pool.upstreams
        self.queues.most_waiting = app.config.limits.queue
        self._announce()
        if previous and not previous.requests:
            self._retire(previous)

    def _note_keys(self, app: App | None) -> None:
        if app and app.access.keys_required:
            self.had_keys.value = True

    def _retire(self, app: App) -> None:
        """Close those of an app's components that no other version uses."""
        if app not in self._live:
            return
        self._live.remove(app)
        in_use = {id(each) for other in self._live for each in other.components.values()}
        unused = AsyncExitStack()
        for component in app.components.values():
            if id(component) not in in_use:
                unused.push_async_callback(component.close)
        self._finishing.append(app)
        closing = self._close(app, unused, after=self._closing)
        self._closing = asyncio.create_task(closing, context=contextvars.Context())

    async def _close(
        self, app: App, components: AsyncExitStack, after: asyncio.Task[None] | None
    ) -> None:
        """Close one version at a time, since the last closes the store that the others write to.

        Tool files do not wait their turn, or one long call would keep every later worker alive.
        """
        await app.runner.close()
        self._finishing.remove(app)
        if all(other.files is not app.files for other in (*self._live, *self._finishing)):
            await close_all(app.files)
        if after:
            await after
        try:
            await components.aclose()
        except Exception as error:
            log.error("close_failed", exc_info=error)

    def _tools_changed(self) -> None:
        for app in self._live:
            app.catalog.refresh()
        self._announce()

    def _announce(self) -> None:
        self.changed.set()
        self.changed = asyncio.Event()


def _log_opened_tools(old: App, new: App) -> None:
    """Taking a tool out of its last group gives it to everyone, which is easy to do by mistake."""
    patterns = [tool for group in old.config.groups.values() for tool in group.tools]
    _, reserved = old.access.policy.groups.open_and_reserved(old.catalog, patterns)
    for_all, _ = new.access.policy.groups.open_and_reserved(new.catalog, patterns)
    for _source, name in sorted(reserved & for_all):
        log.warning("tool_open_to_all", tool=name, reason="No group lists it any more.")


def _remote_sources(
    config: Config, store: Store
) -> list[tuple[Hashable, Callable[[], ToolSource]]]:
    """Key each source by its settings. One with a local OpenAPI file is never reused."""
    local = [service for service in config.openapi.values() if "://" not in service.spec]
    servers = config.mcp_servers.items()
    sign_in = store, config.public_url, config.encryption_key
    uses = {name: sign_in for name, server in servers if server.login or server.shares_login}
    return [
        (object() if entry in local else (name, entry.model_dump_json(), uses.get(name)), make)
        for name, entry, make in remote_sources(config, store)
    ]
