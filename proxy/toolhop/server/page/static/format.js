// Numbers, times and JSON, as people read them.

export const number = (value) => (value ?? 0).toLocaleString("en");

export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;

export const sum = (items, measure) => items.reduce((total, item) => total + measure(item), 0);

export function duration(seconds) {
  if (seconds == null) return "–";
  if (seconds < 0.001) return "<1 ms";
  return seconds < 1 ? `${Math.round(seconds * 1000)} ms` : `${seconds.toFixed(1)} s`;
}

export function size(bytes) {
  if (bytes < 1000) return count(bytes, "byte");
  return bytes < 999_500 ? `${Math.round(bytes / 1e3)} kB` : `${(bytes / 1e6).toFixed(1)} MB`;
}

export function moment(epochSeconds) {
  const date = new Date(epochSeconds * 1000);
  const today = date.toDateString() === new Date().toDateString();
  const day = today ? {} : { month: "short", day: "numeric" };
  return date.toLocaleString([], { ...day, hour: "numeric", minute: "2-digit" });
}

export function day(epochMilliseconds) {
  const [date, now] = [new Date(epochMilliseconds), new Date()];
  const daysAgo = Math.round((now.setHours(0, 0, 0, 0) - date.setHours(0, 0, 0, 0)) / 86_400_000);
  return ["Today", "Yesterday"][daysAgo] ?? date.toLocaleDateString([], { dateStyle: "medium" });
}

export const searchWords = (text) => text.toLowerCase().match(/\S+/g) ?? [];

/** Parse JSON so that its numbers are written with all their digits. Other text gives undefined. */
export function parseExactly(text) {
  const exact = (_, value, context) =>
    typeof value === "number" ? JSON.rawJSON(context.source) : value;
  try {
    return JSON.parse(text, exact);
  } catch {
    return undefined;
  }
}

/** Indent JSON, and leave any other text as it is. */
export const pretty = (text) => JSON.stringify(parseExactly(text), null, 2) ?? text;
