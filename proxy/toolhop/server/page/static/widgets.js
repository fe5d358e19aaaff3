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
  return h("figure.code", caption, h("pre", { tabIndex: 0 }, h("code", text)));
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

/** Import a part of the page that the start does without, and say so if that fails. */
export function load(path) {
  return import(path).catch((error) => {
    const text = "A part of the page did not load. Check that toolhop is running.";
    notify(
      "load",
      text,
      button("Reload", () => location.reload()),
    );
    throw error;
  });
}

const notices = new Map();

/** Show a line across the top of the page, in place of the topic's last one. No text removes it. */
export function notify(topic, text, ...actions) {
  const shown = notices.get(topic);
  if (shown && shown.text === text) return; // Or a screen reader would repeat it.
  shown?.element.remove();
  notices.delete(topic);
  if (!text) return;
  const element = h("div.notice", { role: "alert" }, h("p", prose(text)), actions);
  notices.set(topic, { text, element });
  document.getElementById("notices").append(element);
}
