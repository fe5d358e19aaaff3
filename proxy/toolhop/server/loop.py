"""The event loop: uvloop, where it installs."""

import asyncio
import socket
import sys
from typing import Any

if sys.platform == "win32":
    new_loop = asyncio.new_event_loop
else:
    import uvloop

    class _Loop(uvloop.Loop):
        async def getaddrinfo(self, host: Any, port: Any, **hints: int) -> Any:
            """Spare each new connection a lookup on a thread, where it would queue behind DNS.

            uvloop takes a numeric address as it is only if it is told the socket's type, and its
            own `sock_connect` tells the family alone.
            """
            if hints.keys() == {"family"}:
                hints["type"] = socket.SOCK_STREAM
            return await super().getaddrinfo(host, port, **hints)

    def new_loop() -> asyncio.AbstractEventLoop:
        return _Loop()
