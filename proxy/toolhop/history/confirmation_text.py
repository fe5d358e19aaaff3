"""Recognises toolhop's request for confirmation in a history, and reads the user's reply to it."""

import re
import secrets

from toolhop.history import sign_in_text
from toolhop.history.digests import as_typed, digest, without_blocks
from toolhop.history.messages import LONGEST_SEARCHED, Message

CONFIRM_SECONDS = 600
OPENING = "May I make"
LONGEST_REPLY = 100

_ENDING = re.compile(r"Anything\s+else\s+cancels\.\s+\(toolhop [0-9a-f]{6}\)")
_YES = (
    "yes|y|yeah|yep|yup|sure|ok|okay|alright|all right|of course|go ahead|go for it|do it|please do"
    "|proceed|i confirm|confirm|confirmed|approve|approved|agreed"
    "|ja|jawohl|oui|d'accord|sí|si|sì|sim|evet|да|так|はい|是|是的|好|好的|네|예|نعم|हाँ|👍"
)
_NO = "no|n|nope|cancel|don't|do not|stop|nein|nee|nei|nej|non|não|nie|нет|いいえ|不|不要|아니요"
_POLITE = "please|thanks|thank you|bitte|danke|gerne|merci|s'il vous plaît|por favor|gracias|takk"
_PHRASE = re.compile(rf"(?:(?P<yes>{_YES})|(?P<no>{_NO})|{_POLITE})(?: |\Z)")
_PUNCTUATION = re.compile(r"[\s.,!¡*。，、！\ufe0f]+")


def new_ending(step: str = "Reply **yes** within ten minutes.") -> str:
    """The last line of a question, with a random mark that tells it from all others."""
    mark = secrets.token_hex(3)
    return f"{step} Anything else cancels. (toolhop {mark})"


def find_mark(answer: str) -> str:
    """Return an id for the question in an answer, or "" if there is none.

    It covers the calls as well as the random mark, so a yes counts only for what the user saw.
    """
    question = _question_in(answer)
    return question and digest("".join(question.split()).encode())


def asks_for_code(answer: str) -> bool:
    return _question_in(answer).startswith(sign_in_text.OPENING)


def _question_in(answer: str) -> str:
    answer = answer[-LONGEST_SEARCHED:]
    if "(toolhop " not in answer or not (endings := [*_ENDING.finditer(answer)]):
        return ""
    before, end = answer[: endings[-1].start()], endings[-1].end()
    # Decided by the ending, as a call's arguments could hold either opening.
    is_sign_in = before.rstrip().endswith(sign_in_text.LAST_STEP)
    start = before.rfind(sign_in_text.OPENING if is_sign_in else OPENING)
    return answer[max(0, start) : end]


def read_reply(message: Message) -> bool | None:
    """Return True for plain agreement, False for plain refusal, and None for anything more."""
    if message.role != "user" or message.attachments:
        return None
    text = without_blocks(as_typed(message.lines)).strip()
    if len(text) > LONGEST_REPLY:
        return None
    text = _PUNCTUATION.sub(" ", text.casefold().replace("’", "'")).strip()
    phrases = [*_PHRASE.finditer(text)]
    words = [phrase[0].strip() for phrase in phrases]
    # Saying a word twice, as in "yeah yeah", need not mean it.
    if " ".join(words) != text or len(set(words)) < len(words):
        return None
    verdicts = {phrase.lastgroup for phrase in phrases} - {None}
    return verdicts == {"yes"} if len(verdicts) == 1 else None
