import { CURSOR_MARKER } from "@earendil-works/pi-tui";
import pc from "picocolors";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { Region } from "../../interfaces/cli/live/region.js";
import { toJson } from "../../interfaces/cli/output.js";
import { plainProgress } from "../../interfaces/cli/progress.js";
import { LastSteps } from "../../interfaces/cli/views/last-steps.js";
import { widthOf } from "../../interfaces/cli/views/layout.js";
import { questionLines, reportView } from "../../interfaces/cli/views/report.js";
import { choosableTasks, treeView } from "../../interfaces/cli/views/tree.js";
import { RunView } from "../../orchestrator/run/view/run.js";
import { summarizeEvent } from "../../orchestrator/run/view/summary.js";
import { screenOf } from "./terminal.js";

const styled = (width = Number.POSITIVE_INFINITY, colours = false) => ({ ...pc.createColors(colours), width });
const HOSTILE = "a\x1b[2Jb\x1b]0;title\x07c\rd\x9b31me\u202ef";
const UNSAFE = /(?!\n)[\p{Cc}\u202e]/u;
const usage = { inputTokens: 1200, outputTokens: 34, usd: 0.25 };

const taskOf = (id, more = {}) => ({
  ...{ id, parent: id.includes(".") ? "abcdefgh" : null, agent: "implementer", description: "a job" },
  ...{ status: "completed", reason: "", summary: "", claims: [], verify: null, files: [], usage, ...more },
});
const reportOf = (more = {}) => ({
  ...{ version: 1, run: "abcdefgh", status: "completed", reason: "It passed.", summary: "Done.", branch: null },
  ...{ files: [], claims: [], risks: [], next: [], verify: null, usage, denials: [], warnings: [], approvals: [] },
  ...{ tasks: [taskOf("abcdefgh")], ...more },
});
const ran = (command, excerpt = "", more = {}) => ({
  ...{ receipt: "r1", verdict: "supported", found: { tool: "Bash", command, exit: 0, excerpt }, ...more },
});

describe("the report", () => {
  test("puts each claim beside its command, also through a child", () => {
    const claims = [
      { text: "It builds", verdict: "supported", evidence: [ran("make || true", "ok", { warning: "|| may hide" })] },
    ];
    const lines = reportView(
      styled(),
      reportOf({
        claims: [
          { text: "The child did it", verdict: "supported", evidence: [{ task: "abcdefgh.1", verdict: "supported" }] },
        ],
        tasks: [taskOf("abcdefgh"), taskOf("abcdefgh.1", { claims })],
      }),
    );
    expect(lines.slice(lines.indexOf("Claims") + 1, lines.indexOf("Tasks") - 1)).toEqual([
      "  ✓ The child did it",
      "    task abcdefgh.1  a job · completed",
      "      ✓ It builds",
      "        $ make || true  exit 0 · r1",
      "        │ ok",
      "        || may hide",
    ]);
  });

  test("keeps every word of the summary and of a command in a narrow window", () => {
    const words = Array.from({ length: 3000 }, (_, n) => `w${n}`);
    const claims = [{ text: "x", verdict: "supported", evidence: [ran(`${"test ".repeat(50)}|| true`)] }];
    const lines = reportView(styled(40), reportOf({ summary: words.join(" "), claims }));
    expect(lines.join(" ").match(/\bw\d+/g)).toEqual(words);
    expect(lines.join(" ")).toMatch(/\|\|\s+true/);
    expect(Math.max(...lines.map((line) => widthOf(line)))).toBeLessThanOrEqual(40);
  });

  test("shows the quoted line of a long excerpt", () => {
    const excerpt = Array.from({ length: 60 }, (_, n) => `line ${n}.`).join("\n");
    const claims = [{ text: "x", verdict: "supported", evidence: [ran("t", excerpt, { quote: "line 30." })] }];
    expect(reportView(styled(), reportOf({ claims }))).toContain("    │ line 30.");
  });

  test("lets no field reach the terminal as an escape, or pass for a heading", () => {
    const text = `${HOSTILE}\nVerify`;
    const evidence = [
      ran(text, text, { receipt: text, reason: text, warning: text }),
      { file: text, verdict: "stale" },
      { task: text, verdict: "stale" },
    ];
    const report = reportOf({
      ...{
        reason: text,
        summary: `${text}.`,
        files: [text],
        risks: [text],
        next: [text],
        warnings: [text],
        data: { [text]: text },
      },
      claims: [{ text, verdict: "stale", evidence }],
      denials: [{ task: "abcdefgh", tool: text, input: { command: text }, rule: text, reason: `${text}.` }],
      approvals: [{ id: "abcdefgh@1", task: "abcdefgh", tool: text, input: { text }, reason: text, key: text }],
      tasks: [
        taskOf("abcdefgh"),
        taskOf("abcdefgh.1", { agent: text, description: text, status: "failed", reason: text }),
      ],
    });
    const lines = reportView(styled(), report);
    expect(lines.join("\n")).not.toMatch(UNSAFE);
    expect(lines.join("\n").split("\n")).not.toContain("Verify");
    expect(toJson(report)).not.toMatch(UNSAFE);
    expect(JSON.parse(toJson(report))).toEqual(report);
  });

  test("of a thousand tasks names those that did not complete", () => {
    const children = Array.from({ length: 1000 }, (_, n) =>
      taskOf(`abcdefgh.${n}`, n === 777 ? { status: "limit" } : {}),
    );
    const lines = reportView(styled(), reportOf({ tasks: [taskOf("abcdefgh"), ...children] }));
    expect(lines.length).toBeLessThan(20);
    expect(lines.join("\n")).toMatch(/! 777 .*limit\n {2}✓ 1000 tasks completed/);
  });
});

test("a question spells out what an escape would hide", () => {
  const input = { command: "echo \x1b]0;; touch hidden #\x07" };
  const lines = questionLines(styled(), {
    id: "abcdefgh@1",
    task: "abcdefgh",
    tool: "Bash",
    input,
    reason: "",
    key: "",
  });
  expect(lines).toContain("    │ echo \\u{1b}]0;; touch hidden #\\u{7}");
});

describe("the tree", () => {
  function viewOf(children: number) {
    const root = {
      id: "abcdefgh",
      agent: "orchestrator",
      description: `日本語の仕事 ${HOSTILE}`,
      model: "m",
      checkpoint: "c",
    };
    const view = new RunView({ root, createdAt: 0, warnings: [] });
    const add = (task, type, more = {}) => view.add({ type, task, seq: 0, at: 0, ...more });
    for (let n = 1; n <= children; n++) {
      const child = `abcdefgh.${n}`;
      add("abcdefgh", "subagent.started", { child, agent: "implementer", description: `job ${n}` });
      add(child, "turn.started", { turn: 1 });
      add(child, "model.tool_requested", { receipt: "r1", tool: "Bash", input: { command: `make ${HOSTILE}` } });
      add(child, "model.failed", { usd: 0.5 });
      if (n !== children) add(child, "turn.stopped", { status: n === 500 ? "failed" : "completed" });
    }
    return view;
  }

  test("gives each task's state, tool, time and cost", () => {
    const lines = treeView(styled(100), viewOf(2), { budget: { usd: 10 } }, 24, 65_000);
    expect(lines[1]).toMatch(/^├ ✓ implementer job 1 +completed +0s +\$0\.50$/);
    expect(lines[2]).toMatch(/^└ . implementer job 2 +Bash make .* 1m05s +\$0\.50$/);
    expect(lines.at(-1)).toContain("$1.00 of $10.00");
    expect(lines.join("\n")).not.toMatch(UNSAFE);
  });

  test.each([
    [200, 50],
    [80, 24],
    [59, 10],
    [20, 5],
    [5, 1],
  ])("of 1,000 tasks fits %i by %i", (width, rows) => {
    const lines = treeView(styled(width, true), viewOf(1000), { budget: {} }, rows, 0);
    expect(lines.length).toBe(rows);
    expect(Math.max(...lines.map((line) => widthOf(line)))).toBeLessThan(width);
  });

  test("keeps the chosen task in sight, and lets the running be chosen", () => {
    const view = viewOf(1000);
    const chosen = view.tasks.get("abcdefgh.7");
    expect(treeView(styled(100), view, { budget: {} }, 5, 0, chosen)[1]).toMatch(/^▸ ├ ✓ implementer job 7 /);
    const ids = choosableTasks(view, chosen).map(({ id }) => id);
    expect(ids).toEqual(expect.arrayContaining(["abcdefgh", "abcdefgh.7", "abcdefgh.500", "abcdefgh.1000"]));
    expect(ids.length).toBeLessThan(40);
  });

  test("keeps the running and the failed in sight", () => {
    const text = treeView(styled(100), viewOf(1000), { budget: {} }, 6, 0).join("\n");
    expect(text).toMatch(/job 500 +failed[\s\S]*job 1000 +Bash[\s\S]*997 not shown/);
  });
});

test("a region that is redrawn in a narrowed window leaves no trace and spares the lines above", async () => {
  const screen = screenOf(60, 20);
  const stream = { columns: 60, write: screen.write };
  const region = new Region(stream);
  await screen.write("kept\n");
  region.draw(["x".repeat(59), "", "y".repeat(45), `z${CURSOR_MARKER}z`, "below the cursor"]);
  await screen.write("");
  screen.resize(20);
  stream.columns = 20;
  region.draw(["new"]);
  await screen.write("");
  expect(screen.text()).toBe("kept\nnew");
  region.draw([]);
  await screen.write("");
  expect(screen.text()).toBe("kept");
});

test("what another engine says and calls is shown as plainly as Cordon's own steps", () => {
  const calls = [
    { id: "1", name: "shell", input: '{"command":"npm test"}' },
    { id: "2", name: "apply_patch", input: "*** Begin Patch\n*** Add File: a" },
  ];
  const event = { type: "engine.replied", task: "abcdefgh", text: "Testing.", calls };
  const [first, second] = ["shell npm test", "apply_patch *** Begin Patch *** Add File: a"];
  const steps = new LastSteps();
  steps.add(event);
  expect(steps.view(styled(80), { id: "abcdefgh" }, 5)).toEqual(["  │ Testing.", `  ○ ${first}`, `  ○ ${second}`]);
  expect(summarizeEvent(event).text).toBe(`Testing. · ${first} · ${second}`);
});

test("the progress of a follow-up counts from the follow-up, and has an engine's own calls", () => {
  const write = vi.spyOn(process.stderr, "write").mockReturnValue(true);
  onTestFinished(() => write.mockRestore());
  const [day, calls] = [86_400_000, [{ id: "1", name: "shell", input: '{"command":"ls"}' }]];
  const events = [1000, day + 2000].map((at) => ({ type: "engine.replied", task: "abcdefgh", at, text: "", calls }));
  plainProgress({ info: { id: "abcdefgh", createdAt: 0 } }, day).update({ events, view: { tasks: new Map() } });
  expect(write.mock.calls).toEqual([["[2s] root call: shell ls\n"]]);
});
