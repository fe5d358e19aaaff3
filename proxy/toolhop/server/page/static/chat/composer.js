// The box to write in, with the choice of model and tools. Each chat has its own draft and model.

import { get } from "../api.js";
import { fill, h, iconButton } from "../dom.js";
import { keep, recall } from "../preferences.js";
import { hasKeyboard, messageBox } from "../widgets.js";
import { ToolChoice } from "./tool-choice.js";

const NO_MODEL =
  "No model is on offer. Load one in the model server, or ask for a key that may use one.";

/** `actions` has `ask(text)`, `stop()` and `setModel(name)`. */
export function makeComposer(owner, actions) {
  const preference = `model:${owner}`;
  const tools = new ToolChoice(owner);
  const input = messageBox("Message", submit, actions.stop);
  const model = h("select", { ariaLabel: "Model", onchange }, new Option("No model", ""));
  const send = iconButton("send", "Send", submit);
  const stop = iconButton("stop", "Stop", actions.stop);
  // Side by side: if one took the other's place, a double click would press both.
  const controls = h("div.controls", model, tools.element, h("span.go", stop, send));
  const drafts = new Map(); // For a browser that refuses to store them.
  const draft = () => (open.turns.length ? `draft:${owner}:${open.id}` : `draft:${owner}`);
  let open;
  let models = [];

  function show(chat) {
    open = chat;
    chat.model ??= chat.turns.at(-1)?.model; // An earlier release stored it only there.
    input.value = drafts.get(draft()) ?? recall(draft(), "sessionStorage") ?? "";
    model.value = modelFor(chat) ?? "";
  }

  function submit() {
    const text = input.value.trim();
    if (send.disabled || !text) return;
    input.value = "";
    keepDraft();
    actions.ask(text);
  }

  function keepDraft() {
    drafts.set(draft(), input.value);
    keep(draft(), input.value, "sessionStorage");
  }

  function onchange() {
    keep(preference, model.value);
    actions.setModel(model.value);
  }

  function modelFor(chat) {
    return [chat.model, recall(preference)].find((name) => models.includes(name)) ?? models[0];
  }

  async function loadModels() {
    models = (await get("v1/models")).data.map(({ id }) => id);
    const options = models.map((name) => new Option(name, name));
    if (models.length) fill(model, options).value = modelFor(open);
  }

  async function choices(chat) {
    if (!models.length) await loadModels();
    if (!models.length) throw new Error(NO_MODEL);
    chat.model = modelFor(chat);
    return { model: chat.model, tools: await tools.header() };
  }

  function setBusy(busy) {
    if (document.activeElement === (busy ? send : stop)) focus(); // That button is about to go.
    send.disabled = busy;
    stop.hidden = !busy;
  }

  /** On a phone it would bring up the keyboard, over the answer. */
  function focus() {
    if (hasKeyboard()) input.focus();
  }

  // The health notice says why this fails, and so does the next question.
  const offerModels = () => loadModels().catch(() => {});
  input.oninput = keepDraft;
  addEventListener("recovered", offerModels);
  offerModels();
  setBusy(false);
  const element = h("div.dock", h("div.composer", input, controls));
  return { element, input, show, keepDraft, choices, setBusy, focus };
}
