// Which tools the model gets, and the button that changes it.

import { get } from "../api.js";
import { button, fill, h, icon } from "../dom.js";
import { count } from "../format.js";
import { keep, recall } from "../preferences.js";
import { load } from "../widgets.js";

const ALL_BUT = "!";

/**
 * Holds the tools that are off, so that a tool which is added later is on. "No tools" holds those
 * that are on, as does a choice that an earlier release stored.
 */
export class ToolChoice {
  #preference;
  #names;
  #areOff;
  #picker;
  #label = h("span");
  element = h(
    "span",
    button([icon("tools"), this.#label], () => this.#pick(), "quiet"),
  );

  constructor(owner) {
    this.#preference = `tools:${owner}`;
    const stored = recall(this.#preference) ?? ALL_BUT;
    this.#areOff = stored.startsWith(ALL_BUT);
    this.#names = new Set(stored.match(/[^!,]+/g));
    fill(this.#label, this.#names.size ? "Some tools" : this.#areOff ? "All tools" : "No tools");
    if (this.#names.size) this.catalogue().catch(() => {}); // Only to count them.
  }

  has(tool) {
    return this.#names.has(tool.name) !== this.#areOff;
  }

  /** Choose some of all the tools. Those of a source that is down stay as they were. */
  change(chosen, all) {
    const off = new Set(this.#areOff ? this.#names : []);
    for (const { name } of all) off.add(name);
    for (const { name } of chosen) off.delete(name);
    this.#store(chosen.length > 0, chosen.length ? off : new Set());
    this.#count(all);
  }

  async catalogue() {
    const catalogue = await get("tools");
    const { tools, sources } = catalogue;
    if (!this.#areOff && this.#names.size && !sources.some(({ problem }) => problem))
      this.change(this.chosenOf(tools), tools);
    this.#count(tools);
    return catalogue;
  }

  chosenOf(tools) {
    return tools.filter((tool) => this.has(tool));
  }

  /** The value for `X-Toolhop-Tools`, or null where the choice narrows nothing. */
  async header() {
    if (!this.#names.size) return this.#areOff ? null : "none";
    const { narrowing } = await load("./chat/narrowing.js");
    const { tools } = await this.catalogue();
    return narrowing(tools, new Set(this.chosenOf(tools).map(({ name }) => name)));
  }

  async #pick() {
    const { ToolPicker } = await load("./chat/tool-picker.js");
    if (!this.#picker) {
      this.#picker = new ToolPicker(this);
      this.element.append(this.#picker.dialog);
    }
    this.#picker.open();
  }

  #store(areOff, names) {
    [this.#areOff, this.#names] = [areOff, names];
    keep(this.#preference, `${areOff ? ALL_BUT : ""}${[...names]},`);
  }

  #count(all) {
    const { length } = this.chosenOf(all);
    const some = length === all.length ? "All tools" : count(length, "tool");
    fill(this.#label, length ? some : "No tools");
  }
}
