"""Opens connections to a model server, of which llama-server needs a new one for every stream."""

import asyncio
from contextlib import suppress

import aiohttp
from aiohttp.client_proto import ResponseHandler
from aiohttp.tracing import Trace

SHORTCUT_SECONDS = 1


class Connector(aiohttp.TCPConnector):
    """Reconnects straight to the address that last answered, for `localhost` or a numeric host.

    aiohttp would try each address of `localhost` every time, and on uvloop take a thread for it.
    Other names can move, so they go aiohttp's way. One connector serves one host and port.
    """

    _known: tuple[str, int] | None = None

    async def _create_connection(
        self, req: aiohttp.ClientRequest, traces: list[Trace], timeout: aiohttp.ClientTimeout
    ) -> ResponseHandler:
        if self._known:
            loop = asyncio.get_running_loop()
            with suppress(OSError):  # aiohttp then finds another address, or names the cause.
                async with asyncio.timeout(SHORTCUT_SECONDS):
                    return (await loop.create_connection(self._factory, *self._known))[1]
            self._known = None
        protocol = await super()._create_connection(req, traces, timeout)
        peer = protocol.transport and protocol.transport.get_extra_info("peername")
        if peer and not req.is_ssl() and req.host in (peer[0], "localhost"):
            self._known = peer[:2]
        return protocol
