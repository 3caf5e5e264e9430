import { expect, test } from "vitest";
import { accessOf } from "../../../core/policy/access.js";
import { describeGrant, explainGrant } from "../../../core/policy/explain.js";
import type { Layer } from "../../../core/protocol/grant.js";

const layer =
  (kind: Layer["kind"]) =>
  (fields: Partial<Layer>): Layer => ({ kind, from: kind, ...fields });
const [run, agent, worker] = [layer("run"), layer("agent"), layer("worker")];
const denying = (...deny: string[]) => accessOf([agent({ permissions: { deny } })]);

test("a path must match every write list", () => {
  const access = accessOf([run({ write: ["src/**"] }), agent({ write: ["**/*.ts"] })]);
  const paths = ["src/a.ts", "src/a.md", "lib/a.ts", "src/../a.ts", "../src/a.ts", "/src/a.ts"];
  expect(paths.filter((path) => !access.whyNotWrite(path))).toEqual(["src/a.ts"]);
  expect(access.whyNotWrite("src/a.md")).toBe("src/a.md is not in the write list of agent (**/*.ts).");
});

test("a read-only layer holds whether it is the parent's or the child's", () => {
  const grant = [agent({ write: [] }), agent({ write: ["**"] })];
  for (const access of [accessOf(grant), accessOf(grant.toReversed())])
    expect([access.readOnly, access.whyNotWrite("a")]).toEqual([true, expect.stringContaining("read-only")]);
});

test("a Read deny hides, and what is hidden cannot be written", () => {
  const access = denying("Read(secrets/**)", "Read(/etc/**)");
  expect(access.hide).toEqual(["secrets/**"]);
  expect(["secrets/a", "src/../secrets/a", "/etc/a", "etc/a"].map(access.hidden)).toEqual([true, true, true, false]);
  expect(access.whyNotWrite("secrets/a")).toBe("secrets/a is hidden by Read(secrets/**) (agent).");
});

test("an Edit deny limits writing and hides nothing", () => {
  const access = denying("Edit(*.lock)");
  expect(access.whyNotWrite("a.lock")).toBe("a.lock is protected by Edit(*.lock) (agent).");
  expect([access.whyNotWrite("a.ts"), access.hidden("a.lock"), access.readOnly]).toEqual([undefined, false, false]);
  expect(denying("Edit(**)").readOnly).toBe(true);
});

test("hosts and variables come from the run alone", () => {
  const access = accessOf([agent({ network: ["a.test"], env: ["A"] })]);
  expect([access.hasNetwork, access.variables]).toEqual([false, []]);
  expect(access.host("a.test", 443)).toEqual({
    verdict: "ask",
    reason: expect.stringContaining("--allow-host a.test"),
  });
});

test("a worker's ceiling and a WebFetch deny rule a host out", () => {
  const open = run({ network: ["a.test", "b.test"], permissions: { deny: ["WebFetch(domain:b.test)"] } });
  expect(accessOf([open]).hosts).toEqual(["a.test"]);
  expect(accessOf([open, worker({ network: [] })]).host("a.test", 443)).toEqual({
    verdict: "deny",
    reason: expect.stringContaining("Start the worker with"),
  });
});

test("the hosts in effect keep their ports", () => {
  const grant = [run({ network: ["*.example.com"] }), agent({ network: ["a.example.com:443", "b.test"] })];
  expect(explainGrant(grant)).toContainEqual({ part: "network", value: "a.example.com:443", from: "in effect" });
});

test("Agent(a, b) and Agent denies bind in any letter case", () => {
  const access = accessOf([agent({ agents: ["explorer", "reviewer"], permissions: { deny: ["Task(Reviewer)"] } })]);
  expect(["Explorer", "reviewer", "implementer"].filter((name) => !access.whyNotStart(name))).toEqual(["Explorer"]);
});

test("the model is told its limits without their sources", () => {
  const grant = [
    agent({ from: "agents/a.md", write: ["src/**"], permissions: { deny: ["Read(.env)", "Bash(rm *)"] } }),
  ];
  expect(describeGrant(grant).split("\n")).toEqual([
    "Changes are undone unless the path matches one of: src/**",
    "Hidden from you, and kept as they are: .env",
    "Denied calls: Bash(rm *)",
  ]);
});
