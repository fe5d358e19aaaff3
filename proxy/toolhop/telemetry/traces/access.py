"""Who may see which parts of a trace."""

from collections.abc import Callable
from typing import NamedTuple

from msgspec import UNSET, UnsetType

from toolhop.caller import Caller
from toolhop.store.base import Line
from toolhop.telemetry.journal import WITHHELD, is_withheld
from toolhop.telemetry.traces.trace import Trace, Uses

NOT_YOURS = "Withheld. It is shown to whoever asked, and to an admin who may use the tools in it."
ADMINS_ONLY = "Withheld. They may hold text that is kept from clients, so only admins see them."
OWNER_ONLY = (
    "Withheld. To see it, open the link that `toolhop serve` printed, or run `toolhop trace`."
)


class Reader(NamedTuple):
    """Someone who reads traces over HTTP. The owner, who sees all, is None in its place."""

    caller: Caller
    may_use: Callable[[str, str], bool]
    """Whether the caller may use a tool, given its source and its name."""
    keys_required: bool


def person_of(caller: Caller) -> str | UnsetType:
    return person.store_key if (person := caller.forwarded) else UNSET


def withhold(trace: Trace, line: Line, reader: Reader) -> None:
    """Take out of a trace what the reader may not see."""
    caller = reader.caller
    # Without keys everyone is an admin, but nobody is known.
    is_admin = reader.keys_required and caller.rights.admin
    is_own, why = _is_own(trace, caller), NOT_YOURS if reader.keys_required else OWNER_ONLY

    def may_see(uses: Uses) -> bool:
        return is_own or (is_admin and all(reader.may_use(*use) for use in uses))

    if not (is_own or is_admin):
        trace.reply_id = UNSET  # A stored response can be fetched by it.
    for call in trace.calls:
        if call.result is not None and not may_see(call.uses):
            call.result, call.result_length, call.note = None, 0, why
        if is_withheld(line, caller):
            call.arguments = WITHHELD
    if trace.uses is not UNSET and not may_see(trace.uses):
        drop_prompts(trace)
        trace.note = why
    elif trace.has_hidden_text and not is_admin:
        drop_prompts(trace)
        trace.note = ADMINS_ONLY


def drop_prompts(trace: Trace) -> None:
    trace.answer = UNSET
    for step in trace.model_rounds:
        step.prompt = step.reply = None


def _is_own(trace: Trace, caller: Caller) -> bool:
    if (person := person_of(caller)) or trace.person:
        return person == trace.person
    return bool(caller.key) and caller.key == trace.key and not trace.user
