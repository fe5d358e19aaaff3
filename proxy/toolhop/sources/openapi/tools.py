"""Which of a document's operations become tools, and at which address they are called."""

from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import partial
from typing import Any, cast

import httpx
import msgspec

from toolhop.api import Context, ToolResult
from toolhop.catalog.context import CallContext
from toolhop.catalog.file_limits import MAX_FILES_BYTES
from toolhop.catalog.names import tool_names
from toolhop.catalog.schemas import UnusableSchema, soften
from toolhop.catalog.tool import Tool
from toolhop.catalog.validation import validator
from toolhop.config import OpenApiConfig
from toolhop.json_data import Json
from toolhop.sources.openapi import swagger
from toolhop.sources.openapi.document import BadDocument, Document
from toolhop.sources.openapi.endpoint import Endpoint
from toolhop.sources.openapi.http import MAX_REPLY_BYTES, read_result, send
from toolhop.sources.openapi.operations import PLACEHOLDER, Operation, list_operations
from toolhop.sources.openapi.routes import Routes
from toolhop.sources.openapi.service import Service, basic_auth, origin
from toolhop.sources.openapi.signatures import SignatureReader


class Variable(msgspec.Struct):
    default: Any = ""


class Server(msgspec.Struct):
    url: str
    variables: dict[str, Variable] = {}


@dataclass
class Listing:
    """The tools made from one version of a document, and what was left out."""

    tools: list[Tool] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    unmatched: dict[int, str] = field(default_factory=dict)
    """A message for each entry of the `operations` setting that matches nothing, by its index."""


def list_tools(
    source: str, config: OpenApiConfig, data: bytes, fetched_from: httpx.URL | None = None
) -> Listing:
    document = Document(data)
    listing = Listing()
    operations = list_operations(document, listing.notes)
    names = tool_names(source, [operation.id for operation in operations])
    short_names = _short_names(source, operations)
    servers = (
        swagger.servers(document.root) if document.is_swagger else document.root.get("servers")
    )
    service = _service(config, servers, fetched_from)
    signatures = SignatureReader(document, service.reserves, config.slashes)
    routes = Routes(operations)
    malformed: list[str] = []
    for operation in _chosen(operations, names, short_names, config.operations, listing):
        try:
            servers = operation.entry.get("servers") or operation.path_item.get("servers")
            own = _service(config, servers, fetched_from) if servers else service
            endpoint = Endpoint(operation, signatures.read(operation), own, routes)
            tool = _tool(names[operation.id], source, endpoint, malformed)
            listing.tools.append(replace(tool, short_name=short_names.get(operation.id, "")))
        except (BadDocument, UnusableSchema) as error:
            listing.notes.append(f"Skipped {operation.id}: {error}")
    if malformed:
        listing.notes.append(f"Ignored, as they are not valid JSON Schema: {_some(malformed)}.")
    return listing


def _some(items: list[str]) -> str:
    return ", ".join(items[:5]) + (f" and {len(items) - 5} more" if len(items) > 5 else "")


def _short_names(source: str, operations: list[Operation]) -> dict[str, str]:
    """Tool names by id, for the operations that have a short id. Several may get the same."""
    shortened = (each for each in operations if each.short_id != each.id)
    return {each.id: tool_names(source, [each.short_id])[each.short_id] for each in shortened}


def _chosen(
    operations: list[Operation],
    names: dict[str, str],
    short_names: dict[str, str],
    entries: tuple[str, ...],
    listing: Listing,
) -> list[Operation]:
    ids = {operation.id for operation in operations if operation.read_only}
    for position, entry in enumerate(entries):
        matched = {
            id_
            for id_, name in names.items()
            if entry == id_ or fnmatchcase(id_, entry) or fnmatchcase(name, entry)
        }
        by_short_name = [
            each.id for each in operations if entry in (each.short_id, short_names.get(each.id))
        ]
        if not matched and len(by_short_name) == 1:
            matched = set(by_short_name)
        elif not matched:
            advice = f" Write one of: {_some(by_short_name)}." if by_short_name else ""
            amount = "several operations" if by_short_name else "no operation"
            listing.unmatched[position] = f'"{entry}" matches {amount}.{advice}'
        ids |= matched
    if left := [operation.id for operation in operations if operation.id not in ids]:
        listing.notes.append(
            f"Not read-only, so left out until listed in `operations`: {_some(left)}."
        )
    return [operation for operation in operations if operation.id in ids]


def _service(config: OpenApiConfig, servers: object, fetched_from: httpx.URL | None) -> Service:
    if config.url:
        return Service(httpx.URL(config.url), config.headers)
    try:
        listed = msgspec.convert(servers or [{"url": "/"}], list[Server])
        urls = [(fetched_from or httpx.URL()).join(_default_url(server)) for server in listed]
    except (msgspec.ValidationError, httpx.InvalidURL, KeyError, ValueError):
        raise BadDocument("its `servers` cannot be read. Set `url`.") from None
    if fetched_from is None:
        if urls[0].scheme not in ("http", "https") or not urls[0].host:
            raise BadDocument("it does not give the service's address. Set `url`.")
        return Service(urls[0], config.headers)
    # Whoever can change a fetched document must not get to choose where calls go.
    for url in urls:
        if origin(url) == origin(fetched_from):
            headers = basic_auth(httpx.URL(config.spec)) | config.headers
            return Service(url.copy_with(userinfo=b"", query=None), headers)
    raise BadDocument(
        f"it sends calls to {origin(urls[0])}, which the config does not name. "
        "Set `url` to the service's address."
    )


def _default_url(server: Server) -> str:
    return PLACEHOLDER.sub(lambda match: str(server.variables[match[1]].default), server.url)


def _tool(name: str, source: str, endpoint: Endpoint, malformed: list[str]) -> Tool:
    schema, id_ = endpoint.signature.schema, endpoint.operation.id
    return Tool(
        name=name,
        source=source,
        description=endpoint.operation.description,
        parameters=soften(schema),
        schema=schema,
        validate=validator(schema, lambda keyword: malformed.append(f"{keyword} in {id_}")),
        invoke=partial(_call, endpoint),
        read_only=endpoint.operation.read_only,
    )


async def _call(endpoint: Endpoint, arguments: Json, context: Context) -> ToolResult:
    own = context.settings.get("headers") or {}
    if naming_caller := endpoint.service.headers_naming_caller:
        own = cast(CallContext, context).filled({"headers": naming_caller})["headers"] | own
    request = endpoint.request(arguments, own)
    return read_result(await send(context.http, request, MAX_REPLY_BYTES, MAX_FILES_BYTES))
