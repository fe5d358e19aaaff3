// Watches whether toolhop can answer and runs its latest files, and says what to do if not.

import { get } from "./api.js";
import { button, fill, h } from "./dom.js";
import { notify } from "./widgets.js";

const SECONDS_BETWEEN = 5;
const LABELS = { up: "Ready", stale: "Reload failed", down: "Not ready" };
const STALE = "toolhop could not reload, so it still runs the earlier config and tool files.";

export const light = h("span.light", { role: "status" });

let timer;

/** Check now and from now on. The window gets a `checked` event, and `recovered` after an outage. */
export async function checkHealth() {
  const [ready, tools] = await Promise.allSettled([
    get("ready"),
    get("tools", { headers: { "X-Toolhop-Tools": "none" } }),
  ]);
  const [trouble, reloadError] = [ready.reason?.message, tools.value?.reload_error];
  if (!trouble && light.dataset.state === "down") dispatchEvent(new Event("recovered"));
  const state = trouble ? "down" : reloadError ? "stale" : "up";
  if (light.dataset.state !== state) fill(light, LABELS[state]);
  light.dataset.state = state;
  notify("health", trouble, button("Check again", checkHealth));
  notify("reload", reloadError && `${STALE}\n${reloadError}`);
  dispatchEvent(new Event("checked"));
  clearTimeout(timer);
  if (tools.reason?.status === 401) return; // Or each check would put a refusal in the log.
  timer = setTimeout(() => document.hidden || checkHealth(), SECONDS_BETWEEN * 1000);
}

document.addEventListener("visibilitychange", () => document.hidden || checkHealth());
