// Small parts that several views share.

import { button, fill, h, icon, iconButton } from "./dom.js";

const TONES = { ok: "good", cached: "good", unknown: "warn", refused: "warn" };

export const badge = (text, tone = "plain") => h(`span.badge.${tone}`, text);

export const outcomeBadge = (outcome) => badge(outcome, TONES[outcome] ?? "bad");

/** A message's text, in which toolhop puts settings and commands between backticks. */
export const prose = (text) =>
  text.split(/`([^`\n]+)`/).map((part, i) => (i % 2 ? h("code", part) : part));

export const empty = (title, advice, action) =>
  h("div.empty", h("h2", title), h("p", prose(advice)), action);

export const problem = (text) => h("div.problem", { role: "alert" }, prose(String(text)));

export function codeBlock(label, text) {
  const caption = h(
    "figcaption",
    h("span", label),
    copyButton(() => text),
  );
  return h("figure.code", { dir: "ltr" }, caption, h("pre", { tabIndex: 0 }, h("code", text)));
}

export function sourceCode(label, text, language) {
  const block = codeBlock(label, text);
  enhance(["./chat/highlight.js"], ({ highlight }) =>
    highlight(block.querySelector("code"), language),
  );
  return block;
}

export const hasKeyboard = () => matchMedia("(hover: hover)").matches;

/** A box in which Enter submits, except on a phone, which has no Shift+Enter for a new line. */
export function messageBox(label, submit, escape) {
  function onkeydown(event) {
    if (event.isComposing) return; // An input method's keys only pick a word.
    if (event.key === "Escape") escape();
    const submits = event.ctrlKey || event.metaKey || (hasKeyboard() && !event.shiftKey);
    if (event.key !== "Enter" || !submits) return;
    event.preventDefault();
    submit();
  }
  return h("textarea", { ariaLabel: label, placeholder: label, rows: 1, dir: "auto", onkeydown });
}

export function copyButton(getText, label = "Copy") {
  const copier = iconButton("copy", label, async () => {
    await copy(getText());
    fill(copier, icon("check"));
    setTimeout(() => fill(copier, icon("copy")), 1500);
  });
  return copier;
}

async function copy(text) {
  if (navigator.clipboard) return navigator.clipboard.writeText(text);
  // A page served over plain HTTP, as on many a LAN, has no `navigator.clipboard`.
  const supply = (event) => {
    event.clipboardData.setData("text/plain", text);
    event.preventDefault();
  };
  document.addEventListener("copy", supply, { once: true });
  document.execCommand("copy");
}

/** Save a Blob as it is, and any other value as JSON. */
export function download(name, value) {
  const asJson = () => new Blob([JSON.stringify(value, null, 2)], { type: "application/json" });
  const file = value instanceof Blob ? value : asJson();
  const href = URL.createObjectURL(file);
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

const parts = {};

/** Import a part of the page that the start does without, with its style sheets, and say if that fails. */
export async function load(path, ...sheets) {
  try {
    const [module] = await Promise.all([(parts[path] ??= import(path)), ...sheets.map(addSheet)]);
    return module;
  } catch (error) {
    const text = "A part of the page did not load. Check that toolhop is running.";
    const reload = button("Reload", () => location.reload());
    notify("load", text, reload);
    throw error;
  }
}

function addSheet(path) {
  const link = { rel: "stylesheet", href: import.meta.resolve(path) };
  const add = (onload, onerror) => document.head.append(h("link", { ...link, onload, onerror }));
  return (parts[path] ??= new Promise(add));
}

/** Improve what is in sight once a part has loaded. If it has already, before the next frame. */
export const enhance = (paths, use) => load(...paths).then(use, () => {});

const notices = new Map();

/** Show a line across the top of the page, in place of the topic's last one. No text removes it. */
export function notify(topic, text, ...actions) {
  const shown = notices.get(topic);
  if (shown && shown.text === text) return; // It may have been closed, or read out already.
  shown?.element.remove();
  notices.delete(topic);
  if (!text) return;
  const close = iconButton("cross", "Close", () => element.remove());
  const element = h("div.notice", { role: "alert" }, h("p.verbatim", prose(text)), actions, close);
  notices.set(topic, { text, element });
  document.getElementById("notices").append(element);
}
