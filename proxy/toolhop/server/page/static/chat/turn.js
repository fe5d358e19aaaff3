// A turn is a question and all that came of it, as plain data that can be stored.

export function newTurn(question) {
  // `state` goes on to "done", "stopped" or "failed". Another tab's running turn is "left".
  return { question, asked: Date.now(), state: "running", text: "", steps: [], citations: [] };
}

export const areTurns = (turns) => isListOf(turns, isTurn) && turns.length > 0;

function isTurn(turn) {
  const isStep = (step) =>
    step?.type === "thought" ? areText(step.text) : areText(step?.name, step?.arguments);
  return (
    areText(turn?.question, turn?.text) &&
    isListOf(turn.steps, isStep) &&
    isListOf(turn.others ?? [], areTurns) &&
    isListOf(turn.files ?? [], (file) => areText(file?.url, file?.name)) &&
    isListOf(turn.citations, (citation) => areText(citation?.url, citation?.title))
  );
}

export const areText = (...values) => values.every((value) => typeof value === "string");

const isListOf = (list, isItem) => Array.isArray(list) && list.every(isItem);

/** Add a streamed chunk to the last turn. */
export function absorb(turns, chunk) {
  const turn = turns.at(-1);
  if (chunk.toolhop) absorbEvent(turns, chunk.toolhop);
  if (chunk.usage) turn.tokens = chunk.usage.completion_tokens;
  const { delta = {}, finish_reason: finish } = chunk.choices[0] ?? {};
  if (delta.reasoning_content) {
    if (turn.steps.at(-1)?.type !== "thought") turn.steps.push({ type: "thought", text: "" });
    turn.steps.at(-1).text += delta.reasoning_content;
  }
  turn.text += delta.content ?? "";
  for (const { url_citation: cited } of delta.annotations ?? []) {
    const { url, title } = cited ?? {};
    const isNew = areText(url) && !turn.citations.some((known) => known.url === url);
    if (isNew) turn.citations.push({ url, title: areText(title) ? title : url });
  }
  if (finish) turn.finish = finish;
}

function absorbEvent(turns, { type, ...call }) {
  const turn = turns.at(-1);
  if (type === "tool_started") turn.steps.push({ type: "call", ...call });
  // A yes goes on with the turn that asked for it, whose calls are in sight already.
  const isShown = ({ steps }) => steps.some((step) => step.type === "call" && step.id === call.id);
  if (type === "tool_restored" && !turns.some(isShown))
    turn.steps.push({ type: "call", restored: true, ...call });
  if (type === "file") (turn.files ??= []).push(call);
  if (type === "confirmation_asked") turn.steps.push({ type: "question", ...call });
  const started = turn.steps.findLast((step) => step.id === call.id);
  if (type === "tool_progress" && started) started.progress = call.text;
  if (type === "tool_finished" && started) Object.assign(started, call);
}

/**
 * The messages that ask the last turn's question. Answers go back exactly as they came, since
 * toolhop finds their tool results by that text. That holds for an empty one too.
 */
export function messages(turns) {
  const exchange = ({ question, text }) => [
    { role: "user", content: question },
    { role: "assistant", content: text },
  ];
  return turns.flatMap(exchange).slice(0, -1);
}
