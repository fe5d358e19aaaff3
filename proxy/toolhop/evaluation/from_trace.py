"""Writes a case for `toolhop eval` that expects what a traced request did."""

import json
from contextlib import suppress
from typing import Any

from toolhop.catalog.helpers import HELPER_SOURCE
from toolhop.history.links import without_links
from toolhop.json_data import Json
from toolhop.telemetry.masking import MASK
from toolhop.telemetry.redaction import CUT
from toolhop.telemetry.traces.prompts import last_messages, text_of
from toolhop.telemetry.traces.trace import ToolStep, Trace

SHOWN_ANSWER = 200


class NoCase(Exception):
    """The trace lacks something that a case needs."""


class NoQuestion(NoCase):
    pass


def case_from(trace: Trace, ask: list[str]) -> str:
    """Return the case as YAML. `ask` stands in for the questions, which only a full trace has."""
    earlier = f" It continues request {trace.continues}." if trace.continues else ""
    if not trace.model_rounds:
        raise NoCase(f"This request did not ask the model anything, so it makes no case.{earlier}")
    messages = last_messages(trace)
    questions = ask or _texts(messages, "user")
    if not questions:
        why = trace.note or "Questions are kept only under `traces: full`."
        raise NoQuestion(f"This trace holds no question. {why}")
    lines = [
        f"# What request {trace.id} did. Change it to what should have happened.{earlier}",
        f"- ask: {_yaml(questions if len(questions) > 1 else questions[0])}",
    ]
    if system := "\n\n".join(_texts(messages, "system", "developer")):
        lines.append(f"  system: {_yaml(system)}")
    elif not any(messages):
        lines.append("  # The trace holds no system text or earlier turns. Add any that matter.")
    if None in messages or any(text.endswith(CUT) for text in questions):
        lines.append("  # The trace had no room for a part of the conversation.")
    calls = [call for call in _calls_of_turn(trace) if _is_expected(call)]
    lines.append("  calls:" if calls else "  calls: []")
    lines += (line for call in calls for line in _call_lines(call))
    called = {name for step in trace.model_rounds for name in step.calls}
    if others := sorted(called - {call.name for call in trace.calls}):
        lines.append(f"  # The model also called what toolhop did not run: {_yaml(others)}")
    if trace.answer:
        answer = without_links(trace.answer, is_answer=True)  # Whoever has a link gets the file.
        lines.append(f"  # It answered: {_yaml(answer[:SHOWN_ANSWER])}")
    return "\n".join([*lines, "  # answer: Text that the answer must hold", ""])


def _texts(messages: list[Any], *roles: str) -> list[str]:
    texts = (text_of(message) for message in messages if message and message.get("role") in roles)
    return [text for text in texts if text]


def _calls_of_turn(trace: Trace) -> list[ToolStep]:
    """A call that waited for a yes or was cancelled is traced again by the request that runs it."""
    calls = trace.calls
    for call in reversed(trace.earlier_calls or []):
        is_traced_again = call.outcome in ("unconfirmed", "unknown") and any(
            (later.name, later.arguments) == (call.name, call.arguments) for later in calls
        )
        if not is_traced_again:
            calls.insert(0, call)
    return calls


def _is_expected(call: ToolStep) -> bool:
    """A case lists only the valid calls that the model made to real tools."""
    is_real = call.source != HELPER_SOURCE and not call.inner
    return is_real and call.outcome not in ("invalid", "refused")


def _call_lines(call: ToolStep) -> list[str]:
    lines = [f"    - tool: {_yaml(call.name)}"]
    arguments: Json = {}
    with suppress(ValueError):  # They were cut, withheld or not traced.
        arguments = json.loads(call.arguments)
    if known := {name: value for name, value in arguments.items() if _can_compare(name, value)}:
        lines.append(f"      arguments: {_yaml(known)}")
    if call.result is None:
        lines.append("      # The trace holds no result, so a read-only tool will really run.")
    else:
        if call.result_length:
            lines.append(f"      # The start of a result of {call.result_length:,} characters.")
        lines.append(f"      result: {_yaml(call.result)}")
    return lines


def _can_compare(name: str, value: object) -> bool:
    """Not if it was masked or cut, or if a case would read it as a pattern."""
    return not any(part in _yaml({name: value}) for part in (MASK, CUT, '{"regex":', '{"one_of":'))


def _yaml(value: object) -> str:
    """JSON is YAML, once the characters that YAML forbids or takes for line ends are escaped."""
    text = json.dumps(value, ensure_ascii=False)
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)
