"""Writes the links to files for an answer, and takes them out of what the model sees.

Whoever has a link can fetch the file, and a model can be talked into passing one on. It would also
imitate the links in its earlier answers, with made-up addresses.
"""

import re
from urllib.parse import quote

from toolhop.events import FileLink
from toolhop.store.files import TOKEN_PREFIX, StoredFile

LINK_MARK = f"/files/{TOKEN_PREFIX}"
"""Every link holds this, whatever address it begins with."""

_TOKEN = rf"{LINK_MARK}[0-9a-f]{{1,32}}"
# The second form is that of an answer that a client kept cut short.
_OWN_LINE = re.compile(
    rf"(?:\n\n|\A)!?\[[^\[\]\n]++\]\([^\s()]{{0,2000}}{_TOKEN}[^\s()]*+(?:\)(?=\n|\Z)|\Z)"
)
_ANY_TOKEN = re.compile(_TOKEN)
# An underscore between letters is no markup. A backslash before a bracket would be maths to some.
_MARKUP = re.compile(r"[\\`*\[\]<>&!$~|]|(?<![^\W_])_|_(?![^\W_])")


def link_to(file: StoredFile, base_url: str) -> FileLink:
    url = f"{base_url}/files/{file.token}/{quote(file.name, safe='')}"
    return FileLink(file.name, file.media_type, file.size, url)


def as_markdown(link: FileLink, *, as_picture: bool) -> str:
    return f"{'!' * as_picture}[{_as_text(link.name)}]({link.url})"


def without_links(text: str, *, is_answer: bool) -> str:
    """Restore an answer as the model wrote it, and make any other link useless."""
    if is_answer:
        text = _OWN_LINE.sub("", text)
    return _ANY_TOKEN.sub("/files/…", text)


def _as_text(name: str) -> str:
    return _MARKUP.sub(lambda found: f"&#{ord(found[0])};", name)
