"""An OpenID provider on a real socket, which can change its keys, fail, and sign any claims."""

import itertools
import time

import jwt
from aiohttp import web
from aiohttp.test_utils import TestServer
from cryptography.hazmat.primitives.asymmetric import ec

_numbers = itertools.count()


class SigningKey:
    def __init__(self, private=None, algorithm="ES256", id=None):
        self.private = private or ec.generate_private_key(ec.SECP256R1())
        self.algorithm = algorithm
        self.id = id or f"key-{next(_numbers)}"

    @property
    def jwk(self):
        to_jwk = jwt.get_algorithm_by_name(self.algorithm).to_jwk
        return to_jwk(self.private.public_key(), as_dict=True) | {"kid": self.id}


class Provider:
    def __init__(self):
        self.keys = [SigningKey()]
        self.reads = 0
        self.status = 200
        self.discovery = {}
        app = web.Application()
        app.router.add_get("/.well-known/openid-configuration", self._discover)
        app.router.add_get("/keys", self._publish)
        self._server = TestServer(app)

    async def __aenter__(self):
        await self._server.start_server()
        self.url = f"http://127.0.0.1:{self._server.port}"
        self.config = {"issuer": self.url, "audience": "toolhop"}
        return self

    async def __aexit__(self, *_):
        await self._server.close()

    def bearer(self, sub="ann", key=None, **changes):
        """The header with a token. A claim that is given as None is left out."""
        key = key or self.keys[-1]
        claims = {"iss": self.url, "aud": "toolhop", "sub": sub, "exp": int(time.time()) + 3600}
        claims = {name: value for name, value in (claims | changes).items() if value is not None}
        token = jwt.encode(claims, key.private, key.algorithm, {"kid": key.id})
        return {"Authorization": f"Bearer {token}"}

    async def _discover(self, _):
        self.reads += 1
        document = {"issuer": self.url, "jwks_uri": f"{self.url}/keys"} | self.discovery
        return web.json_response(document, status=self.status)

    async def _publish(self, _):
        return web.json_response({"keys": [key.jwk for key in self.keys]})
