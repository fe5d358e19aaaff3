// Writes a choice of tools as the `X-Toolhop-Tools` header, whose entries match tools and sources.

const MOST_BYTES = 8000;
const MOST_NAMES = 256;
const MOST_WILDCARDS = 32;

/** `chosen` is a set of tool names. Throws where no header can say just that. */
export function narrowing(tools, chosen) {
  const { on = [], off = [] } = Object.groupBy(tools, ({ name }) =>
    chosen.has(name) ? "on" : "off",
  );
  const barred = new Set(off.flatMap((tool) => [tool.name, tool.source]));
  const isWhole = (source) => !barred.has(source) && /^[\w-]+$/.test(source);
  const names = [...new Set(on.map(({ name, source }) => (isWhole(source) ? source : name)))];
  const ambiguous = names.find((name) => barred.has(name));
  if (ambiguous) {
    throw new Error(
      `"${ambiguous}" names both a tool and a source. Choose all of that source, or leave the tool out.`,
    );
  }
  const plain = names.map((name) => (name === "none" ? "[n]one" : name));
  const header = fits(plain) ? plain : globs(names, barred);
  if (!fits(header)) {
    throw new Error(
      "This choice of tools is too scattered to send. Choose fewer, or whole sources.",
    );
  }
  return header.join() || "none";
}

const fits = (entries) =>
  entries.length <= MOST_NAMES &&
  entries.join().length <= MOST_BYTES &&
  entries.filter((entry) => /[*[]/.test(entry)).length <= MOST_WILDCARDS;

/** Shorten each name to the least beginning that nothing barred shares. */
function globs(names, barred) {
  const taken = new Set([...barred].flatMap(beginnings));
  const shorten = (name) => {
    const beginning = beginnings(name).find((candidate) => !taken.has(candidate));
    return beginning ? `${beginning}*` : name;
  };
  return [...new Set(names.map(shorten))];
}

const beginnings = (name) => Array.from(name, (_, last) => name.slice(0, last + 1));
