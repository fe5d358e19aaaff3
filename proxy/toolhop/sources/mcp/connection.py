"""One session with an MCP server, from its handshake to its end.

After a call is cancelled or gets no result, the server is pinged, and new calls wait for its reply.
Many servers handle one request at a time, so a late reply counts as a hang only once every call
that was sent has had its full time limit.
"""

import asyncio
import logging
import shlex
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from contextvars import Context
from dataclasses import dataclass, field

import anyio
from mcp import Client, MCPError, types
from mcp.client.oauth import AuthorizationRequiredError, OAuthError, UserAuth
from mcp.types.version import MODERN_PROTOCOL_VERSIONS

from toolhop.api import ToolError
from toolhop.catalog.tool import NotStarted, OutcomeUnknown
from toolhop.config import McpServerConfig
from toolhop.json_data import Json
from toolhop.sources.mcp import http, protocol
from toolhop.sources.mcp.handshake import connect
from toolhop.sources.mcp.oversized import TOO_LARGE
from toolhop.sources.mcp.protocol import CLOSED, describe
from toolhop.sources.mcp.stdio import ServerProcess
from toolhop.telemetry.logs import log
from toolhop.telemetry.masking import mask

STDIO_START_SECONDS = 120  # `npx` and `uvx` may have to download the server first.
REMOTE_START_SECONDS = 20
PING_SECONDS = 2
POLL_SECONDS = 0.05
RELIST_SECONDS = 60
RELIST_PAUSE_SECONDS = 0.25
ABORT_SECONDS = 1
MAX_TIMEOUTS = 3
MAX_REASON_CHARACTERS = 500

# The SDK's log lines quote URLs and raw messages, which can hold secrets.
logging.getLogger("mcp.client").setLevel(logging.CRITICAL)


class NotRun(Exception):
    """The call did not reach a live session, so it is safe to send it on a new one."""


@dataclass(frozen=True, slots=True)
class Server:
    """What the connections to one configured server have in common."""

    name: str
    config: McpServerConfig
    call_seconds: float
    on_tools_listed: Callable[[list[Json], str], None]
    """Takes the tools and the server's instructions."""
    auth: UserAuth | None = None
    """The sign-in whose tokens are sent."""
    connections: set["Connection"] = field(default_factory=set)

    @property
    def login_advice(self) -> str:
        command = f"Run `toolhop login {shlex.quote(self.name)}`"
        if self.config.login:
            return f"{command}."
        return (
            f"{command} to sign in once for all, or add `login: user` for each person to sign in. "
            'For a token, add headers: {Authorization: "Bearer ${NAME}"}.'
        )

    @property
    def advice(self) -> str:
        """Which settings to look at when no session can be opened."""
        if self.config.command:
            return "Check its `command`, `args` and `env`."
        if not self.config.type:
            return "Check its `url` and credentials."
        return (
            "Check its `type`, `url` and credentials. "
            f"Without `type: {self.config.type}`, both transports are tried."
        )


class Connection:
    """Holds the SDK's client and tracks the server's health. Once it has failed, it is replaced.

    The SDK's contexts must be exited by the task that entered them, so `task` holds them open.
    """

    def __init__(self, server: Server, previous: "Connection | None") -> None:
        self._server = server
        self._process = ServerProcess(server.name, server.config)
        self._loop = asyncio.get_running_loop()
        self._scope = anyio.CancelScope()
        self._client: Client | None = None
        self._end_reason: str | None = None
        self._running_calls = 0
        self._timeouts_in_a_row = 0
        self._ping_deadline = 0.0
        self._health_known = asyncio.Event()
        self._needs_ping = asyncio.Event()
        self._needs_listing = asyncio.Event()
        self.opened = False
        self.refusal: AuthorizationRequiredError | None = None
        """Set if it could not be opened because someone has to sign in."""
        # An empty context keeps the id of the request that caused this out of the session's logs.
        self.task = asyncio.create_task(self._run(previous), context=Context())
        server.connections.add(self)
        self.task.add_done_callback(lambda _: server.connections.discard(self))

    @property
    def problem(self) -> str | None:
        """Why the connection ended, if it has."""
        if self._end_reason and self._process.last_output:
            return f"{self._end_reason}. Its last output: {self._process.last_output}"
        return self._end_reason

    @property
    def advice(self) -> str:
        return self._server.login_advice if self.refusal else self._server.advice

    async def usable(self) -> bool:
        """Wait for the handshake or a pending ping, and return whether calls can be sent."""
        await self._health_known.wait()
        return self._end_reason is None

    async def call(
        self, params: types.CallToolRequestParams, seconds: float
    ) -> types.CallToolResult:
        """The caller enforces `seconds`. Here it tells a timeout from a client hanging up."""
        if not await self.usable() or self._client is None:
            raise NotRun
        started, abort = self._loop.time(), self._loop.create_future()
        token = http.abort_signal.set(abort)
        self._running_calls += 1
        try:
            result = await protocol.call_tool(self._client, params)
        except asyncio.CancelledError:
            # The delay lets the SDK send `notifications/cancelled` first.
            self._loop.call_later(ABORT_SECONDS, abort.set_result, None)
            self._after_cancelled_call(started, seconds)
            raise
        except Exception as error:
            raise self._after_failed_call(error) from None
        finally:
            http.abort_signal.reset(token)
            self._running_calls -= 1
            if self._end_reason:
                self._end(self._end_reason)
        self._timeouts_in_a_row = 0
        return result

    def close(self) -> None:
        self._end("it is no longer in use")
        self._scope.cancel()

    def _end(self, reason: str, hung: bool = False) -> None:
        """Take no more calls, and close once the running ones have finished."""
        self._end_reason = self._end_reason or mask(reason)[:MAX_REASON_CHARACTERS]
        self._health_known.set()
        if hung:
            self._process.terminate()
        if not self._running_calls:
            self._scope.cancel()

    def _after_failed_call(self, error: Exception) -> Exception:
        """Return the error to raise, which tells whether the call can have run."""
        reason = describe(error)
        match error:
            case http.Unreachable() | http.StatusError(session_lost=True):
                self._end(reason)
                return NotRun()
            case http.StatusError(status=status) if status < 500:
                return ToolError(f"The server refused the call: {reason}.")
            case AuthorizationRequiredError():
                return error
            case OAuthError() if not isinstance(error, http.RequestFailed):
                return NotStarted(f"toolhop has no token for the server. {reason}.")
            case protocol.InputNeeded():
                return ToolError(
                    "The tool asks the user for input, which cannot be passed on here."
                )
            case MCPError() if reason == TOO_LARGE:
                return OutcomeUnknown(f"No result came from the server: {reason}.")
            # The SDK raises a subclass when no reply came, and a parse error for an unreadable one.
            case MCPError(code=code) if type(error) is MCPError and code != types.PARSE_ERROR:
                self._needs_listing.set()  # The tool may have changed without notice.
                return ToolError(reason)
        self._request_ping()
        return OutcomeUnknown(f"No result came from the server: {reason}.")

    def _after_cancelled_call(self, started: float, limit: float) -> None:
        # A timeout also arrives as a cancellation, from a timer that began just before `started`.
        self._timeouts_in_a_row += self._loop.time() - started > limit * 0.9
        if self._timeouts_in_a_row >= MAX_TIMEOUTS and self._running_calls == 1:
            self._end(f"it left {MAX_TIMEOUTS} calls in a row unanswered", hung=True)
        else:
            self._request_ping(busy_until=started + limit)

    def _request_ping(self, busy_until: float = 0) -> None:
        if self._end_reason:
            return
        wait = min(PING_SECONDS, self._server.call_seconds / 4)
        self._ping_deadline = max(self._ping_deadline, max(busy_until, self._loop.time()) + wait)
        self._health_known.clear()
        self._needs_ping.set()

    async def _run(self, previous: "Connection | None") -> None:
        config = self._server.config
        if previous and config.command:  # The old process may hold a lock or a port.
            await asyncio.wait([previous.task])
        del previous  # Or each connection would keep all earlier ones in memory.
        seconds = STDIO_START_SECONDS if config.command else REMOTE_START_SECONDS
        timer = self._loop.call_later(seconds, self._end, f"it did not answer in {seconds} s", True)
        try:
            with self._scope:
                async with AsyncExitStack() as stack:
                    self._client = client = await connect(
                        stack,
                        config,
                        self._process,
                        self._server.auth,
                        self._on_message,
                        self._on_close,
                    )
                    try:
                        await self._list_tools(client)
                    except Exception as error:  # Outside the stack, the reason would be `CLOSED`.
                        self._note_refusal(error)
                        return self._end(f"its tools cannot be listed: {describe(error)}")
                    timer.cancel()
                    await self._serve(client)
        except Exception as error:
            self._note_refusal(error)
            self._end(describe(error))
        finally:
            timer.cancel()
            self._end(CLOSED)

    def _note_refusal(self, error: Exception) -> None:
        match protocol.first_cause(error):
            case AuthorizationRequiredError() as refusal:
                self.refusal = refusal
            case http.StatusError(status=401) if self._server.config.login:  # It sent no token.
                self.refusal = AuthorizationRequiredError()

    async def _list_tools(self, client: Client) -> None:
        self._server.on_tools_listed(await protocol.list_tools(client), client.instructions or "")

    def _on_close(self) -> None:
        if self._client:  # During the handshake, another transport may still be tried.
            self._end(CLOSED)

    async def _on_message(self, message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            self._needs_listing.set()
        elif isinstance(message, Exception):
            log.debug("mcp_unreadable_message", source=self._server.name)

    async def _serve(self, client: Client) -> None:
        self.opened = True
        self._health_known.set()
        log.info("mcp_connected", source=self._server.name, protocol=client.protocol_version)
        tools = client.server_capabilities.tools
        async with anyio.create_task_group() as group:
            group.start_soon(self._ping_on_request, client)
            group.start_soon(self._refresh_tools, client)
            if client.protocol_version in MODERN_PROTOCOL_VERSIONS and tools and tools.list_changed:
                group.start_soon(self._subscribe_to_changes, client)

    async def _ping_on_request(self, client: Client) -> None:
        while await self._needs_ping.wait():
            ping = asyncio.create_task(protocol.ping(client))
            try:
                while not ping.done():
                    left = self._ping_deadline - self._loop.time()
                    if left <= 0 and not self._running_calls:
                        return self._end("it stopped answering", hung=True)
                    await asyncio.wait([ping], timeout=max(left, POLL_SECONDS))
            finally:
                ping.cancel()
            if error := ping.result():
                return self._end(describe(error))
            self._needs_ping.clear()
            self._health_known.set()
        return None

    async def _refresh_tools(self, client: Client) -> None:
        """List the tools when they change, and on a timer, as some servers report no changes."""
        while True:
            with anyio.move_on_after(RELIST_SECONDS):
                await self._needs_listing.wait()
            self._needs_listing.clear()
            try:
                with anyio.fail_after(REMOTE_START_SECONDS):
                    await self._list_tools(client)
            except Exception as error:
                log.warning("mcp_list_failed", source=self._server.name, problem=describe(error))
                self._request_ping()
            await asyncio.sleep(RELIST_PAUSE_SECONDS)

    async def _subscribe_to_changes(self, client: Client) -> None:
        """Since protocol 2026, a server reports changed tools only to clients that subscribe."""
        pause = RELIST_PAUSE_SECONDS
        while True:
            with suppress(Exception):  # The listing that follows reports what is wrong.
                async with client.listen(tools_list_changed=True) as changes:
                    self._needs_listing.set()
                    async for _ in changes:
                        self._needs_listing.set()
                        pause = RELIST_PAUSE_SECONDS
            self._needs_listing.set()
            await asyncio.sleep(pause := min(2 * pause, RELIST_SECONDS))
