"""Opens connections to a model server, of which llama-server needs a new one for every stream."""

import asyncio
from contextlib import suppress
from ipaddress import ip_address

import aiohttp
from aiohttp.client_proto import ResponseHandler
from aiohttp.tracing import Trace

SHORTCUT_SECONDS = 1


class Connector(aiohttp.TCPConnector):
    """Goes straight back to an address that cannot have moved, once it has answered.

    aiohttp's own way tries each address of `localhost` anew, and takes a thread to do it on uvloop.
    """

    _known: tuple[str, int] | None = None

    async def _create_connection(
        self, req: aiohttp.ClientRequest, traces: list[Trace], timeout: aiohttp.ClientTimeout
    ) -> ResponseHandler:
        if self._known:
            loop = asyncio.get_running_loop()
            with suppress(OSError):  # The long way finds another address, or names the cause.
                async with asyncio.timeout(SHORTCUT_SECONDS):
                    return (await loop.create_connection(self._factory, *self._known))[1]
            self._known = None
        protocol = await super()._create_connection(req, traces, timeout)
        peer = protocol.transport and protocol.transport.get_extra_info("peername")
        if peer and not req.is_ssl() and (peer[0] == req.host or ip_address(peer[0]).is_loopback):
            self._known = peer[:2]
        return protocol
