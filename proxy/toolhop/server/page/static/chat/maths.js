// Typesets LaTeX. It is loaded when the first formula is shown.

import "../vendor/katex/katex.min.js";

const OPTIONS = { strict: false, trust: false, maxSize: 20 };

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
