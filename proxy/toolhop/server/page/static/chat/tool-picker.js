// The dialog that chooses which tools the model gets.

import { cost, noTools, ToolList } from "../catalogue.js";
import { button, fill, h } from "../dom.js";
import { count, number } from "../format.js";
import { badge, problem } from "../widgets.js";

export class ToolPicker {
  #choice;
  #tools = [];
  #boxes = new Map(); // Each checkbox, with the tools that it stands for.
  #list = new ToolList();
  #body = h("div.scroller");
  #total = h("span.muted", { role: "status" });
  dialog = h(
    "dialog.picker",
    { ariaLabel: "Choose tools", closedBy: "any" },
    h(
      "header",
      this.#list.search,
      button("All", () => this.#choose(this.#list.found, true)),
      button("None", () => this.#choose(this.#list.found, false)),
    ),
    this.#body,
    h(
      "footer",
      this.#total,
      button("Done", () => this.dialog.close(), "primary"),
    ),
  );

  constructor(choice) {
    this.#choice = choice;
  }

  async open() {
    try {
      const catalogue = await this.#choice.catalogue();
      this.#tools = catalogue.tools;
      this.#boxes.clear();
      this.#list.show(
        catalogue,
        (...group) => this.#heading(...group),
        (tool) => this.#row(tool),
      );
      fill(this.#body, this.#tools.length ? this.#list.element : noTools());
      this.#showChoice();
    } catch (error) {
      fill(this.#body, problem(error.message));
    }
    if (this.dialog.isConnected) this.dialog.showModal();
  }

  #heading(source, tools) {
    return h(
      "label.source",
      this.#box(tools),
      h("h3", source.name),
      source.problem && badge("down", "bad"),
    );
  }

  #row(tool) {
    return h(
      "label.row",
      this.#box([tool]),
      h("b", tool.name),
      h("span.glimpse", tool.description),
    );
  }

  #box(tools) {
    const box = h("input", { type: "checkbox", onchange: () => this.#choose(tools, box.checked) });
    box.disabled = !tools.length;
    this.#boxes.set(box, tools);
    return box;
  }

  #choose(tools, wanted) {
    const touched = new Set(tools);
    const isChosen = (tool) => (touched.has(tool) ? wanted : this.#choice.has(tool));
    this.#choice.change(this.#tools.filter(isChosen), this.#tools);
    this.#showChoice();
  }

  #showChoice() {
    const isChosen = (tool) => this.#choice.has(tool);
    for (const [box, tools] of this.#boxes) {
      box.checked = tools.length > 0 && tools.every(isChosen);
      box.indeterminate = !box.checked && tools.some(isChosen);
    }
    const chosen = this.#choice.chosenOf(this.#tools);
    const share = `${number(chosen.length)} of ${count(this.#tools.length, "tool")}`;
    fill(this.#total, `${share} · ${cost(chosen)}`);
  }
}
