// A trace's model rounds and tool calls, as a timeline.

import { disclosure, h } from "../dom.js";
import { count, duration, number, pretty } from "../format.js";
import { badge, codeBlock, outcomeBadge, prose } from "../widgets.js";

export const isCall = (step) => step.type === "tool";

export function timeline(trace) {
  let rounds = 0;
  const line = (step) => {
    const label = isCall(step)
      ? [step.inner && "↳", h("code", step.name), outcomeLabel(step.outcome)]
      : `Model round ${++rounds}`;
    return h(
      "li",
      h("span.label", label),
      track(trace, [step]),
      h("span.seconds", duration(step.seconds)),
      h("div.details", isCall(step) ? callDetails(step) : roundDetails(step)),
    );
  };
  return h("ol.timeline", trace.steps.toSorted((a, b) => a.start - b.start).map(line));
}

/** Nothing went wrong in a request that its client stopped, or that waits for a yes. */
export const outcomeLabel = (outcome) =>
  ["stopped", "unconfirmed"].includes(outcome) ? badge(outcome) : outcomeBadge(outcome);

export function track(trace, steps) {
  // A call with a side effect can end after its request.
  const whole = Math.max(trace.seconds, ...trace.steps.map((step) => step.start + step.seconds));
  const percent = (seconds) => `${(100 * seconds) / (whole || 1)}%`;
  const span = (step) => {
    const element = h(isCall(step) ? "i.call" : "i.round");
    Object.assign(element.style, { left: percent(step.start), width: percent(step.seconds) });
    return element;
  };
  return h("span.track", steps.map(span));
}

export function usage({ prompt_tokens: prompt, cached_tokens: cached, completion_tokens: out }) {
  if (!prompt) return "";
  const share = Math.round((100 * cached) / prompt);
  return `${number(prompt)} tokens in (${share}% cached), ${number(out)} out`;
}

function callDetails({ arguments: given, result, result_length: length, outcome, note }) {
  const label = ["ok", "cached"].includes(outcome) ? "Result" : "Error";
  const whole = length ? `, the start of ${count(length, "character")}` : "";
  return [
    given && codeBlock("Arguments", pretty(given)),
    result != null && codeBlock(label + whole, pretty(result) || "(empty)"),
    note && h("p.note", prose(note)),
  ];
}

function roundDetails(round) {
  const { tools, prompt, reply, calls, finish, error } = round;
  const ending = finish && !["stop", "tool_calls"].includes(finish) && `ended by ${finish}`;
  const facts = [usage(round), calls && `called ${calls.join(", ")}`, ending];
  const json = (value) => JSON.stringify(value, null, 2);
  return [
    h("small", facts.filter(Boolean).join(" · ")),
    tools && offered(tools, round.tools_left_out),
    prompt &&
      disclosure(".part", h("summary", "Prompt and reply"), () => [
        prompt.messages.map(message),
        prompt.fields && codeBlock("Other fields", json(prompt.fields)),
        reply && codeBlock("Reply", json(reply)),
      ]),
    error && h("p.problem", prose(error)),
  ];
}

function offered(byReason, leftOut) {
  const total = Object.values(byReason).flat().length;
  const title = `${count(total, "tool")} offered${leftOut ? `, ${number(leftOut)} left out` : ""}`;
  const line = ([reason, names]) => h("p", h("code", names.join(", ")), " (", prose(reason), ")");
  return disclosure(".part", h("summary", title), () => Object.entries(byReason).map(line));
}

function message(item) {
  if (!item) return h("small", "A message that is not kept");
  if (Array.isArray(item)) return h("small", `${count(item[1] - item[0], "message")} as before`);
  const { role, content, ...rest } = item;
  const isPlain = typeof content === "string" && !Object.keys(rest).length;
  return codeBlock(String(role), isPlain ? content : JSON.stringify({ content, ...rest }, null, 2));
}
