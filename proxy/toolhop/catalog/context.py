"""The `toolhop.Context` that a tool gets, through which it can call other tools."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec.structs import replace

from toolhop.api import File, Source, ToolError, ToolResult
from toolhop.caller import Caller
from toolhop.catalog.call import Call
from toolhop.catalog.file_cleaning import images_as_files
from toolhop.catalog.file_limits import MAX_FILES_BYTES, MOST_FILES
from toolhop.catalog.files import describe_file
from toolhop.catalog.helpers import HELPER_SOURCE
from toolhop.catalog.placeholders import filled
from toolhop.catalog.progress import ProgressThrottle
from toolhop.catalog.results import one_line
from toolhop.events import CallProgress

if TYPE_CHECKING:
    import httpx

    from toolhop.catalog.runner import Runner


class CallContext:
    """Collects the other tools that a call used, whose rights its result then needs."""

    def __init__(self, runner: "Runner", call: Call, seconds: float | None = None) -> None:
        self.scope = call.scope
        self.name = call.name
        self.seconds = seconds or runner.seconds_for(call)
        self.uses: set[tuple[str, str]] = set()
        self._sources: list[Source] = []
        self._files: dict[File, None] = {}
        self.reports = ProgressThrottle(self._show_progress)
        self._runner = runner
        self._call = call
        self._calls_made = 0

    @property
    def caller(self) -> Caller:
        return self.scope.caller.without_rights()

    @property
    def settings(self) -> Mapping[str, Any]:
        shared, own = self._runner.config.settings, self.scope.caller.rights.settings
        source = self._call.source
        return self.filled({**shared.get(source, {}), **own.get(source, {})})

    def filled(self, settings: dict[str, Any]) -> dict[str, Any]:
        """Return settings of this call's source with each `${caller:…}` filled in."""
        return filled(self._call, settings)

    @property
    def http(self) -> "httpx.AsyncClient":
        return self._runner.http()

    @property
    def tools(self) -> Mapping[str, Sequence[str]]:
        signatures, running = self.scope.toolset.signatures, self.running
        return {name: names for name, names in signatures.items() if name not in running}

    @property
    def running(self) -> list[str]:
        """This call's tool and those of its parents. Calling one of them would recurse."""
        calls = [self._call]
        while parent := calls[-1].parent:
            calls.append(parent)
        return [call.name for call in calls]

    def progress(self, text: str) -> None:
        self.reports.report(text)

    def with_inner_parts(self, result: ToolResult) -> ToolResult:
        """Add the sources and files of the calls that the tool made."""
        if not (self._sources or self._files):
            return result
        sources, files = (*result.sources, *self._sources), (*result.files, *self._files)
        return replace(result, sources=sources, files=files)

    def _show_progress(self, text: str) -> None:
        if (started := self._call.root.started) and (line := one_line(text)):
            if self._runner.hooks.has("after_call"):  # The text may hold what that would hide.
                line = "Still running."
            self._call.supervisor.progress(CallProgress(started, line))

    async def call(self, name: str, arguments: Mapping[str, Any]) -> str:
        return (await self._run(name, arguments)).text

    async def call_for_value(self, name: str, arguments: Mapping[str, Any]) -> Any:
        result = await self._run(name, arguments)
        try:
            return msgspec.json.decode(result.json)
        except (ValueError, RecursionError):  # It is empty, or its service sent broken JSON.
            return result.text

    async def _run(self, name: str, arguments: Mapping[str, Any]) -> ToolResult:
        self._calls_made += 1
        if self._calls_made > (most := self._runner.config.limits.calls):
            raise ToolError(f"One call may make at most {most} others.")
        if name in self.running or name.startswith(f"{HELPER_SOURCE}_"):
            raise ToolError(f"{name} cannot be called from here.")
        scope, parent = replace(self.scope, entry_point="code"), self._call
        inner = Call(scope, name, dict(arguments), supervisor=parent.supervisor, parent=parent)
        outcome = await self._runner.run(inner)
        self.uses.update(outcome.uses)
        if not outcome.ok:
            raise ToolError(outcome.result.text.removeprefix("Error: "))
        result = outcome.result
        self._sources += result.sources
        images = result.images[: MOST_FILES + 1]  # Enough for the model to be told of the limit.
        if not (files := [*result.files, *images_as_files(images, name)]):
            return result
        if sum(len(file.data) for file in self._files) > MAX_FILES_BYTES:
            raise ToolError(f"{name} ran, but there is no room for more files in this result.")
        self._files |= dict.fromkeys(files)
        notes = (f"[The file {describe_file(file)} is passed on.]" for file in files)
        return replace(result, text=result.text or "\n".join(notes))
