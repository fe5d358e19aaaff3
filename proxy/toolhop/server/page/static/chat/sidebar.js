// The list of stored chats, by day, with a search box.

import { button, fill, h, icon, iconButton } from "../dom.js";
import { day, searchWords } from "../format.js";
import { title } from "./archive.js";
import { turnsOfAllVersions } from "./versions.js";

/** `actions` has `startNew()`, `rename(chat, name)` and `remove(chat)`. */
export function makeSidebar(archive, actions) {
  const list = h("div.scroller");
  const startNew = button([icon("plus"), "New chat"], actions.startNew);
  const search = h("input", { type: "search", ariaLabel: "Search chats", placeholder: "Search" });
  const saveAll = iconButton("download", "Download all chats", () => archive.download());
  const element = h(
    "aside.sidebar",
    { ariaLabel: "Chats" },
    startNew,
    search,
    list,
    h("footer", "Kept in this browser", saveAll),
  );
  let open;

  function entry(chat) {
    const rename = () => {
      const name = prompt("Name this chat", title(chat));
      if (name !== null) actions.rename(chat, name.trim());
    };
    const remove = () => confirm(`Delete "${title(chat)}"?`) && actions.remove(chat);
    const link = { href: `#/chat/${chat.id}`, ariaCurrent: chat === open ? "true" : null };
    return h(
      "li",
      h("a", { ...link, dir: "auto", title: new Date(chat.updated).toLocaleString() }, title(chat)),
      iconButton("edit", "Rename this chat", rename),
      iconButton("trash", "Delete this chat", remove),
    );
  }

  function show(openChat = open) {
    open = openChat;
    const all = archive.chats;
    const wanted = searchWords(search.value);
    const found = wanted.length ? all.filter((chat) => mentions(chat, wanted)) : all;
    const days = [...Map.groupBy(found, (chat) => day(chat.updated))];
    const focused = controls().indexOf(document.activeElement);
    fill(
      list,
      days.map(([name, chats]) => [h("h2", name), h("ul", chats.map(entry))]),
      !found.length && h("p.muted", all.length ? "No chat matches." : "No chats yet."),
    );
    saveAll.hidden = search.hidden = !all.length;
    // After a delete, this is the next chat's button.
    if (focused >= 0) (controls()[focused] ?? controls().at(-1) ?? startNew).focus();
  }

  const controls = () => [...list.querySelectorAll("a, button")];
  search.oninput = () => show();
  return { element, show };
}

function mentions(chat, words) {
  const said = turnsOfAllVersions(chat.turns).flatMap(({ question, text }) => [question, text]);
  const text = [title(chat), ...said].join("\n").toLowerCase();
  return words.every((word) => text.includes(word));
}
