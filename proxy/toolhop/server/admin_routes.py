"""Metrics, activity, usage and the audit trail over HTTP. Admins see all, and others their own."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar, cast, get_args

from aiohttp import web

from toolhop.auth import owner
from toolhop.errors import ApiError, BadRequest
from toolhop.evaluation.from_trace import NoCase, NoQuestion, case_from
from toolhop.events import Status
from toolhop.server.context import Handler, RequestContext
from toolhop.server.middleware import Route
from toolhop.server.tool_api.scope import toolset_of
from toolhop.spelling import did_you_mean
from toolhop.surrogates import repair_text
from toolhop.telemetry import audit
from toolhop.telemetry.journal import WholeKey
from toolhop.telemetry.traces.access import Reader
from toolhop.telemetry.traces.activity import DAYS, OUTCOMES, TraceFilter
from toolhop.telemetry.traces.trace import Trace
from toolhop.telemetry.usage import reports

T = TypeVar("T")

MAX_LIMIT = 1000


async def me(context: RequestContext) -> web.Response:
    caller, person = context.caller, context.caller.verified
    fields = "id", "vouched_by", "name", "email"
    return context.json(
        {
            "key": caller.key,
            "admin": caller.rights.admin,
            "keys_required": bool(caller.key),
            "person": person and {name: getattr(person, name) for name in fields},
            "groups": caller.groups,
            "has_accounts": bool(context.app.catalog.personal_sources),
        }
    )


async def metrics(context: RequestContext) -> web.Response:
    if not context.caller.rights.admin:
        raise ApiError(403, "The metrics need a key with `admin`.", code="admin_required")
    body = context.app.metrics.exposition(store_up=not context.app.keyring.failing)
    kind = {"Content-Type": "text/plain; version=0.0.4; charset=utf-8"}
    return web.Response(body=body, headers=context.headers | kind)


async def activity(context: RequestContext) -> web.Response:
    key, held_since = _view(context)
    wanted = TraceFilter(
        key=key,
        user=_parameter(context, "user", str),
        tool=_parameter(context, "tool", str),
        outcome=_parameter(context, "outcome", _one_of(*OUTCOMES)),
        search=_parameter(context, "search", str.strip),
        since=max(_parameter(context, "since", audit.read_time) or 0, held_since),
        before=_parameter(context, "before", audit.read_time),
    )
    limit = _parameter(context, "limit", _count(MAX_LIMIT)) or 50
    requests = await context.app.activity.recent(wanted, limit, await _reader(context))
    return context.json({"requests": requests})


async def trace(context: RequestContext) -> web.Response:
    return context.json(await _trace(context))


async def case(context: RequestContext) -> web.Response:
    ask = repair_text(context.http.query.get("ask", "")).strip()
    try:
        text = case_from(await _trace(context), [ask] if ask else [])
    except NoCase as error:
        raise BadRequest(str(error), "ask" if isinstance(error, NoQuestion) else None) from None
    return web.Response(text=text, content_type="application/yaml", headers=context.headers)


async def owner_session(context: RequestContext) -> web.Response:
    """Trade the token in the owner's link for a lasting secret."""
    secret = await owner.redeem(context.app.store, context.http.headers.get(owner.HEADER, ""))
    if secret is None:
        message = "This link has been used or has expired. Restart `toolhop serve` for a new one."
        raise ApiError(403, message, code="link_used")
    return context.json({"secret": secret})


async def _trace(context: RequestContext) -> Trace:
    asked, reader = context.http.match_info["id"], await _reader(context)
    if found := await context.app.activity.get(asked, reader, *_view(context)):
        return found
    raise ApiError(404, f"No request of the last {DAYS} days has this id.", code="not_found")


async def _reader(context: RequestContext) -> Reader | None:
    """Return None for the owner, who has opened the link that `toolhop serve` printed."""
    app, secret = context.app, context.http.headers.get(owner.HEADER, "")
    if not app.access.keys_required and await owner.is_owner(app.store, secret):
        return None
    toolset = await toolset_of(app, context.caller)
    return Reader(context.caller, toolset.permits, app.access.keys_required)


async def summary(context: RequestContext) -> web.Response:
    seconds = _parameter(context, "seconds", _count(DAYS * 86400)) or 3600
    return context.json(await context.app.activity.summary(*_view(context), seconds))


async def calls(context: RequestContext) -> web.Response:
    key, held_since = _view(context)
    wanted = audit.AuditFilter(
        key,
        context.http.query.get("user"),
        _parameter(context, "tool", str),
        cast(Status | None, _parameter(context, "outcome", _one_of(*get_args(Status)))),
        max(_parameter(context, "since", audit.read_time) or 0, held_since),
        _parameter(context, "before", audit.read_time),
        _parameter(context, "limit", _count(MAX_LIMIT)) or 100,
        _parameter(context, "person", str),
        context.http.query.get("request_id"),
    )
    form = _parameter(context, "format", _one_of("json", *audit.EXPORTS))
    entries = [entry async for entry in context.app.audit.find(wanted, context.caller)]
    if form not in audit.EXPORTS:
        return context.json({"calls": entries})
    kind, header, row = audit.EXPORTS[form]
    text = "".join([header, *map(row, entries)])
    return web.Response(text=text, content_type=kind, headers=context.headers)


async def usage(context: RequestContext) -> web.Response:
    (_, held_since), caller = _view(context), context.caller
    own = held_since, caller.forwarded.store_key if caller.forwarded else ""
    wanted = reports.UsageFilter(
        _parameter(context, "key", str) if caller.rights.admin else caller.key,
        _parameter(context, "person", str),
        _parameter(context, "tool", str),
        _parameter(context, "since", audit.read_time) or 0,
        _parameter(context, "before", audit.read_time),
        None if caller.rights.admin else own,
    )
    by = _parameter(context, "by", reports.read_grouping) or reports.DEFAULT_GROUPING
    form = _parameter(context, "format", _one_of("json", *audit.EXPORTS))
    await asyncio.shield(context.app.usage.flush())
    report = await reports.report(context.app.usage.history, wanted, by)
    if form not in audit.EXPORTS:
        return context.json(report)
    text, kind = "".join(report.export(form)), audit.EXPORTS[form][0]
    return web.Response(text=text, content_type=kind, headers=context.headers)


def _view(context: RequestContext) -> tuple[str | None, float]:
    """Whose lines to show, and from when: a name's earlier holder is someone else."""
    own, asked = context.caller.key, _parameter(context, "key", str)
    if context.caller.rights.admin:
        return asked and WholeKey(asked), 0
    if asked not in (None, own):
        raise ApiError(403, "Only a key with `admin` may see others.", code="admin_required")
    return context.caller.share, context.app.keyring.held_since(own)


def _parameter(context: RequestContext, name: str, read: Callable[[str], T]) -> T | None:
    if not (text := context.http.query.get(name)):
        return None
    try:
        # Bytes that were not UTF-8 arrive as surrogates, which no store takes.
        return read(repair_text(text[:500]))
    except ValueError as error:
        raise BadRequest(f"Invalid {name}: {error}.", name) from None


def _count(most: int) -> Callable[[str], int]:
    def read(text: str) -> int:
        if text.isdecimal() and 1 <= int(text) <= most:
            return int(text)
        raise ValueError(f"expected a whole number from 1 to {most}")

    return read


def _one_of(*choices: str) -> Callable[[str], str]:
    def read(text: str) -> str:
        if text in choices:
            return text
        raise ValueError(f"expected one of {', '.join(choices)}")

    return read


def _taking(handler: Handler, *known: str) -> Handler:
    """Refuse any other parameter, or a repeated one: if ignored, it would seem to have filtered."""

    def handle(context: RequestContext) -> Awaitable[web.StreamResponse]:
        query = context.http.query
        for name in query:
            if name not in known:
                shown = repair_text(name[:80])
                hint = did_you_mean(shown, known) or f"Known: {', '.join(known) or 'none'}."
                raise BadRequest(f'Unknown parameter "{shown}". {hint}', shown)
            if len(query.getall(name)) > 1:
                raise BadRequest(f"The parameter {name} is given more than once.", name)
        context.headers["Cache-Control"] = "no-store"
        return handler(context)

    return handle


_FILTERS = ("key", "user", "tool", "outcome", "since", "before", "limit")
_USAGE_FILTERS = ("key", "person", "tool", "since", "before")

ROUTES = [
    Route("GET", "/me", _taking(me)),
    Route("GET", "/metrics", _taking(metrics), exempt_from_overload=True),
    Route("GET", "/activity", _taking(activity, *_FILTERS, "search")),
    Route("GET", "/activity/summary", _taking(summary, "key", "seconds")),
    Route("GET", "/activity/{id}", _taking(trace)),
    Route("GET", "/activity/{id}/case", _taking(case, "ask")),
    Route("POST", "/owner", _taking(owner_session), public=True),
    Route("GET", "/audit", _taking(calls, *_FILTERS, "request_id", "person", "format")),
    Route("GET", "/usage", _taking(usage, *_USAGE_FILTERS, "by", "format")),
]
