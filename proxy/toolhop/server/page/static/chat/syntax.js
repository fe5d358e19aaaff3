// What models write beyond standard Markdown: maths and footnotes, as extensions for the parser.

const DISPLAYED =
  /^ {0,3}(?:\$\$(?:(?!\$\$)[^])+\$\$|\\\[(?:(?!\\\])[^])+\\\]|\\begin(\{\w+\*?\})[^]+?\\end\1)[ \t]*(?:\n|$)/;
const BRACKETED = /^(?:\\\([^]+?\\\)|\\\[([^]+?)\\\])/;
const IN_DOLLARS = /^(?:\$\$((?:\\[^]|[^\\$`])+)\$\$(?!\$)|\$((?:\\.|[^\\$`\n])+)\$(?![\w$]))/;
const FOOTNOTE = /^ {0,3}\[\^([^\]\s]+)\]:[ \t]*(.*(?:\n+ {2,}\S.*)*)(?:\n|$)/;

export const opensDisplayedMaths = (text) => text.search(/\n {0,3}(?:\$\$|\\\[|\\begin\{)/);

const escaped = (text) => text.replaceAll("&", "&amp;").replaceAll("<", "&lt;");

/** `\[1\]` is only escaped text. */
function bracketed(source) {
  const [raw, displayed] = BRACKETED.exec(source) ?? [];
  return (!displayed || /[\\^_=+]/.test(displayed)) && raw;
}

/** A dollar sign also stands in prices and shell variables. */
function inDollars(source, before) {
  const [raw, displayed, between = displayed] = IN_DOLLARS.exec(source) ?? [];
  // No formula begins or ends so, unlike the text amid "($) and ($)" or "${A}/${B}".
  if (!raw || /^[),;]|[(/:]$/.test(between)) return false;
  if (displayed) return raw;
  if (/\w$/.test(before) || /^[\d.,]+[kKM]?\W*\s\p{L}{2}/u.test(between)) return false;
  const isPadded = between !== between.trim();
  return (!isPadded || /^ (?:.*[\\^_].*|[a-z](?: [=<>+-] .*)?) $/i.test(between)) && raw;
}

const maths = {
  name: "maths",
  level: "inline",
  start: (source) => source.indexOf("$"), // The parser stops at each backslash anyway.
  tokenizer(source, before) {
    const raw = bracketed(source) || inDollars(source, before.at(-1)?.raw ?? "");
    return raw && { type: "maths", raw };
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
