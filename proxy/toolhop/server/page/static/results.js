// The files, pictures and sources that tools give the user. The chat and a tool's form show them.

import { h, icon } from "./dom.js";
import { size } from "./format.js";

const PICTURE = /^image\/(?:png|jpeg|gif|webp|bmp)$/;
const NEW_TAB = { target: "_blank", rel: "noopener noreferrer" };

export function fileCards(files = []) {
  return cards("Files", files.map(fileCard));
}

export function sourceCards(sources = []) {
  const pages = sources.filter(({ url }) => /^https?:/.test(URL.parse(url)?.protocol));
  const card = ({ url, title }) =>
    h("a", { href: url, ...NEW_TAB }, h("b", { dir: "auto" }, title || url), URL.parse(url).host);
  return cards("Sources", pages.map(card));
}

function cards(ariaLabel, links) {
  const items = links.map((link) => h("li", link));
  return items.length > 0 && h("ol.cards", { ariaLabel }, items);
}

function fileCard({ name, media_type: type, size: bytes, url }) {
  // A link may name another of toolhop's addresses, but the page can load only from its own.
  const isInline = url.startsWith("data:");
  const href = isInline ? url : ["files", ...url.split("/").slice(-2)].join("/");
  const onerror = ({ target }) => target.replaceWith("This picture is no longer available.");
  const picture = PICTURE.test(type) && h("img", { src: href, alt: "", onerror });
  const opening = picture && !isInline ? NEW_TAB : { download: name };
  const label = h("span", !picture && icon("download"), h("b", name), size(bytes));
  return h("a", { href, ...opening }, picture, label);
}
