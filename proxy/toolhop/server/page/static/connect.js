// The Connect view: lines to copy into other clients.

import { get, modelServerRefuses } from "./api.js";
import { fill, h } from "./dom.js";
import { key } from "./session.js";
import { codeBlock, problem, prose } from "./widgets.js";

const QUESTION = "What time is it in Tokyo?";

export function connectView(me) {
  const element = h("div.sheet.connect");

  async function show() {
    const models = await get("v1/models").catch((error) => ({ data: [], error }));
    // Without keys of its own, toolhop passes the client's key on to the model server.
    const keyed = Boolean(key) || (await modelServerRefuses(""));
    const root = new URL(".", location).href.replace(/\/$/, "");
    const facts = { root, model: models.data[0]?.id ?? "MODEL", keyed, me };
    const whose = me.keys_required ? "your key" : "the model server's key";
    const keyAdvice = prose(` The lines below read ${whose} from \`TOOLHOP_KEY\`.`);
    fill(
      element,
      h("header", h("h1", "Connect")),
      h(
        "p.muted",
        "Give any OpenAI client this base URL, and it has the tools.",
        keyed && keyAdvice,
      ),
      models.error && problem(models.error.message),
      codeBlock("Base URL", `${root}/v1`),
      [curl, python, node, anthropic, openWebUi, mcp].map((client) => section(client(facts))),
    );
  }

  return { element, show };
}

function section({ title, advice, language, lines }) {
  const text = lines.filter((line) => line !== false).join("\n");
  return h(
    "section",
    h("div", h("h2", title), h("p.muted", prose(advice))),
    codeBlock(language, text),
  );
}

// A model's name comes from the model server, and must stay a string wherever it is pasted.
const quoted = JSON.stringify;
const shellQuoted = (text) => `'${text.replaceAll("'", "'\\''")}'`;

function curl({ root, model, keyed }) {
  const body = { model, messages: [{ role: "user", content: QUESTION }] };
  return {
    title: "curl",
    advice: "One request, one answer.",
    language: "shell",
    lines: [
      `curl ${shellQuoted(`${root}/v1/chat/completions`)} \\`,
      keyed && '  -H "Authorization: Bearer $TOOLHOP_KEY" \\',
      "  -H 'Content-Type: application/json' \\",
      `  -d ${shellQuoted(JSON.stringify(body))}`,
    ],
  };
}

function pythonOpening(library, client, url, keyed) {
  return [
    keyed && "import os",
    `from ${library} import ${client}`,
    "",
    `client = ${client}(base_url=${quoted(url)}, api_key=${keyed ? 'os.environ["TOOLHOP_KEY"]' : '"none"'})`,
  ];
}

function python({ root, model, keyed }) {
  return {
    title: "OpenAI for Python",
    advice: "The Responses API works too.",
    language: "python",
    lines: [
      ...pythonOpening("openai", "OpenAI", `${root}/v1`, keyed),
      "reply = client.chat.completions.create(",
      `    model=${quoted(model)},`,
      `    messages=[{"role": "user", "content": "${QUESTION}"}],`,
      ")",
      "print(reply.choices[0].message.content)",
    ],
  };
}

function node({ root, model, keyed }) {
  return {
    title: "OpenAI for Node.js",
    advice: "Libraries that are built on it take the same two settings.",
    language: "javascript",
    lines: [
      'import OpenAI from "openai";',
      "",
      `const client = new OpenAI({ baseURL: ${quoted(`${root}/v1`)}, apiKey: ${keyed ? "process.env.TOOLHOP_KEY" : '"none"'} });`,
      "const reply = await client.chat.completions.create({",
      `  model: ${quoted(model)},`,
      `  messages: [{ role: "user", content: "${QUESTION}" }],`,
      "});",
      "console.log(reply.choices[0].message.content);",
    ],
  };
}

function anthropic({ root, model, keyed }) {
  return {
    title: "Anthropic for Python",
    advice: "Its base URL has no /v1.",
    language: "python",
    lines: [
      ...pythonOpening("anthropic", "Anthropic", root, keyed),
      "reply = client.messages.create(",
      `    model=${quoted(model)},`,
      "    max_tokens=1024,",
      `    messages=[{"role": "user", "content": "${QUESTION}"}],`,
      ")",
      "print(reply.content[-1].text)",
    ],
  };
}

function openWebUi({ root, keyed }) {
  return {
    title: "Open WebUI",
    advice:
      "For a first start. Later, add the same URL and key under Connections in its admin settings.",
    language: "shell",
    lines: [
      `OPENAI_API_BASE_URL=${shellQuoted(`${root}/v1`)} \\`,
      `OPENAI_API_KEY=${keyed ? '"$TOOLHOP_KEY"' : "none"} \\`,
      "ENABLE_FORWARD_USER_INFO_HEADERS=true \\",
      "open-webui serve --port 3000",
    ],
  };
}

function mcp({ root, me }) {
  const headers = me.keys_required ? { Authorization: "Bearer ${TOOLHOP_KEY}" } : undefined;
  const spelling = headers ? " Cursor and VS Code write the variable as `${env:TOOLHOP_KEY}`." : "";
  return {
    title: "MCP clients",
    advice: `The same tools, for a client that runs its own loop.${spelling}`,
    language: "json",
    lines: [
      JSON.stringify(
        { mcpServers: { toolhop: { type: "http", url: `${root}/mcp`, headers } } },
        null,
        2,
      ),
    ],
  };
}
