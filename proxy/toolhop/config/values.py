"""The kinds of value that settings hold, and how each is checked."""

import importlib
import pkgutil
import re
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, TypeVar
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, PositiveFloat, PositiveInt, ValidationInfo

T = TypeVar("T")

PERIODS = {"second": 1, "minute": 60, "hour": 3600, "day": 86400}
BUILT_IN_PACKAGE = "toolhop_tools"


def built_in_sources() -> list[str]:
    modules = pkgutil.iter_modules(importlib.import_module(BUILT_IN_PACKAGE).__path__)
    return [module.name for module in modules if not module.name.startswith("_")]


def duration_seconds(text: str) -> float | None:
    """Read a duration such as `2h` or `7d`. Return None for any other text."""
    found = re.fullmatch(r"(\d{1,9}(?:\.\d+)?)([smhd])", text)
    units = {name[0]: seconds for name, seconds in PERIODS.items()}
    return float(found[1]) * units[found[2]] if found else None


def _moment(value: object) -> datetime:
    """Pydantic would read a number as epoch seconds, and 30 as a time in 1970."""
    try:
        moment = datetime.fromisoformat(str(value))
        return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    except (ValueError, OverflowError):
        raise ValueError("write a date like 2030-01-31, or 2030-01-31T17:00 in UTC.") from None


def _http_url(url: str) -> str:
    # Only a bare address is quoted back: anything else may be, or hold, a secret.
    if re.fullmatch(r"(localhost|[\d.]+|[\w.-]+:\d{1,5})(/v1)?/?", url):
        raise ValueError(f'"{url}" has no scheme. Write "http://{url}".')
    with suppress(ValueError):
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return url
    raise ValueError('expected an address like "http://host:8080" or "https://host".')


def _link_base(url: str) -> str:
    """Paths are added to it, and everyone who gets a link sees all of it."""
    if re.search(r"[?#\s]", url) or "@" in urlsplit(url).netloc:
        raise ValueError('expected no login, query or space, as in "https://tools.example/ai".')
    return url


def _origin(url: str) -> str:
    if url == "*":
        raise ValueError('"*" would let any web page run your tools. List each origin.')
    if not re.fullmatch(r"[a-zA-Z][\w+.-]*://[^/*\s]+/?", url):
        raise ValueError('expected an origin, with no path, like "https://chat.example".')
    # A browser's `Origin` never has the scheme's own port.
    return re.sub(r"^(http://.+):80$|^(https://.+):443$", r"\1\2", url.rstrip("/").lower())


def _host_name(text: str) -> str:
    if not re.search(r"[/*,\s]", text):
        with suppress(UnicodeError):  # A label is empty or too long.
            text.encode("idna")
            return text
    raise ValueError('expected one exact name or address, with no scheme or "*".')


def _rate(text: str) -> str:
    if not re.fullmatch(rf"[1-9]\d*/({'|'.join(PERIODS)})", text := text.replace(" ", "")):
        raise ValueError(f'write it like "60/minute", per {", ".join(PERIODS)}.')
    return text


def _tool_name(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,64}", text):
        raise ValueError("use up to 64 of A-Z, a-z, 0-9, _ and -.")
    return text


def _bearer_token(text: str) -> str:
    if len(text.split()) != 1:
        raise ValueError("must be one word, since clients send it as a bearer token.")
    return text.strip()


def _folder(info: ValidationInfo) -> Path:
    """The base of relative paths: the config's folder, or the current one for an override."""
    context = info.context or {}
    if "folder" in context and info.field_name not in context.get("overridden", ()):
        return Path(context["folder"])
    return Path.cwd()


def _location(text: str, info: ValidationInfo) -> str:
    if not text.strip():
        raise ValueError("cannot be empty.")
    try:
        return text if "://" in text else str(_folder(info) / Path(text).expanduser())
    except RuntimeError:
        raise ValueError('the home folder that "~" stands for is unknown.') from None


def _store(text: str, info: ValidationInfo) -> str:
    """Refuse words such as `none`, which would otherwise create a file with that name."""
    if text.strip().lower() in ("none", "off", "no", "false", ":memory:"):
        raise ValueError(
            "toolhop needs a store: a file or a redis:// URL. "
            "To keep no tool results in it, write `memory: false`."
        )
    return _location(text, info)


def _tool_item(text: str, info: ValidationInfo) -> str:
    """A built-in's or a module's name stays as it is. Anything else becomes an absolute path."""
    if "://" in text:
        raise ValueError("a URL belongs under `mcpServers` or `openapi`.")
    if text.isidentifier() and (text in built_in_sources() or not (_folder(info) / text).is_dir()):
        return text
    is_dotted = all(map(str.isidentifier, text.split("."))) and not text.endswith(".py")
    if is_dotted and not (_folder(info) / text).exists():
        return text
    return _location(text, info)


def _as_list(value: object) -> object:
    return [value] if isinstance(value, str | dict) else value


def _one_name(value: object) -> object:
    """Without brackets, YAML reads `ann, bob` as one name, which would match nothing."""
    if isinstance(value, str) and "," in value:
        raise ValueError("put a list in brackets, as in [a, b].")
    return value


def _text(value: object) -> object:
    return str(value).lower() if isinstance(value, bool) else value


def _number(value: object) -> object:
    """Pydantic would read `false` as 0, and `port: false` as any free port."""
    if isinstance(value, bool):
        raise ValueError("expected a number.")
    return value


def _capped(amount: float) -> float:
    """Cap a huge amount, written for no limit, so that as megabytes it fits in 64 bits."""
    return min(amount, 1e12)


ListOf = Annotated[tuple[T, ...], BeforeValidator(_as_list)]
"""A list, which may also be written as a single item."""
Names = Annotated[ListOf[str], BeforeValidator(_one_name)]
Text = Annotated[str, BeforeValidator(_text)]
Number = Annotated[float, BeforeValidator(_number)]
Whole = Annotated[int, BeforeValidator(_number)]
Count = Annotated[PositiveInt, BeforeValidator(_number)]
Amount = Annotated[PositiveFloat, BeforeValidator(_number), AfterValidator(_capped)]
Url = Annotated[str, AfterValidator(_http_url)]
PublicUrl = Annotated[Url, AfterValidator(_link_base)]
Origin = Annotated[str, AfterValidator(_origin)]
HostName = Annotated[str, AfterValidator(_host_name)]
Rate = Annotated[str, AfterValidator(_rate)]
Moment = Annotated[datetime, BeforeValidator(_moment)]
BearerToken = Annotated[str, AfterValidator(_bearer_token)]
Location = Annotated[str, AfterValidator(_location)]
StoreLocation = Annotated[str, AfterValidator(_store)]
ToolName = Annotated[str, AfterValidator(_tool_name)]
ToolItem = Annotated[str, AfterValidator(_tool_item)]
