"""`GET /openapi.json`: `POST /tools/NAME` as an OpenAPI document, one operation per tool."""

import msgspec
from aiohttp import web

from toolhop.catalog.tool import Tool
from toolhop.catalog.toolset import Toolset
from toolhop.json_data import Json
from toolhop.server.context import RequestContext
from toolhop.server.tool_api.scope import once_per_toolset, own_version, scope_of

_RESPONSES = {
    "200": {"description": "The result", "content": {"application/json": {"schema": {}}}},
    "default": {"description": "A failure, explained in `error.message`"},
}
_BEARER = {
    "security": [{"key": []}],
    "components": {"securitySchemes": {"key": {"type": "http", "scheme": "bearer"}}},
}


async def document(context: RequestContext) -> web.Response:
    paths = _paths((await scope_of(context, "http")).toolset)
    security = _BEARER if context.caller.key else {}
    info = {"title": "toolhop", "description": "toolhop's tools", "version": own_version()}
    return context.json({"openapi": "3.1.0", "info": info, "paths": paths, **security})


@once_per_toolset
def _paths(toolset: Toolset) -> msgspec.Raw:
    paths = {f"/tools/{name}": {"post": _operation(tool)} for name, tool in toolset.tools.items()}
    return msgspec.Raw(msgspec.json.encode(paths))


def _operation(tool: Tool) -> Json:
    # The model's copy of the schema: Open WebUI loses `$defs`, fails on a `true` schema, and
    # hands the rest to llama.cpp's grammar.
    content = {"application/json": {"schema": tool.parameters}}
    return {
        "operationId": tool.name,
        "description": tool.description,
        "tags": [tool.source],
        "requestBody": {"required": True, "content": content},
        "responses": _RESPONSES,
    }
