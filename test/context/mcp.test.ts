import { randomUUID } from "node:crypto";
import { realpathSync } from "node:fs";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";
import { createServer } from "@modelcontextprotocol/server-everything/dist/server/index.js";
import { expect, onTestFinished, test } from "vitest";
import { listen } from "../../interfaces/cli/demo/model-server.js";
import { agent, call, makeCalls, ofType, report, world } from "../run/fixture.js";

const modules = realpathSync("node_modules");
const program = (name) => `${modules}/@modelcontextprotocol/server-${name}/dist/index.js`;
const config = (mcpServers, more = {}) => ({
  "cordon.yaml": JSON.stringify({ mcpServers, sandbox: { mounts: [modules] }, ...more }),
});
const everything = { command: "node", args: [program("everything"), "stdio"] };

/** A server of our own, for what the real ones never do. */
const homemade = (tools) => `
  const tools = ${JSON.stringify(tools.map((name) => ({ name, description: `${name} ${"word ".repeat(60)}`, inputSchema: { type: "object" } })))};
  console.log("a stray log line");
  require("readline").createInterface({ input: process.stdin }).on("line", (line) => {
    const { id, method, params } = JSON.parse(line), from = Number(params?.cursor ?? 0);
    if (params?.name === "die") { console.error("last-words"); process.exit(1); }
    if (params?.name === "hang" || id === undefined) return;
    const result = {
      initialize: { protocolVersion: params?.protocolVersion, capabilities: { tools: {} }, serverInfo: { name: "own", version: "1" } },
      "tools/list": { tools: tools.slice(from, from + 2), nextCursor: from + 2 < tools.length ? String(from + 2) : undefined },
      "tools/call": { content: [params?.arguments?.data ? { type: "image", ...params.arguments } : { type: "text", text: params?.name === "flood" ? "y".repeat(200000) : "ran " + params?.name }] },
    }[method];
    console.log(JSON.stringify({ jsonrpc: "2.0", id, result }));
  });`;

test("the reference servers work inside the sandbox, under its grant", async () => {
  const servers = {
    all: { ...everything, env: { GIVEN: "$" + "{TOKEN}" } },
    fs: { command: "node", args: [program("filesystem"), "."] },
  };
  const { w, json, said, results } = await makeCalls(
    {
      sum: call("mcp__all__get-sum", { a: 20, b: 22 }),
      bad: call("mcp__all__get-sum", { a: "x" }),
      image: call("mcp__all__get-tiny-image"),
      env: call("mcp__all__get-env"),
      write: call("mcp__fs__write_file", { path: "src/new.txt", content: "by a server\n" }),
      outside: call("mcp__fs__write_file", { path: "README.md", content: "spoiled" }),
    },
    {
      env: { TOKEN: "granted-value" },
      files: { "src/keep": "", ...config(servers, { sandbox: { mounts: [modules], write: ["src/**"] } }) },
      flags: ["--trust", "--env", "TOKEN"],
      ending: report("Done.", { receipt: "r1", quote: "42", past: true }, { file: "src/new.txt" }),
    },
  );
  expect([json.status, json.files]).toEqual(["completed", ["src/new.txt"]]);
  expect([results.bad.failed, results.image.images.length]).toEqual([true, 1]);
  expect(said.env).toMatch(/"GIVEN": "\[TOKEN\]"/);
  expect(said.env).not.toContain(w.env.ANTHROPIC_API_KEY);
  expect(said.outside).toMatch(/undone.*README\.md/);
});

test("a prompt attaches resources, and a server's prompt is a command", async () => {
  const w = await world({ files: config({ all: everything }), scripts: { root: [report("Done.")] } });
  const prompt = "/mcp__all__args-prompt Oslo @@root @all:demo://resource/dynamic/text/7, @all:demo://none";
  const { json } = await w.cordon("run", prompt, "--json", "--trust");
  expect(w.model.steps("root")[0].raw).toMatch(/weather in Oslo.*Resource 7/s);
  expect(json.warnings).toEqual([expect.stringContaining("@all:demo://none could not be attached")]);
});

test("a remote server needs trust, and a narrower list of hosts still rules it out", async () => {
  const transports = new Map();
  const { url, close } = await listen(async (incoming, body, response) => {
    let transport = transports.get(incoming.headers["mcp-session-id"]);
    if (!transport) {
      transport = new StreamableHTTPServerTransport({
        sessionIdGenerator: randomUUID,
        onsessioninitialized: (id) => transports.set(id, transport),
      });
      await createServer().server.connect(transport);
    }
    await transport.handleRequest(incoming, response, body ? JSON.parse(body) : undefined);
  });
  onTestFinished(close);
  const echo = call("mcp__far__echo", { message: "hello" });
  const w = await world({
    files: { ".mcp.json": JSON.stringify({ mcpServers: { far: { type: "http", url } } }) },
    scripts: { root: [[echo, agent("kid", { sandbox: { network: [] } })], report("Done.")], kid: [report("Done.")] },
  });
  expect((await w.run("root")).json.warnings.join()).toMatch(/trust/);
  expect(transports.size).toBe(0);
  await w.run("root", "--trust");
  expect(w.model.steps("root").at(-1).last).toContain("Echo: hello");
  expect(w.model.steps("kid").at(-1).tools).not.toContain("mcp__far__echo");
  expect(transports.size).toBe(1);
});

test("a server that dies, hangs, floods or cannot start costs a result or a warning, and no more", async () => {
  const servers = { own: { command: "node", args: ["own.cjs"], timeout: 1500 }, gone: { command: "no-such-program" } };
  const { w, json, said } = await makeCalls(
    Object.fromEntries(["die", "fine", "hang", "flood"].map((name) => [name, call(`mcp__own__${name}`)])),
    {
      files: {
        "own.cjs": homemade(["die", "fine", "hang", "flood"]),
        ".mcp.json": JSON.stringify({ mcpServers: servers }),
      },
    },
  );
  expect(said).toMatchObject({
    die: expect.stringMatching(/died.*last-words/),
    fine: "ran fine",
    hang: expect.stringContaining("1500 ms"),
  });
  expect(said.flood.length).toBeLessThan(31_000);
  expect(ofType(await w.trace(), "tool.completed").map(({ outcome }) => outcome)).toEqual([
    "protocol",
    "ok",
    "protocol",
    "ok",
    "ok",
  ]);
  expect([json.status, json.warnings]).toEqual([
    "completed",
    [expect.stringMatching(/gone .*cannot start: .*no-such-program.*setup/)],
  ]);
});

test("a large catalog is deferred, and rules bind a tool that is called through it", async () => {
  const names = Array.from({ length: 150 }, (_, n) => `tool${n}`);
  const { w, json, said } = await makeCalls(
    {
      found: call("SearchCatalog", { query: "mcp__own__tool149" }),
      ran: call("CallTool", { name: "mcp__own__tool149", input: {} }),
      asked: call("CallTool", { name: "mcp__own__tool7", input: {} }),
      other: call("CallTool", { name: "Bash", input: { command: "true" } }),
    },
    {
      files: {
        "own.cjs": homemade(names),
        ...config(
          { own: { command: "node", args: ["own.cjs"] } },
          { sandbox: {}, permissions: { ask: ["mcp__own__tool7"] } },
        ),
      },
    },
  );
  expect(w.model.steps("root")[0].tools.filter((name) => name.startsWith("mcp__"))).toEqual([]);
  expect(said).toMatchObject({
    found: expect.stringContaining('Input: {"type":"object"}'),
    ran: "ran tool149",
    other: expect.stringContaining("mcp__"),
  });
  expect(json.denials).toMatchObject([{ tool: "mcp__own__tool7" }]);
});

test("an image that a provider would refuse stays out of the history", async () => {
  const png = (height) => {
    const header = Buffer.from("89504e470d0a1a0a0000000d49484452000000010000000108060000001f15c489", "hex");
    header.writeUInt32BE(height, 20);
    const data = Buffer.concat([header, Buffer.from("0000000049454e44ae426082", "hex")]).toString("base64");
    return call("mcp__own__show", { mimeType: "image/png", data });
  };
  const { results } = await makeCalls(
    { small: png(1), tall: png(9000) },
    { files: { "server.cjs": homemade(["show"]), ...config({ own: { command: "node", args: ["server.cjs"] } }) } },
  );
  expect([results.small.images.length, results.tall.images.length]).toEqual([1, 0]);
  expect(results.tall.text).toContain("8000 pixels");
});
