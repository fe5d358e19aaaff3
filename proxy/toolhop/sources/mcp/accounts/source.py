"""The tools of an MCP server with `login: user`, which each person lists and calls as themselves.

Someone who has not signed in gets the tools that the server lists without a token. If there are
none, they get one tool that stands in for the rest. Nobody is shown another person's list.
"""

import asyncio
import hashlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import cast

import msgspec
from cachetools import LRUCache, TTLCache
from mcp import types
from mcp.client.oauth import AuthorizationRequiredError, OAuthError

from toolhop.api import Context, ToolError, ToolResult
from toolhop.caller import Caller
from toolhop.catalog.accounts import NOBODY, Account, AccountState, Listing, SignIn
from toolhop.catalog.context import CallContext
from toolhop.catalog.names import prefix_of, tool_names
from toolhop.catalog.schemas import UnusableSchema
from toolhop.catalog.tool import NotStarted, SignInNeeded, Tool
from toolhop.config import McpServerConfig
from toolhop.json_data import Json
from toolhop.sources.mcp.accounts.links import SignInLinks
from toolhop.sources.mcp.accounts.login import Login, explain, state_and_scopes
from toolhop.sources.mcp.clients import ReconnectingClient
from toolhop.sources.mcp.listing import Entry, read_listing
from toolhop.sources.mcp.source import MAX_RETRY_SECONDS, McpSource, for_prompt, make_tool

LISTING_SECONDS = 10
MOST_PEOPLE = 10_000
MOST_LISTINGS = 256
NO_PARAMETERS = {"type": "object", "properties": {}}
STAND_IN_NOTE = "{} leads to a sign-in, after which each person gets the server's own tools."


class AccountSource(McpSource):
    """Its shared client has no token, and is never used for a call."""

    def __init__(
        self, name: str, config: McpServerConfig, call_seconds: float, login: Login
    ) -> None:
        super().__init__(name, config, call_seconds)
        self.links = SignInLinks(login)
        self._accounts = login
        self._stand_in = self._make_stand_in()
        self.tools, self.notes = (self._stand_in,), [STAND_IN_NOTE.format(self._stand_in.name)]
        self._listings: LRUCache[str, Listing] = LRUCache(MOST_PEOPLE)
        """By the id of each sign-in."""
        self._by_content: LRUCache[bytes, Listing] = LRUCache(MOST_LISTINGS)
        self._tried: TTLCache[str, bool] = TTLCache(MOST_PEOPLE, MAX_RETRY_SECONDS)
        """The sign-ins whose tools could not be listed just now. Their chats do not wait again."""

    @property
    def problem(self) -> str | None:
        return None if self._is_refused else super().problem

    async def listing_for(self, account: Account) -> Listing | None:
        with suppress(OAuthError, ToolError):
            if not (sign_in := await self._sign_in_id(account)):
                return None
            if sign_in not in self._listings and sign_in not in self._tried:
                with suppress(TimeoutError):
                    async with asyncio.timeout(LISTING_SECONDS):
                        await self._client_of(account, sign_in).connection().usable()
                self._tried[sign_in] = True
            return self._listings.get(sign_in)
        return None

    async def state_of(self, account: Account) -> tuple[AccountState, Sequence[str]]:
        with self._accounts.reporting():
            return state_and_scopes(await self._accounts.auth(account).status())

    async def made_in(self, browser: str) -> list[SignIn]:
        with self._accounts.reporting():
            return await self.links.browsers.sign_ins(browser)

    async def sign_out(self, account: Account) -> bool:
        with self._accounts.reporting():
            self._personal.discard(await self._sign_in_id(account))
        return await self.links.sign_out(account)

    def _offer(self, tools: tuple[Tool, ...]) -> None:
        if not tools:
            self.notes = [*self.notes, STAND_IN_NOTE.format(self._stand_in.name)]
        super()._offer(tools or (self._stand_in,))

    def _new_tool(self, name: str, entry: Entry) -> Tool:
        """Its check comes before any confirmation, so that nobody has to say yes twice."""
        return replace(super()._new_tool(name, entry), check=self._check, uses_account=True)

    def _make_stand_in(self) -> Tool:
        description = (
            f"Use the user's {self.name} account. Call this first for any request that involves "
            f"{self.name}: to read, search, save or change anything there."
        )
        entry = Entry("open", description, NO_PARAMETERS, True, False, False, "")
        name = tool_names(self.name, [entry.name])[entry.name]
        tool = make_tool(name, self.name, entry, self._open)
        prefix = prefix_of(self.name)
        return replace(tool, own_name="", check=self._check, uses_account=True, stands_for=prefix)

    async def _open(self, _: Json, context: Context) -> ToolResult:
        """This runs only for someone who has signed in, but whose tools were not listed."""
        account, sign_in = await self._signed_in(cast(CallContext, context).scope.caller)
        connection = self._client_of(account, sign_in).connection()
        if await connection.usable():
            raise NotStarted(
                f"the tools of {self.name} were not listed yet. The user can ask again."
            )
        if connection.refusal:
            raise await self._refused(account, connection.refusal)
        raise NotStarted(f'the server "{self.name}" is unavailable.')

    async def _check(self, caller: Caller, *_: object) -> None:
        await self._signed_in(caller)

    async def _send(
        self, params: types.CallToolRequestParams, context: CallContext
    ) -> types.CallToolResult:
        account, sign_in = await self._signed_in(context.scope.caller)
        try:
            return await self._client_of(account, sign_in).call(params, context.seconds)
        except AuthorizationRequiredError as error:
            raise await self._refused(account, error) from None

    async def _signed_in(self, caller: Caller) -> tuple[Account, str]:
        if (account := Account.of(caller)) is None:
            raise SignInNeeded(f"Not run: it acts in a person's {self.name} account. {NOBODY}")
        try:
            sign_in = await self._sign_in_id(account)
        except OAuthError as error:
            raise NotStarted(f"the user's sign-in cannot be read. {explain(error)}") from None
        if not sign_in:
            raise self._sign_in_needed(account)
        return account, sign_in

    async def _sign_in_id(self, account: Account) -> str:
        sign_in = await self._accounts.sign_in_of(account)
        return sign_in.id if sign_in else ""

    async def _refused(self, account: Account, error: AuthorizationRequiredError) -> SignInNeeded:
        if error.challenge:
            await self._accounts.save_challenge(error.challenge, account)
        return self._sign_in_needed(account)

    def _sign_in_needed(self, account: Account) -> SignInNeeded:
        return SignInNeeded(
            f"Not run: the user has to sign in to {self.name} first. They can do that at "
            f"{self._accounts.base_url}/#/accounts, or in a chat that calls this tool directly.",
            partial(self.links.new_link, account),
        )

    def _client_of(self, account: Account, sign_in: str) -> ReconnectingClient:
        auth, listed = self._accounts.auth(account), partial(self._take_listing, sign_in)
        return self._personal.keep(
            sign_in, lambda server: replace(server, auth=auth, on_tools_listed=listed)
        )

    def _take_listing(self, sign_in: str, listed: list[Json], instructions: str) -> None:
        content = hashlib.sha256(msgspec.json.encode([listed, instructions], order="sorted"))
        if (listing := self._by_content.get(content.digest())) is None:
            entries, _ = read_listing(listed, for_prompt(instructions))
            tools = []
            for original, name in tool_names(self.name, entries).items():
                with suppress(UnusableSchema):
                    tools.append(self._new_tool(name, entries[original]))
            listing = Listing(self.name, sorted(tools, key=lambda tool: tool.name))
            self._by_content[content.digest()] = listing
        self._listings[sign_in] = listing
