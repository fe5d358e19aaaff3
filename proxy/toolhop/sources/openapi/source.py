"""An OpenAPI service as a source of tools."""

import asyncio
import hashlib
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

import httpx

from toolhop.api import ToolError
from toolhop.catalog.tool import Tool
from toolhop.config import OpenApiConfig
from toolhop.config.placeholders import for_nobody
from toolhop.errors import BadSettings
from toolhop.sources.openapi.document import MAX_BYTES, BadDocument
from toolhop.sources.openapi.http import Reply, send
from toolhop.sources.openapi.service import Service, bad_header, origin
from toolhop.sources.openapi.tools import Listing, list_tools
from toolhop.telemetry.logs import log

START_SECONDS = 5
FETCH_SECONDS = 30
FIRST_RETRY_SECONDS = 0.5
MAX_RETRY_SECONDS = 10
REFRESH_SECONDS = 300

_tls = cache(httpx.create_ssl_context)  # Loading the certificates would stall every retry.


class OpenApiSource:
    """Holds the tools of the last good document. A file is read once, and a URL is polled."""

    kind = "openapi"

    def __init__(self, name: str, config: OpenApiConfig) -> None:
        self.name = name
        self._config = config
        self._remote = "://" in config.spec
        self._failure: str | None = None
        self._digest = b""
        self._task: asyncio.Task[None] | None = None
        self._check_settings()
        self._listing = Listing() if self._remote else self._read_file()

    @property
    def tools(self) -> Sequence[Tool]:
        return self._listing.tools

    @property
    def notes(self) -> Sequence[str]:
        return self._listing.notes

    @property
    def problem(self) -> str | None:
        unmatched = " ".join(self._listing.unmatched.values())
        return self._failure or (f"In `operations`, {unmatched}" if unmatched else None)

    async def start(self, changed: Callable[[], None]) -> None:
        if not self._remote:
            return
        self._failure = "Its document has not arrived yet."
        tried = asyncio.Event()
        self._task = asyncio.create_task(self._poll(changed, tried))
        with suppress(TimeoutError):
            await asyncio.wait_for(tried.wait(), START_SECONDS)

    async def close(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])

    def _bad_setting(self, setting: str, message: str) -> BadSettings:
        return BadSettings([(("openapi", self.name, setting), message)])

    def _check_settings(self) -> None:
        if name := bad_header(for_nobody(self._config.headers)):
            raise self._bad_setting(
                "headers", f"{name} must be a header's name with one line of ASCII."
            )
        if self._remote and not _is_http(self._config.spec):
            raise self._bad_setting("spec", "expected a file, or an http:// or https:// address.")
        if self._config.url and not _is_http(self._config.url):
            raise self._bad_setting("url", "expected an http:// or https:// address.")

    def _read_file(self) -> Listing:
        path = Path(self._config.spec)
        try:
            with path.open("rb") as file:
                listing = list_tools(self.name, self._config, file.read(MAX_BYTES + 1))
        except OSError as error:
            raise self._bad_setting("spec", f"cannot read {path}: {error.strerror}.") from None
        except BadDocument as error:
            raise self._bad_setting("spec", f"cannot use {path}: {error}") from None
        if listing.unmatched:
            entries = ("openapi", self.name, "operations")
            raise BadSettings([((*entries, at), text) for at, text in listing.unmatched.items()])
        return listing

    async def _poll(self, changed: Callable[[], None], tried: asyncio.Event) -> None:
        retry = FIRST_RETRY_SECONDS
        while True:
            failure = await self._refresh(changed)
            if failure and failure != self._failure:
                log.warning("openapi_unavailable", source=self.name, problem=failure)
            self._failure = failure
            tried.set()
            await asyncio.sleep(retry if failure else REFRESH_SECONDS)
            retry = min(2 * retry, MAX_RETRY_SECONDS) if failure else FIRST_RETRY_SECONDS

    async def _refresh(self, changed: Callable[[], None]) -> str | None:
        """Fetch the document and update the tools. On failure, keep them and return the reason."""
        try:
            reply = await self._fetch()
            digest = hashlib.sha256(reply.body).digest()
            if digest == self._digest:
                return None
            self._listing = await asyncio.to_thread(
                list_tools, self.name, self._config, reply.body, reply.response.url
            )
        except TimeoutError:
            return f"Cannot fetch its document: no answer in {FETCH_SECONDS} seconds."
        except ToolError as error:
            return f"Cannot fetch its document. {error}"
        except BadDocument as error:
            return f"Cannot use its document: {error}"
        except Exception as error:  # Nothing that a service sends may end the retries.
            log.debug("openapi_raised", source=self.name, exc_info=error)
            return f"Cannot read its document ({type(error).__name__}). The debug log has more."
        self._digest, self._failure = digest, None
        changed()
        return None

    async def _fetch(self) -> Reply:
        url = httpx.URL(self._config.spec)
        # The credentials are for the service, so a document on another origin gets none.
        same_origin = origin(httpx.URL(self._config.url or url)) == origin(url)
        service = Service(url, for_nobody(self._config.headers) if same_origin else {})
        request = httpx.Request("GET", url.copy_with(userinfo=b""), headers=service.headers({}, {}))
        async with asyncio.timeout(FETCH_SECONDS), httpx.AsyncClient(verify=_tls()) as http:
            reply = await send(http, request, MAX_BYTES + 1)
        if not reply.response.is_success:
            raise ToolError(f"{origin(url)} answered {reply.status}. Check `spec` and `headers`.")
        return reply


def _is_http(text: str) -> bool:
    try:
        url = httpx.URL(text)
    except httpx.InvalidURL:
        return False
    return url.scheme in ("http", "https") and bool(url.host) and (url.port or 0) < 65536
