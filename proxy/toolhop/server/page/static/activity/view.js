// The Activity view: how toolhop has been used, and each recent request.

import { button, fill, h, icon } from "../dom.js";
import { number } from "../format.js";
import { empty, notify, problem } from "../widgets.js";
import { charts } from "./charts.js";
import { becomeOwner, readJson } from "./owner.js";
import { requestView } from "./request.js";

const PERIODS = { "Last hour": 3600, "Last day": 86_400, "Last week": 604_800 };
const OUTCOMES = "ok failed stopped unknown error refused not_started invalid unconfirmed";
const PAGE_SIZE = 50;
const LARGEST_PAGE = 1000;
const TYPING_MILLISECONDS = 250;

export function activityView(me) {
  const options = Object.entries(PERIODS).map(([label, seconds]) => new Option(label, seconds));
  const period = h("select", { ariaLabel: "Period", onchange: refresh }, options);
  const search = h("input", {
    type: "search",
    ariaLabel: "Find requests",
    placeholder: "Request id, reply id, person, tool or model",
    oninput: searchSoon,
  });
  const outcome = h(
    "select",
    { ariaLabel: "Outcome", onchange: filter },
    new Option("Any outcome", ""),
    OUTCOMES.split(" ").map((name) => new Option(name)),
  );
  const trouble = h("div");
  const overview = h("div");
  const list = h("div.card.requests");
  const older = button("Show older", () => reporting(showOlder));
  const legend = h("small.legend", h("i.round"), "model", h("i.call"), "tool");
  const element = h(
    "div.sheet",
    h("header", h("h1", "Activity"), period, button([icon("redo"), "Refresh"], refresh)),
    trouble,
    overview,
    h("header", h("h2", "Recent requests"), legend),
    h("div.fields", search, outcome),
    list,
    older,
  );
  let rows = new Map(); // By id. A refresh reuses them, so that they stay as the reader left them.
  let oldest; // When the last request in the list came.
  let newestLoad; // Only its reply is shown, since replies can overtake each other.
  let typing;

  /** `item` is a request's id, the owner's token or nothing. */
  async function show(item) {
    if (!item) return refresh();
    const [, token] = item.split("owner-");
    if (token) {
      history.replaceState(null, "", "#/activity");
      await becomeOwner(token).catch((error) => notify("owner", error.message));
    }
    [search.value, outcome.value] = [token ? "" : item, ""];
    rows.clear();
    await refresh();
    if (rows.size === 1 && !token) list.firstChild.open = true;
  }

  async function reporting(work) {
    try {
      await work();
      fill(trouble);
    } catch (error) {
      fill(trouble, problem(error.message));
    }
  }

  function refresh() {
    const isReading = [...rows.values()].some((row) => row.open);
    return reporting(() => Promise.all([showOverview(), showNewest(isReading && oldest)]));
  }

  function searchSoon() {
    clearTimeout(typing);
    typing = setTimeout(filter, TYPING_MILLISECONDS);
  }

  function filter() {
    if (element.isConnected) history.replaceState(null, "", "#/activity");
    return reporting(showNewest);
  }

  async function showOverview() {
    const summary = await readJson("activity/summary", { seconds: period.value });
    fill(overview, charts(summary), me.admin && me.keys_required && usageByKey(summary.keys));
  }

  /** Show one page, or every request from the time `since` on. */
  async function showNewest(since) {
    const limit = since ? LARGEST_PAGE : PAGE_SIZE;
    const page = await load({ since, limit });
    if (!page) return;
    const rowOf = (request) => rows.get(request.id) ?? requestView(request);
    rows = new Map(page.map((request) => [request.id, rowOf(request)]));
    fill(list, [...rows.values()], !rows.size && nothingFound());
    oldest = page.at(-1)?.at;
    older.hidden = page.length < limit && (!since || older.hidden);
  }

  async function showOlder() {
    const page = await load({ before: oldest, limit: PAGE_SIZE });
    if (!page) return;
    for (const request of page) rows.set(request.id, list.appendChild(requestView(request)));
    oldest = page.at(-1)?.at ?? oldest;
    older.hidden = page.length < PAGE_SIZE;
  }

  async function load(range) {
    const filters = { search: search.value, outcome: outcome.value };
    const own = (newestLoad = readJson("activity", { ...filters, ...range }));
    const { requests } = await own;
    return own === newestLoad && requests;
  }

  function nothingFound() {
    return search.value || outcome.value
      ? empty("No such requests", "Requests are kept for a week at most.")
      : empty("No requests yet", "Ask something in Chat, or connect a client.");
  }

  older.hidden = true;
  return { element, show };
}

function usageByKey(keys) {
  const row = ({ key, requests, prompt_tokens, completion_tokens }) =>
    h(
      "tr",
      h("td", key || "–"),
      [requests, prompt_tokens, completion_tokens].map((n) => h("td", number(n))),
    );
  const head = h(
    "tr",
    ["Key", "Requests", "Tokens in", "Tokens out"].map((name) => h("th", name)),
  );
  return (
    keys.length > 0 && [
      h("header", h("h2", "Usage by key")),
      h("div.card.usage", h("table", h("thead", head), h("tbody", keys.map(row)))),
    ]
  );
}
