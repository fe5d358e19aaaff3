"""Decides which calls are put to the user, and words the question, which works in any chat UI.

The question's text decides nothing. A call runs only if the store holds it, waiting, for this
caller and this question.
"""

import json
from collections.abc import Sequence

from toolhop.catalog.call import Call
from toolhop.catalog.tool import Refused
from toolhop.history import confirmation_text
from toolhop.history.records import CallRecord, CallState, calls_in
from toolhop.history.results import without_notes
from toolhop.history.turn_store import TurnStore
from toolhop.json_data import decode_object

NOT_ALONE = "Not run: it needs the user's confirmation. Call it again, directly and on its own."
CANNOT_ASK = "Not run: it needs the user's confirmation, which cannot be asked for right now."
CANNOT_TELL = (
    "Not run: this request may be a retry, and toolhop cannot find out right now whether the call "
    "has already run. Ask the user to check, and to try again later."
)

REQUIRED = "required"
OUTCOME_UNKNOWN = "I have made this call before, and do not know whether it took effect."
LOST_QUESTION = "I cannot find the call that you replied to, or what had run before it."
ALREADY_RAN = "I already made this call before my last answer was stopped."
CALLED_BEFORE = "The same request already called {tool} a moment ago, and may have broken off."
CHANGED = "The server's rules have changed this call since you were asked, so it has not run."
LONGEST_RESULT = 300


async def reason_to_ask(call: Call, memory: TurnStore) -> str | None:
    """Say why a valid call needs the user's yes, if it does."""
    if call.tool.has_effect and memory.cannot_check_repeats:
        raise Refused(CANNOT_TELL)
    if call.root.confirmed:
        return None
    if call.tool.has_effect:
        if memory.has_lost_question and not memory.record.effect_at:
            return LOST_QUESTION
        own = [*calls_in(memory.record.rounds)]
        if any(earlier.state.is_unknown and _repeats(call, earlier) for earlier in own):
            return OUTCOME_UNKNOWN
        # Asked "Did that go through?", small models make the call again although they see it.
        for earlier in memory.history.unreported_calls() if not memory.record.effect_at else ():
            if _repeats(call, earlier):
                return _what_came_of(earlier)
        if call.name in await memory.tools_to_ask_about():
            return CALLED_BEFORE.format(tool=call.name)
    return REQUIRED if call.tool.confirm and call.parent is None else None


def has_changed(call: Call) -> bool:
    """Whether the hooks now make another call of it than the one that the user was shown."""
    return as_asked(call) != call.asked


def as_asked(call: Call) -> str:
    return "" if call.rewritten is None else json.dumps(call.rewritten, sort_keys=True)


def question(calls: Sequence[Call]) -> str:
    reasons = dict.fromkeys(c.reason_to_ask for c in calls if c.reason_to_ask != REQUIRED)
    lines = "\n".join(f"{call.name} {_exactly(call.shown)}" for call in calls)
    what = "this call" if len(calls) == 1 else "these calls"
    again = " again" if any(reason.startswith(ALREADY_RAN) for reason in reasons) else ""
    asking = f"{confirmation_text.OPENING} {what}{again}?\n\n```\n{lines}\n```"
    return "\n\n".join([*reasons, asking, confirmation_text.new_ending()])


def _what_came_of(earlier: CallRecord) -> str:
    """Show the user a call's result. Its files come with the question, as with any answer."""
    if earlier.state is not CallState.FINISHED:
        return OUTCOME_UNKNOWN
    if result := without_notes(earlier.result)[:LONGEST_RESULT]:
        return f"{ALREADY_RAN} Its result was:\n\n```\n{_exactly(result)}\n```"
    return ALREADY_RAN


def _repeats(call: Call, earlier: CallRecord) -> bool:
    if earlier.name != call.name:  # If another tool made it, its arguments are not known.
        return call.name in earlier.effects
    return decode_object(earlier.arguments) in (call.arguments, decode_object(call.written or "{}"))


def _exactly(arguments: object) -> str:
    """One line of JSON in which nothing is invisible, and nothing can end the code block."""
    text = json.dumps(arguments, ensure_ascii=False).replace("``", "`\\u0060")
    return "".join(c if c.isprintable() else json.dumps(c)[1:-1] for c in text)
