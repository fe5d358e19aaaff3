"""Checks the tokens of the team's identity provider against the keys that it publishes.

The keys are read in the background, and again when a token is signed with an unknown one. While the
provider is down, the keys that were read last stay in use.
"""

import asyncio
import contextvars
import time
from contextlib import suppress
from typing import TypeVar

import aiohttp
import jwt
import msgspec

from toolhop.auth.tokens import BadToken, SeenTokens, claim, decode
from toolhop.caller import OIDC, Person
from toolhop.config import OidcConfig
from toolhop.errors import ApiError
from toolhop.json_data import Json
from toolhop.telemetry.logs import log

T = TypeVar("T")

ALGORITHMS = (
    *(f"{kind}{bits}" for kind in ("RS", "PS", "ES") for bits in (256, 384, 512)),
    "EdDSA",
)
"""None is symmetric, or anyone could sign a token with a published key as the secret."""
REFRESH_SECONDS = 300
COOLDOWN_SECONDS = 5
"""The least time between two reads that tokens cause, since anyone can send a token."""
FETCH_SECONDS = 5
MAX_DOCUMENT_BYTES = 1 << 20
_TOKEN = "The token"


class _Discovery(msgspec.Struct):
    issuer: str
    jwks_uri: str


class _KeySet(msgspec.Struct):
    keys: list[Json]


class ProviderUnreadable(Exception):
    """One of the provider's documents cannot be used."""


class IdentityProvider:
    """Holds the provider's signing keys, and the tokens that have passed the checks."""

    def __init__(self, config: OidcConfig) -> None:
        self._keys: list[Json] = []
        self._problem: str | None = None
        """Why the last read of the keys failed."""
        self._config = config
        self._seen = SeenTokens()
        self._cooldown_ends = 0.0
        self._reading: asyncio.Task[None] | None = None
        self._refresher: asyncio.Task[None] | None = None

    def start(self) -> None:
        """Do not wait for the provider: toolhop's own keys must work while it is down."""
        if self._refresher is None:
            self._refresher = asyncio.create_task(self._keep_fresh(), context=contextvars.Context())

    async def close(self) -> None:
        if tasks := [task for task in (self._refresher, self._reading) if task]:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)

    async def person(self, token: str, digest: str) -> Person:
        """Return whose token this is, or raise. Only its digest is kept."""
        if person := self._seen.get(digest):
            return person
        claims = await self._check(token)
        is_verified = claims.get("email_verified") in (True, "true")
        person = Person(
            claim(claims, "sub"),
            OIDC,
            claim(claims, "name") or claim(claims, "preferred_username"),
            claim(claims, "email") if is_verified else "",
            self._config.issuer,
            _groups(claims, self._config.groups_claim),
        )
        self._seen.add(digest, person, claims)
        return person

    async def _read_keys(self) -> None:
        """Those who ask at the same time share one read, which goes on if they hang up."""
        if self._reading is None or self._reading.done():
            self._reading = asyncio.create_task(self._read(), context=contextvars.Context())
        await asyncio.wait([self._reading])

    async def _check(self, token: str) -> Json:
        try:
            data = token.encode(errors="replace")
            header = jwt.get_unverified_header(data)
        except (jwt.PyJWTError, RecursionError):
            raise BadToken(_TOKEN, "is not a well-formed JWT") from None
        if (algorithm := header.get("alg")) not in ALGORITHMS:
            raise BadToken(_TOKEN, f"must be signed with one of {', '.join(ALGORITHMS)}")
        # What can be refused without a key must not cause a read of the keys.
        decode(_TOKEN, token, None, ALGORITHMS, self._config.issuer, self._config.audience)
        key_id = header.get("kid")
        claims = self._check_signature(token, algorithm, key_id)
        if not claims and await self._read_again():
            claims = self._check_signature(token, algorithm, key_id)
        if claims:
            return claims
        if key_id and any(key.get("kid") == key_id for key in self._keys):
            raise BadToken(_TOKEN, "has a wrong signature")
        if self._problem:
            message = "The token cannot be checked, as the identity provider's keys cannot be read."
            retry = {"Retry-After": str(COOLDOWN_SECONDS)}
            raise ApiError(503, message, code="provider_unavailable", headers=retry)
        raise BadToken(_TOKEN, "is not signed with any key that the identity provider publishes")

    async def _read_again(self) -> bool:
        """Wait for the read that is under way, or else make one if the last is long enough ago."""
        if self._reading is None or self._reading.done():
            if time.monotonic() < self._cooldown_ends:
                return False
            self._cooldown_ends = time.monotonic() + COOLDOWN_SECONDS
        await self._read_keys()
        return True

    def _check_signature(self, token: str, algorithm: str, key_id: str | None) -> Json | None:
        config = self._config
        for key in self._keys:
            if key_id in (None, key.get("kid")) and key.get("alg", algorithm) == algorithm:
                with suppress(jwt.PyJWTError, BadToken, TypeError, ValueError):
                    public = jwt.PyJWK(key, algorithm)
                    return decode(_TOKEN, token, public, ALGORITHMS, config.issuer, config.audience)
        return None

    async def _keep_fresh(self) -> None:
        while True:
            await self._read_keys()
            await asyncio.sleep(REFRESH_SECONDS / (10 if self._problem else 1))

    async def _read(self) -> None:
        try:
            keys = await fetch_keys(self._config.issuer)
        except ProviderUnreadable as error:
            if str(error) != self._problem:
                log.warning("oidc_unreadable", effect="only known keys work", reason=str(error))
            self._problem = str(error)
            return
        if any(key not in keys for key in self._keys):  # A withdrawn key's tokens go with it.
            self._seen = SeenTokens()
        self._keys, self._problem = keys, None


async def fetch_keys(issuer: str) -> list[Json]:
    """Find the provider's signing keys through its discovery document."""
    timeout = aiohttp.ClientTimeout(total=FETCH_SECONDS)
    async with aiohttp.ClientSession(timeout=timeout, trust_env=True) as http:
        url = f"{issuer.rstrip('/')}/.well-known/openid-configuration"
        found = await _fetch(http, url, _Discovery)
        if found.issuer != issuer:
            raise ProviderUnreadable(
                f'The provider calls itself "{found.issuer}". Write that as `oidc.issuer`.'
            )
        if issuer.startswith("https:") and not found.jwks_uri.startswith("https:"):
            raise ProviderUnreadable(
                f"The provider's keys are at {found.jwks_uri}, which is not HTTPS."
            )
        published = await _fetch(http, found.jwks_uri, _KeySet)
    if keys := [key for key in published.keys if key.get("use", "sig") == "sig"]:
        return keys
    raise ProviderUnreadable(f"{found.jwks_uri} lists no signing keys.")


async def _fetch(http: aiohttp.ClientSession, url: str, kind: type[T]) -> T:
    try:
        async with http.get(url, allow_redirects=False) as response:
            if response.status != 200:
                raise ProviderUnreadable(f"{url} answers with HTTP {response.status}.")
            body = bytearray()
            async for part in response.content.iter_any():
                if len(body := body + part) > MAX_DOCUMENT_BYTES:
                    raise ProviderUnreadable(f"{url} answers with more than 1 MB.")
        return msgspec.json.decode(body, type=kind)
    except TimeoutError:
        raise ProviderUnreadable(f"{url} does not answer within {FETCH_SECONDS} seconds.") from None
    except (aiohttp.ClientError, ValueError, RecursionError) as error:
        raise ProviderUnreadable(f"{url} cannot be read: {error}") from None


def _groups(claims: Json, name: str) -> tuple[str, ...]:
    """A claim's own name may have dots too, as some providers name theirs by a URL."""
    value: object = claims
    for part in [name] if name in claims else name.split("."):
        value = value.get(part) if isinstance(value, dict) else None
    listed = value if isinstance(value, list) else [value]
    return tuple(group for group in listed if isinstance(group, str))
