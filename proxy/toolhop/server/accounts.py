"""A person's own accounts: the API behind the Accounts view."""

from collections.abc import Sequence

import msgspec
from aiohttp import web

from toolhop.catalog import accounts
from toolhop.catalog.accounts import Account, PersonalSource, SignInFailed
from toolhop.dialects.base import decode
from toolhop.errors import ApiError, WrongEncryptionKey
from toolhop.history.sign_in_text import WRONG_CODE
from toolhop.server.body_size import TOOL_CALL
from toolhop.server.context import Handler, RequestContext
from toolhop.server.middleware import Route
from toolhop.server.sign_in_pages import PRIVATE
from toolhop.server.tool_api.scope import toolset_of
from toolhop.sign_in_codes import normalized


class _Code(msgspec.Struct):
    code: str


async def listing(context: RequestContext) -> web.Response:
    account, found = Account.of(context.caller), []
    sources = await _usable(context)
    for source in sources if account else ():
        assert account
        state, scopes = await source.state_of(account)
        found.append({"name": source.name, "state": state, "scopes": scopes})
    problem = accounts.NOBODY if sources and not account else None
    return context.json({"accounts": found, "problem": problem})


async def new_link(context: RequestContext) -> web.Response:
    source = _named(context, await _usable(context))
    return context.json({"link": await source.links.new_link(_account(context))})


async def send_code(context: RequestContext) -> web.Response:
    source = _named(context, await _usable(context))
    sent = decode(msgspec.json.Decoder(_Code).decode, await context.body(TOOL_CALL))
    if not await source.links.redeem(_account(context), normalized(sent.code[:100])):
        raise ApiError(400, WRONG_CODE, code="wrong_code", param="code")
    return context.json({"name": source.name, "state": "connected"})


async def disconnect(context: RequestContext) -> web.Response:
    """Someone who has lost the right to a server's tools can still take their tokens back."""
    source = _named(context, context.app.catalog.personal_sources)
    return context.json({"name": source.name, "revoked": await source.sign_out(_account(context))})


async def _usable(context: RequestContext) -> list[PersonalSource]:
    """The sources of which the caller may use a tool, or in which they still have an account."""
    tools = (await toolset_of(context.app, context.caller)).tools
    names, account = {tool.source for tool in tools.values()}, Account.of(context.caller)
    return [
        source
        for source in context.app.catalog.personal_sources
        if source.name in names
        or (account and (await source.state_of(account))[0] != "not_connected")
    ]


def _named(context: RequestContext, sources: Sequence[PersonalSource]) -> PersonalSource:
    for source in sources:
        if source.name == context.http.match_info["name"]:
            return source
    message = "No server with `login: user` has this name. GET /accounts lists yours."
    raise ApiError(404, message, code="not_found")


def _account(context: RequestContext) -> Account:
    if account := Account.of(context.caller):
        return account
    raise ApiError(403, accounts.NOBODY, code="person_required")


def _as_api(handler: Handler) -> Handler:
    async def handle(context: RequestContext) -> web.StreamResponse:
        context.headers |= PRIVATE
        try:
            return await handler(context)
        except (SignInFailed, WrongEncryptionKey) as error:
            raise ApiError(503, str(error), code="sign_in_failed") from None

    return handle


ROUTES = [
    Route("GET", "/accounts", _as_api(listing)),
    Route("POST", "/accounts/{name}/link", _as_api(new_link)),
    Route("POST", "/accounts/{name}/code", _as_api(send_code)),
    Route("DELETE", "/accounts/{name}", _as_api(disconnect)),
]
