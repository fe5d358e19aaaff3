// Asks for a key.

import { isRefused, modelServerRefuses, send } from "./api.js";
import { fill, h } from "./dom.js";
import { key, signIn } from "./session.js";
import { problem, prose } from "./widgets.js";

const REFUSED =
  "That key was refused. Check that it is whole and has not been revoked, or ask for a new one.";

/** `accepted` is called once toolhop has taken a key, which is its own or the model server's. */
export async function signInForm(accepted) {
  // Asked anew, since toolhop may have got its first key after the page was opened.
  const isToolhops = await isRefused("me", "");
  const advice = isToolhops
    ? "This toolhop needs a key. Its owner makes one with `toolhop keys add NAME`."
    : "The model server needs its key. Enter it here, or set `api_key` under `upstream`.";
  const secret = h("input", { type: "password", required: true, autocomplete: "current-password" });
  const remember = h("input", { type: "checkbox" });
  const outcome = h("div", key && problem(REFUSED));

  async function onsubmit(event) {
    event.preventDefault();
    const typed = secret.value.trim();
    const refusal = await tryKey(typed);
    if (refusal) {
      fill(outcome, problem(refusal));
      return secret.select();
    }
    signIn(typed, remember.checked);
    accepted();
  }

  return h(
    "form.card.sign-in",
    { onsubmit },
    h("h1", "Sign in"),
    h("p.muted", prose(advice)),
    h("label.field", h("span", "Key"), secret),
    h("label.check", remember, "Stay signed in on this device"),
    outcome,
    h("button.button.primary", "Sign in"),
    location.hash === "#/accounts" &&
      h("a", { href: "sign-in/accounts" }, "No key? See the accounts that you connected in a chat"),
  );
}

async function tryKey(secret) {
  if (!/^[ -~]+$/.test(secret)) return REFUSED; // No header could carry it.
  try {
    const me = await (await send("me", { secret })).json();
    // A toolhop without keys passes this one on, so the model server is the judge.
    return !me.keys_required && (await modelServerRefuses(secret)) ? REFUSED : null;
  } catch (error) {
    return error.status === 401 ? REFUSED : error.message;
  }
}
