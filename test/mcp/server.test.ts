import { existsSync } from "node:fs";
import { join } from "node:path";
import { ResultSchema } from "@modelcontextprotocol/sdk/types.js";
import { expect, test } from "vitest";
import { agent, bash, hang, httpError, report, call as tool, world } from "../support/world.js";
import { connect, SERVER } from "./client.js";

function latch(reply) {
  let release = () => {};
  const released = new Promise<void>((resolve) => {
    release = resolve;
  });
  return { release, entry: () => released.then(() => reply) };
}

test("a client starts a run, follows it, and opens its evidence", async () => {
  const last = latch(report("Wrote it.", { file: "a" }));
  const scripts = {
    root: [agent("child"), last.entry],
    child: [bash("echo hello | tee a"), report("Wrote it.", { receipt: "r1" })],
  };
  const w = await world({ scripts });
  const { call } = await connect(w);
  expect((await call("list_agents")).page).toMatch(/^implementer: /m);
  const { run, budget } = await call("start_run", { prompt: "@@root", verify: "test -f a" });
  expect(budget.usd).toBe(10);
  await w.model.reached("root", 1);
  expect(await call("wait_run", { run, seconds: 0.2 })).toMatchObject({ status: "running" });

  const lines: string[] = [];
  const onprogress = ({ message }) => lines.push(message) === 2 && last.release();
  const ended = await call("wait_run", { run }, { onprogress });
  expect(lines[1]).toMatch(/^1 of 2 tasks stopped, \$0\.\d+ spent\. orchestrator: thinking/);
  expect(ended).toMatchObject({ status: "completed", files: ["a"], verify: { exit: 0 } });
  expect(ended.advice).toContain(`cordon apply ${run}`);
  expect(w.landed(ended, "a")).toBe("hello\n");
  expect(existsSync(join(w.repo, "a"))).toBe(false);

  const task = ended.tasks[0].id;
  const [claim] = (await call("read_report", { run, task })).claims;
  expect(claim.evidence).toMatchObject([{ receipt: "r1", command: "echo hello | tee a", exit: 0 }]);
  expect((await call("open_evidence", { run, task, receipt: "r1" })).page).toContain("hello");
  expect((await call("open_evidence", { run, file: "a" })).page).toBe("hello\n");
  expect((await call("read_diff", { run })).page).toContain("+hello");
  expect((await call("list_runs")).runs).toMatchObject([{ run, status: "completed" }]);
  await expect(call("open_evidence", { run })).rejects.toThrow("either receipt or file");
  await expect(call("read_report", { run, task: "9" })).rejects.toThrow("has no task 9");
  await expect(call("wait_run", { run: "nothing" })).rejects.toThrow("no run");
});

test("starting does not wait for setup, and a rejected key is the run's reason", async () => {
  const w = await world({ files: { "cordon.yaml": "setup: { run: sleep 600 }" }, scripts: { root: ["Done."] } });
  const { call, finish } = await connect(w);
  const { run } = await call("start_run", { prompt: "@@root" });
  expect((await call("cancel_run", { run })).status).toBe("cancelled");

  const refusing = await world({ scripts: { root: [httpError(401, "authentication_error")] } });
  const failed = await (await connect(refusing)).finish({ prompt: "@@root" });
  expect(failed).toMatchObject({ status: "failed", reason: expect.stringContaining("ANTHROPIC_API_KEY") });
  await expect(finish({ prompt: " " })).rejects.toThrow("The prompt is empty");
});

test.each(["hangs up", "kills the server"])("a run outlives a client that %s", async (how) => {
  const last = latch(report("Done.", { file: "a" }));
  const w = await world({ scripts: { root: [bash("echo 1 > a"), last.entry] } });
  const first = await connect(w);
  await first.call("start_run", { prompt: "@@root" });
  await w.model.reached("root", 1);
  if (how === "kills the server") process.kill(first.pid, "SIGKILL");
  await first.client.close();
  last.release();

  const { call } = await connect(w);
  const [{ run }] = (await call("list_runs")).runs;
  expect(w.landed(await call("wait_run", { run }), "a")).toBe("1\n");
});

test("giving up a wait leaves the run going, and cancelling keeps its work", async () => {
  const w = await world({ scripts: { root: [bash("echo 1 > a"), hang] } });
  const { call } = await connect(w);
  const { run } = await call("start_run", { prompt: "@@root" });
  await w.model.reached("root", 1);
  const waiting = new AbortController();
  await expect(
    call("wait_run", { run }, { signal: waiting.signal, onprogress: () => waiting.abort() }),
  ).rejects.toThrow();
  expect((await call("read_report", { run })).status).toBe("running");
  const cancelled = await call("cancel_run", { run });
  expect(cancelled.status).toBe("cancelled");
  expect(w.landed(cancelled, "a")).toBe("1\n");
});

test("a question ends the wait, and only the user can answer it", async () => {
  const files = { "cordon.yaml": 'permissions: { ask: ["Bash(touch *)"] }' };
  const w = await world({ files, scripts: { root: [bash("touch a"), report("Done.", { file: "a" })] } });
  const { call, finish, client } = await connect(w, ["--approvals", "wait"]);
  const { run, status, approvals } = await finish({ prompt: "@@root" });
  expect([status, approvals]).toMatchObject(["running", [{ tool: "Bash" }]]);
  expect((await client.listTools()).tools.map(({ name }) => name).join()).not.toMatch(/approve|answer|apply|resume/);
  await w.cordon("approve", approvals[0].id);
  expect((await call("wait_run", { run })).status).toBe("completed");
});

test("large results are cut or paged, and typed data comes back", async () => {
  const claims = [
    ...Array(30).fill({ text: "x".repeat(900), evidence: [{ file: "big" }] }),
    { text: "Bare.", evidence: [] },
  ];
  const ending = tool("Report", { status: "completed", summary: "s".repeat(3000), claims, data: { n: 1 } });
  const w = await world({ scripts: { root: [bash("seq 20000 | sed 's/$/😀/' | tee big"), ending] } });
  const { finish, pages } = await connect(w);
  const output_schema = { type: "object", properties: { n: { type: "number" } } };
  const { run, ...digest } = await finish({ prompt: "@@root", output_schema });
  expect(digest).toMatchObject({ status: "unverified", data: { n: 1 } });
  expect(digest.claims[0]).toMatchObject({ text: "Bare.", verdict: "unsupported" });
  expect(digest.claims.at(-1)).toMatch(/^… and \d+ more$/);
  expect(await pages("open_evidence", { run, file: "big" })).toBe(w.landed(digest, "big"));
  expect(JSON.parse(await pages("read_report", { run, full: true }))).toEqual((await w.cordon("show", "--json")).json);
});

test("a line that is not protocol is told on standard error, and the end of input ends the server", async () => {
  const w = await world();
  const server = w.launch(SERVER[0], SERVER.slice(1));
  server.child.stdin.write('nonsense\n{"jsonrpc":"2.0","id":1,"method":"ping"}\n');
  await server.line(/"id":1/);
  server.child.stdin.end();
  const { code, json, stderr } = await server.done;
  expect([code, json]).toEqual([0, { jsonrpc: "2.0", id: 1, result: {} }]);
  expect(stderr).toContain("was ignored");
});

test("a client that asks in the newer protocol is told which one to use", async () => {
  const { client } = await connect(await world());
  await expect(client.request({ method: "server/discover" }, ResultSchema)).rejects.toMatchObject({
    code: -32601,
    message: expect.stringMatching(/speaks MCP up to 2025-11-25.*fall back/),
  });
});
