"""What `toolhop check` tries, and how it reports. No tool runs and no text is generated."""

from collections.abc import Sequence
from contextlib import AsyncExitStack
from itertools import groupby
from pathlib import Path
from typing import Any

from toolhop.auth.access import Access
from toolhop.auth.keyring import Keyring
from toolhop.catalog.catalog import Catalog, Selection
from toolhop.catalog.tool import Tool, ToolSource
from toolhop.catalog.toolset import definition, estimate_tokens
from toolhop.cli.components import closing, open_catalog, open_configured_store, open_hooks
from toolhop.cli.output import counted, printable, without_credentials
from toolhop.cli.override_notes import override_notes
from toolhop.cli.rights_notes import who_gets_what
from toolhop.config import Config
from toolhop.errors import SetupError, StoreError, UpstreamError
from toolhop.json_data import Json
from toolhop.spelling import did_you_mean
from toolhop.store import Store
from toolhop.upstream.capabilities import read_capabilities
from toolhop.upstream.http import LOAD_SECONDS
from toolhop.upstream.listing import entry_for
from toolhop.upstream.model import ModelCapabilities
from toolhop.upstream.server import Upstream

UNSUPPORTED_STATUSES = (401, 403, 404, 405, 501)
DUMMY_TOOL = {"type": "function", "function": {"name": "f", "description": "", "parameters": {}}}


class TokenCounter:
    """Counts what tools add to a prompt, with llama-server's own template and tokenizer."""

    def __init__(self, upstream: Upstream, model: str, context_tokens: int | None) -> None:
        self.context_tokens = context_tokens
        self._client = upstream.http
        self._model = model

    async def added(self, tools: Sequence[Any], beside: Sequence[Any] = ()) -> int:
        return await self._prompt_tokens([*beside, *tools]) - await self._prompt_tokens(beside)

    async def _prompt_tokens(self, tools: Sequence[Any]) -> int:
        request: Json = {"messages": [{"role": "user", "content": "Hello"}]}
        if tools:
            request["tools"] = tools
        prompt = await self._post("apply-template", request, "prompt")
        return len(await self._post("tokenize", {"content": prompt}, "tokens"))

    async def _post(self, path: str, body: Json, field: str) -> Any:
        url = self._client.root / path
        reply = await self._client.fetch(url, None, {"model": self._model, **body}, LOAD_SECONDS)
        if not isinstance(reply, dict) or field not in reply:  # LM Studio answers any path.
            raise UpstreamError(404, f"The model server has no /{path}.")
        return reply[field]


class Checkup:
    """One run of the checks. It prints a line for each finding, and counts the problems."""

    def __init__(self, config: Config, model: str | None) -> None:
        self.problems = 0
        self._config = config
        self._model = model
        self._has_keys = False
        self._counter: TokenCounter | None = None

    async def run(self, file: Path | None, open_access: bool) -> None:
        async with open_catalog(self._config) as catalog, AsyncExitStack() as upstreams:
            self._report("ok", f"config: {file or 'no file'}")
            self._check_settings(catalog)
            await self._check_hooks(catalog)
            async with open_configured_store(self._config) as store:
                await self._check_access(store, open_access, catalog)
                await self._check_provider()
                await self._check_store(store)
            for config in self._config.upstream:
                upstream = Upstream(config, candidates=self._config.upstream_candidates)
                await upstreams.enter_async_context(closing(upstream))
                await upstream.locate()
                await self._check_upstream(upstream, bool(catalog.sources))
            for source in catalog.sources:
                await self._check_source(source, catalog)
            await self._check_prompts(catalog)
        print(f"\n{counted(self.problems, 'problem')}." if self.problems else "\nNo problems.")

    def _report(self, verdict: str, text: str) -> None:
        self.problems += verdict == "PROBLEM"
        print(f"{verdict:8} {printable(text)}", flush=True)

    def _check_settings(self, catalog: Catalog) -> None:
        names = [source.name for source in catalog.sources]
        names += (Path(file).stem for file in self._config.hooks)
        for name in self._config.settings:
            if name not in names:
                hint = did_you_mean(name, names)
                self._report("note", f"settings.{name}: no source has this name. {hint}".rstrip())

    async def _check_hooks(self, catalog: Catalog) -> None:
        async with open_hooks(self._config, catalog) as hooks:
            for source, own in groupby(hooks.all, lambda hook: hook.source):
                self._report("ok", f"{source} (hooks): {', '.join(hook.name for hook in own)}")
            if hooks.has("after_call"):
                self._report("note", "hooks: with after_call, tools' progress text is not shown.")

    async def _check_access(self, store: Store, open_access: bool, catalog: Catalog) -> None:
        keyring = Keyring(store, self._config.store)
        await keyring.read()
        access = Access(self._config, keyring, open_access)
        self._has_keys = access.keys_required
        if keyring.locked and not keyring.failing and (problem := access.problem()):
            self._report("note", f"access: {problem}")
        try:
            access.check_address()
        except SetupError as error:
            self._report("PROBLEM", f"access: {error}")
        try:
            access.check_groups()
        except SetupError as error:
            for line in str(error).splitlines():
                self._report("PROBLEM", line)
        for line in who_gets_what(self._config, keyring, access.policy, catalog):
            self._report("ok", line)

    async def _check_provider(self) -> None:
        if config := self._config.oidc:
            from toolhop.auth.oidc import ProviderUnreadable, fetch_keys

            try:
                keys = await fetch_keys(config.issuer)
            except ProviderUnreadable as error:
                self._report("PROBLEM", f"oidc: {error}")
            else:
                self._report("ok", f"oidc: {config.issuer}, {counted(len(keys), 'signing key')}")

    async def _check_store(self, store: Store) -> None:
        location = self._config.store
        try:
            await store.items("keys")
            await store.files.items("keys")
        except StoreError as error:
            self._report("PROBLEM", f"store: {error}")
        else:
            self._report(
                "ok", f"store: {without_credentials(location) if '://' in location else location}"
            )

    async def _check_upstream(self, upstream: Upstream, needs_tools: bool) -> None:
        subject = f"upstream {upstream.name}"
        try:
            listed = await upstream.models(None)
            model = self._choose_model(subject, listed)
            if model is None:
                return
            capabilities = await read_capabilities(upstream.http, model, None)
            context = upstream.config.context_tokens or capabilities.context_tokens
            size = f"{context:,} tokens of context" if context else "context size not told"
            self._report("ok", f"{subject}: {model}, {size}")
            if needs_tools:
                await self._check_template(
                    model, capabilities, TokenCounter(upstream, model, context)
                )
        except UpstreamError as error:
            if error.status in (401, 403) and not (upstream.config.api_key or self._has_keys):
                self._report("note", f"{subject}: it wants a key, so each client must send one.")
            else:
                self._report("PROBLEM", f"upstream: {error.message}")

    def _choose_model(self, subject: str, listed: list[Json]) -> str | None:
        """A llama-server router loads any model that it is asked about, so prefer a loaded one."""
        names: list[str] = [entry["id"] for entry in listed]
        if not names:
            self._report("PROBLEM", f"{subject}: it lists no models.")
            return None
        if len(names) == 1:
            return names[0]
        for name, entry in self._config.models.items():
            if not entry_for(entry.model or name, listed):
                self._report("note", f'models.{name}: {subject} lists no "{entry.model or name}".')
        loaded = (entry["id"] for entry in listed if _is_loaded(entry))
        model = self._model or next(loaded, None)
        if model is None:
            self._report(
                "ok", f"{subject}: {counted(len(names), 'model')}. Check one with --model."
            )
        elif not entry_for(model, listed):
            self._report(
                "PROBLEM", f'{subject}: it lists no "{model}". {did_you_mean(model, names)}'
            )
            return None
        return model

    async def _check_template(
        self, model: str, capabilities: ModelCapabilities, counter: TokenCounter
    ) -> None:
        subject = f"template of {model}"
        try:
            shown = await counter.added([DUMMY_TOOL]) > 0
        except UpstreamError as error:
            if error.status not in UNSUPPORTED_STATUSES:
                self._report("PROBLEM", f"{subject}: {error.message}")
                return
            shown = None
        if capabilities.supports_tools is False or shown is False:
            advice = f"Use a model that does, or {capabilities.kind.template_advice}."
            self._report("PROBLEM", f"{subject}: it does not support tools. {advice}")
        elif capabilities.supports_tools or shown:
            self._report("ok", f"{subject}: supports tools")
            self._counter = self._counter or (counter if shown else None)
        else:
            self._report("note", f"{subject}: the server does not tell whether it supports tools.")

    async def _check_source(self, source: ToolSource, catalog: Catalog) -> None:
        subject = f"{source.name} ({source.kind})"
        if source.problem:
            self._report("PROBLEM", f"{subject}: {source.problem}")
        else:
            tools = [tool for tool in catalog.tools.values() if tool.source == source.name]
            # The dummy takes the cost of the text that the template puts before any tools.
            await self._report_tokens(subject, tools, [DUMMY_TOOL])
        for note in [*source.notes, *override_notes(self._config, catalog, source)]:
            self._report("note", f"{source.name}: {note}")

    async def _check_prompts(self, catalog: Catalog) -> None:
        selections = {"prompt": Selection()} | {
            f"prompt of {name}": Selection((model.tools,))
            for name, model in self._config.models.items()
        }
        for subject, selection in selections.items():
            toolset = catalog.select(selection)
            tokens = await self._report_tokens(subject, toolset.offered)
            if hidden := len(toolset.tools.keys() - {tool.name for tool in toolset.offered}):
                why = "are past `limits.tool_tokens`; each chat is shown those that it needs"
                self._report("note", f"{subject}: {hidden:,} more tools {why}.")
            context = self._counter and self._counter.context_tokens
            if context and tokens >= context:
                advice = "Raise llama-server's -c, or lower `limits.tool_tokens`."
                self._report("PROBLEM", f"{subject}: the tools alone fill the context. {advice}")

    async def _report_tokens(
        self, subject: str, tools: Sequence[Tool], beside: Sequence[Any] = ()
    ) -> int:
        tokens, about = estimate_tokens(tools), "about " if tools else ""
        if self._counter and tools:
            try:
                tokens, about = await self._counter.added([*map(definition, tools)], beside), ""
            except UpstreamError as error:
                self._report("PROBLEM", f"{subject}: {error.message}")
                return 0
        self._report("ok", f"{subject}: {counted(len(tools), 'tool')}, {about}{tokens:,} tokens")
        return tokens


def _is_loaded(entry: Json) -> bool:
    status = entry.get("status")
    return isinstance(status, dict) and status.get("value") == "loaded"
