"""The owner's hooks, which run in worker processes, and what happens when one refuses or fails."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from toolhop.api import Context, ToolError
from toolhop.catalog.call import Call, Scope
from toolhop.catalog.context import CallContext
from toolhop.catalog.results import log_raised
from toolhop.catalog.tool import RemoteError
from toolhop.config.placeholders import fields_in
from toolhop.json_data import Json
from toolhop.telemetry.logs import log

if TYPE_CHECKING:
    from toolhop.catalog.runner import Runner


class HookFailed(Exception):
    """A hook did not decide. The cause is only logged, since it may quote what the hook hides."""


@dataclass(frozen=True, slots=True, eq=False)
class Hook:
    name: str
    """`before_call`, `after_call` or `before_turn`."""
    source: str
    """Its file's name without `.py`, under which it has settings."""
    settings: Json
    invoke: Callable[[Json, Context], Awaitable[Any]]


class HookContext(CallContext):
    """A hook's calls are its own, and no part of the call or turn that it is looking at.

    They pass through all hooks but those that led to them, so a hook cannot recurse.
    """

    def __init__(self, runner: "Runner", hook: Hook, scope: Scope, within: Sequence[Hook]) -> None:
        own = Call(scope, hook.name, source=hook.source, within=(*within, hook))
        super().__init__(runner, own, runner.config.limits.hook_seconds)
        self._hook = hook
        self._own_settings = dict(scope.caller.rights.settings.get(hook.source, {}))

    @property
    def settings(self) -> Mapping[str, Any]:
        return self.filled({**self._hook.settings, **self._own_settings})

    @property
    def uses_account(self) -> bool:
        """It has called a tool that acts in the caller's own account."""
        return self._call.uses_account

    async def run(self, **values: Any) -> Any:
        """Run the hook. This raises `ToolError` if it refuses, and `HookFailed` if it fails."""
        name = f"{self._hook.source}.{self.name}"
        try:
            if fields := fields_in(self._own_settings):
                await self._runner.placeholders.work_out(self._call, fields)
            return await self._hook.invoke(values, self)
        except RemoteError as error:
            log_raised("hook_failed", Call(self.scope, name), error)
        except Exception as error:
            if type(error) is ToolError:  # Its subclasses tell of a time limit or a dead worker.
                raise ToolError(str(error) or f"the server's {self.name} hook refused.") from None
            log.error("hook_failed", tool=name, reason=str(error))
        raise HookFailed(f"the server's {self.name} hook failed. Its log says why.")


@dataclass(eq=False)
class Hooks:
    """The hooks of all files, in the config's order."""

    all: Sequence[Hook] = ()
    workers: Sequence[Any] = ()
    literals: Sequence[set[str]] = ()
    """For each file, the strings in its code that may be tools' names."""
    is_incomplete: bool = False
    """The saved config lists a file that has not been loaded, so no call may run."""
    _uses: set[asyncio.Future[None]] = field(default_factory=set)

    def has(self, name: str) -> bool:
        return any(hook.name == name for hook in self.all)

    @contextmanager
    def contexts(
        self, name: str, runner: "Runner", scope: Scope, within: Sequence[Hook] = ()
    ) -> Iterator[list[HookContext]]:
        """Give a context to each hook of one kind. A reload does not close them in the block."""
        self._uses.add(use := asyncio.get_running_loop().create_future())
        try:
            due = (hook for hook in self.all if hook.name == name and hook not in within)
            yield [HookContext(runner, hook, scope, within) for hook in due]
        finally:
            self._uses.remove(use)
            use.set_result(None)

    async def close(self) -> None:
        while self._uses:
            await asyncio.wait(self._uses)
        await asyncio.gather(*(each.close() for each in self.workers))
