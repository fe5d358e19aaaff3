"""Checks JSON Web Tokens with PyJWT, says why one is refused, and remembers the good ones."""

import time
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING

from toolhop.caller import Person
from toolhop.errors import ApiError
from toolhop.json_data import Json

if TYPE_CHECKING:
    from jwt import PyJWK
    from jwt.types import Options

MOST_SEEN = 10_000
CLOCK_SKEW_SECONDS = 60
"""How far the issuer's clock may be ahead. A token's expiry gets no such allowance."""


class BadToken(ApiError):
    def __init__(self, what: str, fault: str) -> None:
        challenge = {"WWW-Authenticate": 'Bearer error="invalid_token"'}
        super().__init__(401, f"{what} {fault}.", code="invalid_token", headers=challenge)


class SeenTokens:
    """The people whose tokens were checked lately, each until that token expires."""

    def __init__(self) -> None:
        self._seen: dict[Hashable, tuple[Person, float]] = {}

    def get(self, token: Hashable) -> Person | None:
        found = self._seen.get(token)
        return found[0] if found and time.time() < found[1] else None

    def add(self, token: Hashable, person: Person, claims: Json) -> None:
        if len(self._seen) >= MOST_SEEN:
            del self._seen[next(iter(self._seen))]
        self._seen[token] = person, int(claims["exp"])


def decode(
    what: str,
    token: str,
    key: "PyJWK | str | None",
    algorithms: Sequence[str],
    issuer: str,
    audience: Sequence[str] = (),
    expires: bool = True,
) -> Json:
    """Return a token's claims. Without a key, all but the signature is checked."""
    import jwt

    options: Options = {
        "verify_signature": key is not None,
        "verify_exp": expires,
        "verify_nbf": expires,
        "verify_iss": True,
        "verify_aud": bool(audience),
        "verify_iat": False,
        "require": ["sub", "exp"] if expires else ["sub"],
    }
    try:
        claims = jwt.decode(
            token.encode(errors="replace"),
            key or "",
            algorithms,
            options,
            issuer=issuer,
            audience=audience or None,
            leeway=CLOCK_SKEW_SECONDS,
        )
        if expires and int(claims["exp"]) <= time.time():
            raise jwt.ExpiredSignatureError
    except jwt.MissingRequiredClaimError as error:
        raise BadToken(what, f"has no `{error.claim}` claim") from None
    except (jwt.PyJWTError, TypeError, ValueError, OverflowError, RecursionError) as error:
        faults: dict[type, str] = {
            jwt.ExpiredSignatureError: "has expired",
            jwt.ImmatureSignatureError: "is not valid yet. Check the issuer's clock",
            jwt.InvalidSignatureError: "has a wrong signature",
            jwt.InvalidAlgorithmError: "is signed with an algorithm that its key does not allow",
            jwt.InvalidIssuerError: f'is from another issuer than "{issuer}"',
            jwt.InvalidAudienceError: f"is for another audience than {' or '.join(audience)}",
        }
        raise BadToken(what, faults.get(type(error), "is not a well-formed JWT")) from None
    if not claim(claims, "sub"):
        raise BadToken(what, "names nobody in its `sub` claim")
    return claims


def claim(claims: Json, name: str) -> str:
    """A claim that should be text, made safe to store."""
    value = claims.get(name)
    return value.encode(errors="backslashreplace").decode() if isinstance(value, str) else ""
