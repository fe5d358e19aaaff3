"""`GET /tools`: the caller's tools, the state of their sources, and whether a reload failed."""

import msgspec
from aiohttp import web

from toolhop.catalog.tool import Tool, ToolSource
from toolhop.catalog.toolset import Toolset, estimate_tokens
from toolhop.json_data import Json
from toolhop.server.context import RequestContext
from toolhop.server.tool_api.scope import once_per_toolset, scope_of
from toolhop.telemetry.masking import mask


async def list_tools(context: RequestContext) -> web.Response:
    toolset = (await scope_of(context, "http")).toolset
    tools, in_use = _tools(toolset)
    sources = [
        _source(source, toolset)
        for source in context.app.catalog.sources
        # One that has been down since the start has no tools yet, only their prefix.
        if source.name in in_use or toolset.permits(source.name, f"{source.name}_")
    ]
    error = context.versions.reload_status.error
    if error and not context.caller.rights.admin:  # The reason can quote any file or setting.
        error = "toolhop's log has the reason."
    return context.json({"sources": sources, "tools": tools, "reload_error": error})


@once_per_toolset
def _tools(toolset: Toolset) -> tuple[msgspec.Raw, set[str]]:
    tools = toolset.tools.values()
    encoded = msgspec.json.encode([_tool(tool) for tool in tools])
    return msgspec.Raw(encoded), {tool.source for tool in tools}


def _tool(tool: Tool) -> Json:
    return {
        "name": tool.name,
        **({"original_name": tool.listed.name} if tool.listed.name != tool.name else {}),
        "source": tool.source,
        "description": tool.description,
        "parameters": tool.schema,
        "tokens": estimate_tokens([tool]),
        "read_only": tool.read_only,
        "confirm": tool.confirm,
    }


def _source(source: ToolSource, toolset: Toolset) -> Json:
    # Notes name tools, so they are for callers who may use the whole source.
    notes = source.notes if toolset.permits(source.name, source.name) else ()
    return {
        "name": source.name,
        "kind": source.kind,
        "problem": source.problem and mask(source.problem),
        "notes": [mask(note) for note in notes],
    }
