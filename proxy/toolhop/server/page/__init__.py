"""The web page: static files, which use the same API as any other client."""

import hashlib
from functools import cache
from pathlib import Path

from aiohttp import web

from toolhop.errors import ApiError
from toolhop.server.context import RequestContext
from toolhop.server.middleware import Route

STATIC = Path(__file__).parent / "static"

# Not from `mimetypes`: Windows' registry can call a script text/plain, and browsers then refuse it.
TYPES = {
    ".html": "text/html; charset=utf-8",
    ".css": "text/css; charset=utf-8",
    ".js": "text/javascript; charset=utf-8",
    ".mjs": "text/javascript; charset=utf-8",
    ".svg": "image/svg+xml",
    ".woff2": "font/woff2",
}
POLICY = (
    "default-src 'none'",
    *(f"{kind}-src 'self'" for kind in ("script", "style", "font", "connect")),
    "img-src 'self' data:",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    # Only the sanitiser may turn a string into markup.
    "require-trusted-types-for 'script'",
    "trusted-types dompurify",
)
HEADERS = {
    "Content-Security-Policy": "; ".join(POLICY),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-DNS-Prefetch-Control": "off",  # A link's host name can carry data out too.
}


async def index(context: RequestContext) -> web.Response:
    html = _files()["index.html"].replace(b'"static/', f'"static/{current_version()}/'.encode())
    return _send(context, "index.html", html, "no-cache")


async def asset(context: RequestContext) -> web.Response:
    name, version = context.http.match_info["name"], context.http.match_info["version"]
    if name not in _files():
        raise ApiError(404, "The page has no such file.", code="not_found")
    # Another version is asked for by a tab from before an upgrade, or through another replica.
    caching = "max-age=31536000, immutable" if version == current_version() else "no-store"
    return _send(context, name, _files()[name], caching)


@cache
def _files() -> dict[str, bytes]:
    files = sorted(file for file in STATIC.rglob("*") if file.suffix in TYPES)
    return {file.relative_to(STATIC).as_posix(): file.read_bytes() for file in files}


@cache
def current_version() -> str:
    """Part of each file's address, so that a browser can keep the file and still see upgrades."""
    return hashlib.sha256(b"".join(_files().values())).hexdigest()[:12]


def _send(context: RequestContext, name: str, body: bytes, caching: str) -> web.Response:
    own = {"Content-Type": TYPES[Path(name).suffix], "Cache-Control": caching}
    return web.Response(body=body, headers=context.headers | HEADERS | own)


ROUTES = [
    Route("GET", "/", index, public=True),
    Route("GET", "/static/{version}/{name:.+}", asset, public=True),
]
