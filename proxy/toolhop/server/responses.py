"""The Responses API's endpoints."""

from aiohttp import web

from toolhop.dialects.responses.rendering import ResponseRenderer
from toolhop.dialects.responses.request import ResponsesRequest
from toolhop.dialects.translation import unsupported
from toolhop.errors import StoreError
from toolhop.loop.request import Request
from toolhop.offload import offload
from toolhop.server import answers
from toolhop.server.context import RequestContext
from toolhop.server.hosted_tools import check_hosted
from toolhop.server.middleware import Route
from toolhop.server.stored_responses import ResolvedInput, StoredResponses
from toolhop.telemetry.logs import log


async def create(context: RequestContext) -> web.StreamResponse:
    stored = _stored_responses(context)
    parsed, resolved, request = await _read(context, stored)
    stores = stored.enabled and parsed.body.store is not False
    is_codex = context.http.headers.get("Originator", "").startswith("codex")
    renderer = ResponseRenderer(parsed, stores, is_codex)
    response = await answers.answer(context, request, renderer)
    size, streams = request.size, request.stream
    del parsed, request  # Storing makes copies of its own of a large input.
    if not (stores and renderer.body):
        return response
    try:  # Before the last frames, since a client may follow up at once.
        await stored.put(renderer.id, renderer.body, resolved, size)
    except StoreError as error:
        log.warning("response_not_stored", reason=str(error))
        renderer.mark_unstored()
        if not streams:
            return context.json(renderer.body)
    if isinstance(response, answers.StreamResponse):
        response.ending = renderer.last_frames()
    return response


async def count_tokens(context: RequestContext) -> web.Response:
    *_, request = await _read(context, _stored_responses(context))
    count = await context.app.engine.count_prompt(request, context.caller)
    return context.json({"object": "response.input_tokens", **count})


async def retrieve(context: RequestContext) -> web.Response:
    stored, response_id = _stored_responses(context), context.http.match_info["id"]
    if context.http.query.get("stream") == "true":
        raise unsupported("`stream` for a stored response", "stream")
    if body := await stored.get(response_id):
        return context.json(body)
    raise stored.not_found(response_id)


async def delete(context: RequestContext) -> web.Response:
    stored, response_id = _stored_responses(context), context.http.match_info["id"]
    if await stored.delete(response_id):
        return context.json({"id": response_id, "object": "response.deleted", "deleted": True})
    raise stored.not_found(response_id)


async def refuse(context: RequestContext) -> web.Response:
    feature = context.http.path.rpartition("/")[2]
    raise unsupported(f"`{feature}` for responses", feature)


async def _read(
    context: RequestContext, stored: StoredResponses
) -> tuple[ResponsesRequest, ResolvedInput, Request]:
    parsed = await context.read(ResponsesRequest)
    stored.write_for(parsed.user)
    resolved = await stored.resolve(parsed.body.previous_response_id, parsed.items)
    items, size = resolved.earlier + resolved.input, parsed.size + stored.fetched_bytes
    request = await offload(context.caller, size, parsed.to_loop_request, items, size)
    parsed.left_out = check_hosted(context, request, parsed.tools.hosted)
    return parsed, resolved, request


def _stored_responses(context: RequestContext) -> StoredResponses:
    return StoredResponses(context.app.store, context.app.config, context.caller, context.upload)


ROUTES = [
    Route("POST", "/responses", create),
    Route("POST", "/responses/input_tokens", count_tokens),
    Route("GET", "/responses/{id}", retrieve),
    Route("DELETE", "/responses/{id}", delete),
    Route("POST", "/responses/compact", refuse),
    Route("POST", "/responses/{id}/cancel", refuse),
    Route("GET", "/responses/{id}/input_items", refuse),
]
