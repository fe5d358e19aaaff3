"""A service's address and credentials, which a model's arguments cannot override."""

import base64
import re
from collections.abc import Iterable, Mapping
from typing import Any
from urllib.parse import unquote

import httpx

from toolhop.api import ToolError
from toolhop.config.placeholders import fields_in
from toolhop.sources.openapi.signatures import Parameter
from toolhop.sources.openapi.styles import Pair

HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
# Headers that frame, route or authorise a request. The model may not set them, even if declared.
RESERVED_HEADER = re.compile(
    "accept|accept-encoding|authorization|connection|content-(encoding|length|type)|cookie|expect"
    "|forwarded|host|proxy-.*|te|transfer-encoding|upgrade"
    "|x-(forwarded-.*|(http-)?method(-override)?|original-ur[il]|real-ip|rewrite-url)"
)
DEFAULT_HEADERS = {
    "Accept": "application/json, */*;q=0.8",
    "Accept-Encoding": "identity",
    "User-Agent": "toolhop",
}


class Service:
    """Holds the configured base URL, query and headers, and adds them to each request."""

    def __init__(self, url: httpx.URL, headers: Mapping[str, str]) -> None:
        self._base = str(url.copy_with(userinfo=b"", query=None, fragment=None)).rstrip("/")
        self._query = url.query.decode()
        self._params = url.params
        self._headers = _by_name(basic_auth(url)) | _by_name(headers)
        self.headers_naming_caller = {name: v for name, v in headers.items() if fields_in(v)}
        """Those with a `${caller:…}`, which each call must pass to `headers` filled in."""

    def reserves(self, parameter: Parameter) -> bool:
        """Whether only the config may set the parameter, which hides it from the model."""
        if parameter.location == "query":
            return self._reserved_in_query(parameter.name)
        name = _canonical(parameter.name)
        return (
            parameter.location == "cookie"
            or name in self._headers
            or bool(RESERVED_HEADER.fullmatch(name))
            or not HEADER_NAME.fullmatch(name)
        )

    def url(self, path: str, query: Iterable[Pair]) -> str:
        # The model chooses the names in an exploded object, so each call's are checked.
        pairs = ("=".join(pair) for pair in query if not self._reserved_in_query(unquote(pair[0])))
        joined = "&".join(filter(None, (*pairs, self._query)))
        return self._base + path + (("&" if "?" in path else "?") + joined if joined else "")

    def headers(self, own: Mapping[str, Any], from_call: Mapping[str, str]) -> dict[str, str]:
        """The API key's own headers override the configured ones, which override the call's."""
        if name := bad_header(own):
            raise ToolError(f"This key's {name} header is not valid. Its owner must fix it.")
        layers = _by_name(DEFAULT_HEADERS) | _by_name(from_call) | self._headers | _by_name(own)
        return dict(layers.values())

    def _reserved_in_query(self, name: str) -> bool:
        """The model may not set a configured name, or `_method`, as in `_method=DELETE`."""
        return name == "_method" or name in self._params


def basic_auth(url: httpx.URL) -> dict[str, str]:
    if not url.userinfo:
        return {}
    token = base64.b64encode(f"{url.username}:{url.password}".encode()).decode()
    return {"Authorization": f"Basic {token}"}


def origin(url: httpx.URL) -> str:
    return f"{url.scheme}://{url.netloc.decode()}"


def is_header_value(text: str) -> bool:
    return text.isascii() and text.isprintable()


def bad_header(headers: Mapping[str, Any]) -> str | None:
    """The name of the first header that cannot be sent."""
    for name, value in _by_name(headers).values():
        if not HEADER_NAME.fullmatch(name) or not is_header_value(value):
            return name
    return None


def _canonical(name: str) -> str:
    return name.lower().replace("_", "-")  # CGI and WSGI servers treat `_` and `-` alike.


def _by_name(headers: Mapping[str, Any]) -> dict[str, Pair]:
    return {_canonical(name): (name, str(value).strip()) for name, value in headers.items()}
