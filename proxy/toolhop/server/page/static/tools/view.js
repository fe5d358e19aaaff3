// The Tools view: the catalogue on one side, the chosen tool on the other. It follows reloads.

import { get } from "../api.js";
import { cost, noTools, ToolList } from "../catalogue.js";
import { fill, h } from "../dom.js";
import { count, number } from "../format.js";
import { checkHealth } from "../health.js";
import { badge, empty, problem, prose } from "../widgets.js";
import { toolDetail } from "./detail.js";

export function toolsView() {
  const list = new ToolList();
  const detail = h("section.detail");
  const panes = [h("section.catalogue", list.search, h("div.scroller", list.element)), detail];
  const element = h("div.tools");
  const details = new Map(); // By tool name, so that each keeps its arguments and its result.
  let listed; // The catalogue as JSON text, to see whether it has changed.
  let catalogue;
  let chosen;

  async function show(name) {
    chosen = name;
    if (!catalogue) await refresh();
    else checkHealth();
    if (catalogue) showChosen()?.querySelector("h1").focus();
  }

  async function refresh() {
    try {
      const text = JSON.stringify(await get("tools"));
      if (text === listed) return;
      catalogue = JSON.parse((listed = text));
    } catch (error) {
      // Once there is a list it stays, and the health notice tells of an outage.
      return catalogue || fill(element, h("div.empty", problem(error.message)));
    }
    list.show(catalogue, (source, tools) => heading(source, tools, catalogue.reload_error), row);
    if (!catalogue.sources.length) fill(element, noTools());
    else if (!element.contains(detail)) fill(element, panes);
    showChosen();
  }

  function showChosen() {
    const { tools, sources } = catalogue;
    const tool = tools.find(({ name }) => name === chosen);
    element.classList.toggle("chosen", Boolean(tool));
    for (const link of list.element.querySelectorAll("a")) {
      link.ariaCurrent = link.dataset.name === chosen ? "true" : null;
    }
    if (tool) return showDetail(tool);
    const title = `${count(tools.length, "tool")} from ${count(sources.length, "source")}`;
    const advice = `Their definitions come to about ${cost(tools)}. Choose one to run it without a model.`;
    fill(detail, tools.length ? empty(title, advice) : noTools());
  }

  function showDetail(tool) {
    if (!details.has(tool.name)) details.set(tool.name, toolDetail(tool.name));
    const view = details.get(tool.name);
    view.update(tool);
    return detail.contains(view.element) ? detail : fill(detail, view.element);
  }

  addEventListener("checked", () => element.isConnected && refresh());
  return { element, show };
}

function heading(source, tools, isStale) {
  const up = isStale ? badge("not reloaded", "warn") : badge("up", "good");
  const health = source.problem ? badge("down", "bad") : up;
  return [
    h("div.source", h("h3", source.name), health, h("small", `${source.kind} · ${cost(tools)}`)),
    source.problem && h("p.problem", prose(source.problem)),
    source.notes.map((note) => h("p.note", prose(note))),
  ];
}

function row(tool) {
  const tokens = h("small", { title: "Its cost in tokens" }, number(tool.tokens));
  const link = h(
    "a.row",
    { href: `#/tools/${tool.name}` },
    h("b", tool.name),
    tokens,
    h("span.glimpse", tool.description),
  );
  link.dataset.name = tool.name;
  return link;
}
