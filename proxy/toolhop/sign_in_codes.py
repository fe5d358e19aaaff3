"""The form of sign-in links and codes, by which they are recognised in a chat."""

import re
import secrets
import zlib

LINK_PATH = "/sign-in?link="
LINK_SECONDS = 600
LETTERS = "BCDFGHJKLMNPQRSTVWXZ"
"""Without vowels and digits, a code spells no word and is hard to misread."""

_LINK = re.compile(rb"sign-in\?link=[0-9a-f]+")
# Starting at the dash lets the search skip through a long text.
_CODE = re.compile(rf"-(?<=([{LETTERS}]{{4}})-)([{LETTERS}]{{4}})".encode(), re.IGNORECASE)


def new_code() -> str:
    letters = "".join(secrets.choice(LETTERS) for _ in range(6))
    return normalized(letters + _checksum(letters))


def normalized(typed: str) -> str:
    letters = re.sub(r"[\W_]", "", typed).upper()
    return f"{letters[:4]}-{letters[4:]}"


def find_code(text: str) -> str:
    """Return the first code in a text, or ""."""
    found = _codes(text.encode(errors="replace"))
    return normalized((found[0][1] + found[0][2]).decode()) if found else ""


def without_secrets(text: bytes) -> bytes:
    """Take the links' secrets and the codes out of text or JSON."""
    for found in _codes(text):
        text = text.replace(found[1] + found[0], b"[sign-in code]")
    return _LINK.sub(b"sign-in", text)


def _codes(text: bytes) -> list[re.Match[bytes]]:
    """The checksum tells a code from other text of its shape, such as "HTTP-SMTP"."""
    return [
        found
        for found in _CODE.finditer(text)
        if (letters := (found[1] + found[2]).decode().upper())[6:] == _checksum(letters[:6])
    ]


def _checksum(letters: str) -> str:
    first, second = divmod(zlib.crc32(letters.encode()) % len(LETTERS) ** 2, len(LETTERS))
    return LETTERS[first] + LETTERS[second]
