"""Makes results and failures fit to leave toolhop, and keeps their masks from being sent back."""

import base64
import re
from contextlib import suppress
from urllib.parse import quote

from msgspec.structs import astuple, replace

from toolhop.api import Image, Source, ToolError, ToolResult
from toolhop.catalog.call import Call, Handler, Outcome
from toolhop.catalog.escapes import unescape_json
from toolhop.catalog.file_cleaning import cleaned_files
from toolhop.catalog.file_limits import with_note
from toolhop.catalog.tool import (
    InvalidCall,
    NotStarted,
    OutcomeUnknown,
    Refused,
    RemoteError,
    SignInNeeded,
)
from toolhop.events import Status
from toolhop.offload import offload
from toolhop.surrogates import repair_text
from toolhop.telemetry.logs import log
from toolhop.telemetry.masking import MASK, mask, mask_start

MAX_RESULT_CHARACTERS = 4_000_000
OUTCOME_UNKNOWN = "Outcome unknown: it may have taken effect."
MAX_ERROR_CHARACTERS = 2000
MAX_LINE_CHARACTERS = 200
SEARCHED_ERROR_CHARACTERS = 100_000
MAX_TRACEBACK_CHARACTERS = 16_000
MASK_REFUSED = (
    f"Not run: the arguments hold {MASK}, which stands for a value that was hidden from you, and "
    "would be used in place of the real one. Leave that part alone, or ask the user to do this."
)
_URL_SECRETS = re.compile(r"(?<=://)[^/\s@]+@|(?<=\?)[\w%.-]+=[^\s'\"]+")
_WEB_ADDRESS = re.compile(r"https?://[^/].{0,4000}", re.IGNORECASE)
_STATUSES: dict[type, Status] = {
    InvalidCall: "invalid",
    Refused: "refused",
    NotStarted: "not_started",
    OutcomeUnknown: "unknown",
}


async def refuse_mask(call: Call, proceed: Handler) -> Outcome:
    """Refuse the mask as an argument from a conversation or code that was given a masked value."""
    parent = call.parent
    if _holds_mask(call.arguments) and (
        (parent and parent.was_given_mask) or call.supervisor.was_shown_mask()
    ):
        raise Refused(MASK_REFUSED)
    outcome = await proceed(call)
    if parent and outcome.result.masked:
        parent.was_given_mask = True
    return outcome


def _holds_mask(arguments: object) -> bool:
    pending = [arguments]
    while pending:
        value = pending.pop()
        if isinstance(value, str) and MASK in value:
            return True
        if isinstance(value, dict):
            pending += [*value, *value.values()]
        elif isinstance(value, list | tuple):
            pending += value
    return False


async def clean_result(call: Call, proceed: Handler) -> Outcome:
    """Mask secrets in every part of the result, and bound its size."""
    return await cleaned(call, await proceed(call), call.was_given_mask)


async def cleaned(call: Call, outcome: Outcome, was_given_mask: bool) -> Outcome:
    size = characters_in(outcome.result)
    return await offload(call.scope.caller, size, _cleaned, outcome, was_given_mask)


def characters_in(result: ToolResult) -> int:
    images = sum(len(image.base64) for image in result.images)
    sources = sum(len(text) for source in result.sources for text in astuple(source))
    json = 0 if result.json is result.text else len(result.json)
    return len(result.text) + json + images + sources + sum(len(f.data) for f in result.files)


def _cleaned(outcome: Outcome, was_given_mask: bool) -> Outcome:
    result = outcome.result
    letters = unescape_json(result.text)  # First, as an escape would hide a secret from `mask`.
    value = letters if result.json == result.text else unescape_json(result.json)
    result = replace(result, text=letters, json=value)
    text = mask(result.text)
    json = text if result.json == result.text else mask(result.json)
    images = tuple(map(_masked_image, result.images))
    sources = tuple(Source(*map(mask, astuple(source))) for source in result.sources)
    masked = (text, json, sources) != (result.text, result.json, result.sources)
    if was_given_mask or not outcome.ok:  # Such text has been masked before.
        masked = masked or MASK in text
    if (excess := len(text) - MAX_RESULT_CHARACTERS) > 0:
        text = f"{text[:MAX_RESULT_CHARACTERS]}\n[{excess} more characters were dropped.]"
    files, dropped = cleaned_files(result.files)
    result = replace(
        result,
        text=repair_text(with_note(text, dropped)),
        files=files,
        json=json if len(json) <= MAX_RESULT_CHARACTERS else "",
        images=images,
        sources=tuple(filter(None, map(_web_page, sources))),
        masked=masked,
    )
    return replace(outcome, result=result)


def _web_page(source: Source) -> Source | None:
    """Clients make a link of a source, so one such as `javascript:` is left out."""
    url = repair_text(source.url).strip()
    if not _WEB_ADDRESS.fullmatch(url):
        return None
    url = "".join(each if each.isprintable() and each != " " else quote(each) for each in url)
    return Source(url, one_line(source.title), repair_text(source.alias))


def _masked_image(image: Image) -> Image:
    data = image.base64
    if "svg" in image.media_type:  # The one kind of picture that is text.
        text = base64.b64decode(data).decode(errors="surrogateescape")
        data = base64.b64encode(mask(text).encode(errors="surrogateescape")).decode()
    return Image(mask(image.media_type), data)


def one_line(text: str) -> str:
    """Make a short, masked line of a tool's text, without control characters."""
    start = repair_text(mask_start(unescape_json(text), MAX_LINE_CHARACTERS + 1))
    letters = (each if each.isprintable() else " " for each in start[:MAX_LINE_CHARACTERS])
    line = " ".join("".join(letters).split())
    return f"{line}…" if len(start) > MAX_LINE_CHARACTERS else line


def explained(call: Call, error: Exception) -> Outcome:
    if isinstance(error, SignInNeeded):
        call.needs_sign_in, call.new_link = True, error.new_link
        return failure("refused", str(error))
    if isinstance(error, ToolError):
        return failure(_STATUSES.get(type(error), "error"), str(error))
    log_raised("tool_raised", call, error)
    return failure("error", f"{call.name} failed: {describe(error)}")


def log_raised(event: str, call: Call, error: BaseException) -> None:
    if isinstance(error, RemoteError):
        traceback = mask(error.traceback[-SEARCHED_ERROR_CHARACTERS:])[-MAX_TRACEBACK_CHARACTERS:]
        log.error(event, tool=call.name, exception=traceback.rstrip())
    else:
        log.error(event, tool=call.name, exc_info=error)


def describe(error: BaseException) -> str:
    """Quote an error that was not written for the model. HTTP libraries put whole URLs in them."""
    message = ""
    with suppress(Exception):  # Its `__str__` is the tool's code too.
        message = str(error)
    kind = error.kind if isinstance(error, RemoteError) else type(error).__name__
    return f"{kind}: {_URL_SECRETS.sub('…', mask_start(message, 500)[:500])}"


def failure(status: Status, message: str) -> Outcome:
    letters = unescape_json(message, SEARCHED_ERROR_CHARACTERS)
    text = repair_text(mask_start(letters, MAX_ERROR_CHARACTERS)[:MAX_ERROR_CHARACTERS])
    warning = f" {OUTCOME_UNKNOWN}" if status == "unknown" else ""
    return Outcome(status, ToolResult(f"Error: {text}{warning}"))
