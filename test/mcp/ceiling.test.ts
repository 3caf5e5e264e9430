import { join } from "node:path";
import { expect, test } from "vitest";
import { agent, agentFile, bash, report, world } from "../support/world.js";
import { connect } from "./client.js";

const scripts = { root: ["Done."] };

test("a client has no way to name what would widen a run", async () => {
  const w = await world({ scripts });
  const { call } = await connect(w);
  const names = "trust allowHosts allowEnv env image redis model cwd hooks approvals detach".split(" ");
  for (const name of names) await expect(call("start_run", { prompt: "@@root", [name]: true })).rejects.toThrow(name);
  await expect(call("start_run", { prompt: "@@root", sandbox: { mounts: ["/"] } })).rejects.toThrow("mounts");
  expect((await call("list_runs")).runs).toEqual([]);
  expect((await w.cordon("mcp", "--trust")).code).toBe(2);
});

test.each([
  ["the default", "", [], { usd: 10, tasks: 200, depth: 3 }],
  ["cordon.yaml", "budget: { usd: 3, depth: 1, tasks: 4 }", [], { usd: 3, tasks: 4, depth: 1 }],
  ["a flag", "budget: { usd: 300 }", ["--max-usd", "2", "--max-steps", "7"], { usd: 2, steps: 7 }],
])("a budget cannot pass %s", async (_, yaml, flags, held) => {
  const w = await world({ scripts, files: { "cordon.yaml": yaml } });
  const { call } = await connect(w, flags);
  const budget = { usd: 500, steps: 500, depth: 9, tasks: 500, minutes: 5 };
  const started = await call("start_run", { prompt: "@@root", budget });
  expect(started.budget).toMatchObject({ ...held, minutes: 5 });
  await call("wait_run", { run: started.run });
});

test("a client's money limit is not escaped through a child whose model has no price", async () => {
  const files = {
    "agents/free.md": agentFile("free", "model: ollama/free"),
  };
  const w = await world({ files, scripts: { ...scripts, team: [agent("root", { subagent_type: "free" }), "Done."] } });
  w.write({ ".config/cordon/cordon.yaml": "models: { ollama/free: {} }" }, w.home);
  const { finish } = await connect(w);
  await finish({ prompt: "@@team", budget: { usd: 5 } });
  expect(w.model.steps("team")[1].raw).toContain("A money limit cannot hold");
  expect(w.model.steps("root")).toEqual([]);
});

test("hosts and variables are only selected from, and a client's own limits hold", async () => {
  const w = await world({ files: { secret: "hush" }, env: { KEPT: "a", DROPPED: "b", OTHER: "c" }, scripts });
  const site = await w.site();
  const look = `echo "<$KEPT$DROPPED$OTHER>"; cat secret; curl -sS ${site.url}; touch mine yours`;
  scripts.look = [[bash(look), bash("git push"), agent("root")], report("Done.", { file: "mine" })];
  const { call, finish } = await connect(w, ["--env", "KEPT", "--env", "DROPPED"]);
  const sandbox = { write: ["mine"], hide: ["secret"], env: ["KEPT", "OTHER"], network: [site.host] };
  const ended = await finish({ prompt: "@@look", sandbox, deny: ["Bash(git push *)"], budget: { depth: 0 } });
  const { page } = await call("open_evidence", { run: ended.run, receipt: "r1" });
  expect(page).toContain("<a>");
  expect(page).not.toContain("hush");
  expect(site.visits).toEqual([]);
  expect(ended).toMatchObject({ files: ["mine"], tasks: [] });
  expect(ended.denials.map(({ rule }) => rule).join()).toContain("Bash(git push *)");
  expect(ended.warnings.join()).toMatch(/--allow-host.*--env OTHER/);
  await expect(call("open_evidence", { run: ended.run, file: "secret" })).rejects.toThrow("has no file");
});

test("a client's verify adds to the user's, and obeys their rules", async () => {
  const files = { "cordon.yaml": "verify: test -f needed" };
  const w = await world({ files, scripts: { ...scripts, makes: [bash("touch needed"), "Done."] } });
  const { finish } = await connect(w);
  for (const verify of ["true", "true) || (true"])
    expect(await finish({ prompt: "@@root", verify })).toMatchObject({ status: "failed", verify: { exit: 1 } });
  expect((await finish({ prompt: "@@makes", verify: "exit 7" })).verify.exit).toBe(7);
  expect((await finish({ prompt: "@@makes", verify: "true" })).status).toBe("completed");
  w.write({ "cordon.yaml": 'permissions: { deny: ["Bash(git push *)"] }' });
  await expect(finish({ prompt: "@@root", verify: "git push" })).rejects.toThrow("Bash(git push *)");
});

test("--read-only, --agent and --max-runs bind the client", async () => {
  const w = await world({ scripts: { root: [bash("touch a"), "Done."] } });
  const { call, finish } = await connect(w, ["--read-only", "--agent", "implementer", "--max-runs", "1"]);
  expect((await call("list_agents")).agents).toBe(1);
  await expect(finish({ prompt: "@@root", agent: "orchestrator" })).rejects.toThrow("the agent implementer");
  await expect(finish({ prompt: "" })).rejects.toThrow("empty");
  const order = { prompt: "@@root", read_only: false, sandbox: { write: ["**"] } };
  const [first, second] = await Promise.allSettled([finish(order), finish(order)]);
  expect(first.value).toMatchObject({ files: [], branch: null });
  expect(second.reason.message).toContain("--max-runs");
});

test("another repository's run cannot be opened, even by its whole id", async () => {
  const w = await world({ scripts });
  const { run } = (await w.run("root")).json;
  w.git("clone", "--quiet", ".", "../other");
  const { call } = await connect(w, [], join(w.root, "other"));
  await expect(call("read_report", { run })).rejects.toThrow("This repository has no run");
});
