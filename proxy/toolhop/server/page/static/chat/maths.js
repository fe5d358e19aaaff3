// Typesets LaTeX. It is loaded when the first formula is shown.

import "../vendor/katex/katex.min.js";

const OPTIONS = { strict: false, trust: false, maxSize: 20 };

/** The element holds a formula with its delimiters, and keeps that text if it is not valid. */
export function typeset(element) {
  const source = element.textContent;
  const [opening] = /^(?:\$\$?|\\[([])?/.exec(source); // An environment is part of its formula.
  const formula = source.slice(opening.length, source.length - opening.length);
  const displayMode = !["$", "\\("].includes(opening);
  try {
    katex.render(formula, element, { ...OPTIONS, displayMode });
  } catch (error) {
    Object.assign(element, { textContent: source, title: error.message });
  }
}
