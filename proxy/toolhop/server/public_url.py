"""Works out the address at which a browser reaches toolhop, where the config does not say.

A client can forge these headers, but that changes only the links in its own answer.
"""

import re

from aiohttp import web

_HOST = re.compile(r"(?:[\w.-]{1,253}|\[[0-9a-fA-F:.]{2,45}\])(?::\d{1,5})?", re.ASCII)
_PREFIX = re.compile(r"(?:/[\w.~%-]{1,100}){0,10}", re.ASCII)
# Containers reach their host by these names, which mean nothing to a browser on that host.
_OWN_MACHINE = re.compile(r"\A(?:host\.(?:docker|containers)\.internal|0\.0\.0\.0)(?=:|\Z)")


def address_of(http: web.BaseRequest) -> str:
    def forwarded(name: str) -> str:
        standard = http.forwarded[0].get(name.lower()) if http.forwarded else None
        return standard or http.headers.get(f"X-Forwarded-{name}", "").partition(",")[0].strip()

    scheme = "https" if forwarded("Proto").lower() == "https" else "http"
    host = next(filter(_HOST.fullmatch, (forwarded("Host"), http.host)), "localhost")
    prefix = forwarded("Prefix").rstrip("/")
    prefix = prefix if _PREFIX.fullmatch(prefix) else ""
    return f"{scheme}://{_OWN_MACHINE.sub('localhost', host)}{prefix}"
