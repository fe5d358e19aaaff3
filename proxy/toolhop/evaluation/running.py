"""Asks cases through the same app that serves clients, with stand-ins for side effects."""

import asyncio
import dataclasses
import secrets
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from toolhop.api import Context, ToolResult
from toolhop.app import AppVersions
from toolhop.caller import Caller
from toolhop.catalog.call import Call, Handler, Outcome
from toolhop.catalog.helpers import HELPER_SOURCE
from toolhop.catalog.tool import Refused
from toolhop.config import Config, GroupConfig
from toolhop.dialects.chat import read_request
from toolhop.errors import ApiError, UpstreamDown
from toolhop.evaluation.cases import Case
from toolhop.evaluation.scoring import MadeCall, Result, Turn, failures, is_decided
from toolhop.events import CallFinished, Event, RoundFinished, RoundStarted, Text
from toolhop.json_data import Json
from toolhop.patterns import matches
from toolhop.spelling import did_you_mean
from toolhop.store import store_of

DEFAULT_RESULT = "Done."


class Options(msgspec.Struct, frozen=True, kw_only=True):
    model: str = ""
    fields: Json = {}
    """More fields for each request, such as `max_tokens`."""
    run: tuple[str, ...] = ()
    """Tools that really run, whatever their effects: names, source names or globs."""
    stop_early: bool = False
    """End a case whose answer is not scored as soon as its calls have passed or failed."""


class _Decided(Exception):
    pass


class Evaluator:
    """Holds an app, and the case that is being asked. It asks one case at a time."""

    _case: Case
    _turns: list[Turn]

    def __init__(self, options: Options) -> None:
        self._options = options
        self._versions = AppVersions(True, None, [self._stand_in])

    @asynccontextmanager
    async def started(self, config: Config) -> AsyncIterator["Evaluator"]:
        """Use a store of its own, so that the real audit trail and memory hold no made-up call."""
        async with AsyncExitStack() as stack:
            folder = stack.enter_context(TemporaryDirectory(prefix="toolhop-eval-"))
            if any(server.shares_login for server in config.mcp_servers.values()):
                # Not a copy of the tokens, since refreshing that could revoke the real ones.
                stack.push_async_callback((real_store := store_of(config)).close)
                self._versions.sign_ins = config, real_store
            stack.push_async_callback(self._versions.aclose)
            store = str(Path(folder) / "toolhop.db")
            # Empty groups keep no tool back, and a hook's settings can still name them.
            groups = dict.fromkeys(config.groups, GroupConfig())
            changes: Json = {"store": store, "keys": {}, "groups": groups, "oidc": None}
            await self._versions.switch(config.model_copy(update=changes))
            self.app = self._versions.current
            yield self

    async def ask(self, case: Case) -> Result:
        """An error fails the case, but one that would fail every case is raised."""
        if unknown := self._unknown_tools(case):
            return Result(case.title, [], unknown)
        self._case, self._turns = case, []
        seconds = self.app.config.limits.answer_seconds
        try:
            with suppress(_Decided):
                await self._converse(seconds)
        except TimeoutError:
            return Result(case.title, self._turns, [f"no answer within {seconds:g} seconds"])
        except ApiError as error:
            if isinstance(error, UpstreamDown) or error.status in (401, 403, 404):
                raise
            return Result(case.title, self._turns, [f"error: {error.message}"])
        return Result(case.title, self._turns, failures(case, self._turns))

    def _unknown_tools(self, case: Case) -> list[str]:
        known = self.app.catalog.tools
        return [
            f'there is no tool "{call.tool}". {did_you_mean(call.tool, known)}'.strip()
            for call in case.calls or ()
            if call.tool not in known and not call.tool.startswith(f"{HELPER_SOURCE}_")
        ]

    async def _converse(self, seconds: float) -> None:
        case, options = self._case, self._options
        caller = Caller(credential=secrets.token_hex(8))  # No case remembers another's results.
        messages = [{"role": "system", "content": case.system}] if case.system else []
        for text in case.ask:
            messages.append({"role": "user", "content": text})
            body = {**options.fields, "model": options.model, "messages": messages, "stream": True}
            self._turns.append(turn := Turn(ask=text))
            self._began = time.perf_counter()
            try:
                async with asyncio.timeout(seconds):
                    request = read_request(msgspec.json.encode(body))
                    await self.app.engine.answer(request, caller, self._note)
            finally:
                turn.seconds = time.perf_counter() - self._began
            messages.append({"role": "assistant", "content": turn.answer})

    async def _note(self, events: list[Event]) -> None:
        turn = self._turns[-1]
        for event in events:
            match event:
                case Text(text):
                    if not turn.answer:
                        turn.first_word_seconds = time.perf_counter() - self._began
                    turn.answer += text
                case RoundFinished(reply):
                    turn.rounds.append(reply.usage)
                case CallFinished(call, "invalid" | "refused", result):
                    made = MadeCall(tool=call.name, arguments=call.arguments, valid=False)
                    made.result, made.indirect = result.text, call.source == HELPER_SOURCE
                    turn.calls.append(made)
                case RoundStarted() if self._options.stop_early:
                    if is_decided(self._case, self._turns):
                        raise _Decided

    async def _stand_in(self, call: Call, proceed: Handler) -> Outcome:
        """The middleware that notes each valid call, and replaces its tool if that must not run."""
        result = self._result_for(call)
        indirect = call.parent is not None or call.source == HELPER_SOURCE
        made = MadeCall(tool=call.name, arguments=call.arguments, indirect=indirect)
        made.ran = result is None
        # Noted before it runs: the calls of a round overlap, and one may outlast its case.
        calls = self._turns[-1].calls
        calls.append(made)
        if result is not None:

            async def invoke(_: object, __: Context) -> ToolResult:
                return ToolResult(result)

            call.tool = dataclasses.replace(call.tool, invoke=invoke, cache_seconds=0)
        # The user says yes. A call from another tool is never put to them, and stays refused.
        call.confirmed = call.parent is None
        try:
            outcome = await proceed(call)
        except Refused:
            calls.remove(made)  # `_note` records it from its event.
            raise
        if outcome.status in ("invalid", "refused"):
            calls.remove(made)
        made.result = outcome.result.text
        return outcome

    def _result_for(self, call: Call) -> str | None:
        """Return what stands in for the tool's result, or None if the tool is to run."""
        if matches(self._options.run, *call.tool.names):
            return None
        listed = [c for c in self._case.calls or () if c.tool == call.name]
        fitting = [c for c in listed if c.accepts(call.arguments)] or listed
        # Equal entries give their results in order, as for a status that changes.
        earlier = [c for turn in self._turns for c in turn.calls if c.valid and c.tool == call.name]
        used = sum(fitting[0].accepts(c.arguments) for c in earlier) if fitting else 0
        result = fitting[min(used, len(fitting) - 1)].result if fitting else None
        return DEFAULT_RESULT if result is None and call.tool.has_effect else result
