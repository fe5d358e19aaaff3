// Keeps chats in the browser, in a database for each key. What it cannot keep or read, it says.

import { button } from "../dom.js";
import { count } from "../format.js";
import { keep, recall, scoped } from "../preferences.js";
import { createStore, del, delMany, entries, set, update } from "../vendor/idb-keyval/index.js";
import { download, notify } from "../widgets.js";
import { areText, areTurns } from "./turn.js";

const TITLE_CHARACTERS = 80;

// Not `crypto.randomUUID`, which a page on plain HTTP lacks.
const newId = () => crypto.getRandomValues(new BigUint64Array(1))[0].toString(36);

/** `id` is its place in the archive, and `thread` its name in toolhop's memory. */
export const newChat = () => ({ id: newId(), thread: newId(), revision: 0, updated: 0, turns: [] });

export const title = (chat) => chat.name || chat.turns[0].question.slice(0, TITLE_CHARACTERS);

export class Archive {
  #store;
  #tabs;
  #changed;
  #chats = new Set();
  #unsaved = new Set();
  #queue = Promise.resolve();

  /** `changed(chat)` is called when another tab has saved or deleted a chat. */
  constructor(owner, changed) {
    const name = scoped(`chats:${owner}`);
    this.#store = createStore(name, "chats");
    this.#changed = changed;
    this.#tabs = new BroadcastChannel(name);
    this.#tabs.onmessage = ({ data }) => {
      this.#queue = this.#queue.then(() => this.#adopt(data));
    };
    addEventListener("beforeunload", (event) => this.#unsaved.size && event.preventDefault());
    addEventListener("pagehide", () => this.#stash());
  }

  /** Newest first. */
  get chats() {
    return [...this.#chats].sort((a, b) => b.updated - a.updated);
  }

  async load() {
    try {
      const { good = [], bad = [] } = Object.groupBy(await entries(this.#store), ([id, chat]) =>
        isChat(chat) && chat.id === id ? "good" : "bad",
      );
      for (const [, chat] of good) {
        this.#chats.add(chat);
        if (isRunning(chat)) this.#recover(chat);
      }
      if (bad.length) this.#reportUnreadable(bad);
    } catch (error) {
      notify(
        "storage",
        `The browser's storage cannot be read (${error.name}). Chats will last only as long as this tab.`,
      );
    }
  }

  save(chat) {
    this.#chats.add(chat);
    return this.#enqueue(() => this.#write(chat));
  }

  remove(chat) {
    this.#chats.delete(chat);
    this.#unsaved.delete(chat);
    return this.#enqueue(async () => {
      if (chat.revision) await del(chat.id, this.#store);
      this.#tabs.postMessage({ ...chat, turns: [] });
      for (const waiting of [...this.#unsaved]) await this.#write(waiting); // There may be room now.
    });
  }

  download() {
    download("toolhop-chats.json", this.chats);
  }

  /** A write to the database may not outlast the page, so a reload finds the latest words here. */
  #stash() {
    for (const chat of this.chats.filter(isRunning)) {
      keep(stashName(chat), JSON.stringify(chat.turns.at(-1)), "sessionStorage");
    }
  }

  #recover(chat) {
    const stashed = recall(stashName(chat), "sessionStorage");
    Object.assign(chat.turns.at(-1), JSON.parse(stashed), { state: stashed ? "stopped" : "left" });
    if (stashed) this.save(chat).then(() => keep(stashName(chat), null, "sessionStorage"));
  }

  #enqueue(change) {
    const done = () => this.#unsaved.size || notify("storage");
    this.#queue = this.#queue.then(change).then(done, (error) => this.#reportFailure(error));
    return this.#queue;
  }

  async #write(chat) {
    if (!this.#chats.has(chat)) return;
    const revision = chat.revision + 1;
    let theirs;
    const unlessOvertaken = (stored) => {
      if (stored?.revision !== chat.revision) theirs = stored;
      return theirs ?? { ...chat, revision };
    };
    try {
      await update(chat.id, unlessOvertaken, this.#store);
      if (theirs) {
        // Another tab has added to this chat. Both are kept, this one as a chat of its own.
        chat.id = newId();
        if (isChat(theirs) && !isRunning(theirs)) this.#adopt(theirs);
        await set(chat.id, { ...chat, revision }, this.#store);
      }
    } catch (error) {
      this.#unsaved.add(chat);
      throw error;
    }
    chat.revision = revision;
    this.#unsaved.delete(chat);
    if (!isRunning(chat)) this.#tabs.postMessage(chat);
  }

  /** Take over another tab's version of a chat, which has no turns if it was deleted. */
  #adopt(theirs) {
    const chat = this.chats.find(({ id }) => id === theirs.id) ?? theirs;
    if (isRunning(chat) || this.#unsaved.has(chat)) return; // Its next save keeps both.
    // A turn that stays the same object is not drawn anew, which would close its editor.
    const ownIfSame = (turn, index) => (isSame(turn, chat.turns[index]) ? chat.turns[index] : turn);
    Object.assign(chat, theirs, { turns: theirs.turns.map(ownIfSame) });
    this.#chats[chat.turns.length ? "add" : "delete"](chat);
    this.#changed(chat);
  }

  #reportFailure(error) {
    const text =
      error?.name === "QuotaExceededError"
        ? "The browser's storage is full, so the latest changes are not saved. Delete old chats to make room."
        : `The browser's storage failed (${error?.name}), so the latest changes are not saved.`;
    notify(
      "storage",
      text,
      button("Download chats", () => this.download()),
    );
  }

  #reportUnreadable(records) {
    const discard = async () => {
      await delMany(
        records.map(([id]) => id),
        this.#store,
      );
      notify("unreadable");
    };
    notify(
      "unreadable",
      `${count(records.length, "stored chat")} could not be read. Nothing has been deleted.`,
      button("Download", () => download("toolhop-unreadable.json", records)),
      button("Discard", discard),
    );
  }
}

const stashName = (chat) => `turn:${chat.id}:${chat.turns.length}`;

const isSame = (a, b) => JSON.stringify(a) === JSON.stringify(b);

const isRunning = (chat) => chat.turns.at(-1)?.state === "running";

function isChat(chat) {
  const hasNumbers = [chat?.revision, chat?.updated].every(Number.isFinite);
  return hasNumbers && areText(chat.thread, chat.name ?? "") && areTurns(chat.turns);
}
