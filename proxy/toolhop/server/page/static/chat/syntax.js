// What models write beyond standard Markdown: maths and footnotes, as extensions for the parser.

const DISPLAYED = /^ {0,3}(?:\$\$(?:(?!\$\$)[^])+\$\$|\\\[(?:(?!\\\])[^])+\\\])[ \t]*(?:\n|$)/;
const IN_LINE = /^(?:\\\([^]+?\\\)|\\\[([^]+?)\\\]|\$\$[^$`]+\$\$(?!\$)|\$([^$`\n]+)\$(?![\w$]))/;
const FOOTNOTE = /^ {0,3}\[\^([^\]\s]+)\]:[ \t]*(.*(?:\n+ {2,}\S.*)*)(?:\n|$)/;

export const opensDisplayedMaths = (text) => text.search(/\n {0,3}(?:\$\$|\\\[)/);

const escaped = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;");

/** A dollar sign also stands in prices and shell variables, and `\[1\]` is only escaped text. */
function isMaths([, bracketed, between], before) {
  if (bracketed) return /[\\^_=+]/.test(bracketed);
  if (!between) return true;
  if (/\w$/.test(before) || /^[\d.,]+[kKM]?\W*\s\p{L}{2}|\\$/u.test(between)) return false;
  return between === between.trim() || /^ (?:.*[\\^_].*|[a-z](?: [=<>+-] .*)?) $/i.test(between);
}

const maths = {
  name: "maths",
  level: "inline",
  start: (source) => source.indexOf("$"), // The parser stops at each backslash anyway.
  tokenizer(source, before) {
    const match = IN_LINE.exec(source);
    if (match && isMaths(match, before.at(-1)?.raw ?? "")) return { type: "maths", raw: match[0] };
  },
  renderer: ({ raw }) => `<span class="maths">${escaped(raw.trim())}</span>`,
};

const displayedMaths = {
  name: "displayedMaths",
  level: "block",
  start: opensDisplayedMaths,
  tokenizer(source) {
    const [raw] = DISPLAYED.exec(source) ?? [];
    return raw && { type: "maths", raw };
  },
};

/** It is shown where it stands, which is nearly always the end. */
const footnote = {
  name: "footnote",
  level: "block",
  start: (source) => source.search(/\n\[\^[^\]\s]+\]:/),
  tokenizer(source) {
    const [raw, label, text] = FOOTNOTE.exec(source) ?? [];
    if (!raw) return;
    this.lexer.tokens.links[`^${label}`] = {};
    return { type: "footnote", raw, label, tokens: this.lexer.inline(text) };
  },
  renderer({ label, tokens }) {
    return `<p class="footnote"><sup>${escaped(label)}</sup> ${this.parser.parseInline(tokens)}</p>`;
  },
};

/** Without a footnote of its label, `[^abc]` is more likely part of a regular expression. */
const footnoteMark = {
  name: "footnoteMark",
  level: "inline",
  tokenizer(source) {
    const [raw, label] = /^\[\^([^\]\s]+)\]/.exec(source) ?? [];
    if (raw && this.lexer.tokens.links[`^${label}`]) return { type: "footnoteMark", raw, label };
  },
  renderer: ({ label }) => `<sup>${escaped(label)}</sup>`,
};

export const extensions = [maths, displayedMaths, footnote, footnoteMark];

/** Models list their sources as link definitions, which Markdown would hide. */
export const definition = ({ raw }) => `<p class="footnote">${escaped(raw.trim())}</p>`;
