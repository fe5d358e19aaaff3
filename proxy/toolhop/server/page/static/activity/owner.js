// Without keys, results are shown only in a browser that has opened the link from `toolhop serve`.

import { send } from "../api.js";
import { keep, recall } from "../preferences.js";

const HEADER = "X-Toolhop-Owner";

let redeemed; // For a browser that refuses to keep it.

/** Trade the link's token, which works once, for a lasting secret. */
export async function becomeOwner(token) {
  const reply = await send("owner", { body: "{}", headers: { [HEADER]: token } });
  redeemed = (await reply.json()).secret;
  keep("owner", redeemed);
}

/** Ask for a path, as the owner if this browser is theirs. Empty parameters are left out. */
export function read(path, parameters = {}) {
  const query = new URLSearchParams(Object.entries(parameters).filter(([, value]) => value));
  const secret = redeemed ?? recall("owner");
  return send(`${path}?${query}`, { headers: secret && { [HEADER]: secret } });
}

export const readJson = async (path, parameters) => (await read(path, parameters)).json();
