"""Repairs a reply's calls, or tells the model what is wrong with them, unseen by the client."""

import re
from collections.abc import Callable, Mapping, Sequence

from msgspec import Raw

from toolhop.history.messages import as_json
from toolhop.history.prompt import Prompt
from toolhop.history.records import CallRecord, CallState, Round, calls_in
from toolhop.json_data import Json
from toolhop.loop.client_calls import check_calls
from toolhop.loop.markup import find_markup, opens_with_call
from toolhop.loop.reading import HeldReply
from toolhop.loop.text_calls import is_copied, read_calls
from toolhop.replies import Reply
from toolhop.telemetry.logs import log

MOST_RETRIES = 2

WRONG_MARKUP = (
    "[No tool was called, because that reply was plain text. To call the tool, use the format for "
    "tool calls. To show it as text, put it in a code block.]"
)
CALL_AGAIN = "The call did not run. Make it again, or ask the user for what you lack."
OTHER_CALL_INVALID = "Not run, since another call was invalid. Make it again with that one."

_WORD = re.compile(r"[\w-]+")


class Corrections:
    """Holds one round's rejected replies. Only that round's next requests show them."""

    def __init__(
        self, prompt: Prompt, client_tools: Mapping[str, Raw], names: Callable[[], Sequence[str]]
    ) -> None:
        self.messages: list[Json] = []
        self._prompt = prompt
        self._client_tools = client_tools
        self._names = names
        # No message can follow one that the model is to continue.
        self._retries_left = 0 if prompt.history.prefill else MOST_RETRIES
        self._asked_about_markup = False

    def review(self, held: HeldReply) -> HeldReply | None:
        """Return the reply to use, or None if the model is to be asked again."""
        if held.reply.finish != "stop":
            return held
        if not held.reply.calls and opens_with_call(held.reply.text, self._names()):
            if (repaired := self._from_text(held)) is None:
                return None
            held = repaired
        if not (held.reply.calls and self._client_tools):
            return held
        calls, problems = check_calls(held.reply.calls, self._client_tools)
        if problems and self._retries_left:
            self._reject("invalid_arguments", self._refusal(held.reply, problems))
            return None
        return held.with_reply(calls=calls)  # In the end the client judges its own tools' calls.

    def _from_text(self, held: HeldReply) -> HeldReply | None:
        text, prompt = held.reply.text, self._prompt
        results = [call.result for call in calls_in(prompt.all_rounds())]
        results += (added.text for added in prompt.additions())
        is_unseen = held.text == text and not prompt.history.prefill
        if not is_unseen or is_copied(text, prompt.history.messages, results):
            return held
        calls, is_tagged = read_calls(text), find_markup(text.lstrip()) == 0
        # Markup for other tools may be meant for a client that reads calls from the text itself.
        named = {call.name for call in calls} or set(_WORD.findall(text))
        if named.isdisjoint(self._names()):
            return held
        # Without a tag, it may be an answer that only looks like a call. The model must say which.
        if calls and (is_tagged or self._asked_about_markup):
            log.info("call_repaired")
            return held.with_text("").with_reply(calls=tuple(calls))
        if not (calls or is_tagged) or self._asked_about_markup or not self._retries_left:
            return held
        self._asked_about_markup = True
        said = {"role": "assistant", "content": text}
        self._reject("wrong_markup", [said, {"role": "user", "content": WRONG_MARKUP}])
        return None

    def _refusal(self, reply: Reply, problems: dict[str, str]) -> list[Json]:
        records = [
            CallRecord(
                call.id,
                call.name,
                as_json(call.arguments) or "{}",
                f"Error: {problems[call.id]}\n{CALL_AGAIN}"
                if call.id in problems
                else f"Error: {OTHER_CALL_INVALID}",
                extras=call.extras,
                state=CallState.REFUSED,
            )
            for call in reply.calls
        ]
        round = Round.of(reply, records)
        return round.messages(self._prompt.results.model)

    def _reject(self, reason: str, messages: list[Json]) -> None:
        log.info("round_retried", reason=reason)
        self._retries_left -= 1
        self.messages += messages
