// Talks to toolhop. Paths are relative, so that the page works under a reverse proxy's path.

import { key } from "./session.js";

const UNREACHABLE = "Cannot reach toolhop. Check that `toolhop serve` is still running.";

export class ApiError extends Error {
  /** `status` is 0 where no reply came. */
  constructor(message, status = 0) {
    super(message);
    this.status = status;
  }
}

export const get = async (path, options) => (await send(path, options)).json();

/** Make a request, a POST if it has a body of JSON text. Anything but success is thrown. */
export async function send(path, { method, body, headers, signal, secret = key } = {}) {
  const options = { method: method ?? (body ? "POST" : "GET"), body, signal, cache: "no-store" };
  options.headers = {
    ...(body && { "Content-Type": "application/json" }),
    ...(secret && { Authorization: `Bearer ${secret}` }),
    ...headers,
  };
  const response = await fetch(path, options).catch(() => {
    throw new ApiError(UNREACHABLE);
  });
  if (response.ok) return response;
  const reply = await response.json().catch(() => null);
  if (response.status === 401 && secret === key) dispatchEvent(new Event("keyrefused"));
  throw new ApiError(reply?.error?.message ?? `HTTP ${response.status}.`, response.status);
}

export const isRefused = (path, secret) =>
  send(path, { secret }).then(
    () => false,
    (error) => error.status === 401,
  );

/** Older llama-servers list their models to anyone, but want the key for their properties. */
export const modelServerRefuses = async (secret) =>
  (await isRefused("v1/models", secret)) || isRefused("props", secret);

/** Yield the chunks of a streamed reply, up to its `[DONE]`. */
export async function* chunks(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (;;) {
    const { value, done } = await reader.read().catch(() => ({ done: true }));
    if (done) throw new ApiError("The connection to toolhop broke before the answer ended.");
    const frames = (rest + value).split("\n\n");
    rest = frames.pop();
    for (const frame of frames) {
      if (frame === "data: [DONE]") return;
      const chunk = JSON.parse(frame.slice("data: ".length));
      if (chunk.error) throw new ApiError(chunk.error.message);
      yield chunk;
    }
  }
}
