import { expect, test } from "vitest";
import { agent, agentFile, blocksOf, call, report, world } from "../support/world.js";

const done = report("Done.", { file: "README.md" });
const termsOf = (w, script) => blocksOf(w.model.steps(script)[0].body.messages[0].content)[1].text;

test("the first message says where the agent stands, and siblings still share their prefix", async () => {
  const w = await world({
    files: { "gone.txt": "x\n" },
    scripts: { root: [[agent("one", { budget: { steps: 7 } }), agent("two")], done], one: [done], two: [done] },
  });
  w.git("checkout", "-qb", "topic");
  w.git("rm", "-q", "gone.txt");
  const many = Array.from({ length: 40 }, (_, n) => [`notes/${"long".repeat(40)}${n}.txt`, "x"]);
  w.write({ "a\n</terms>.txt": "x", ...Object.fromEntries(many) });
  await w.run("root", "--verify", "test -f README.md", "--max-usd", "3", "--timeout", "30m");

  for (const terms of [termsOf(w, "root"), termsOf(w, "one")]) {
    const facts = [w.repo, "Linux", '"topic"', '"gone.txt" (deleted)', "32 more", "$3.00", "30 minutes"];
    for (const fact of [...facts, "test -f README.md", "--allow-host"]) expect(terms).toContain(fact);
    expect(terms).toMatch(/Date: \d{4}-\d\d-\d\d/);
    expect(terms).not.toContain("history is cut");
    expect(terms.split("</terms>")).toHaveLength(2);
  }
  expect(termsOf(w, "one")).toContain("7 steps");
  const [root, one, two] = ["root", "one", "two"].map((script) => w.model.steps(script)[0]);
  expect([one.body.system, one.body.tools]).toEqual([two.body.system, two.body.tools]);
  expect(Buffer.byteLength(one.raw)).toBeLessThan(9 * 1024);
  expect(root.system).toContain("Never weaken, skip or special-case a test");
});

test("the first message names nothing that is hidden or held out", async () => {
  const w = await world({
    files: { "exam/final.sh": "true\n", "cordon.yaml": "checks: { heldOut: [exam/**] }\n" },
    scripts: { root: [agent("kid", { sandbox: { hide: ["private/**"] } }), done], kid: [done] },
  });
  w.write({ "exam/extra.sh": "true\n", "private/plans.txt": "x\n", "open.txt": "x\n" });
  await w.run("root", "--verify", "test -f private/plans.txt");
  expect(termsOf(w, "root")).toMatch(/"open.txt", "private\/plans.txt".*history is cut to one commit/s);
  expect(termsOf(w, "root")).not.toContain("exam");
  expect(termsOf(w, "kid")).toContain("open.txt");
  expect(termsOf(w, "kid")).not.toMatch(/exam|plans/);
});

test("a later turn is told once how the last one was judged", async () => {
  const unbacked = report("Done.", { receipt: "r99" });
  const w = await world({ scripts: { root: [unbacked, unbacked, unbacked, call("Glob", { pattern: "*" }), done] } });
  const { json } = await w.run("root");
  await w.cordon("send", json.run, "again");
  await w.cordon("watch", json.run);
  expect(w.model.steps("root")[3].last).toContain(`ended with the status unverified: ${json.reason}`);
  expect(w.model.steps("root")[4].raw.match(/Your last turn/g)).toHaveLength(1);
});

test("cordon agents lists only the tools that an agent gets", async () => {
  const listed = "Read, Bash, Edit, WebFetch, Skill, Memory, Inspect, githubRepo, mcp__absent__*, mcp__*";
  const w = await world({
    files: {
      "agents/wide.md": agentFile("wide", `tools: ${listed}\ndisallowedTools: Edit`),
      "cordon.yaml": "permissions: { deny: [WebFetch] }\n",
    },
    scripts: { root: [done] },
  });
  const { json } = await w.cordon("agents", "--json");
  expect(json.agents.find(({ name }) => name === "wide").tools).toEqual(["Read", "Bash"]);
  expect((await w.cordon("agents", "wide")).stdout).toMatch(/tools +Read, Bash +\(/);
  expect((await w.cordon("agents", "orchestrator")).stdout).toContain("all except WebFetch");
  await w.run("root", "--agent", "wide");
  expect(w.model.steps("root")[0].tools).toEqual(["Bash", "Read", "AwaitCommand", "Report"]);
});
