"""toolhop's request to sign in, which ends and resumes a turn just as a confirmation does."""

import re

from toolhop.history.digests import as_typed, without_blocks
from toolhop.history.messages import Message
from toolhop.sign_in_codes import find_code, normalized

OPENING = "To go on, I need you to sign in to"
LAST_STEP = "Then reply with the code that you are shown, within ten minutes."
WRONG_CODE = "That code is wrong or has expired."
UNCHECKED_CODE = "That code cannot be checked right now. Send it again later."
LONGEST_SEARCHED = 2000

_FILLER = re.compile(r"\b(?:here|it|is|the|my|code|ok|done|thanks)\b(?!-)|['’]s\b", re.IGNORECASE)
_CODE_LIKE = re.compile(r"[A-Z0-9]{3,6}[- ][A-Z0-9]{3,6}|\w{3,6}-\w{3,6}|(?=.*\d)\w{4,12}")
_NO_VOWELS = re.compile(r"[^\Waeiou]{3,5} ?[^\Waeiou]{3,5}", re.IGNORECASE)


def request(source: str, link: str) -> str:
    return f"{OPENING} {source}. Open this link:\n\n{link}"


def read_code(message: Message) -> str:
    """Return the code, right or mistyped, if the message says nothing else."""
    if message.attachments or not (text := _typed(message)):
        return ""
    text = _FILLER.sub("", text).strip(" \t\r\n.,:!`*'\"")
    return normalized(text) if _CODE_LIKE.fullmatch(text) or _NO_VOWELS.fullmatch(text) else ""


def code_in(message: Message | None) -> str:
    """Return a code that stands among other words, or that comes without the request before it."""
    return find_code(_typed(message)) if message else ""


def _typed(message: Message) -> str:
    text = without_blocks(as_typed(message.lines)) if message.role == "user" else ""
    return text if len(text) <= LONGEST_SEARCHED else ""
