// The scrolling column of turns. It follows a growing answer until the reader scrolls up.

import { fill, h } from "../dom.js";
import { load } from "../widgets.js";

const LOAD_AFTER_MS = 50;
const NEAR_PIXELS = 40;
const LEAST_PAUSE_MS = 30;
const PAUSE_PER_WORK = 4;

export class Transcript {
  #column = h("div.column");
  element = h(
    "div.transcript",
    { role: "log", ariaLabel: "Conversation", tabIndex: 0, onscroll: () => this.#scrolled() },
    this.#column,
  );
  // The Markdown libraries are most of the page's code, and typing need not wait for them.
  #drawing = new Promise((resolve) => setTimeout(resolve, LOAD_AFTER_MS)).then(() =>
    load("./chat/turn-view.js"),
  );
  #actions;
  #welcome;
  #chat;
  #views = [];
  #following = true;
  #top = 0;
  #pending = false;
  #restUntil = 0;

  constructor(actions, welcome) {
    this.#actions = actions;
    this.#welcome = welcome;
    new ResizeObserver(() => this.#follow()).observe(this.element); // A phone's keyboard opens.
    this.element.addEventListener("load", () => this.#follow(), true); // A picture has arrived.
  }

  show(chat) {
    this.#chat = chat;
    this.#following = true;
    this.refresh();
  }

  /** Draw soon. The longer drawing takes, the longer the pause, which leaves time for input. */
  refresh() {
    if (this.#pending) return;
    this.#pending = true;
    setTimeout(async () => {
      const turns = this.#chat.turns.length && (await this.#drawing);
      const start = performance.now();
      this.#pending = false;
      if (this.#chat.turns.length) this.#draw(turns.turnView);
      else this.#greet();
      const end = performance.now();
      this.#restUntil = end + Math.max(LEAST_PAUSE_MS, (end - start) * PAUSE_PER_WORK);
    }, this.#restUntil - performance.now());
  }

  #greet() {
    this.#views = [];
    fill(this.#column, this.#welcome);
  }

  #draw(turnView) {
    const { turns } = this.#chat;
    const views = this.#views;
    this.#welcome.remove();
    this.#column.classList.toggle("busy", turns.at(-1).state === "running");
    const focused = document.activeElement;
    while (views.length && views.at(-1).turn !== turns[views.length - 1])
      views.pop().element.remove();
    const kept = views.length;
    for (const view of views) view.update();
    for (const turn of turns.slice(views.length)) {
      views.push(turnView(turn, this.#actions));
      this.#column.append(views.at(-1).element);
    }
    this.#follow();
    // Stepping through versions replaces the turn, and with it the button that was pressed.
    if (!focused.isConnected) views[kept]?.focusLike(focused);
  }

  #follow() {
    if (this.#following) this.element.scrollTop = this.element.scrollHeight;
  }

  #scrolled() {
    const { scrollTop, scrollHeight, clientHeight } = this.element;
    if (scrollHeight - scrollTop - clientHeight < NEAR_PIXELS) this.#following = true;
    else if (scrollTop < this.#top) this.#following = false;
    this.#top = scrollTop;
  }
}
