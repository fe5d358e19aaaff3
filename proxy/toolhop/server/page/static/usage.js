// The Usage view: tokens and calls in a period, by key, person, tool or day.

import { get, send } from "./api.js";
import { button, fill, h, icon } from "./dom.js";
import { number } from "./format.js";
import { download, empty, problem } from "./widgets.js";

const DAY_MS = 86_400_000;
const MOST_ROWS = 500;
const GROUPINGS = { person: "Person", key: "Key", tool: "Tool", day: "Day" };
const TOKENS = {
  requests: "Requests",
  prompt_tokens: "Tokens in",
  completion_tokens: "Tokens out",
};
const CALLS = { calls: "Calls", failed_calls: "Failed calls" };

const dateOf = (milliseconds) => new Date(milliseconds).toISOString().slice(0, 10);
const dateField = (daysAgo) =>
  h("input", { type: "date", value: dateOf(Date.now() - daysAgo * DAY_MS) });

export function usageView(me) {
  const options = Object.entries(GROUPINGS).map(([value, label]) => new Option(label, value));
  const by = h("select", options);
  by.value = me.admin ? "person" : "day";
  const [from, to] = [dateField(29), dateField(0)];
  const result = h("div");
  const element = h(
    "div.sheet",
    h(
      "header",
      h("h1", me.admin ? "Usage" : "Your usage"),
      button([icon("download"), "CSV"], () => save().catch(fail)),
      button([icon("redo"), "Refresh"], show),
    ),
    h(
      "div.usage-choices",
      { onchange: show },
      h("label", "Group by", by),
      h("label", "First day (UTC)", from),
      h("label", "Last day (UTC)", to),
    ),
    result,
  );

  function address() {
    const query = new URLSearchParams({ by: by.value });
    if (from.value) query.set("since", from.value);
    if (to.value) query.set("before", dateOf(to.valueAsNumber + DAY_MS));
    return `usage?${query}`;
  }

  async function show() {
    const asked = address();
    const report = await get(asked).catch(fail);
    if (report && asked === address()) fill(result, usageTable(report, by.value));
  }

  async function save() {
    download(`usage-by-${by.value}.csv`, await (await send(`${address()}&format=csv`)).blob());
  }

  function fail(error) {
    fill(result, problem(error.message));
  }

  return { element, show };
}

function usageTable({ rows, total }, by) {
  // Requests and tokens belong to no one tool.
  const figures = by === "tool" ? { ...CALLS, call_seconds: "Seconds" } : { ...TOKENS, ...CALLS };
  const size = (row) => row.prompt_tokens + row.completion_tokens + row.calls;
  const order = by === "day" ? (a, b) => b.day.localeCompare(a.day) : (a, b) => size(b) - size(a);
  const shown = rows.filter((row) => by !== "tool" || row.tool).sort(order);
  if (!shown.length) return empty("Nothing in this period", "Choose other days.");
  const line = (label, row) =>
    h(
      "tr",
      h("td", label),
      Object.keys(figures).map((field) => h("td", number(row[field]))),
    );
  const head = [GROUPINGS[by], ...Object.values(figures)].map((title) => h("th", title));
  const body = shown.slice(0, MOST_ROWS).map((row) => line(labelOf(row, by), row));
  return [
    h(
      "div.card.usage",
      h("table", h("thead", h("tr", head)), h("tbody", body), h("tfoot", line("Total", total))),
    ),
    shown.length > MOST_ROWS &&
      h("p.note", `These are ${MOST_ROWS} of ${number(shown.length)} rows. The CSV file has all.`),
  ];
}

function labelOf(row, by) {
  if (by !== "person") return row[by] || "No key";
  if (!row.person) return row.key || "No name";
  return [h("span", { title: row.person }, row.name || row.person), " ", h("small", row.key)];
}
