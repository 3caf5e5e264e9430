// The real Claude Code command as the client. `.ci/peer` installs it and runs this with no network but loopback.
import { networkInterfaces } from "node:os";
import { expect, test } from "vitest";
import {
  EVENT_STREAM,
  listen,
  messageFrames,
  scriptedRequest,
  sendError,
} from "../../interfaces/cli/demo/model-server.js";
import { ENGINES_BIN } from "../engines/support.js";
import { bash, blocksOf, call, KEY, play, report, world } from "../support/world.js";
import { SERVER } from "./client.js";

const claude = ENGINES_BIN && `${ENGINES_BIN}/claude`;

test("Claude Code hands a job over, reads the evidence, and leaves a run that goes on", async ({
  skip,
  onTestFinished,
}) => {
  skip(!claude, "Claude Code is not installed: run .ci/peer");
  expect(Object.keys(networkInterfaces()), "the network's interfaces").toEqual(["lo"]);

  let release = () => {};
  const left = new Promise<void>((resolve) => {
    release = resolve;
  });
  const job = [bash("echo sandboxed | tee a"), report("Wrote a.", { receipt: "r1" })];
  const w = await world({ scripts: { job, late: [job[0], () => left.then(() => job[1])] } });
  const use = (name: string, input = {}) => call(`mcp__cordon__${name}`, input);
  const runIn = ({ raw }) => /\\"run\\":\\"(\w{8})\\"/.exec(raw)?.[1];
  const steps = [
    use("list_agents"),
    use("start_run", { prompt: "@@job", verify: "test -f a", sandbox: { write: ["a"] } }),
    (request) => use("wait_run", { run: runIn(request) }),
    (request) => use("open_evidence", { run: runIn(request), receipt: "r1" }),
    use("start_run", { prompt: "@@late" }),
    "It is handed over.",
  ];
  const seen = [];
  // The strict model accepts only the form that Cordon's own requests have.
  const peer = await listen(async (incoming, raw, response) => {
    if (incoming.url.split("?")[0] !== "/v1/messages") return sendError(response, 404, "not_found_error", "No route.");
    const body = JSON.parse(raw);
    const request = {
      ...scriptedRequest(incoming, body.messages),
      raw,
      body,
      tools: body.tools?.map(({ name }) => name),
    };
    const reply = request.tools?.length && seen.push(request) ? await play(steps, request.step, request) : "Fine.";
    const frames = messageFrames(blocksOf(reply), { input_tokens: 1, output_tokens: 1 });
    response.writeHead(200, EVENT_STREAM).end(frames.join(""));
  });
  onTestFinished(peer.close);

  const [command, ...args] = SERVER;
  const config = JSON.stringify({ mcpServers: { cordon: { command, args, env: w.env } } });
  const flags = [
    "--mcp-config",
    config,
    "--strict-mcp-config",
    "--allowedTools=mcp__cordon",
    "-p",
    "Hand the job to Cordon.",
  ];
  // The script needs the tools to be listed in the first request.
  const eager = { MCP_CONNECTION_NONBLOCKING: "0", MCP_CONNECT_TIMEOUT_MS: "60000", ENABLE_TOOL_SEARCH: "false" };
  const env = {
    ...eager,
    ANTHROPIC_API_KEY: KEY,
    ANTHROPIC_BASE_URL: peer.url,
    CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1",
  };
  const client = w.launch(claude, flags, env);
  client.child.stdin.end();
  const { code, stdout, stderr } = await client.done;
  expect([code, stdout.trim()], stderr).toEqual([0, "It is handed over."]);

  expect(seen[0].tools, seen[0].tools.join()).toContain("mcp__cordon__start_run");
  expect(seen[0].raw).toContain("Cordon hands a coding job");
  const results = seen
    .at(-1)
    .body.messages.flatMap(({ content }) => [content].flat().filter(({ type }) => type === "tool_result"));
  expect(results.map(({ is_error }) => Boolean(is_error))).toEqual(Array(5).fill(false));
  const [agents, , waited, evidence] = results.map(({ content }) => content.map(({ text }) => text));
  expect(agents[1]).toContain("implementer");
  expect(JSON.parse(waited[0])).toMatchObject({ status: "completed", claims: [{ verdict: "supported" }] });
  expect(w.landed(JSON.parse(waited[0]), "a")).toBe("sandboxed\n");
  expect(evidence[1]).toContain("sandboxed");

  release();
  const { json } = await w.cordon("watch", "--json");
  expect(json.run).not.toBe(JSON.parse(waited[0]).run);
  expect(json.status).toBe("completed");
});
