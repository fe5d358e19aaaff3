"""What the loop is asked, whichever dialect it came in."""

from collections.abc import Sized
from contextlib import suppress
from typing import Literal

from msgspec import DecodeError, Raw, Struct, json
from msgspec.structs import replace

from toolhop.errors import TooLarge
from toolhop.history.messages import Message
from toolhop.history.retries import RetryHeaders
from toolhop.json_data import Json

LENGTH_FIELDS = ("max_completion_tokens", "max_tokens", "n_predict")
_TEMPLATE_OPTIONS = "chat_template_kwargs"

MOST_MESSAGES = 20_000
MOST_CLIENT_TOOLS = 2048
MOST_TOOL_BYTES = 4 << 20
LONGEST_NAME = 1024


class ToolChoice(Struct, frozen=True):
    mode: Literal["auto", "none", "required"] = "auto"
    names: tuple[str, ...] | None = None
    """The only tools to offer, where the client named some."""
    lasting: bool = False
    """The names apply to all rounds, not to the first alone."""

    @property
    def only(self) -> tuple[str, ...] | None:
        """The tools to which all rounds are confined."""
        if self.mode == "none":
            return ()
        return self.names if self.lasting else None


class Request(Struct, kw_only=True):
    model: str
    messages: list[Message]
    stream: bool
    client_tools: dict[str, Raw]
    choice: ToolChoice
    parallel: bool
    logprobs: bool
    max_tokens: int | None
    options: Json
    """Every other field, passed on as it came."""
    answer_options: Json
    """Fields that shape the answer but would keep the model from calling a tool."""
    user: str = ""
    user_is_session: bool = False
    """`user` keeps a client's sessions apart, and does not say that someone else is asking."""
    size: int = 0
    """About how many bytes it was read from."""
    has_call_ids: bool = True
    """Whether the client is sent the ids of its calls, and so can send them back."""

    # The server sets these from the headers.
    background: bool = False
    """A UI wants a title or the like, and not an answer for its user."""
    retry: RetryHeaders = RetryHeaders()
    wants_events: bool = False
    takes_pictures: bool = False
    """Its dialect has a field for pictures in a reply."""

    def __post_init__(self) -> None:
        check_name(self.model, "model")
        check_name(self.user, "user")
        check_count(self.messages, MOST_MESSAGES, "messages")
        if tools := self.client_tools:
            check_count(tools, MOST_CLIENT_TOOLS, "tools")
            check_name(max(tools, key=len), "tools")
            if sum(map(len, tools.values())) > MOST_TOOL_BYTES:
                raise TooLarge(f"The tools take more than {MOST_TOOL_BYTES >> 20} MB.", "tools")
        if names := self.choice.names:
            check_count(names, MOST_CLIENT_TOOLS, "tools")
            check_name(max(names, key=len), "tool_choice")

    @property
    def needs_tools(self) -> bool:
        mode = self.choice.mode
        return mode == "required" or (mode == "auto" and bool(self.client_tools))

    def with_defaults(self, defaults: Json) -> "Request":
        """Add the options that the client left out or sent as null."""
        given = {name for name, value in self.options.items() if json.encode(value) != b"null"}
        if not given.isdisjoint(LENGTH_FIELDS):
            given.update(LENGTH_FIELDS)
        added = {name: value for name, value in defaults.items() if name not in given}
        if _TEMPLATE_OPTIONS in given and _TEMPLATE_OPTIONS in defaults:
            # Each is a setting of its own, and the Messages API's `thinking` becomes one of them.
            with suppress(TypeError, DecodeError):  # The model server reports a malformed value.
                own = json.decode(json.encode(self.options[_TEMPLATE_OPTIONS]), type=dict[str, Raw])
                added[_TEMPLATE_OPTIONS] = defaults[_TEMPLATE_OPTIONS] | own
        options = self.options | {name: Raw(json.encode(value)) for name, value in added.items()}
        return replace(self, options=options, max_tokens=added.get("max_tokens", self.max_tokens))


def check_name(name: str, param: str) -> None:
    """Names are kept in caches, logs and the store, so a caller must not make them large."""
    if len(name) > LONGEST_NAME:
        raise TooLarge(f"A name in `{param}` has more than {LONGEST_NAME:,} characters.", param)


def check_count(items: Sized, most: int, param: str) -> None:
    if len(items) > most:
        raise TooLarge(f"The request has more than {most:,} {param}.", param)
