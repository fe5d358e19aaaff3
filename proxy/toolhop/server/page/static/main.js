// Starts the page: finds out who is here, and shows the view that the address names.

import { get } from "./api.js";
import { chatView } from "./chat/view.js";
import { button, fill, h, icon, iconButton } from "./dom.js";
import { checkHealth, light } from "./health.js";
import { keep, recall } from "./preferences.js";
import { key, signOut } from "./session.js";
import { empty, load, notify } from "./widgets.js";

/** Makes a view whose code and styles load when it is first opened. */
function lazy(path, maker, ...sheets) {
  return async (me) => (await load(path, "./styles/views.css", ...sheets))[maker](me);
}

// A view is `{ element, show(item) }`, where the address is `#/view/item`.
const VIEWS = {
  chat: { title: "Chat", make: chatView },
  tools: { title: "Tools", make: lazy("./tools/view.js", "toolsView") },
  activity: { title: "Activity", make: lazy("./activity/view.js", "activityView") },
  usage: { title: "Usage", make: lazy("./usage.js", "usageView") },
  accounts: {
    title: "Accounts",
    make: lazy("./accounts.js", "accountsView", "./styles/accounts.css"),
    hasTab: (me) => me.has_accounts,
  },
  connect: { title: "Connect", make: lazy("./connect.js", "connectView") },
};

const root = document.documentElement;
const main = document.querySelector("main");
const tabs = document.getElementById("tabs");
const corner = document.getElementById("corner");
const themeButton = iconButton("theme", "Switch between light and dark", switchTheme);
const made = {};

async function start() {
  try {
    enter(await get("me"));
  } catch (error) {
    if (error.status === 401) return askForKey(start);
    fill(main, empty("The page cannot start", error.message, button("Try again", start)));
  }
}

function enter(me) {
  const tab = ([name, { title }]) => h("a", { href: `#/${name}` }, icon(name), title);
  const views = Object.entries(VIEWS).filter(([, view]) => view.hasTab?.(me) ?? true);
  fill(tabs, views.map(tab));
  fill(corner, light, themeButton, key && [h("span.who", me.key), button("Sign out", signOut)]);
  addEventListener("hashchange", () => route(me));
  // Another key starts from a fresh page, so that nothing of this one's can stay in sight.
  const askAgain = () => askForKey(() => location.reload());
  addEventListener("keyrefused", askAgain, { once: true });
  route(me);
  checkHealth();
}

async function route(me) {
  const address = location.hash;
  const [, asked, item = ""] = address.split("/");
  const name = Object.hasOwn(VIEWS, asked) ? asked : "chat";
  if (!made[name]) fill(main); // The view that is being left must not change the address now.
  const view = await (made[name] ??= VIEWS[name].make(me));
  if (address !== location.hash || !tabs.hasChildNodes()) return;
  for (const tab of tabs.children) tab.ariaCurrent = tab.hash === `#/${name}` ? "page" : null;
  document.title = `${VIEWS[name].title} · toolhop`;
  if (!view.element.isConnected) fill(main, view.element);
  view.show(item);
}

async function askForKey(accepted) {
  const { signInForm } = await load("./sign-in.js");
  const form = await signInForm(accepted);
  fill(tabs);
  fill(corner, themeButton);
  for (const topic of ["storage", "unreadable", "reload"]) notify(topic);
  fill(main, form).querySelector("input").focus();
}

function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const next = (root.dataset.theme || system) === "dark" ? "light" : "dark";
  root.dataset.theme = next === system ? "" : next;
  keep("theme", root.dataset.theme);
}

root.dataset.theme = recall("theme") ?? "";
start();
