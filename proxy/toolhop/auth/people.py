"""Reads who a client says is asking: from plain headers, or from Open WebUI's signed token."""

from collections.abc import Mapping
from urllib.parse import unquote

from toolhop.auth.tokens import BadToken, SeenTokens, claim, decode
from toolhop.caller import Person
from toolhop.config import KeyConfig
from toolhop.json_data import Json

USER_HEADERS = ("X-Toolhop-User", "X-OpenWebUI-User-Id", "X-LibreChat-User-Id", "X-User-Id")
NAME_HEADERS = ("X-Toolhop-User-Name", "X-OpenWebUI-User-Name")
EMAIL_HEADERS = ("X-Toolhop-User-Email", "X-OpenWebUI-User-Email")
TOKEN_HEADER = "X-OpenWebUI-User-Jwt"

Headers = Mapping[str, str]


class NamedPeople:
    """Reads the person that a request names, and remembers the tokens that it has read."""

    def __init__(self) -> None:
        self._seen = SeenTokens()

    def claimed(self, headers: Headers) -> str:
        """The id that a client gives, unchecked. It may only keep memory apart."""
        if user := first_header(headers, USER_HEADERS):
            return user
        token = headers.get(TOKEN_HEADER)
        return claim(_claims(token, "", expires=False), "sub") if token else ""

    def forwarded(self, headers: Headers, name: str, key: KeyConfig) -> Person | None:
        """The person for whom a key with `forwards_users` vouches, if it names one."""
        vouched_by = f"key:{name}"
        if token := headers.get(TOKEN_HEADER):
            return self._from_token(token, vouched_by, key.user_token_secret)
        if not (id := first_header(headers, USER_HEADERS)):
            return None
        if key.user_token_secret:
            raise BadToken(
                TOKEN_HEADER, "is missing. A key with `user_token_secret` takes no plain names"
            )
        full_name = unquote(first_header(headers, NAME_HEADERS))
        return Person(id, vouched_by, full_name, first_header(headers, EMAIL_HEADERS))

    def _from_token(self, token: str, vouched_by: str, secret: str) -> Person:
        """Without a secret, the token counts for as much as a plain header from the same key."""
        if person := self._seen.get((token, vouched_by, secret)):
            return person
        claims = _claims(token, secret, expires=True)
        person = Person(
            claim(claims, "sub"), vouched_by, claim(claims, "name"), claim(claims, "email")
        )
        self._seen.add((token, vouched_by, secret), person, claims)
        return person


def _claims(token: str, secret: str, *, expires: bool) -> Json:
    return decode(TOKEN_HEADER, token, secret or None, ["HS256"], "open-webui", expires=expires)


def first_header(headers: Headers, names: tuple[str, ...]) -> str:
    for name in names:
        if value := headers.get(name):
            # Not replaced, or names that differ only in bytes that are not UTF-8 would be one.
            return value.encode(errors="backslashreplace").decode()
    return ""
