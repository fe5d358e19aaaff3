"""Traces as text for the terminal."""

import json
from collections.abc import Iterator, Sequence
from textwrap import indent
from typing import Any

from toolhop.cli.output import counted, table
from toolhop.telemetry.audit import write_time
from toolhop.telemetry.traces.prompts import text_of
from toolhop.telemetry.traces.trace import MAX_STEPS, RoundStep, ToolStep, Trace

COLUMNS = ("TIME", "ID", "KEY", "USER", "MODEL", "OUTCOME", "SECONDS", "CALLS")
LABEL_WIDTH = 11


def listing(traces: Sequence[Trace]) -> str:
    return table([COLUMNS, *map(_row, traces)]) if traces else "No requests."


def whole(trace: Trace) -> str:
    facts = {
        "reply": trace.reply_id,
        "continues": trace.continues and f"request {trace.continues}, which has the earlier steps",
        "time": f"{write_time(trace.at, 'seconds')}, {trace.seconds:.2f} s",
        "path": f"{trace.path}, HTTP {trace.status}",
        "key": trace.key,
        "user": trace.user,
        "e-mail": trace.email,
        "model": trace.model,
        "tokens": trace.rounds and _tokens(trace),
        "error": trace.error,
    }
    parts = [_section(f"Request {trace.id}: {trace.outcome}", iter(facts.items()))]
    rounds = 0
    for step in sorted(trace.steps, key=lambda step: step.start):
        when = f"at {step.start:.2f} s, took {step.seconds:.2f} s"
        if isinstance(step, RoundStep):
            parts.append(_section(f"Round {(rounds := rounds + 1)}, {when}", _round(step)))
        else:
            call = _section(f"Call {step.name}: {step.outcome}, {when}", _call(step))
            parts.append(indent(call, "    " * step.inner))
    if len(trace.steps) == MAX_STEPS:
        parts.append(f"Only the first {MAX_STEPS} steps are kept.")
    if trace.answer:
        parts.append(f"Answer\n{indent(trace.answer, '  ')}")
    return "\n\n".join(parts)


def _row(trace: Trace) -> tuple[str, ...]:
    calls = ", ".join(dict.fromkeys(call.name for call in trace.calls))
    who = trace.key or "-", trace.email or trace.user or "-", trace.model or trace.path
    what = str(trace.outcome), f"{trace.seconds:.2f}", calls
    return write_time(trace.at, "seconds"), trace.id, *who, *what


def _section(title: str, facts: Iterator[tuple[str, object]]) -> str:
    """Indent each fact's further lines, so that a result cannot pass for a step."""
    lines = [" ".join(title.split())]
    for label, value in facts:
        if value:
            text = str(value).replace("\n", "\n" + " " * (LABEL_WIDTH + 2))
            lines.append(f"  {label:<{LABEL_WIDTH - 1}} {text}")
    return "\n".join(lines)


def _tokens(counts: Trace | RoundStep) -> str:
    cached = f"{counts.cached_tokens:,} from the cache"
    return f"{counts.prompt_tokens:,} in ({cached}), {counts.completion_tokens:,} out"


def _round(step: RoundStep) -> Iterator[tuple[str, object]]:
    if step.tools is not None:
        lines = [f"{', '.join(names)} ({reason})" for reason, names in step.tools.items()]
        yield "offered", "\n".join(lines) or "no tools"
        yield "left out", step.tools_left_out and counted(step.tools_left_out, "tool")
    if step.prompt:
        fields = {name: value for name, value in step.prompt.fields.items() if name != "tools"}
        yield "options", fields and json.dumps(fields, ensure_ascii=False)
        yield "prompt", "\n".join(map(_message, step.prompt.messages))
    yield "reply", step.reply and _message(step.reply)
    yield "tokens", step.prompt_tokens and _tokens(step)
    yield "called", ", ".join(step.calls)
    yield "ended by", step.finish != "stop" and step.finish
    yield "error", step.error


def _message(message: Any) -> str:
    if message is None:
        return "(a message that is not kept)"
    if isinstance(message, list):
        return f"({counted(message[1] - message[0], 'message')} as before)"
    thought = message.get("reasoning_content")
    parts = [message.get("error"), thought and f"(thinks: {thought})", text_of(message)]
    for call in message.get("tool_calls") or ():
        function = call.get("function", {}) if isinstance(call, dict) else {}
        parts.append(f"calls {function.get('name')} {function.get('arguments')}")
    return f"[{message.get('role', 'error')}] " + "\n".join(str(part) for part in parts if part)


def _call(step: ToolStep) -> Iterator[tuple[str, object]]:
    yield "arguments", step.arguments
    label = "result" if step.outcome in ("ok", "cached") else "error"
    yield label, step.note if step.result is None else step.result or "(empty)"
    yield "cut", step.result_length and f"It had {step.result_length:,} characters."
