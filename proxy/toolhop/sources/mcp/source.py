"""The tools of one MCP server."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import cast

from mcp import types
from mcp.client.oauth import AuthorizationRequiredError, OAuthError

from toolhop.api import Context, ToolResult
from toolhop.catalog.context import CallContext
from toolhop.catalog.names import tool_names
from toolhop.catalog.progress import steps_to
from toolhop.catalog.schemas import UnusableSchema, soften
from toolhop.catalog.tool import NotStarted, Tool
from toolhop.catalog.validation import validator
from toolhop.config import McpServerConfig
from toolhop.config.placeholders import fields_in, for_nobody
from toolhop.json_data import Json
from toolhop.sources.mcp.accounts.login import Login
from toolhop.sources.mcp.clients import PersonalClients, ReconnectingClient
from toolhop.sources.mcp.connection import Server
from toolhop.sources.mcp.listing import Entry, read_listing
from toolhop.sources.mcp.protocol import describe, on_progress
from toolhop.sources.mcp.results import read_result
from toolhop.telemetry.logs import log
from toolhop.telemetry.masking import mask

START_SECONDS = 10
FIRST_RETRY_SECONDS = 0.25
MAX_RETRY_SECONDS = 15
REFUSED_RETRY_SECONDS = 60
LOGIN_POLL_SECONDS = 0.5
MAX_INSTRUCTION_CHARACTERS = 2000


class McpSource:
    """Holds a server's latest tools, and the clients through which they are called."""

    kind = "mcp"

    def __init__(
        self, name: str, config: McpServerConfig, call_seconds: float, login: Login | None = None
    ) -> None:
        """`call_seconds` is the usual time limit of a call, which bounds the wait for a ping."""
        self.name = name
        self.tools: Sequence[Tool] = ()
        self.notes: Sequence[str] = ()
        self._naming_caller = {setting: value for setting, value in config if fields_in(value)}
        config = config.model_copy(update=for_nobody(self._naming_caller))
        self._server = Server(
            name, config, call_seconds, self._update_tools, login.auth() if login else None
        )
        self._login = login
        self._was_refused = False
        self._tried_tokens = 0.0
        self._shared = ReconnectingClient(self._server)
        self._personal = PersonalClients(self._server)
        self._known: dict[str, tuple[Entry, Tool]] = {}
        self._last_problem = "it has not answered yet"
        self._changed: Callable[[], None] = lambda: None
        self._reconnect_task: asyncio.Task[None] | None = None

    @property
    def problem(self) -> str | None:
        current = self._shared.current
        if current and current.opened and not current.problem:
            return None
        reason = (current and current.problem) or self._last_problem
        advice = self._server.login_advice if self._is_refused else self._server.advice
        return f"{reason[0].upper()}{reason[1:].rstrip('.')}. {advice}"

    @property
    def _is_refused(self) -> bool:
        """Whether the latest attempt to connect that has ended was asked for a sign-in."""
        current = self._shared.current
        return bool(current.refusal) if current and current.problem else self._was_refused

    async def start(self, changed: Callable[[], None]) -> None:
        self._changed = changed
        first = self._shared.connection()
        self._reconnect_task = asyncio.create_task(self._keep_connected())
        with suppress(TimeoutError):
            async with asyncio.timeout(START_SECONDS):
                if not await first.usable():
                    await asyncio.wait([first.task])  # Its last output goes into `problem`.

    async def close(self) -> None:
        if self._reconnect_task:
            self._reconnect_task.cancel()
            await asyncio.wait([self._reconnect_task])
        self._shared.close()
        self._personal.close()
        for connection in self._server.connections:  # Replaced ones may still be running calls.
            connection.close()
        if self._server.connections:
            await asyncio.wait([connection.task for connection in self._server.connections])

    async def _keep_connected(self) -> None:
        pause = FIRST_RETRY_SECONDS
        while True:
            connection, began = self._shared.connection(), time.monotonic()
            await asyncio.wait([connection.task])
            self._last_problem = connection.problem or self._last_problem
            self._was_refused = bool(connection.refusal)
            if connection.refusal:
                await self._wait_for_login()
            if connection.opened and time.monotonic() - began > MAX_RETRY_SECONDS:
                pause = FIRST_RETRY_SECONDS
            await asyncio.sleep(pause)
            pause = FIRST_RETRY_SECONDS if connection.refusal else min(2 * pause, MAX_RETRY_SECONDS)

    async def _wait_for_login(self) -> None:
        """Watch the store for `toolhop login`, and leave the server alone meanwhile."""
        auth = self._server.auth
        with suppress(TimeoutError):
            async with asyncio.timeout(REFUSED_RETRY_SECONDS):
                while True:
                    await asyncio.sleep(LOGIN_POLL_SECONDS if auth else REFUSED_RETRY_SECONDS)
                    with suppress(OAuthError):
                        tokens = auth and await auth.get_tokens()
                        if tokens and tokens.issued_at != self._tried_tokens:
                            self._tried_tokens = tokens.issued_at
                            return

    def _update_tools(self, listed: list[Json], instructions: str) -> None:
        entries, notes = read_listing(listed, for_prompt(instructions))
        known: dict[str, tuple[Entry, Tool]] = {}
        for original, name in tool_names(self.name, entries).items():
            try:
                known[name] = entries[original], self._updated_tool(name, entries[original])
            except UnusableSchema as error:
                notes.append(f'The tool "{original}" was skipped: {error}.')
        tools = tuple(known[name][1] for name in sorted(known))
        for note in sorted(set(notes).difference(self.notes)):
            log.warning("mcp_tool_skipped", source=self.name, note=note)
        self._known, self.notes = known, sorted(notes)
        self._offer(tools)

    def _offer(self, tools: tuple[Tool, ...]) -> None:
        if tools != self.tools:
            self.tools = tools
            self._changed()

    def _updated_tool(self, name: str, entry: Entry) -> Tool:
        """Keep the old parameters if only their order changed, so that the prompt does not."""
        if name not in self._known:
            return self._new_tool(name, entry)
        old_entry, old = self._known[name]
        if entry == old_entry:
            return old
        new = self._new_tool(name, entry)
        same = _unordered(new.parameters) == _unordered(old.parameters)
        return replace(new, parameters=old.parameters) if same else new

    def _new_tool(self, name: str, entry: Entry) -> Tool:
        return make_tool(name, self.name, entry, partial(self._invoke, entry))

    async def _invoke(self, entry: Entry, arguments: Json, context: Context) -> ToolResult:
        on_progress.set(steps_to(context.progress))  # Each call runs in a task of its own.
        task = types.TaskMetadata() if entry.needs_task else None
        params = types.CallToolRequestParams(name=entry.name, arguments=arguments, task=task)
        return read_result(await self._send(params, cast(CallContext, context)))

    async def _send(
        self, params: types.CallToolRequestParams, context: CallContext
    ) -> types.CallToolResult:
        settings, filled = context.settings, context.filled(self._naming_caller)
        personal = filled or settings.get("headers") or settings.get("env")
        client = self._personal.get(settings, filled) if personal else self._shared
        try:
            return await client.call(params, context.seconds)
        except AuthorizationRequiredError as error:
            if self._login and error.challenge:
                await self._login.save_challenge(error.challenge)
            why = f'the server "{self.name}" refused it: {describe(error)}.'
            log.warning("mcp_login_needed", source=self.name, remedy=self._server.login_advice)
            command = f"toolhop login {self.name}"
            raise NotStarted(f"{why} toolhop's owner has to run `{command}`.") from None


def make_tool(
    name: str,
    source: str,
    entry: Entry,
    invoke: Callable[[Json, Context], Awaitable[ToolResult]],
    *,
    enforces_timeout: bool = False,
) -> Tool:
    schema = entry.schema
    if not isinstance(schema, dict):
        raise UnusableSchema("its schema is not an object")
    return Tool(
        name=name,
        source=source,
        description=entry.description,
        parameters=soften(schema),
        schema=schema | {"type": "object"},
        validate=validator(schema),
        invoke=invoke,
        enforces_timeout=enforces_timeout,
        own_name=entry.name,
        instructions=entry.instructions,
        read_only=entry.read_only,
        confirm=entry.destructive,
    )


def for_prompt(instructions: str) -> str:
    text = mask(instructions).strip()  # Before the cut, which could leave half of a secret.
    if len(text) <= MAX_INSTRUCTION_CHARACTERS:
        return text
    return f"{text[:MAX_INSTRUCTION_CHARACTERS].rsplit(maxsplit=1)[0]} …"


def _unordered(schema: object) -> object:
    """A form in which schemas are equal however their keys, choices and names are shuffled."""
    if isinstance(schema, dict):
        return frozenset((key, _unordered(value)) for key, value in schema.items())
    return frozenset(map(_unordered, schema)) if isinstance(schema, list) else schema
