// The Chat view: which chat is open, which are being answered, and when they are saved.

import { button, fill, h, icon } from "../dom.js";
import { checkHealth } from "../health.js";
import { checksum, key } from "../session.js";
import { answer, followCalls } from "./answering.js";
import { Archive, newChat, title } from "./archive.js";
import { makeComposer } from "./composer.js";
import { makeSidebar } from "./sidebar.js";
import { Transcript } from "./transcript.js";
import { newTurn } from "./turn.js";
import { addVersion, showVersion } from "./versions.js";

const SAVE_EVERY_MS = 2000;
const NEW = "new";

/** Its address ends in a chat's id, in `new`, or in nothing for the chat that was last open. */
export function chatView(me) {
  // The name is not enough: it can pass to another person, and a model server's key has none.
  const owner = `${me.key}:${checksum(key)}`;
  const archive = new Archive(owner, changedElsewhere);
  const loaded = archive.load();
  const running = new Map(); // Each chat that is being answered, with its AbortController.
  let open = newChat();

  const actions = { ask, askAgain, chooseVersion, stop, setModel, startNew, rename, remove };
  const composer = makeComposer(owner, actions);
  const sidebar = makeSidebar(archive, actions);
  const transcript = new Transcript(actions, welcome());
  const heading = h("h1.unseen", { hidden: true }); // An empty chat has the welcome's.
  const drawer = button(
    [icon("list"), "Chats"],
    () => setDrawer(drawer.ariaExpanded !== "true"),
    "quiet",
  );
  const element = h(
    "div.chat",
    { onclick: ({ target }) => target.closest(".talk, .sidebar a") && setDrawer(false) },
    h("div.drawer-bar", drawer),
    sidebar.element,
    h("section.talk", heading, transcript.element, composer.element),
  );

  async function show(id) {
    if (id && id !== NEW) {
      composer.input.disabled = true; // Or a quick question would go to the wrong chat.
      await loaded;
      composer.input.disabled = false;
    }
    display(id ? (archive.chats.find((chat) => chat.id === id) ?? newChat()) : open);
    setDrawer(false);
    composer.focus();
  }

  function display(chat) {
    open = chat;
    transcript.show(chat);
    composer.show(chat);
    showState();
    followLateCalls(chat);
  }

  function showState() {
    composer.setBusy(running.has(open));
    composer.keepDraft(); // The chat has a new id if another tab added to it meanwhile.
    sidebar.show(open);
    heading.hidden = !open.turns.length;
    fill(heading, !heading.hidden && title(open));
    const address = `#/chat/${open.turns.length ? open.id : NEW}`;
    if (element.isConnected) history.replaceState(null, "", address);
  }

  function changedElsewhere(chat) {
    if (chat === open) display(chat.turns.length ? chat : newChat());
    else showState();
  }

  function setDrawer(isOpen) {
    drawer.ariaExpanded = isOpen;
    element.classList.toggle("browsing", isOpen);
  }

  function startNew() {
    if (open.turns.length) history.pushState(null, "", `#/chat/${NEW}`);
    show(NEW);
  }

  function stop() {
    running.get(open)?.abort();
  }

  function setModel(name) {
    open.model = name;
    if (open.turns.length) archive.save(open);
  }

  function rename(chat, name) {
    chat.name = name;
    archive.save(chat);
    showState();
  }

  function remove(chat) {
    running.get(chat)?.abort();
    running.delete(chat);
    archive.remove(chat);
    if (chat === open) display(newChat());
    else showState();
  }

  function ask(question) {
    run(open, open.turns.length, question);
  }

  function askAgain(turn, question = turn.question) {
    if (open.turns.includes(turn)) run(open, open.turns.indexOf(turn), question);
  }

  function chooseVersion(turn, place) {
    if (running.has(open) || !open.turns.includes(turn)) return;
    showVersion(open.turns, open.turns.indexOf(turn), place);
    archive.save(open);
    display(open);
  }

  async function run(chat, index, question) {
    if (running.has(chat)) return;
    const turn = newTurn(question);
    const controller = new AbortController();
    addVersion(chat.turns, index, turn);
    chat.updated = Date.now();
    running.set(chat, controller);
    archive.save(chat);
    display(chat);
    composer.focus();

    const saving = setInterval(() => running.has(chat) && archive.save(chat), SAVE_EVERY_MS);
    await answer(chat, composer.choices(chat), controller.signal, () => refresh(chat));
    clearInterval(saving);
    if (!running.delete(chat)) return; // It was deleted.

    if (turn.error) checkHealth();
    composer.setBusy(running.has(open));
    refresh(chat);
    followLateCalls(chat);
    await archive.save(chat);
    showState();
  }

  function followLateCalls(chat) {
    const changed = (turn) => {
      // To save what another tab is still answering would make two chats of it.
      if (turn.state !== "left" && archive.chats.includes(chat)) archive.save(chat);
      refresh(chat);
    };
    for (const turn of chat.turns) followCalls(turn, changed);
  }

  function refresh(chat) {
    if (chat === open) transcript.refresh();
  }

  composer.show(open);
  loaded.then(() => sidebar.show(open));
  return { element, show };
}

function welcome() {
  return h(
    "div.welcome",
    h("img", { src: import.meta.resolve("../logo.svg"), alt: "", width: 52, height: 52 }),
    h("h1", "Ask, and watch the hops"),
    h(
      "p.muted",
      "Other clients see only the answer. Here you also see each thought and tool call on the way to it.",
    ),
  );
}
