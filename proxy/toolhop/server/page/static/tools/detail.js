// One tool: what it is, and a form to run it.

import { send } from "../api.js";
import { disclosure, fill, h, icon } from "../dom.js";
import { count, duration, pretty } from "../format.js";
import { fileCards, sourceCards } from "../results.js";
import { badge, codeBlock, problem } from "../widgets.js";
import { makeFields } from "./fields.js";

const RESULT = '{"result":';
const isOwn = ({ url }) => /^data:|\/files\/toolhop-[0-9a-f]+\/[^/\\]+$/.test(url);
// What toolhop puts beside a result. A tool's own JSON may use the same names for other things.
const PARTS = {
  images: (src) => typeof src === "string" && src.startsWith("data:image/"),
  files: (file) => Object.keys(file ?? {}).join() === "name,media_type,size,url" && isOwn(file),
  sources: (source) => Object.keys(source ?? {}).join() === "url,title",
};

/** Returns the `element`, and `update(tool)`, which keeps what has been entered and the result. */
export function toolDetail(name) {
  const badges = h("p.badges");
  const description = h("p.verbatim");
  const run = h("button.button.primary", "Run");
  const form = h("form.card", { onsubmit, onkeydown });
  const outcome = h("div.outcome", { role: "status" });
  const schema = disclosure(".schema", h("summary", "Schema"), () =>
    codeBlock("JSON Schema", parameters),
  );
  const back = h("a.back", { href: "#/tools" }, icon("back"), "All tools");
  const title = h("h1", { tabIndex: -1 }, name);
  let parameters; // As JSON text.
  let fields;

  function update(tool) {
    fill(description, tool.description);
    fill(
      badges,
      badge(tool.source),
      badge(count(tool.tokens, "token")),
      tool.read_only && badge("read-only", "good"),
      tool.confirm && badge("asks first", "warn"),
    );
    const latest = JSON.stringify(tool.parameters, null, 2);
    if (latest === parameters) return;
    parameters = latest;
    fields = makeFields(tool.parameters, fields?.entered());
    fill(
      form,
      fields.elements.length ? fields.elements : h("p.muted", "It takes no arguments."),
      run,
    );
    schema.refresh();
  }

  async function onsubmit(event) {
    event.preventDefault();
    if (run.ariaDisabled) return; // Not `disabled`, which would drop the keyboard's focus.
    run.ariaDisabled = true;
    fill(outcome, h("span.pulse"));
    fill(outcome, await call(name, fields).catch((error) => problem(error.message)));
    run.ariaDisabled = null;
  }

  function onkeydown(event) {
    if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    run.click();
  }

  return {
    element: h("div.tool", back, title, badges, description, form, outcome, schema),
    update,
  };
}

async function call(name, fields) {
  const start = performance.now();
  const response = await send(`tools/${encodeURIComponent(name)}`, { body: fields.read() });
  const json = await response.text();
  const label = `Result · ${duration((performance.now() - start) / 1000)}`;
  const [result, { images = [], files, sources }] = unwrap(json);
  return [
    codeBlock(label, result.startsWith('"') ? JSON.parse(result) : pretty(result)),
    images.map((src, index) => h("img", { src, alt: `Image ${index + 1} of the result` })),
    fileCards(files),
    sourceCards(sources),
  ];
}

/** The result stays JSON text, since parsing it would round large numbers. */
function unwrap(json) {
  const { result, ...parts } = json.startsWith(RESULT) ? JSON.parse(json) : {};
  const names = Object.keys(parts);
  const isPart = (name) =>
    Object.hasOwn(PARTS, name) && parts[name]?.length && parts[name].every?.(PARTS[name]);
  if (!names.length || !names.every(isPart)) return [json, {}];
  return [json.slice(RESULT.length, json.lastIndexOf(`,"${names[0]}":`)), parts];
}
