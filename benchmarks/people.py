"""toolhop with many people, who come through a forwarding key or with a provider's tokens."""

import time
from collections import UserDict
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from itertools import cycle

import jwt
from aiohttp import web
from aiohttp.test_utils import TestServer
from cryptography.hazmat.primitives.asymmetric import rsa

from benchmarks.client import new_session
from benchmarks.processes import Program
from benchmarks.subjects import Backends, Toolhop, with_probe
from toolhop.json_data import Json

GROUPS = 5
KEY = {"Authorization": "Bearer benchmark-key"}


class RotatingHeader(UserDict[str, str]):
    """Headers of which one has its next value each time that they are read."""

    def __init__(self, name: str, values: Iterable[str], others: Mapping[str, str] = {}) -> None:
        super().__init__({**others, name: ""})
        self._name = name
        self.values_left = cycle(values)

    def __getitem__(self, name: str) -> str:
        return next(self.values_left) if name == self._name else self.data[name]


def with_groups(people: int, **settings: object) -> Json:
    """Every person is listed in one group, and one tool is for the groups only."""
    groups = {
        f"team-{number}": {"members": _ids(people)[number::GROUPS], "tools": ["probe"]}
        for number in range(GROUPS)
    }
    return with_probe(groups=groups, **settings)


def with_own_key() -> Toolhop:
    return Toolhop(settings=with_probe(keys={"ann": {"key": "benchmark-key"}}), headers=KEY)


def with_forwarded(people: int) -> Toolhop:
    keys = {"ui": {"key": "benchmark-key", "forwards_users": True}}
    headers = RotatingHeader("X-OpenWebUI-User-Id", _ids(people), KEY)
    return Toolhop(settings=with_groups(people, keys=keys), headers=headers)


@dataclass(frozen=True, eq=False, kw_only=True)
class WithTokens(Toolhop):
    """Runs a provider too. toolhop has seen each person's token before it is measured."""

    people: int
    headers: RotatingHeader = field(default_factory=lambda: RotatingHeader("Authorization", ()))

    @asynccontextmanager
    async def running(self, backends: Backends) -> AsyncIterator[tuple[Program, str]]:
        key = rsa.generate_private_key(65537, 2048)
        jwk = jwt.algorithms.RSAAlgorithm.to_jwk(key.public_key(), as_dict=True)

        async def publish(_: web.Request) -> web.Response:
            return web.json_response({"issuer": issuer, "jwks_uri": issuer, "keys": [jwk]})

        (app := web.Application()).router.add_get("/{any:.*}", publish)
        async with TestServer(app) as provider:
            issuer = str(provider.make_url(""))
            claims = {"iss": issuer, "aud": "toolhop", "exp": int(time.time()) + 86400}
            claims["scope"] = "scope " * 60  # For the 1 KB that tokens commonly have.
            tokens = [
                f"Bearer {jwt.encode(claims | {'sub': id}, key, 'RS256')}"
                for id in _ids(self.people)
            ]
            self.headers.values_left = cycle(tokens)
            settings = with_groups(self.people, oidc={"issuer": issuer, "audience": "toolhop"})
            subject = replace(self, settings=settings)
            async with Toolhop.running(subject, backends) as (program, url), new_session() as http:
                for token in tokens:
                    (await http.get(f"{url}/models", headers={"Authorization": token})).release()
                yield program, url


def _ids(people: int) -> list[str]:
    return [f"person-{number}" for number in range(people)]
