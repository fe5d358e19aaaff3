// Typesets LaTeX. It is loaded when the first formula is shown.

import { h } from "../dom.js";
import "../vendor/katex/katex.min.js";

const OPTIONS = { strict: false, trust: false, maxSize: 20 };

const href = import.meta.resolve("../vendor/katex/katex.min.css");
await new Promise((onload, onerror) =>
  document.head.append(h("link", { rel: "stylesheet", href, onload, onerror })),
);

/** The element holds a formula with its delimiters, and keeps that text if it is not valid. */
export function typeset(element) {
  const source = element.textContent;
  const displayMode = /^(?:\$\$|\\\[)/.test(source);
  const delimiter = displayMode || source.startsWith("\\") ? 2 : 1;
  try {
    katex.render(source.slice(delimiter, -delimiter), element, { ...OPTIONS, displayMode });
  } catch (error) {
    Object.assign(element, { textContent: source, title: error.message });
  }
}
