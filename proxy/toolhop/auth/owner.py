"""Lets the owner of a toolhop without keys into the web page's traces, as no key can.

`toolhop serve` prints a link with a token. The page trades that, once, for a secret of its own.
The store holds digests of both, so that any worker can check them.
"""

import hashlib
import secrets

from toolhop.store.base import Store

HEADER = "X-Toolhop-Owner"
LINK_SECONDS = 7 * 86400
SESSION_SECONDS = 30 * 86400


async def new_link_token(store: Store) -> str:
    return await _issue(store, b"link:", LINK_SECONDS)


async def redeem(store: Store, token: str) -> str | None:
    """Use a link's token up, and return the secret that stands for the owner from now on."""
    if await store.take("owner", _key(b"link:", token)) is None:
        return None
    return await _issue(store, b"session:", SESSION_SECONDS)


async def is_owner(store: Store, secret: str) -> bool:
    return bool(secret and await store.get("owner", [_key(b"session:", secret)]))


async def _issue(store: Store, kind: bytes, seconds: float) -> str:
    secret = secrets.token_hex(24)
    # Under a holder's name that no key has, so that it is the last to be evicted.
    await store.put("owner", _key(kind, secret), b"1", owner=" owner", seconds=seconds)
    return secret


def _key(kind: bytes, secret: str) -> bytes:
    return kind + hashlib.sha256(secret.encode(errors="replace")).digest()
