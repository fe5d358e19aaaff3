// Shows an answer as Markdown while it grows, redoing only its unfinished end.
//
// HTML in an answer stays text: the parser does not know it, and the sanitiser is a second fence.

import { h } from "../dom.js";
import purify from "../vendor/dompurify/purify.es.mjs";
import { Marked } from "../vendor/marked/marked.esm.js";
import { codeBlock, enhance, sourceCode } from "../widgets.js";
import { definition, extensions, opensDisplayedMaths } from "./syntax.js";

// More text can still change the last block, and join it to the one before, across a blank line.
const OPEN_BLOCKS = 3;
const MOST_COLUMNS = 50;
const MATHS = ["./chat/maths.js", "./vendor/katex/katex.min.css"];

const marked = new Marked({
  breaks: true,
  extensions,
  tokenizer: {
    html() {},
    // `false` leaves it to the parser. "5~10 or 20~30" and "2*3*4" must keep their signs.
    del: (source) => (source.startsWith("~~") ? false : undefined),
    emStrong(source, _, before) {
      const [raw] = /^\*+(?=\d)/.exec(source) ?? [];
      return raw && /\d/.test(before) ? { type: "text", raw, text: raw } : false;
    },
    // A line of a formula may hold nothing but "=".
    lheading: (source) => (opensDisplayedMaths(source.split("\n\n", 1)[0]) < 0 ? false : undefined),
    table(source) {
      // Short rows are padded, so a small text could ask for millions of cells.
      const [head] = source.split("\n", 1);
      return head.split("|").length > MOST_COLUMNS + 2 ? undefined : false;
    },
    tag(source) {
      const [raw] = /^<br ?\/?>/.exec(source) ?? []; // A table's cell has no other line break.
      return raw && { type: "br", raw };
    },
  },
  renderer: {
    checkbox: ({ checked }) => (checked ? "☑ " : "☐ "),
    def: definition,
    // Fetching an image would send whatever its address holds, so it becomes a link.
    image({ href, text }) {
      const label = `Image: ${text || "untitled"} (${URL.parse(href)?.host || "not shown"})`;
      return this.link({ href, text: label, tokens: [{ type: "text", text: label }] });
    },
  },
});

const ALLOWED = {
  ALLOWED_TAGS:
    "a blockquote br code del div em h1 h2 h3 h4 h5 h6 hr li ol p pre span strong sup table tbody td th thead tr ul".split(
      " ",
    ),
  ALLOWED_ATTR: ["align", "class", "href", "start"],
  ADD_URI_SAFE_ATTR: ["align", "start"],
  ALLOWED_URI_REGEXP: /^(?:https?:\/\/|mailto:)/i,
  RETURN_DOM_FRAGMENT: true,
};

// A long list or table grows by its last parts, and is not drawn anew for each.
const GROWING = { list: ["items", "ol, ul"], table: ["rows", "tbody"] };

export class Markdown {
  element = h("div.markdown");
  #tokens = []; // One for each child of the element.
  #settled = 0; // How many of them can no longer change,
  #offset = 0; // and where they end in the text.

  show(text, finished) {
    try {
      this.#update(text.replace(/\r\n?/g, "\n"), finished);
    } catch {
      // Nested deeper than the parser's stack.
      this.element.replaceChildren(h("p.verbatim", text));
      [this.#tokens, this.#settled, this.#offset] = [[], 0, 0];
    }
  }

  #update(text, finished) {
    if (finished) this.#settled = this.#offset = 0;
    const open = marked.lexer(text.slice(this.#offset));
    // A link's definition, wherever it stands, can change any block.
    if (finished && Object.keys(open.links).length) this.#tokens = [];
    const tokens = [...this.#tokens.slice(0, this.#settled), ...open];
    let kept = this.#settled;
    while (kept < tokens.length && this.#keep(kept, tokens[kept])) kept++;
    while (this.element.children.length > kept) this.element.lastChild.remove();
    if (kept < tokens.length) this.element.append(render(tokens.slice(kept)));
    this.#tokens = tokens;
    for (const { raw } of open.slice(0, -OPEN_BLOCKS)) {
      if (!text.startsWith(raw, this.#offset)) break;
      this.#offset += raw.length;
      this.#settled++;
    }
  }

  /** Whether the block at a place can stay, after bringing it up to date if it only grew. */
  #keep(place, token) {
    const old = this.#tokens[place];
    if (old?.type !== token.type) return false;
    if (old.raw === token.raw) return true;
    const [parts, holder] = GROWING[token.type] ?? [];
    if (!parts || old.loose !== token.loose) return false;
    const same = old[parts].length - 2;
    if (same < 1 || token[parts].length <= same) return false;
    const shown = this.element.children[place].querySelector(holder);
    const fresh = render([{ ...token, [parts]: token[parts].slice(same) }]).querySelector(holder);
    while (shown.children.length > same) shown.lastChild.remove();
    shown.append(...fresh.childNodes);
    return true;
  }
}

/** A fragment with one `<div>` for each token. */
function render(tokens) {
  const html = tokens.map((token) => `<div>${marked.parser([token])}</div>`).join("");
  const fragment = purify.sanitize(html, ALLOWED);
  // Each block runs in the direction of its first letter.
  for (const block of fragment.children) block.dir = "auto";
  for (const formula of fragment.querySelectorAll(".maths"))
    enhance(MATHS, ({ typeset }) => typeset(formula));
  for (const link of fragment.querySelectorAll("a[href]")) {
    if (!link.textContent) link.append(link.href); // As when it was around an image.
    Object.assign(link, { target: "_blank", rel: "noopener noreferrer", title: link.href });
  }
  for (const code of fragment.querySelectorAll("pre > code")) {
    const language = code.className.replace("language-", "");
    const text = code.textContent.replace(/\n$/, "");
    code.parentNode.replaceWith(
      language ? sourceCode(language, text, language) : codeBlock("text", text),
    );
  }
  return fragment;
}
