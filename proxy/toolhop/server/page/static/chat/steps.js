// The steps on the way to an answer: thinking, and each tool call. Each returns `{ element, update }`.

import { disclosure, fill, h } from "../dom.js";
import { duration, parseExactly, pretty } from "../format.js";
import { badge, codeBlock, outcomeBadge, sourceCode } from "../widgets.js";

const GLIMPSE_CHARACTERS = 160;
const LATE = "It ended after the answer had broken off, so its result did not reach this page.";

const setText = (element, text) => element.textContent === text || fill(element, text);

export const stepView = (step) => (step.type === "thought" ? thoughtView(step) : callView(step));

function thoughtView(step) {
  const glimpse = h("span.glimpse", { dir: "auto" });
  const text = h("p.verbatim", { dir: "auto" });
  const element = disclosure(
    ".step.thought",
    h("summary", h("b", "Thinking"), glimpse),
    () => text,
  );
  let shown = 0;

  function update(turn) {
    const live = turn.state === "running" && !turn.text && step === turn.steps.at(-1);
    element.classList.toggle("live", live);
    const part = live
      ? step.text.slice(-GLIMPSE_CHARACTERS / 2)
      : step.text.slice(0, GLIMPSE_CHARACTERS);
    setText(glimpse, part);
    if (shown < step.text.length) text.append(step.text.slice(shown));
    shown = step.text.length;
  }

  return { element, update };
}

function callView(step) {
  const status = h("span.status");
  const glimpse = h("code.glimpse");
  const element = disclosure(".step.call", h("summary", h("b", step.name), glimpse, status), () => [
    argumentBlocks(step),
    step.outcome && ("result" in step ? codeBlock("Result", pretty(step.result)) : h("p", LATE)),
  ]);
  const given = step.arguments === "{}" ? "" : step.arguments.slice(0, GLIMPSE_CHARACTERS);
  let shown;

  function update(turn) {
    const state =
      step.outcome ?? (turn.state === "running" ? "running" : "not known to have ended");
    const progress = state === "running" && step.progress;
    glimpse.className = progress ? "glimpse progress" : "glimpse";
    setText(glimpse, progress || given);
    if (state === shown) return;
    shown = state;
    element.classList.toggle("live", state === "running");
    const trouble = !["ok", "finished"].includes(state) && outcomeBadge(state);
    if (step.type === "question") fill(status, badge("asks first", "warn"));
    else if (step.needs_sign_in) fill(status, badge("needs a sign-in", "warn"));
    else if (!step.outcome) fill(status, badge(state));
    else if (step.restored) fill(status, trouble, "from the earlier try");
    else
      fill(status, trouble || (!("result" in step) && badge("finished")), duration(step.seconds));
    element.refresh();
  }

  return { element, update };
}

/** Code, and any text of several lines, is unreadable as a JSON string and gets a block of its own. */
function argumentBlocks({ name: tool, arguments: json }) {
  const isText = ([name, value]) =>
    typeof value === "string" && (name === "code" || value.includes("\n"));
  const entries = json.trimStart().startsWith("{") ? Object.entries(parseExactly(json) ?? {}) : [];
  const { texts, rest } = Object.groupBy(entries, (entry) => (isText(entry) ? "texts" : "rest"));
  if (!texts) return codeBlock("Arguments", pretty(json));
  // A tool that runs code is mostly named for its language.
  const block = ([name, text]) =>
    name === "code" ? sourceCode(name, text, tool) : codeBlock(name, text);
  const others = rest && JSON.stringify(Object.fromEntries(rest), null, 2);
  return [texts.map(block), others && codeBlock("Other arguments", others)];
}
