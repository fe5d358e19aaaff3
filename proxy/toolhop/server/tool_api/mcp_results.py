"""Turns a call's outcome into MCP's content blocks."""

import base64
from collections.abc import Iterator
from contextlib import suppress

from mcp import types

from toolhop.api import File
from toolhop.catalog.call import Outcome
from toolhop.catalog.results import characters_in
from toolhop.history.links import link_to
from toolhop.pictures import PICTURE_TYPES

AUDIO_SINCE, LINKS_SINCE = "2025-03-26", "2025-06-18"
LARGEST_STREAMED = 700_000
"""The SDK's own client refuses an event of more than 1 MiB, and base64 adds a third."""
LARGEST_WHOLE = 4 << 20
"""Past this, a link is far quicker than base64 in JSON."""


def call_result(
    outcome: Outcome, base_url: str, version: str, is_streamed: bool
) -> types.CallToolResult:
    blocks = [*_parts(outcome, base_url, version, is_streamed)]
    if outcome.result.text or not blocks:
        blocks.insert(0, types.TextContent(text=outcome.result.text))
    return types.CallToolResult(content=blocks, is_error=not outcome.ok)


def _parts(
    outcome: Outcome, base_url: str, version: str, is_streamed: bool
) -> Iterator[types.ContentBlock]:
    result = outcome.result
    for image in result.images:
        yield types.ImageContent(data=image.base64, mime_type=image.media_type)
    is_too_large = characters_in(result) > (LARGEST_STREAMED if is_streamed else LARGEST_WHOLE)
    for file, stored in zip(result.files, outcome.files, strict=True):
        url = link_to(stored, base_url).url
        if is_too_large and stored.token:
            yield _link(url, file.name, version)
        else:
            yield _embedded(
                file, url if stored.token else f"file:///{url.rpartition('/')[2]}", version
            )
    for source in result.sources:
        yield _link(source.url, source.title or source.url, version)


def _embedded(file: File, uri: str, version: str) -> types.ContentBlock:
    kind = file.media_type
    if kind.startswith("text/") or kind.endswith(("json", "/xml", "+xml")):
        with suppress(UnicodeDecodeError):
            text = types.TextResourceContents(uri=uri, mime_type=kind, text=file.data.decode())
            return types.EmbeddedResource(resource=text)
    data = base64.b64encode(file.data).decode()
    if kind in PICTURE_TYPES:
        return types.ImageContent(data=data, mime_type=kind)
    if kind.startswith("audio/") and version >= AUDIO_SINCE:
        return types.AudioContent(data=data, mime_type=kind)
    blob = types.BlobResourceContents(uri=uri, mime_type=kind, blob=data)
    return types.EmbeddedResource(resource=blob)


def _link(url: str, name: str, version: str) -> types.ContentBlock:
    if version >= LINKS_SINCE:
        return types.ResourceLink(uri=url, name=name)
    return types.TextContent(text=f"{name}: {url}")
