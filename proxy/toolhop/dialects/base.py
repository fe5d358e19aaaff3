"""The `Renderer` interface, and the request decoding that all three dialects share."""

import codecs
from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeVar

import msgspec
from msgspec.json import Decoder

from toolhop.errors import ApiError, BadRequest
from toolhop.events import Event
from toolhop.json_data import Json, pieces_of

T = TypeVar("T")

_read_fields = Decoder(dict[str, msgspec.Raw]).decode
_FORMATS = ("response_format", "json_schema", "grammar")


class Renderer(Protocol):
    """Writes a turn's events as one reply: frames of server-sent events, or one JSON body."""

    id: str

    def stream(self, events: Sequence[Event]) -> bytes:
        """Return the frames for these events. Empty means that nothing is to be sent yet."""

    def heartbeat(self) -> bytes:
        """Return a keep-alive frame, which may come first or between any two others."""

    def is_streamed_failure(self, error: Exception) -> bool:
        """Return whether the error belongs in a stream, even one that has not begun."""

    def failure(self, error: ApiError) -> bytes:
        """Return the frames that report an error in a stream."""

    def whole(self, events: Sequence[Event]) -> bytes:
        """Return the body for all events of a turn."""


def decode(decoder: Callable[[Any], T], data: bytes | msgspec.Raw, field: str = "") -> T:
    """Decode a request's body, or one of its fields, with an error that names the place."""
    try:
        return decoder(data)
    except msgspec.ValidationError as error:
        problem, _, path = str(error).partition(" - at `$")
        problem, place = problem[:300], (field + path.rstrip("`")).lstrip(".")[:300]  # They quote.
        raise BadRequest(f"Invalid {place or 'request body'}: {problem}.", place or None) from error
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise BadRequest(f"The request body is not valid JSON: {error}.") from error
    except RecursionError as error:
        raise BadRequest("The request body is nested too deeply.") from error


def read_fields(body: bytes) -> Json:
    """Split a request's body into its top-level fields, each left as undecoded JSON."""
    if not body.isascii():  # msgspec does not check undecoded fields for valid UTF-8.
        decode(_check_utf8, body)
    return decode(_read_fields, body.removeprefix(codecs.BOM_UTF8))


def _check_utf8(body: bytes) -> None:
    """Go by pieces, since one emoji would make the whole text four times as large."""
    for _ in codecs.iterdecode(pieces_of(body), "utf-8"):
        pass


def take_formats(fields: Json, response_format: Json | None = None) -> Json:
    """Remove the fields that constrain the answer's format from `fields`, and return them.

    `response_format` is the format that a dialect translated from its own field. It takes priority.
    """
    names = [name for name in _FORMATS if bytes(fields.get(name, b"null")) not in (b'""', b"null")]
    formats = {name: fields.pop(name) for name in names}
    return formats | {"response_format": response_format} if response_format else formats
