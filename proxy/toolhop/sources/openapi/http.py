"""Sends a request to an OpenAPI service, and turns the reply into a tool result."""

import re
from contextlib import aclosing
from dataclasses import dataclass

import httpx

from toolhop.api import ToolError, ToolResult
from toolhop.catalog.escapes import unescape_json
from toolhop.catalog.tool import OutcomeUnknown
from toolhop.sources.images import as_image
from toolhop.sources.openapi.operations import READ_METHODS
from toolhop.sources.openapi.service import origin
from toolhop.telemetry.masking import mask
from toolhop.telemetry.otel import trace_headers

MAX_REDIRECTS = 5
MAX_REPLY_BYTES = 3 << 20
MAX_ERROR_CHARACTERS = 500
# The whole call has a time limit elsewhere, so only connecting has one here.
TIMEOUT = httpx.Timeout(None, connect=10).as_dict()
NOT_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError)
GATEWAY_FAILURES = (502, 504)
# httpx decompresses each chunk in full before its size can be checked. These encodings expand at
# most a thousandfold. Others, or several in a chain, could exhaust the memory.
ENCODINGS = ("", "identity", "gzip", "deflate")
BINARY = re.compile(r"(audio|font|video)/.*|image/(?!svg).*|application/(pdf|zip|gzip)")


@dataclass(frozen=True)
class Reply:
    response: httpx.Response
    body: bytes
    truncated: bool

    @property
    def status(self) -> str:
        code = self.response.status_code
        return f"HTTP {code} {httpx.codes.get_reason_phrase(code)}".rstrip()


async def send(http: httpx.AsyncClient, request: httpx.Request, limit: int) -> Reply:
    """Send a request, follow redirects within its origin, and read up to `limit` bytes."""
    request.read()  # So that a redirect can send the body again.
    request.headers.update(trace_headers())
    failure = ToolError if request.method in READ_METHODS else OutcomeUnknown
    try:
        for _ in range(MAX_REDIRECTS + 1):
            request.extensions["timeout"] = TIMEOUT
            response = await http.send(request, stream=True, follow_redirects=False)
            async with aclosing(response):
                if (follow_up := _follow_up_request(request, response)) is None:
                    return await _read(response, limit)
            request = follow_up
    except NOT_SENT as error:
        reason = str(error) or "timed out"
        raise ToolError(f"Cannot connect to {origin(request.url)}: {reason}") from None
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        # Only the class is named, since the message can quote a secret header.
        raise failure(f"The service gave no complete answer ({type(error).__name__}).") from None
    raise ToolError(f"The service redirected more than {MAX_REDIRECTS} times.")


def _follow_up_request(request: httpx.Request, response: httpx.Response) -> httpx.Request | None:
    # After any other redirect, a write may have been carried out already.
    repeatable = request.method in READ_METHODS or response.status_code in (307, 308)
    if not response.has_redirect_location or not repeatable:
        return None
    url = request.url.join(response.headers["location"])
    if origin(url) not in (origin(request.url), f"https://{request.url.netloc.decode()}"):
        raise ToolError(f"The service redirected to {origin(url)}, which the config does not name.")
    return httpx.Request(request.method, url, headers=request.headers, content=request.content)


async def _read(response: httpx.Response, limit: int) -> Reply:
    if response.headers.get("content-encoding", "").lower() not in ENCODINGS:
        raise httpx.DecodingError("unsupported encoding")
    body = bytearray()
    async for chunk in response.aiter_bytes():
        body += chunk[: limit + 1 - len(body)]
        if len(body) > limit:
            break
    return Reply(response, bytes(body[:limit]), truncated=len(body) > limit)


def read_result(reply: Reply) -> ToolResult:
    response = reply.response
    media_type = response.headers.get("content-type", "").partition(";")[0].strip().lower()
    text = reply.body.decode(response.encoding or "utf-8", errors="replace").removeprefix("\ufeff")
    text = unescape_json(text)  # While it is still JSON alone, with no status or note.
    if not response.is_success and response.status_code != httpx.codes.SEE_OTHER:
        raise _failure(reply, "" if media_type == "text/html" else text)
    if not reply.body:
        location = response.headers.get("location")
        return ToolResult(f"{reply.status}: {location}" if location else reply.status)
    size = f"{'over ' * reply.truncated}{len(reply.body):,} bytes"
    if not reply.truncated and (image := as_image(media_type, reply.body)):
        return ToolResult("", (image,))
    if BINARY.fullmatch(media_type) or "\0" in text:
        return ToolResult(f"{reply.status}: {size} of {media_type or 'data'}, which is not text.")
    if reply.truncated:
        return ToolResult(f"{text}\n[Cut: the reply is {size}.]")
    return ToolResult(text, json=text if media_type.endswith("json") else "")


def _failure(reply: Reply, text: str) -> ToolError:
    # Masked before it is shortened, which could leave half of a secret that the service echoed.
    detail = " ".join(mask(text)[: 4 * MAX_ERROR_CHARACTERS].split())
    if len(detail) > MAX_ERROR_CHARACTERS:
        detail = detail[:MAX_ERROR_CHARACTERS] + "…"
    response = reply.response
    may_have_run = response.status_code in GATEWAY_FAILURES or response.is_redirect
    failure = (
        OutcomeUnknown
        if may_have_run and response.request.method not in READ_METHODS
        else ToolError
    )
    return failure(f"{reply.status}: {detail}" if detail else reply.status)
