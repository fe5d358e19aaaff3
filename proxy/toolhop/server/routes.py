"""The routes."""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from aiohttp import web
from aiohttp.typedefs import Handler

from toolhop.dialects.messages.rendering import error_body as messages_error
from toolhop.errors import ApiError
from toolhop.server import (
    accounts,
    admin_routes,
    answers,
    files,
    messages,
    page,
    relay,
    responses,
    sign_in_pages,
    tool_api,
)
from toolhop.server.context import RequestContext
from toolhop.server.middleware import RequestMiddleware, Route, preflight

if TYPE_CHECKING:
    from toolhop.telemetry.otel.export import Export


async def health(context: RequestContext) -> web.Response:
    return context.json({"status": "ok"})


async def ready(context: RequestContext) -> web.Response:
    access = context.app.access
    problem = access.problem()
    if not problem and (cause := await context.app.pool.problem()):
        # The cause names the model server's address, and this route needs no key.
        problem = "No model server answers." if access.keys_required else cause
    if problem:
        raise ApiError(503, problem, code="not_ready")
    return context.json({"status": "ok"})


async def unknown(context: RequestContext) -> web.Response:
    http = context.http
    if http.method == "OPTIONS":
        return await preflight(context)
    await context.app.access.identify(http.headers)
    resolved = [await resource.resolve(http) for resource in http.app.router.resources()]
    if methods := {method for match, allowed in resolved if not match for method in allowed}:
        allow = {"Allow": ", ".join(sorted(methods))}
        raise ApiError(
            405, f"{http.path[:200]} takes {allow['Allow']}.", code="bad_method", headers=allow
        )
    raise ApiError(404, f"toolhop has no {http.path[:200]}.", code="not_found")


def _also_under_v1(*routes: Route) -> list[Route]:
    return [*(replace(route, path=f"/v1{route.path}") for route in routes), *routes]


ROUTES = [
    *_also_under_v1(
        Route("POST", "/chat/completions", answers.chat_completions),
        *responses.ROUTES,
        *messages.ROUTES,
        Route("GET", "/models", relay.models),
        Route("GET", "/models/{name:.+}", relay.model),
        Route("GET", "/props", relay.relay),
        *(Route("POST", f"/{name}", relay.relay) for name in relay.VERSIONED + relay.UNVERSIONED),
        Route("GET", "/health", health, public=True),
    ),
    Route("GET", "/ready", ready, public=True),
    *tool_api.ROUTES,
    *files.ROUTES,
    *admin_routes.ROUTES,
    *accounts.ROUTES,
    *sign_in_pages.ROUTES,
    *page.ROUTES,
    *_also_under_v1(Route("*", "/messages{rest:(/.*)?}", unknown, True, messages_error)),
    Route("*", "/{path:.*}", unknown, public=True),
]


def make_web_app(middleware: RequestMiddleware, export: "Export | None") -> web.Application:
    app = web.Application()
    for route in ROUTES:
        handler = partial(middleware.handle, route)
        if export and route.method == "POST":
            handler = partial(_with_span, export, route.path, handler)
        app.router.add_route(route.method, route.path, handler)
    return app


async def _with_span(
    export: "Export", route: str, handler: Handler, http: web.Request
) -> web.StreamResponse:
    with export.request_span(route, http.path, http.headers):
        return await handler(http)
