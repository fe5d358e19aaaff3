// The catalogue as a list by source, with a search box. The chat and the Tools view both show it.

import { fill, h } from "./dom.js";
import { count, searchWords, sum } from "./format.js";
import { empty } from "./widgets.js";

export function cost(tools) {
  const tokens = sum(tools, (tool) => tool.tokens);
  return count(tokens, "token");
}

export const noTools = () =>
  empty(
    "No tools yet",
    "Add some under `tools`, `mcpServers` or `openapi` in toolhop.yaml. " +
      "If you signed in with a key, ask its owner to allow it some.",
  );

export class ToolList {
  #groups = [];
  #nothing = h("p.muted.nothing", { hidden: true }, "No tool matches.");
  search = h("input.search", {
    type: "search",
    ariaLabel: "Search tools",
    oninput: () => this.#filter(),
  });
  element = h("div.tool-list");

  /** `heading(source, tools)` and `row(tool)` make the elements. */
  show({ sources, tools }, heading, row) {
    const bySource = Map.groupBy(tools, (tool) => tool.source);
    const downFirst = sources.toSorted((a, b) => !a.problem - !b.problem);
    this.#groups = downFirst.map((source) => {
      const own = bySource.get(source.name) ?? [];
      const rows = own.map((tool) => ({ tool, element: row(tool), words: searchText(tool) }));
      const list = h(
        "div.rows",
        rows.map(({ element }) => element),
      );
      return { rows, element: h("section", heading(source, own), list) };
    });
    this.search.placeholder = `Search ${count(tools.length, "tool")}`;
    fill(
      this.element,
      this.#groups.map(({ element }) => element),
      this.#nothing,
    );
    this.#filter();
  }

  /** The tools that the search leaves in sight. */
  get found() {
    const rows = this.#groups.flatMap((group) => group.rows);
    return rows.filter((row) => !row.element.hidden).map((row) => row.tool);
  }

  #filter() {
    const wanted = searchWords(this.search.value);
    for (const { rows, element } of this.#groups) {
      for (const row of rows)
        row.element.hidden = !wanted.every((word) => row.words.includes(word));
      element.hidden = wanted.length > 0 && rows.every((row) => row.element.hidden);
    }
    this.#nothing.hidden = !wanted.length || this.#groups.some(({ element }) => !element.hidden);
  }
}

const searchText = (tool) => `${tool.name} ${tool.source} ${tool.description}`.toLowerCase();
