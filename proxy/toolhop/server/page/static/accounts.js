// The Accounts view: the servers at which this person signs in as themselves.

import { get, send } from "./api.js";
import { button, fill, h } from "./dom.js";
import { badge, empty, problem } from "./widgets.js";

const STATES = {
  connected: ["connected", "good"],
  expired: ["expired", "warn"],
  not_connected: ["not connected", "plain"],
};
const NONE = "No MCP server that you may use has `login: user`.";

export function accountsView() {
  const list = h("div.accounts");
  const status = h("p.muted", { role: "status" });
  const intro = "These servers' tools act as you, and nobody else can use your sign-ins.";
  const sheet = h("div.sheet", h("header", h("h1", "Accounts")), h("p.muted", intro), list, status);

  async function show(_, news = "") {
    fill(status, news);
    try {
      const { accounts, problem: why } = await get("accounts");
      if (why) return fill(list, problem(why));
      const cards = accounts.map((account) => card(account, (text) => show("", text)));
      fill(list, cards.length ? cards : empty("No accounts", NONE));
    } catch (error) {
      fill(list, problem(error.message));
    }
  }

  return { element: h("div.scroller", sheet), show };
}

function card({ name, state, scopes }, changed) {
  const path = `accounts/${encodeURIComponent(name)}`;
  const steps = h("div");
  const failure = h("div");
  const reporting = (act) => async (event) => {
    event.preventDefault();
    fill(failure);
    await act().catch((error) => fill(failure, problem(error.message)));
  };

  async function connect() {
    const { link } = await (await send(`${path}/link`, { method: "POST" })).json();
    const code = h("input", { type: "text", required: true, autocomplete: "one-time-code" });
    const finish = reporting(async () => {
      await send(`${path}/code`, { body: JSON.stringify({ code: code.value }) });
      changed(`Connected to ${name}.`);
    });
    const open = h("a", { href: link, target: "_blank", rel: "noreferrer" }, `Sign in to ${name}`);
    fill(
      steps,
      h(
        "form",
        { onsubmit: finish },
        h("p", open, " in a new tab, and then enter the code that you are shown."),
        h("label.field", h("span", "Code"), code),
        h("button.button.primary", "Finish"),
      ),
    );
    open.focus();
  }

  async function disconnect() {
    const { revoked } = await (await send(path, { method: "DELETE" })).json();
    const rest = revoked ? "" : " To revoke toolhop's access too, use that service's settings.";
    changed(`Disconnected from ${name}.${rest}`);
  }

  const header = h(
    "header",
    h("h2", name),
    badge(...STATES[state]),
    button(state === "not_connected" ? "Connect" : "Sign in again", reporting(connect)),
    state !== "not_connected" && button("Disconnect", reporting(disconnect)),
  );
  const granted = scopes.length > 0 && h("p.muted", `Permissions: ${scopes.join(", ")}`);
  return h("section.card", { ariaLabel: name }, header, granted, steps, failure);
}
