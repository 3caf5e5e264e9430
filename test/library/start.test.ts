import { existsSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { z } from "zod";
import { Report } from "../../core/protocol/report.js";
import { listRuns, UsageError } from "../../interfaces/api/index.js";
import { agent, agentFile, bash, call, report } from "../support/world.js";
import { done, library } from "./fixture.js";

test("a run goes from a prompt to a branch and a report, and leaves only its archive", async () => {
  const w = await library({ scripts: { root: [agent("kid"), done], kid: [bash("echo hi > log.txt"), done] } });
  const run = await w.begin("root", { verify: "test -s log.txt" });
  expect(run.info).toMatchObject({ model: "sonnet", budget: { usd: 10, tasks: 200 }, sandbox: "bubblewrap" });
  const types = [];
  for await (const { type } of run.events()) types.push(type);
  const result = Report.parse(await run.wait());

  expect(result).toMatchObject({ status: "completed", branch: `cordon/${run.id}`, files: ["log.txt"], warnings: [] });
  expect([w.landed(result, "log.txt"), result.tasks.length]).toEqual(["hi\n", 2]);
  expect(types.filter((type) => type === "turn.stopped")).toHaveLength(2);
  expect([w.git("status", "--short"), w.git("for-each-ref", "refs/cordon")]).toEqual(["", ""]);
  expect([existsSync(join(run.info.archive, "redis")), run.hosting, w.processes()]).toEqual([false, false, []]);
  expect(await (await w.open()).report()).toEqual(result);
  expect(await listRuns(w.place)).toMatchObject([{ id: run.id, status: "completed", tasks: 2, branch: result.branch }]);
});

test.each([
  ["an empty prompt", { prompt: " " }, /prompt is empty/],
  ["an unknown agent", { agent: "reviewr" }, /no agent "reviewr"\. Did you mean reviewer/],
  ["a broken agent", { agent: "broken" }, /broken cannot be used/],
  ["a misspelled command", { prompt: "/tidyy src" }, /Did you mean \/tidy\?/],
  ["a bare unknown command", { prompt: "/deploy" }, /no command \/deploy\. These exist: \/tidy/],
  ["a money limit with no price", { model: "ollama/mystery", budget: { usd: 1 } }, /price is unknown/],
  ["a limit below zero", { budget: { usd: -1 } }, /budget\.usd/],
  ["a URL for a host", { allowHosts: ["https://example.com/a"] }, /host alone, example\.com/],
  [
    "a variable with its value",
    { allowEnv: ["TOKEN=secret"] },
    /^Give the name TOKEN alone\. Its value is read from the environment\.$/,
  ],
  ["the model's key as a variable", { allowEnv: ["ANTHROPIC_API_KEY"] }, /never given/],
  ["a misspelled limit", { narrow: { hidden: ["a"] } }, /narrow.*hidden/],
  ["an output that is not JSON", { output: z.object({ at: z.date() }) }, /output schema/],
  ["no key", { vars: { ANTHROPIC_API_KEY: undefined } }, /Set ANTHROPIC_API_KEY/],
  ["no repository", { outside: true }, /not in a git repository/],
])("%s is refused, with nothing spent or left", async (_, { vars, outside, ...options }, message) => {
  const files = {
    "agents/broken.md": agentFile("broken", "sandbx: {}"),
    ".claude/commands/tidy.md": "Tidy $ARGUMENTS",
  };
  const w = await library({ files });
  const starting = w.begin("root", { ...options, env: { ...w.env, ...vars }, cwd: outside ? w.home : w.repo });
  await expect(starting).rejects.toThrow(message);
  await expect(starting).rejects.toBeInstanceOf(UsageError);
  expect([existsSync(w.state) ? w.runFolders() : [], w.model.requests, w.processes()]).toEqual([[], [], []]);
});

test("a rejected key is bad usage, and leaves no run", async () => {
  const w = await library({ key: "another-key" });
  await expect(w.finish("root")).rejects.toBeInstanceOf(UsageError);
  expect([w.runFolders(), w.processes()]).toEqual([[], []]);
});

test("a command runs as its skill's agent, and prose that starts with a path is no command", async () => {
  const skill = "---\nname: look\ndescription: Looks.\ncontext: fork\nagent: explorer\n---\nLook at $ARGUMENTS";
  const w = await library({ files: { ".claude/skills/look/SKILL.md": skill }, scripts: { root: [report("Seen.")] } });
  const agents = [];
  for (const prompt of ["/look @@root", "/checkout returns 500 @@root"])
    agents.push((await w.finish("", { prompt })).tasks[0].agent);
  expect(agents).toEqual(["explorer", "orchestrator"]);
});

test("a read-only run skips the configured verify and makes no branch", async () => {
  const scripts = { root: [bash("echo hi > log.txt"), report("An answer.")] };
  const w = await library({ files: { "cordon.yaml": "verify: 'false'\n" }, scripts });
  w.write({ "draft.txt": "Not committed.\n" });
  expect(await w.finish("root", { readOnly: true })).toMatchObject({ status: "completed", verify: null, branch: null });
  expect(w.git("branch", "--list", "cordon/*")).toBe("");
});

test("an output schema gives the report its data", async () => {
  const reports = [{ count: "three" }, { count: 3 }].map((data) =>
    call("Report", { status: "completed", summary: "Counted.", data }),
  );
  const w = await library({ scripts: { root: reports } });
  const result = await w.finish("root", { output: z.object({ count: z.number() }) });
  expect([result.status, result.data]).toEqual(["completed", { count: 3 }]);
});

test("data on which a pattern would backtrack for ever goes back to the model", async () => {
  const reports = [`${"a".repeat(60)}!`, "aaa"].map((name) =>
    call("Report", { status: "completed", summary: "Named.", data: { name } }),
  );
  const w = await library({ scripts: { root: reports } });
  const result = await w.finish("root", { output: z.object({ name: z.string().regex(/^(a+)+$/) }) });
  expect([result.status, result.data]).toEqual(["completed", { name: "aaa" }]);
  expect(w.model.steps("root")[1].last).toContain("takes too long to hold against its pattern");
});
