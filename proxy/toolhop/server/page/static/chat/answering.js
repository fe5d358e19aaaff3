// Gets one answer from toolhop, through the API that every client uses.

import { chunks, get, send } from "../api.js";
import { absorb, messages } from "./turn.js";

const FOLLOW_MS = 3_600_000;
const LEAST_PAUSE_MS = 300;
const MOST_PAUSE_MS = 5000;

const followed = new WeakSet();

/** Fill in a chat's last turn, calling `changed` as it grows. A failure becomes part of the turn. */
export async function answer(chat, choices, signal, changed) {
  const turn = chat.turns.at(-1);
  const start = performance.now();
  try {
    const { model, tools } = await choices;
    turn.model = model;
    const headers = { "X-Toolhop-Events": "1", "X-Toolhop-Chat": chat.thread };
    if (tools) headers["X-Toolhop-Tools"] = tools;
    const streaming = { stream: true, stream_options: { include_usage: true } };
    const body = JSON.stringify({ model, messages: messages(chat.turns), ...streaming });
    const response = await send("v1/chat/completions", { body, headers, signal });
    turn.request = response.headers.get("X-Request-Id");
    for await (const chunk of chunks(response)) {
      absorb(chat.turns, chunk);
      changed();
    }
    turn.state = "done";
  } catch (error) {
    turn.state = signal.aborted ? "stopped" : "failed";
    if (!signal.aborted) turn.error = error.message;
  }
  turn.seconds = (performance.now() - start) / 1000;
}

/** A call with a side effect runs on after its answer broke off. The audit trail has its end. */
export async function followCalls(turn, changed) {
  if (turn.state === "running" || !turn.request || followed.has(turn)) return;
  followed.add(turn);
  const calls = turn.steps.filter((step) => step.type === "call" && !step.restored);
  const path = `audit?limit=1000&request_id=${encodeURIComponent(turn.request)}`;
  for (let pause = LEAST_PAUSE_MS; calls.some((call) => !call.outcome); pause *= 1.5) {
    const audit = await get(path).catch(() => ({ calls: [] }));
    if (noteEnds(calls, audit.calls)) changed(turn);
    if (Date.now() > turn.asked + FOLLOW_MS) return;
    await new Promise((resolve) => setTimeout(resolve, Math.min(pause, MOST_PAUSE_MS)));
  }
}

/** The trail has no call ids. Once it has all calls of a tool, their order tells them apart. */
function noteEnds(calls, entries) {
  const ends = entries.filter(({ door }) => door === "chat").sort((a, b) => a.at - b.at);
  const noted = calls.filter((call) => {
    const namesakes = calls.filter(({ name }) => name === call.name);
    const own = ends.filter(({ tool }) => tool === call.name);
    if (call.outcome || own.length < namesakes.length) return false;
    const { outcome, seconds } = own[namesakes.indexOf(call)];
    return Object.assign(call, { outcome, seconds });
  });
  return noted.length > 0;
}
