"""Search the web and read its pages."""

import os
import re
from collections.abc import Hashable, Mapping
from importlib.util import find_spec
from typing import Annotated, Any

from cachetools import TTLCache
from msgspec import Meta
from pydantic import Field

import toolhop
from toolhop_tools._shared.settings import Section, Url, read_settings
from toolhop_tools.web import reader, search
from toolhop_tools.web.addresses import Policy
from toolhop_tools.web.document import TITLE_CHARACTERS, Document, one_line
from toolhop_tools.web.download import download

CACHE_SECONDS = 300
CACHE_CHARACTERS = 20_000_000
MAX_QUERY_CHARACTERS = 400
MAX_QUERY_WORDS = 50
MAX_URL_CHARACTERS = 4000
SNIPPET_CHARACTERS = 400
WEB_URL = re.compile(rf"https?://\S{{1,{MAX_URL_CHARACTERS}}}")
SCHEME = re.compile(r"[a-z][a-z0-9+.-]*:(?!\d)", re.IGNORECASE)
NO_SEARCH = "No search service is set up: set settings.web.searxng_url or BRAVE_API_KEY."

# Cached so that a call for the next page neither downloads the text again nor finds it changed.
_documents: TTLCache[Hashable, Document] = TTLCache(
    CACHE_CHARACTERS, CACHE_SECONDS, getsizeof=lambda page: len(page.text) + MAX_URL_CHARACTERS
)


class Settings(Section, frozen=True):
    searxng_url: Url = ""
    brave_api_key: str = ""
    brave_url: Url = "https://api.search.brave.com"
    results: Annotated[int, Meta(ge=1, le=20)] = 5
    page_characters: Annotated[int, Meta(ge=200)] = 5000
    download_mb: Annotated[float, Meta(gt=0, le=15)] = 5
    seconds: Annotated[float, Meta(gt=0)] = 20
    allowed_addresses: tuple[str, ...] = ()

    @property
    def brave_key(self) -> str:
        return (self.brave_api_key or os.environ.get("BRAVE_API_KEY", "")).strip()


def toolhop_notes(settings: Mapping[str, Any]) -> list[str]:
    chosen = read_settings(Settings, settings)
    Policy(chosen.allowed_addresses)
    if not all(map(find_spec, ("trafilatura", "webencodings"))):
        raise toolhop.ToolError(
            "The web tools need the `web` extra. "
            "Install toolhop again with it, from a clone as '.[web]'."
        )
    return [] if chosen.searxng_url or chosen.brave_key else [NO_SEARCH]


@toolhop.tool(read_only=True, cache=CACHE_SECONDS)
async def web_search(ctx: toolhop.Context, query: str) -> toolhop.ToolResult:
    """Search the web. In your answer, give the URLs of the results that you use."""
    settings = read_settings(Settings, ctx.settings)
    found = await _hits(ctx, settings, _checked(query))
    hits = [hit for hit in found if WEB_URL.fullmatch(hit.url)][: settings.results]
    sources = [toolhop.Source(hit.url, one_line(hit.title, TITLE_CHARACTERS)) for hit in hits]
    entries = [
        f"{number}. {source.title}\n{source.url}\n{one_line(hit.snippet, SNIPPET_CHARACTERS)}"
        for number, (hit, source) in enumerate(zip(hits, sources, strict=True), start=1)
    ]
    text = "\n\n".join(map(str.rstrip, entries)) or "Nothing was found. Try other words."
    return toolhop.ToolResult(text, sources=tuple(sources))


@toolhop.tool(read_only=True)
async def fetch_page(
    ctx: toolhop.Context, url: str, page: Annotated[int, Field(ge=1)] = 1, find: str = ""
) -> toolhop.ToolResult:
    """Read a web page.

    Args:
        page: Which part of a long text to read
        find: Show only the passages with this phrase
    """
    settings = read_settings(Settings, ctx.settings)
    url = _with_scheme(url.strip())
    document = await _document(ctx.caller, settings, url)
    if find.strip():
        text = document.find(find, settings.page_characters, page)
    else:
        text = document.page(page, settings.page_characters)
    source = toolhop.Source(document.url, document.title, alias=url if url != document.url else "")
    return toolhop.ToolResult(text, sources=(source,))


async def _hits(ctx: toolhop.Context, settings: Settings, query: str) -> list[search.Hit]:
    if settings.searxng_url:
        return await search.searxng(ctx.http, settings.searxng_url, query)
    if key := settings.brave_key:
        return await search.brave(ctx.http, settings.brave_url, key, query, settings.results)
    raise toolhop.ToolError(f"{NO_SEARCH} Tell the user.")


async def _document(caller: toolhop.Caller, settings: Settings, url: str) -> Document:
    key = (caller, settings.allowed_addresses, url.partition("#")[0])
    if document := _documents.get(key):
        return document
    policy, max_bytes = Policy(settings.allowed_addresses), int(settings.download_mb * 1e6)
    page = await download(url, policy, max_bytes, settings.seconds)
    document = await reader.read(page, settings.seconds, caller)
    if _documents.getsizeof(document) <= CACHE_CHARACTERS:
        _documents[key] = document
    return document


def _checked(query: str) -> str:
    if len(query) > MAX_QUERY_CHARACTERS or not 0 < len(query.split()) <= MAX_QUERY_WORDS:
        raise toolhop.ToolError(
            f"A query takes 1 to {MAX_QUERY_WORDS} words and {MAX_QUERY_CHARACTERS} characters."
        )
    return query.strip()


def _with_scheme(url: str) -> str:
    if len(url) > MAX_URL_CHARACTERS:
        raise toolhop.ToolError(f"The URL is over {MAX_URL_CHARACTERS} characters long.")
    return url if SCHEME.match(url) else f"https://{url}"
