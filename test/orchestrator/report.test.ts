import { expect, test } from "vitest";
import { Report } from "../../core/protocol/report.js";
import { ABANDONED, RUNNING, reportOf } from "../../orchestrator/run/view/report.js";
import { entry, log, ROOT } from "./log.js";

const KID = `${ROOT}.1`;
const cites = (more) => [{ text: "It works", verdict: "supported", evidence: [{ verdict: "supported", ...more }] }];
const ran = { receipt: "r1", found: { tool: "Bash" } };

test.each([
  ["a cited file", { claims: cites({ file: "a" }) }, true],
  ["a cited edit", { claims: cites({ receipt: "r1", found: { tool: "Edit" } }) }, true],
  ["a command from before the change", { claims: cites({ ...ran, past: true }) }, true],
  ["a stale command", { claims: cites({ ...ran, verdict: "stale" }) }, true],
  ["a current command", { claims: cites(ran) }, false],
  ["verify", { verify: { command: "npm test", exit: 0 } }, false],
  ["nothing, with no change", { files: [] }, false],
])("with %s behind it, whether the report says that no check ran", (_, more, said) => {
  const { view, stop } = log();
  stop(ROOT, { files: ["a"], checkpoint: "end", ...more });
  expect(reportOf(view).warnings.join().includes("no check ran")).toBe(said);
});

test.each([
  ["end", false],
  ["other", true],
])("a child's check backs the root only on the same files (%s)", (checkpoint, said) => {
  const { view, start, stop } = log();
  start(KID);
  stop(KID, { claims: cites(ran), checkpoint });
  stop(ROOT, { files: ["a"], checkpoint: "end", claims: cites({ task: KID }) });
  expect(reportOf(view).warnings.join().includes("no check ran")).toBe(said);
});

test("warnings come once each, from config, tasks, evidence and risky files", () => {
  const { view, event, stop } = log(["From config."]);
  for (const text of ["From a task.", "From a task.", "From config."]) event(ROOT, "warning", { text });
  stop(ROOT, {
    files: [".github/workflows/ci.yml", "a"],
    claims: cites({ ...ran, warning: "`||` may hide a failure." }),
  });
  expect(reportOf(view).warnings).toEqual([
    "From config.",
    "From a task.",
    expect.stringMatching(/It works.*may hide a failure/),
    expect.stringMatching(/\(CI workflow\): \.github\/workflows\/ci\.yml\.$/),
  ]);
});

test("a run that has not ended reports its files, questions and denials so far", () => {
  const { view, event, start, stop } = log();
  start(KID);
  stop(KID);
  event(ROOT, "files.changed", { changes: [{ path: "a", before: null, after: entry("a") }] });
  event(ROOT, "permission.decided", {
    tool: "Bash",
    effect: "deny",
    rule: "Bash(git push *)",
    input: { command: "x" },
  });
  event(ROOT, "network.decided", { host: "example.com", port: 443, allowed: false, reason: "Not granted." });
  event(ROOT, "approval.requested", { id: `${ROOT}@1`, tool: "Bash", input: {}, reason: "Asks.", key: "k" });

  const running = Report.parse(reportOf(view, RUNNING));
  expect(running).toMatchObject({ status: "running", files: ["a"], warnings: [], approvals: [{ task: ROOT }] });
  expect(running.denials.map(({ tool }) => tool)).toEqual(["Bash", "network"]);
  const abandoned = reportOf(view, ABANDONED);
  expect([abandoned.tasks.map(({ status }) => status), abandoned.approvals]).toEqual([["cancelled", "completed"], []]);
});
