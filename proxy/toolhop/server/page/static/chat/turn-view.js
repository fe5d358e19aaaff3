// Shows one turn, and keeps up with it while it runs.

import { button, fill, h, iconButton } from "../dom.js";
import { count, duration } from "../format.js";
import { fileCards, sourceCards } from "../results.js";
import { copyButton, messageBox, problem } from "../widgets.js";
import { Markdown } from "./markdown.js";
import { stepView } from "./steps.js";

/** `actions` has `ask(text)`, `askAgain(turn, text)` and `chooseVersion(turn, place)`. */
export function turnView(turn, actions) {
  const steps = [];
  const trail = h("div.trail");
  const markdown = new Markdown();
  const ending = h("div.ending", h("span.pulse", { role: "img", ariaLabel: "Answering" }));
  const reply = h("div.reply", trail, markdown.element, ending);
  const element = h("article.turn", question(turn, actions), reply);
  let ended = false;

  function update() {
    for (const step of turn.steps.slice(steps.length)) {
      steps.push(stepView(step));
      trail.append(steps.at(-1).element);
    }
    for (const step of steps) step.update(turn); // A call can end after its turn was stopped.
    if (ended) return;
    ended = turn.state !== "running";
    reply.ariaBusy = !ended; // Screen readers wait for the whole answer.
    markdown.show(withoutFileLinks(turn), ended);
    if (ended) showEnding();
  }

  function showEnding() {
    const results = [fileCards(turn.files), sourceCards(turn.citations)];
    const parts = [remark, recovery, confirmation, footer].map((part) => part(turn, actions));
    // A picture must not push a call out of sight of the button that confirms it.
    if (asksForYes(turn)) trail.after(...results.filter(Boolean));
    else parts.unshift(results);
    fill(ending, parts);
  }

  function focusLike({ ariaLabel }) {
    const buttons = [...ending.querySelectorAll(".versions :enabled")];
    (buttons.find((each) => each.ariaLabel === ariaLabel) ?? buttons[0])?.focus();
  }

  update();
  return { turn, element, update, focusLike };
}

function question(turn, { askAgain }) {
  const edit = iconButton("edit", "Edit the question", open);
  const shown = [h("span.if-idle", edit), h("p.question.verbatim", { dir: "auto" }, turn.question)];
  const element = h("div.asked", shown);

  function open() {
    const submit = () => box.value.trim() && askAgain(turn, box.value.trim());
    const box = messageBox("Question", submit, close);
    const buttons = [button("Cancel", close), h("span.if-idle", button("Ask", submit, "primary"))];
    fill(element, h("div.editor", box, buttons));
    box.value = turn.question;
    box.focus();
  }

  function close() {
    fill(element, shown);
    edit.focus();
  }

  return element;
}

/** The text links to each file for the sake of other clients. Here, the file's card does. */
function withoutFileLinks({ text, files = [] }) {
  const isLink = (paragraph) => files.some(({ url }) => paragraph.endsWith(`](${url})`));
  const paragraphs = files.length ? text.split("\n\n") : [text];
  return paragraphs.filter((paragraph) => !isLink(paragraph)).join("\n\n");
}

function remark({ state, error, finish, text }) {
  if (state === "failed") return problem(error);
  if (state === "stopped") return h("p.muted", "Stopped.");
  if (state === "left") return h("p.muted", "Another tab is still answering, or was closed.");
  if (finish === "length") return h("p.muted", "The answer was cut off at the token limit.");
  return !text && h("p.muted", "The model gave no answer.");
}

function recovery(turn, { askAgain, chooseVersion }) {
  const { state, text, others = [], place } = turn;
  if (state === "done" && text) return null;
  const earlier = others.slice(0, place).findLastIndex(([first]) => first.state === "done");
  return h(
    "div.if-last",
    button("Try again", () => askAgain(turn)),
    earlier >= 0 && button("Show the earlier answer", () => chooseVersion(turn, earlier)),
  );
}

const asksForYes = ({ state, steps }) =>
  state === "done" && steps.some((step) => step.type === "question");

function confirmation(turn, { ask }) {
  if (!asksForYes(turn)) return null;
  // A double click's second half could land on the next question's button.
  const yes = button("Yes, run it", ({ detail }) => detail < 2 && ask("yes"), "primary");
  return h(
    "div.confirmation.if-last",
    yes,
    button("No", () => ask("no")),
  );
}

function footer(turn, actions) {
  const { model, tokens, seconds } = turn;
  const facts = [model, tokens && count(tokens, "token"), seconds && duration(seconds)];
  return h(
    "footer",
    versions(turn, actions),
    turn.text && copyButton(() => turn.text, "Copy the answer"),
    h(
      "span.if-last",
      iconButton("redo", "Regenerate", () => actions.askAgain(turn)),
    ),
    h("span.facts.glimpse", facts.filter(Boolean).join(" · ")),
  );
}

function versions(turn, { chooseVersion }) {
  const { others = [], place } = turn;
  if (!others.length) return null;
  const step = (name, label, to) => {
    const disabled = to < 0 || to > others.length;
    return Object.assign(
      iconButton(name, label, () => chooseVersion(turn, to)),
      { disabled },
    );
  };
  return h(
    "span.versions.if-idle",
    step("back", "Previous version", place - 1),
    `${place + 1} / ${others.length + 1}`,
    step("forward", "Next version", place + 1),
  );
}
