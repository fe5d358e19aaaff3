// Builds elements. A string is always a text node, so nothing written here can become markup.

const ICONS = {
  accounts: "M12 12a4 4 0 1 0 0-8 4 4 0 0 0 0 8zM4 20a8 6 0 0 1 16 0",
  activity: "M3 12h4l3-8 4 16 3-8h4",
  back: "m14 6-6 6 6 6",
  chat: "M4 5h16v11h-9l-4 4v-4H4z",
  check: "m5 13 4 4L19 7",
  connect: "M9 3v5M15 3v5M6 8h12v4a6 6 0 0 1-12 0zM12 18v3",
  copy: "M9 9h11v11H9zM5 15H4V4h11v1",
  cross: "m6 6 12 12M18 6 6 18",
  download: "M12 4v11m-5-4 5 5 5-5M5 20h14",
  edit: "M4 20l1-4L16 5l3 3L8 19zM14 7l3 3",
  forward: "m10 6 6 6-6 6",
  list: "M4 7h16M4 12h16M4 17h10",
  plus: "M12 5v14M5 12h14",
  redo: "M20 4v5h-5M19.5 9A8 8 0 1 0 20 13",
  send: "M12 19V5m-6 6 6-6 6 6",
  stop: "M7 7h10v10H7z",
  theme: "M12 3a9 9 0 1 0 9 10 7 7 0 0 1-9-10z",
  tools: "M4 4h6v6H4zM14 4h6v6h-6zM4 14h6v6H4zM17 14v6M14 17h6",
  trash: "M4 7h16M9 7V4h6v3M6 7l1 13h10l1-13",
  usage: "M6 20v-7M12 20V4M18 20V9",
};

/** `h("a.button", { href }, "Go")`. Properties are optional, and absent children are left out. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.className = classes.join(" ");
  if (rest[0]?.constructor === Object) Object.assign(element, rest.shift());
  return fill(element, ...rest);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

export function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return fill(element, ...children);
}

export function icon(name) {
  const attributes = { class: "icon", viewBox: "0 0 24 24", "aria-hidden": true };
  return svg("svg", attributes, svg("path", { d: ICONS[name] }));
}

export function button(label, onclick, kind = "plain") {
  return h(`button.button.${kind}`, { type: "button", onclick }, label);
}

export function iconButton(name, label, onclick) {
  const properties = { type: "button", title: label, ariaLabel: label, onclick };
  return h("button.icon-button", properties, icon(name));
}

/** A `<details>` whose body is made only while it is open. `refresh()` makes it again. */
export function disclosure(selector, summary, makeBody) {
  const body = h("div.body");
  const details = h(`details${selector}`, summary, body);
  details.refresh = () => details.open && fill(body, makeBody());
  details.ontoggle = details.refresh;
  return details;
}
