// The box to write in, with the choice of model and tools.

import { get } from "../api.js";
import { fill, h, iconButton } from "../dom.js";
import { keep, recall } from "../preferences.js";
import { ToolChoice } from "./tool-choice.js";

/** `actions` has `ask(text)` and `stop()`. */
export function makeComposer(owner, actions) {
  const preference = `model:${owner}`;
  const draft = `draft:${owner}`;
  const tools = new ToolChoice(owner);
  const input = h("textarea", { ariaLabel: "Message", placeholder: "Message", rows: 1, onkeydown });
  const model = h("select", { ariaLabel: "Model", onchange: () => keep(preference, model.value) });
  const send = iconButton("send", "Send", submit);
  const stop = iconButton("stop", "Stop", actions.stop);
  const controls = h("div.controls", model, tools.element, h("span.go", send, stop));

  function onkeydown(event) {
    if (event.key === "Escape") actions.stop();
    // An input method's Enter only picks a word.
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    submit();
  }

  function submit() {
    if (send.hidden || !input.value.trim()) return;
    actions.ask(input.value.trim());
    input.value = "";
    keepDraft();
  }

  function keepDraft() {
    keep(draft, input.value, "sessionStorage");
  }

  async function loadModels() {
    const names = (await get("v1/models")).data.map(({ id }) => id);
    const wanted = model.value || recall(preference);
    const option = (name) => new Option(name, name, false, name === wanted);
    if (names.length) fill(model, names.map(option));
  }

  async function choices() {
    if (!model.value) await loadModels();
    if (!model.value)
      throw new Error(
        "No model is on offer. Load one in the model server, or ask for a key that may use one.",
      );
    return { model: model.value, tools: await tools.header() };
  }

  function setBusy(busy) {
    if (!busy && document.activeElement === stop) input.focus(); // Hiding it would drop the focus.
    send.hidden = busy;
    stop.hidden = !busy;
  }

  // The health notice says why this fails, and so does the next question.
  const offerModels = () => loadModels().catch(() => {});
  input.value = recall(draft, "sessionStorage") ?? "";
  input.oninput = keepDraft;
  fill(model, new Option("No model", ""));
  addEventListener("recovered", offerModels);
  offerModels();
  setBusy(false);
  return {
    element: h("div.dock", h("div.composer", input, controls)),
    input,
    choices,
    setBusy,
  };
}
