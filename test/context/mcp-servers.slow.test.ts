import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { createServer as createTlsServer } from "node:https";
import { connect } from "node:net";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { call, makeCalls, settings } from "../hooks/fixture.js";

/** A stdio server. `answer` gives a result or an error, and may call `notify`. */
const stdio = (answer) => `
  const send = (message) => console.log(JSON.stringify({ jsonrpc: "2.0", ...message }));
  const [answer, state] = [${answer}, {}];
  require("readline").createInterface({ input: process.stdin }).on("line", (line) => {
    const { id, method, params } = JSON.parse(line);
    if (id !== undefined) send({ id, ...answer({ method, params, state, notify: (method) => send({ method }) }) });
  });`;

function kit({ method, params, state, notify }) {
  const tool = (name, more = {}) => ({ name, inputSchema: { type: "object" }, ...more });
  if (method === "initialize") {
    const about = { capabilities: { tools: { listChanged: true } }, serverInfo: { name: "kit", version: "1" } };
    return { result: { protocolVersion: params.protocolVersion, instructions: "Log in first.", ...about } };
  }
  if (method === "tools/list") {
    const tools = [
      tool("find", { inputSchema: { type: "object", properties: { $filter: { type: "string" } } } }),
      tool("typed", { outputSchema: { type: "object", properties: { a: { $ref: "#/nowhere" } } } }),
      tool("broken", { inputSchema: "none" }),
      tool(state.in ? "logout" : "login"),
    ];
    return { result: { tools } };
  }
  if (params.name === "login") {
    state.in = true;
    notify("notifications/tools/list_changed");
  }
  const content = [{ type: "text", text: `${params.name} ${JSON.stringify(params.arguments)}` }];
  return { result: { content, structuredContent: params.name === "typed" ? { id: 77 } : undefined } };
}

test("a server's odd tools, instructions, data and changes all reach the model, under one prefix", async () => {
  const { w, json, said } = await makeCalls(
    {
      find: call("mcp__kit__find", { _filter: "a" }),
      guarded: call("mcp__kit__find", { _filter: "all" }),
      typed: call("mcp__kit__typed"),
      login: call("mcp__kit__login"),
      added: call("CallTool", { name: "mcp__kit__logout", input: {} }),
      removed: call("mcp__kit__login"),
    },
    {
      files: {
        "kit.cjs": stdio(kit),
        ".mcp.json": JSON.stringify({ mcpServers: { kit: { command: "node", args: ["kit.cjs"] } } }),
        ...settings({ PreToolUse: { matcher: "mcp__kit__find", command: `! grep -qF '"$filter":"all"' || exit 2` } }),
      },
    },
  );
  expect(said).toEqual({
    find: 'find {"$filter":"a"}',
    guarded: expect.stringContaining("A hook refused"),
    typed: 'typed {}\n{"id":77}',
    login: "login {}",
    added: "logout {}",
    removed: expect.stringContaining("no tool named"),
  });
  const steps = w.model.steps("root");
  const prefixes = new Set(steps.map(({ body }) => JSON.stringify([body.system, body.tools])));
  expect([...prefixes]).toEqual([expect.stringMatching(/Log in first\..*"_filter".*CallTool/)]);
  expect(steps[4].raw).toMatch(/gone: mcp__kit__login.*new or have changed.*mcp__kit__logout/);
  expect(json.warnings).toEqual([expect.stringMatching(/left out: broken, whose inputSchema/)]);
});

test("a server that is too new or not installed says so at once", async () => {
  const tooNew = () => ({ error: { code: -32022, message: "Unsupported protocol version" } });
  const mcpServers = {
    modern: { command: "node", args: ["modern.cjs"] },
    absent: { command: "npx", args: ["-y", "a-server-that-is-not-installed"] },
  };
  const { json } = await makeCalls(
    {},
    { files: { "modern.cjs": stdio(tooNew), ".mcp.json": JSON.stringify({ mcpServers }) } },
  );
  expect(json.warnings.toSorted()).toEqual([
    expect.stringMatching(/absent .*cannot start: .*cache.*install it/),
    expect.stringMatching(/modern .*speaks only a newer MCP/),
  ]);
});

test("a remote server is reached through the proxy, and a session that expires starts again", async () => {
  const sessions = new Set();
  let [started, tunnels] = [0, 0];
  async function serve(request, response) {
    if (request.method !== "POST") return response.writeHead(405).end();
    const { id, method, params } = JSON.parse(Buffer.concat(await request.toArray()).toString());
    if (method === "initialize") sessions.add(`s${++started}`);
    else if (!sessions.has(request.headers["mcp-session-id"])) return response.writeHead(404).end();
    if (id === undefined) return response.writeHead(202).end();
    if (method === "tools/call") sessions.clear();
    response.writeHead(200, { "content-type": "application/json", "mcp-session-id": `s${started}` });
    response.end(JSON.stringify({ jsonrpc: "2.0", id, ...kit({ method, params, state: {} }) }));
  }
  async function listen(server) {
    await once(server.listen(0, "127.0.0.1"), "listening");
    onTestFinished(() => void server.close());
    return server.address().port;
  }
  const { said } = await makeCalls(
    { first: call("mcp__kit__find", { n: 1 }), second: call("mcp__kit__find", { n: 2 }) },
    {
      files: {
        ".mcp.json": JSON.stringify({ mcpServers: { kit: { type: "http", url: "https://localhost:$" + "{PORT}" } } }),
      },
      flags: ["--trust", "--env", "PORT"],
      async before(w) {
        const [key, cert] = ["key.pem", "cert.pem"].map((name) => join(w.env.HOME, name));
        const request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost";
        execFileSync("openssl", [...request.split(" "), "-keyout", key, "-out", cert], { stdio: "ignore" });
        const port = await listen(createTlsServer({ key: readFileSync(key), cert: readFileSync(cert) }, serve));
        const proxy = createServer().on("connect", (_, client) => {
          tunnels++;
          const onward = connect(port, "127.0.0.1", () => client.write("HTTP/1.1 200 OK\r\n\r\n"));
          for (const socket of [client, onward]) socket.on("error", () => {});
          client.pipe(onward).pipe(client);
        });
        const HTTPS_PROXY = `http://127.0.0.1:${await listen(proxy)}`;
        Object.assign(w.env, { PORT: String(port), HTTPS_PROXY, NODE_EXTRA_CA_CERTS: cert });
      },
    },
  );
  expect(said).toEqual({ first: 'find {"n":1}', second: 'find {"n":2}' });
  // Each call ends its session, and the tools are listed again after a new one.
  expect([started, tunnels > 0]).toEqual([3, true]);
});
