"""Sends a request to an OpenAPI service, and turns the reply into a tool result."""

import re
from contextlib import aclosing
from dataclasses import dataclass
from email.message import Message

import httpx

from toolhop.api import File, ToolError, ToolResult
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
MAYBE_TEXT = re.compile(r"text/.*|.*(json|[/+]xml|yaml)|")


@dataclass(frozen=True)
class Reply:
    response: httpx.Response
    body: bytes
    truncated: bool

    @property
    def status(self) -> str:
        code = self.response.status_code
        return f"HTTP {code} {httpx.codes.get_reason_phrase(code)}".rstrip()


async def send(
    http: httpx.AsyncClient, request: httpx.Request, limit: int, file_limit: int = 0
) -> Reply:
    """Send a request, follow redirects within its origin, and read up to `limit` bytes.

    A reply that may be a file is read up to `file_limit`, if that is more.
    """
    request.read()  # So that a redirect can send the body again.
    request.headers.update(trace_headers())
    failure = ToolError if request.method in READ_METHODS else OutcomeUnknown
    try:
        for _ in range(MAX_REDIRECTS + 1):
            request.extensions["timeout"] = TIMEOUT
            response = await http.send(request, stream=True, follow_redirects=False)
            async with aclosing(response):
                if (follow_up := _follow_up_request(request, response)) is None:
                    is_large = response.is_success and _may_be_file(response)
                    return await _read(response, max(limit, file_limit * is_large))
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
    response, media_type = reply.response, _media_type(reply.response)
    start = reply.body[:MAX_REPLY_BYTES]
    text = start.decode(response.encoding or "utf-8", errors="replace").removeprefix("\ufeff")
    text = unescape_json(text)  # While it is still JSON alone, with no status or note.
    if not response.is_success and response.status_code != httpx.codes.SEE_OTHER:
        raise _failure(reply, "" if media_type == "text/html" else text)
    if not reply.body:
        location = response.headers.get("location")
        return ToolResult(f"{reply.status}: {location}" if location else reply.status)
    size = f"{'over ' * reply.truncated}{len(reply.body):,} bytes"
    is_cut = reply.truncated or len(start) < len(reply.body)
    if not is_cut and (image := as_image(media_type, reply.body)):
        return ToolResult("", (image,))
    name = _disposition(response).get_filename() or response.url.path.rstrip("/")
    files = () if reply.truncated else (File(reply.body, name, media_type),)
    if BINARY.fullmatch(media_type) or "\0" in text or text.startswith("%PDF-"):
        what = f"{size} of {media_type or 'data'}, which is not text."
        return ToolResult(f"{reply.status}: {what}", files=files)
    files = files if _is_attachment(response) or media_type == "image/svg+xml" else ()
    if is_cut:
        return ToolResult(f"{text}\n[Cut: the reply is {size}.]", files=files)
    return ToolResult(text, files=files, json=text if media_type.endswith("json") else "")


def _media_type(response: httpx.Response) -> str:
    return str(response.headers.get("content-type", "")).partition(";")[0].strip().lower()


def _disposition(response: httpx.Response) -> Message:
    message = Message()
    message["Content-Disposition"] = response.headers.get("content-disposition", "inline")[:1000]
    return message


def _is_attachment(response: httpx.Response) -> bool:
    # Some frameworks call all JSON an attachment, as a defence for browsers.
    is_json = _media_type(response).endswith("json")
    return not is_json and _disposition(response).get_content_disposition() == "attachment"


def _may_be_file(response: httpx.Response) -> bool:
    return not MAYBE_TEXT.fullmatch(_media_type(response)) or _is_attachment(response)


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
