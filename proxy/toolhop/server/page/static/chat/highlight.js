// Colours code. It is loaded when the first block that names its language is shown.

import purify from "../vendor/dompurify/purify.es.mjs";
import hljs from "../vendor/highlight/highlight.min.js";

const MOST_CHARACTERS = 20_000; // A growing block is coloured anew each time it is drawn.
const ALLOWED = { ALLOWED_TAGS: ["span"], ALLOWED_ATTR: ["class"], RETURN_DOM_FRAGMENT: true };

export function highlight(code, language) {
  const text = code.textContent;
  if (text.length > MOST_CHARACTERS || !hljs.getLanguage(language)) return;
  code.replaceChildren(purify.sanitize(hljs.highlight(text, { language }).value, ALLOWED));
}
