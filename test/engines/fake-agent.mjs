// The least agent that speaks the Agent Client Protocol: it asks the gateway's model, and passes each call on to Cordon's
// MCP server. It runs inside a sandbox, so it imports no package.
import { spawn } from "node:child_process";
import { createInterface } from "node:readline";

const { ANTHROPIC_BASE_URL, ANTHROPIC_API_KEY, ANTHROPIC_MODEL } = process.env;
const PREFIX = "mcp__cordon__";

const send = (output, message) => output.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);

/** Starts an MCP server, and gives the way to ask it one thing at a time. */
function connect({ command, args }) {
  const server = spawn(command, args, { stdio: ["pipe", "pipe", "inherit"] });
  const answers = createInterface(server.stdout)[Symbol.asyncIterator]();
  let id = 0;
  return async (method, params) => {
    send(server.stdin, { id: ++id, method, params });
    return JSON.parse((await answers.next()).value).result;
  };
}

async function askModel(fields) {
  const response = await fetch(`${ANTHROPIC_BASE_URL}/v1/messages`, {
    method: "POST",
    headers: { "x-api-key": ANTHROPIC_API_KEY },
    body: JSON.stringify({ model: ANTHROPIC_MODEL, max_tokens: 1000, ...fields }),
  });
  if (!response.ok) throw new Error(await response.text());
  return (await response.json()).content;
}

let mcp;
const methods = {
  initialize: ({ protocolVersion }) => ({ protocolVersion }),

  async "session/new"({ mcpServers: [server] }) {
    mcp = connect(server);
    const clientInfo = { name: "fake", version: "1" };
    await mcp("initialize", { protocolVersion: "2025-06-18", capabilities: {}, clientInfo });
    return { sessionId: "only" };
  },

  async "session/prompt"({ prompt }) {
    const listed = await mcp("tools/list");
    const tools = listed.tools.map(({ name, inputSchema }) => ({ name: PREFIX + name, input_schema: inputSchema }));
    const messages = [{ role: "user", content: prompt }];
    for (;;) {
      const reply = await askModel({ tools, messages });
      const results = [];
      for (const { id, name, input } of reply.filter(({ type }) => type === "tool_use")) {
        const { content } = await mcp("tools/call", { name: name.slice(PREFIX.length), arguments: input });
        results.push({ type: "tool_result", tool_use_id: id, content });
      }
      if (results.length === 0) return { stopReason: "end_turn" };
      messages.push({ role: "assistant", content: reply }, { role: "user", content: results });
    }
  },
};

for await (const line of createInterface(process.stdin)) {
  const { id, method, params } = JSON.parse(line);
  send(process.stdout, { id, result: await methods[method](params) });
}
