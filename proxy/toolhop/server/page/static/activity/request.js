// One request: a line that opens into its whole trace.

import { disclosure, fill, h } from "../dom.js";
import { duration, moment } from "../format.js";
import { badge, codeBlock, problem, prose } from "../widgets.js";
import { read, readJson } from "./owner.js";
import { isCall, outcomeLabel, timeline, track, usage } from "./steps.js";

const LONGEST_QUESTION = 600; // It is sent in the address, which servers limit.

export function requestView(request) {
  const called = new Set(request.steps.filter(isCall).map((step) => step.name));
  const who = [request.key, request.email || request.user].filter(Boolean).join(" / ");
  const hasErrorStatus = request.outcome === "failed" && request.status >= 400;
  const summary = h(
    "summary",
    h("time", moment(request.at)),
    h(
      "span.what",
      h("b", request.model || request.path),
      h("span.glimpse", [who, ...called].filter(Boolean).join(" · ")),
    ),
    track(request, request.steps),
    h("span.seconds", duration(request.seconds)),
    hasErrorStatus ? badge(request.status, "bad") : outcomeLabel(request.outcome),
  );
  return disclosure(".request", summary, () =>
    fillWhenDone(h("div.trace"), readJson(`activity/${request.id}`).then(traceView)),
  );
}

function fillWhenDone(element, content) {
  content.catch((error) => problem(error.message)).then((children) => fill(element, children));
  return element;
}

function traceView(trace) {
  const firstToken =
    trace.first_token_seconds && `first token ${duration(trace.first_token_seconds)}`;
  const link = (id) => h("a", { href: `#/activity/${id}` }, `id ${id}`);
  const facts = [trace.path, usage(trace), firstToken, trace.reply_id].filter(Boolean);
  return [
    trace.error && h("p.problem", prose(trace.error)),
    trace.continues && h("p.note", "Continues the request with ", link(trace.continues)),
    timeline(trace),
    trace.answer && codeBlock("Answer", trace.answer),
    trace.note && h("p.note", "Prompts and answer: ", prose(trace.note)),
    h("p.facts", facts.join(" · "), " · ", link(trace.id)),
    trace.rounds > 0 && caseForm(trace),
  ];
}

/** Only a full trace holds the question, so any other asks for it. */
function caseForm(trace) {
  const label = "What was asked";
  const properties = { ariaLabel: label, placeholder: label, maxLength: LONGEST_QUESTION };
  const question = trace.answer == null && h("input", { ...properties, required: true });
  const output = h("div");
  async function makeCase() {
    const reply = await read(`activity/${trace.id}/case`, { ask: question.value });
    return codeBlock("Add this to your cases for toolhop eval", await reply.text());
  }
  function onsubmit(event) {
    event.preventDefault();
    fillWhenDone(output, makeCase());
  }
  const submit = h("button.button.plain", "Make a test case");
  return [h("form.fields", { onsubmit }, question, submit), output];
}
