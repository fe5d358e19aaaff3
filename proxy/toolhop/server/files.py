"""`GET /files/TOKEN/NAME`: a file that a tool made. The token takes the place of a key.

A tool's file may come from anywhere, and is served from the same origin as the web page. So only
pictures are shown, only harmless types are stated, and a sandbox forbids scripts in any case.
"""

import re
from urllib.parse import quote

from aiohttp import web

from toolhop.catalog.file_cleaning import UNKNOWN_TYPE
from toolhop.errors import ApiError, StoreError
from toolhop.pictures import PICTURE_TYPES
from toolhop.server.context import RequestContext
from toolhop.server.middleware import Route
from toolhop.server.stalls import write_or_disconnect
from toolhop.store.files import TOKEN_PREFIX, StoredFile

HEADERS = {
    "Cache-Control": "private, no-store",
    "Content-Security-Policy": "sandbox; default-src 'none'; style-src 'unsafe-inline'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "X-Robots-Tag": "noindex",
}
_HARMLESS = re.compile(
    r"(image|audio|video)/[^+]+|text/(plain|csv|markdown|calendar|tab-separated-values)"
    r"|application/(pdf|json|zip|gzip|msword|vnd\.[^+]+)"
)


async def download(context: RequestContext) -> web.StreamResponse:
    http, files = context.http, context.app.file_store
    if not (file := await files.find(http.match_info["token"])):
        raise ApiError(404, "This file has expired or was erased.", code="not_found")
    response = web.StreamResponse(headers=context.headers | HEADERS | _headers_of(file))
    await response.prepare(http)
    try:
        if http.method == "GET":
            async for piece in files.content(file):
                await write_or_disconnect(context, piece)
    except StoreError:
        response.force_close()  # The client sees from the length that some is missing.
    return response


def _headers_of(file: StoredFile) -> dict[str, str]:
    disposition = "inline" if file.media_type in PICTURE_TYPES else "attachment"
    return {
        "Content-Type": file.media_type if _HARMLESS.fullmatch(file.media_type) else UNKNOWN_TYPE,
        "Content-Length": str(file.size),
        "Content-Disposition": f"{disposition}; filename*=UTF-8''{quote(file.name, safe='')}",
    }


_PATH = f"/files/{{token:{TOKEN_PREFIX}[0-9a-f]+}}/{{name:.*}}"
ROUTES = [Route(method, _PATH, download, public=True, is_link=True) for method in ("GET", "HEAD")]
