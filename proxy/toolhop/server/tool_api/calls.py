"""`POST /tools/NAME`: one call, with its arguments as the body."""

import base64
from collections.abc import Callable
from contextlib import suppress

import msgspec
from aiohttp import web

from toolhop.api import File
from toolhop.catalog.call import Call, Outcome
from toolhop.dialects.chat import error_body
from toolhop.errors import ApiError
from toolhop.events import FileLink
from toolhop.history.links import link_to
from toolhop.server.body_size import TOOL_CALL
from toolhop.server.context import RequestContext
from toolhop.server.tool_api.scope import scope_of

_NO_SUCH_TOOL = 404, "tool_not_found"
_FAILURES = {
    "invalid": (400, "invalid_arguments"),
    "refused": (403, "confirmation_required"),
    "not_started": (503, "not_started"),
    "error": (422, "tool_failed"),  # Not 5xx, which clients and gateways send again.
    "unknown": (504, "outcome_unknown"),
}


async def call_tool(context: RequestContext) -> web.Response:
    # Bytes that are not UTF-8 are kept, so that the call is refused like any with bad arguments.
    arguments = (await context.body(TOOL_CALL)).decode("utf-8-sig", "surrogateescape")
    scope, name = await scope_of(context, "http"), context.http.match_info["name"]
    call = context.upload.keep_for(Call(scope, name, written=arguments))
    outcome = await context.app.runner.run(call)
    if outcome.ok:
        return context.json(_as_json(outcome, context.base_url))
    status, code = _FAILURES[outcome.status] if name in scope.toolset.tools else _NO_SUCH_TOOL
    code = "refused_by_hook" if call.is_refused_by_hook else code
    if call.needs_sign_in:
        status, code = 403, "sign_in_required"
    # Not raised: the middleware would log the message, which can quote arguments and results.
    error = ApiError(status, outcome.result.text.removeprefix("Error: "), code=code)
    context.headers["X-Should-Retry"] = "false"
    return context.json(error_body(error), status)


def _as_json(outcome: Outcome, base_url: Callable[[], str]) -> object:
    """An object or array goes out as it is. Other text stays text: "1.10" is not 1.1."""
    result = outcome.result
    value: object = result.text
    if result.text.startswith(("{", "[")):
        with suppress(msgspec.DecodeError, RecursionError):
            value = msgspec.json.decode(result.text, type=msgspec.Raw)
    images = [f"data:{image.media_type};base64,{image.base64}" for image in result.images]
    files = [
        link_to(stored, base_url()) if stored.token else _inline(file)
        for file, stored in zip(result.files, outcome.files, strict=True)
    ]
    sources = [source.as_json() for source in result.sources]
    parts = {"images": images, "files": files, "sources": sources}
    given = {name: part for name, part in parts.items() if part}
    return {"result": value, **given} if given else value


def _inline(file: File) -> FileLink:
    url = f"data:{file.media_type};base64,{base64.b64encode(file.data).decode()}"
    return FileLink(file.name, file.media_type, len(file.data), url)
