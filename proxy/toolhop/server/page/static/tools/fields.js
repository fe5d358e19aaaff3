// Makes a form's fields from a JSON Schema. toolhop does the validating.
//
// Values are read as JSON text, so that a long number keeps its digits. Blank means left out.

import { h } from "../dom.js";
import { readSchema } from "./schema.js";

const OTHERS = { name: "Other arguments", types: ["object"], choices: [] };
const HINTS = { array: "[…]", object: "{…}" };

/** Returns the `elements`, `read()` for the arguments as JSON text, and what has been `entered()`. */
export function makeFields(schema, entered = new Map()) {
  const { parameters, takesOthers } = readSchema(schema);
  const fields = parameters.map(makeField);
  const others = makeField(OTHERS);

  function read() {
    const member = ({ name, read }) => read() && `${JSON.stringify(name)}:${read()}`;
    const rest = others.read() || "{}";
    if (!rest.startsWith("{")) throw new Error(`${others.name} must be a JSON object.`);
    return `{${[...fields.map(member), rest.slice(1, -1).trim()].filter(Boolean)}}`;
  }

  const shown = takesOthers ? [...fields, others] : fields;
  for (const { name, control } of shown) control.value = entered.get(name) ?? "";
  return {
    elements: shown.map(({ element }) => element),
    read,
    entered: () => new Map(shown.map(({ name, control }) => [name, control.value])),
  };
}

function makeField(parameter) {
  const { name, types, choices, required, description } = parameter;
  const { control, read } = (choices.length ? choiceControl : controlFor(types))(parameter);
  control.spellcheck = false;
  const element = h(
    "label.field",
    h("span", h("code", name), h("small", types.join(" or "), required && " · required")),
    control,
    description && h("small", description),
  );
  return { name, element, control, read };
}

function controlFor(types) {
  if (types.join() === "string") return textControl;
  if (types.join() === "boolean")
    return (rest) => choiceControl({ ...rest, choices: [true, false] });
  return jsonControl;
}

const label = (value) => (typeof value === "string" ? value : JSON.stringify(value));

function choiceControl({ choices, preset, required }) {
  const blank = new Option(preset == null ? "" : `Default (${label(preset)})`, "");
  const options = choices.map((choice) => new Option(label(choice), JSON.stringify(choice)));
  const control = h("select", { required }, blank, options);
  return { control, read: () => control.value };
}

/** A blank field is left out, so an empty text is written as two quotation marks. */
function textControl({ preset, required }) {
  const control = h("textarea", { rows: 1, placeholder: label(preset ?? ""), required });
  const read = () =>
    ["", '""'].includes(control.value) ? control.value : JSON.stringify(control.value);
  return { control, read };
}

function jsonControl({ name, types, preset, required }) {
  const isNumber = types.every((type) => type === "integer" || type === "number");
  const takesText = types.includes("string") || types.includes("any");
  const placeholder = label(preset ?? HINTS[types] ?? "");
  const control = h(isNumber ? "input" : "textarea", { rows: 1, placeholder, required });

  function read() {
    const text = takesText ? control.value.trim() : asJsonNumber(control.value.trim());
    try {
      if (text) JSON.parse(text);
      return text;
    } catch (error) {
      if (takesText) return JSON.stringify(control.value);
      throw new Error(`${name} must be ${isNumber ? "a number." : `JSON. ${error.message}`}`);
    }
  }

  return { control, read };
}

/** JSON lacks `.5`, `5.`, `+5` and `05`. Any other text is returned as it is. */
function asJsonNumber(text) {
  const parts = /^(?:\+|(-))?(?=\.?\d)0*(\d*)(?:(\.\d+)|\.)?(e[+-]?\d+)?$/i.exec(text);
  return parts ? [parts[1], parts[2] || "0", parts[3], parts[4]].join("") : text;
}
