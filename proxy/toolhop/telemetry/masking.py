"""Keeps known secrets out of tool results, errors and logs.

There is one set of secrets for the whole process. It only grows, because a key that a reload
removed may still be valid somewhere.

Most secrets are masked wherever they stand. One that ordinary text may hold too, such as the
password "postgres", is masked only where it stands as a credential.
"""

import json
import os
import re
from base64 import b64encode
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import product
from urllib.parse import quote, quote_plus, unquote, unquote_to_bytes

from toolhop.config import Config
from toolhop.config.placeholders import MARKED

MASK = "[secret]"
MIN_SECRET_LENGTH = 4
MIN_DISTINCTIVE_LENGTH = 8
_SECRET_NAME_END = r"""
    (?: token | secret | pass(?:word|wd|phrase) | _pwd | secret_?key_base
      | (?:api|access|auth|private|secret)key
      | (?<![a-z]) (?: pass | auth(?:orization)? | credentials? | cookie | jwt | pat
                     | (?<!sort_)(?<!primary_)(?<!partition_)(?<!cache_)(?<!foreign_) key )
    ) (?:_?\d+)?"""
SECRET_NAME = re.compile(f"{_SECRET_NAME_END}$", re.IGNORECASE | re.VERBOSE)
_BEFORE_CREDENTIAL = re.compile(
    rf"""(?: (?: {_SECRET_NAME_END} | (?<![a-z])pwd )
             (?: [\\"'\]]*+ [ \t]*+ (?: =>? | := | : | > )  # password=, "password":, <password>
               | (?: \\n | [\\"',\s] )++ value [\\"']*+ :   # In a list of names and values
               | [ ] (?:is|was) [ :]
               | [ ] (?=[\\"'])                             # PASSWORD 'x'
             )
           | (?: password | token | secret | key | -pass | bearer | identified[ ]by ) [ ]
         ) [ \t]*+ [\\"'`]*+ \Z""",
    re.IGNORECASE | re.VERBOSE,
)
LOOK_BACK_CHARACTERS = 80
# Many letters, a capital inside or a long run of consonants mark a string that was made up.
_WORD = re.compile(r"(?!.*(?i:[b-df-hj-np-tv-xz]{5}))(?:[A-Za-z][a-z]{1,13}|[A-Z]{2,14})")
_NAME_OR_NUMBER = re.compile(r"[^\W\d]*[\d.]*")  # Such as "admin", "test1" or "1.10".
_SWITCH_OR_COUNT = re.compile(r"true|false|none|null|\d{1,7}", re.IGNORECASE)  # As in USE_AUTH.
_FLAG_OR_HEADER = re.compile(r"([\w-]{1,100})(?:=|:(?!/) ?)(.+)")  # As on a command line.
_OTLP_HEADERS = re.compile(r"OTEL_EXPORTER_OTLP_(?:[A-Z]+_)?HEADERS")
_URL_LOGIN = re.compile(r"://([^/:@\s]*):([^/\s]+)@")
_URL_PARAMETER = re.compile(r"[?&]([\w.-]+)=([^&#\s]+)")
_BASE64_LINE = re.compile(r"^[A-Za-z0-9+/=]{16,}(?=\r?$)", re.MULTILINE)
WORD_BYTES = 8
MIN_INDEXED = 40  # With fewer secrets, searching for each one is faster than the index.
TOKENS_PER_HOLDER = 8
MOST_HOLDERS = 20_000
_SHORT = -1  # Stands in the index for the words of a token that is too short to have any.


class _Secrets:
    """Holds the secrets, and an index that finds those which a text may contain in one pass.

    With 1,000 secrets, that is about twenty times as fast as searching for each one.

    The text is cut into words of eight bytes. A secret of fifteen bytes or more covers a whole word
    wherever it stands, and that word starts at one of the secret's first eight bytes. The index
    maps those eight possible words to the secret.
    """

    def __init__(self, secrets: set[str]) -> None:
        self.all = secrets
        long = {secret for secret in secrets if len(secret) >= 2 * WORD_BYTES - 1}
        indexed = long if len(long) >= MIN_INDEXED else set()
        self._unindexed = sorted(secrets - indexed, key=len, reverse=True)
        self._by_word: dict[int, list[str]] = {}
        for secret, start in product(indexed, range(WORD_BYTES)):
            self._by_word.setdefault(_words(secret, start)[0], []).append(secret)

    def candidates(self, text: str) -> list[str]:
        """Return the secrets that may be in `text`, longest first, as one can contain another."""
        if not self._by_word:
            return self._unindexed
        words = self._by_word.keys() & _words(text)
        found = {secret for word in words for secret in self._by_word[word]}
        return sorted(found, key=len, reverse=True) + self._unindexed


def _words(text: str, start: int = 0) -> memoryview:
    data = memoryview(text.encode(errors="replace"))[start:]
    return data[: len(data) - len(data) % WORD_BYTES].cast("Q")


class _Tokens:
    """Holds the tokens of sign-ins, indexed like `_Secrets`. They change often, so only each
    holder's latest are kept. A thread may be reading the index, so its tuples are replaced."""

    def __init__(self) -> None:
        self._held: dict[str, tuple[str, ...]] = {}
        self._by_word: dict[int, tuple[str, ...]] = {}

    def add(self, holder: str, tokens: Sequence[str]) -> None:
        held = self._held.pop(holder, ())
        new = [token for token in dict.fromkeys(tokens) if token not in held]
        kept = [token for token in held if token not in tokens] + [*dict.fromkeys(tokens)]
        self._held[holder] = (*kept[-TOKENS_PER_HOLDER:],)
        dropped = kept[:-TOKENS_PER_HOLDER]
        if len(self._held) > MOST_HOLDERS:
            dropped += self._held.pop(next(iter(self._held)))
        for token in new:
            for word in _last_words(token):
                self._by_word[word] = (*self._by_word.get(word, ()), token)
        for token in dropped:
            for word in _last_words(token):
                rest = [*self._by_word[word]]
                rest.remove(token)
                if rest:
                    self._by_word[word] = (*rest,)
                else:
                    del self._by_word[word]

    def candidates(self, text: str) -> list[str]:
        if not self._by_word:
            return []
        words = [_SHORT, *self._by_word.keys() & _words(text)]
        found = {token for word in words for token in self._by_word.get(word, ())}
        return sorted(found, key=len, reverse=True)


def _last_words(token: str) -> list[int]:
    """A token's end sets it apart, as all of a provider's JWTs begin alike."""
    if len(end := token[1 - 2 * WORD_BYTES :]) < 2 * WORD_BYTES - 1:
        return [_SHORT]
    return [_words(end, start)[0] for start in range(WORD_BYTES)]


_secrets = _Secrets(set())
_tokens = _Tokens()
_ordinary: set[str] = set()
_longest = 0


def conceal_secrets_of(config: Config) -> None:
    """Make `mask` replace the secrets in the config, its secret files and the environment."""
    global _secrets, _ordinary, _longest
    from_files = ({"secret": text} for text in config.secret_files.values())
    # A member such as `key:alice` reads like a header with a secret.
    settings = config.model_dump(exclude={"groups": {"__all__": {"members"}}})
    found = {
        secret
        for secret in map(str.strip, _find([settings, os.environ, *from_files]))
        if len(secret) >= MIN_SECRET_LENGTH
        and not (_SWITCH_OR_COUNT.fullmatch(secret) or _is_file(secret))
    }
    # A private key may be printed or quoted a line at a time.
    found.update(*(_BASE64_LINE.findall(secret) for secret in found if "\n" in secret))
    ordinary = set(filter(_is_ordinary, found))
    _ordinary = _ordinary.union(*map(_spellings, ordinary))
    _secrets = _Secrets(_secrets.all.union(*map(_spellings, found - ordinary)))
    _longest = max([_longest, *map(len, _secrets.all | _ordinary)])


def conceal_tokens(holder: str, tokens: Iterable[str]) -> None:
    """Make `mask` replace the tokens of a sign-in, until their holder has several newer ones."""
    global _longest
    if distinctive := [t for t in tokens if len(t) >= MIN_SECRET_LENGTH and not _is_ordinary(t)]:
        _longest = max(_longest, *map(len, distinctive))
        _tokens.add(holder, distinctive)


def mask(text: str) -> str:
    for secret in _tokens.candidates(text) + _secrets.candidates(text):
        if secret in text:
            text = text.replace(secret, MASK)
    for secret in _ordinary:
        if secret in text:
            text = _mask_as_credential(secret, text)
    return text


def mask_start(text: str, length: int) -> str:
    """Return more than `length` characters from the start of `mask(text)`, or all of it.

    Cutting a text first could leave half of a secret, and masking all of a huge one takes long.
    """
    end = 2 * (length + _longest)
    while end < len(text):
        if len(masked := mask(text[:end])) > length + _longest:
            return masked[: len(masked) - _longest]
        end *= 2
    return mask(text)


def _mask_as_credential(secret: str, text: str) -> str:
    previous = 0

    def replacement(found: re.Match[str]) -> str:
        nonlocal previous
        start, end = found.span()
        # Never looking back past the previous match keeps the work linear.
        earliest, previous = max(previous, start - LOOK_BACK_CHARACTERS), start
        is_login = text.endswith(":", 0, start) and text.startswith("@", end)  # user:x@host
        if is_login and not text.endswith("mailto:", 0, start):
            return MASK
        return MASK if _BEFORE_CREDENTIAL.search(text, earliest, start) else secret

    return re.sub(rf"{re.escape(secret)}(?![\w-])", replacement, text)


def _is_ordinary(secret: str) -> bool:
    """Whether text may well hold the secret by chance."""
    pattern = _NAME_OR_NUMBER if len(secret) < MIN_DISTINCTIVE_LENGTH else _WORD
    return bool(pattern.fullmatch(secret))


def _spellings(secret: str) -> set[str]:
    """The secret as it is, and as it is written in URLs and in JSON."""
    data = secret.encode(errors="replace")
    in_json = (json.dumps(secret, ensure_ascii=escaped)[1:-1] for escaped in (True, False))
    return {secret, quote(data), quote(data, safe=""), quote_plus(data), *in_json}


def _is_file(text: str) -> bool:
    """Variables such as SSH_KEY often name the file that holds the secret."""
    return text.startswith("/") and os.path.exists(text)  # noqa: PTH110


def _find(value: object, name: str = "") -> Iterator[str]:
    """Yield the values that have a secret's name, and the credentials in URLs."""
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from _find(item, str(key))
    elif isinstance(value, list | tuple):
        for before, item in zip(["", *value], value, strict=False):
            flag = before if isinstance(before, str) and before.startswith("--") else ""
            yield from _find(item, flag)
    elif isinstance(value, str) and MARKED.search(value):  # The secret is beside the placeholder.
        for part in MARKED.split(value)[::2]:
            yield from _find(part.strip(" :;,./"), name)
    elif isinstance(value, str):
        if SECRET_NAME.search(name):
            yield re.sub(r"^(?i:bearer|basic|token) +", "", value)
        elif _OTLP_HEADERS.fullmatch(name):  # Each collector has its own name for the key.
            for header in value.split(","):
                yield from _find(unquote(re.split("[=:]", header, maxsplit=1)[-1]).strip(), "key")
        elif named := _FLAG_OR_HEADER.fullmatch(value):
            yield from _find(named[2], named[1])
        for user, password in _URL_LOGIN.findall(value):
            yield unquote(password)
            yield b64encode(unquote_to_bytes(f"{user}:{password}")).decode()
        for key, item in _URL_PARAMETER.findall(value):
            yield from _find(unquote(item), key)
