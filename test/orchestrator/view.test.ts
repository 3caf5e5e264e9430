import { expect, test } from "vitest";
import { isUnmerged } from "../../orchestrator/run/view/run.js";
import { entry, log, ROOT } from "./log.js";

const KID = `${ROOT}.1`;
const tokens = { inputTokens: 100, outputTokens: 10 };

test("a task's state follows its journal", () => {
  const { view, event, start, stop } = log();
  event(ROOT, "subagent.started", { child: KID, agent: "explorer", description: "Look" });
  event(ROOT, "task.parked", { waitsFor: "children" });
  expect(view.root).toMatchObject({ state: "waiting", waitsFor: "children", children: [{ id: KID, state: "queued" }] });

  start(KID);
  event(KID, "task.activated", { worker: "one", crashes: 0 });
  event(KID, "model.tool_requested", { receipt: "r1", tool: "Read", input: {} });
  event(KID, "model.tool_requested", { receipt: "r2", tool: "Grep", input: {} });
  event(KID, "tool.completed", { receipt: "r1" });
  expect(view.tasks.get(KID)).toMatchObject({ state: "running", worker: "one", tools: [{ tool: "Grep" }] });

  stop(KID, { status: "limit" });
  event(ROOT, "task.activated", { worker: "two", crashes: 0 });
  expect(view.tasks.get(KID)).toMatchObject({ state: "limit", tools: [] });
  expect(view.root).toMatchObject({ state: "running", waitsFor: undefined });
  expect(view.counts).toMatchObject({ queued: 0, waiting: 0, running: 1, limit: 1 });
});

test("failed calls and compactions cost money and are not steps", () => {
  const { view, event, start } = log();
  start(KID);
  event(ROOT, "model.responded", { purpose: "step", tokens, usd: 1 });
  event(KID, "model.responded", { purpose: "compact", tokens, usd: 2 });
  event(KID, "model.failed", { purpose: "step", usd: 4 });
  expect(view.usage).toEqual({ inputTokens: 200, outputTokens: 20, usd: 7 });
  expect([...view.tasks.values()].map(({ steps, usage }) => [steps, usage.usd])).toEqual([
    [1, 1],
    [0, 6],
  ]);
});

test("a run is not over while any task has a letter to read", () => {
  const { view, event, letter, read, start, stop } = log();
  start(KID);
  stop(KID);
  letter(KID, { kind: "message", from: "user", text: "More" });
  stop(ROOT);
  expect([view.over, view.unfinished().map(({ id }) => id)]).toEqual([false, [KID]]);

  letter(ROOT, { kind: "message", from: "user", text: "More", for: KID });
  read(KID);
  event(ROOT, "turn.started", { turn: 2, cause: "message", budget: {} });
  read(ROOT);
  expect([view.over, view.root.outcome]).toEqual([false, undefined]);
  stop(ROOT);
  expect(view.over).toBe(true);
});

test("a question closes with its answer or its task, and `always` is remembered", () => {
  const { view, event, letter, start, stop } = log();
  start(KID);
  for (const task of [ROOT, KID]) event(task, "approval.requested", { id: `${task}@1`, tool: "Bash", key: "touch" });
  letter(ROOT, { kind: "answer", question: `${ROOT}@1`, answer: "always" });
  expect([[...view.questions.keys()], view.always.has("touch"), view.always.has("rm")]).toEqual([
    [`${KID}@1`],
    true,
    false,
  ]);
  stop(KID, { status: "cancelled" });
  expect(view.questions.size).toBe(0);
});

test("a file with conflict markers counts as its last version without them", () => {
  const { view, event } = log();
  const [base, mine, marked] = [entry("base"), entry("mine"), entry("<<<", { marked: true })];
  const change = (path, before, after) => event(ROOT, "files.changed", { changes: [{ path, before, after }] });
  change("edited", base, mine);
  change("edited", mine, marked);
  change("resolved", base, marked);
  change("resolved", marked, mine);
  change("put back", base, mine);
  change("put back", mine, base);
  expect([...view.root.changes.values()]).toEqual([
    { path: "edited", before: base, after: mine },
    { path: "resolved", before: base, after: mine },
  ]);
});

test("a child's work is unmerged until its parent has its last checkpoint", () => {
  const { view, event, start, stop } = log();
  start(KID);
  stop(KID, { checkpoint: "first" });
  const states = [isUnmerged(view.tasks.get(KID))];
  event(ROOT, "subagent.merged", { child: KID, checkpoint: "first", conflicts: [] });
  states.push(isUnmerged(view.tasks.get(KID)));
  stop(KID, { checkpoint: "second" });
  expect([...states, isUnmerged(view.tasks.get(KID))]).toEqual([true, false, true]);
});

test("each merge of a batch becomes a commit of the changes before it", () => {
  const { view, event } = log();
  event(ROOT, "queue.opened", { tasks: 2 });
  for (const path of ["a", "b"]) {
    event(ROOT, "files.changed", { changes: [{ path, before: null, after: entry(path) }] });
    event(ROOT, "subagent.merged", {
      child: `${ROOT}.${path}`,
      checkpoint: path,
      conflicts: [],
      message: `Add ${path}`,
    });
  }
  expect(view.commits.map(({ message, changes }) => [message, changes.map(({ path }) => path)])).toEqual([
    ["Add a", ["a"]],
    ["Add b", ["b"]],
  ]);
});

test("calls, todos, rejected reports and denials are kept for each task", () => {
  const { view, event, stop } = log();
  for (const receipt of ["r1", "r2"]) event(ROOT, "model.tool_requested", { receipt, tool: "Bash", input: {} });
  event(ROOT, "permission.decided", { tool: "Bash", effect: "allow", rule: "Bash" });
  event(ROOT, "permission.decided", { tool: "Bash", effect: "deny", rule: "Bash(rm *)", reason: "No.", input: "rm a" });
  event(ROOT, "tool.completed", { receipt: "r1" });
  event(ROOT, "network.decided", { host: "a.example", port: 443, allowed: true, reason: "Granted." });
  event(ROOT, "network.decided", { host: "b.example", port: 443, allowed: false, reason: "Not granted." });
  event(ROOT, "todo.updated", { todos: [{ content: "Test", status: "pending" }] });
  for (const final of [false, true]) event(ROOT, "verification.completed", { final });
  expect(view.root).toMatchObject({ tools: [{ receipt: "r2" }], todos: [{ content: "Test" }], sentBack: 1 });
  expect(view.denials).toMatchObject([
    { tool: "Bash", input: "rm a", rule: "Bash(rm *)" },
    { tool: "network", input: { host: "b.example", port: 443 }, reason: "Not granted." },
  ]);

  stop(ROOT);
  expect(view.root.tools).toEqual([]);
  event(ROOT, "turn.started", { turn: 2, cause: "message" });
  expect(view.root).toMatchObject({ state: "running", turn: 2, sentBack: 0, outcome: undefined });
});

test("a batch's task that was sent back counts as rejected until it lands", () => {
  const { view, event, start } = log();
  const child = `${ROOT}.a`;
  event(ROOT, "queue.opened", { tasks: 1 });
  start(child);
  event(ROOT, "queue.verified", { verify: { command: "test", exit: 1 } });
  event(ROOT, "queue.rejected", { child, cause: "verify" });
  expect([...view.queue.rejected]).toEqual([[child, "verify"]]);

  event(ROOT, "queue.verified", { verify: { command: "test", exit: 0 } });
  event(ROOT, "subagent.reported", { child });
  expect(view.queue).toMatchObject({ total: 1, verifications: 2, verify: { exit: 0 }, rejected: new Map() });
  expect([...view.queue.landed]).toEqual([child]);
  event(ROOT, "subagent.continued", { child });
  expect([...view.queue.landed]).toEqual([]);
});

test.each([
  ["message", ["a"], "failed"],
  ["resume", [], "completed"],
])("a batch's next turn, caused by a %s, leaves %j dropped", (cause, dropped, state) => {
  const { view, event, start, stop } = log();
  const [a, b] = [`${ROOT}.a`, `${ROOT}.b`];
  event(ROOT, "queue.opened", { tasks: 2 });
  start(a);
  stop(a);
  event(ROOT, "queue.dropped", { child: a, status: "failed", reason: "It broke verify." });
  event(ROOT, "queue.dropped", { child: b, agent: "fixer", status: "skipped", reason: "It needs a." });
  expect(view.tasks.get(b)).toMatchObject({ agent: "fixer", state: "skipped" });
  expect(view.counts).toMatchObject({ running: 1, failed: 1, skipped: 1, completed: 0, queued: 0 });
  expect(view.unfinished()).toEqual([view.root]);

  event(ROOT, "turn.started", { turn: 2, cause });
  expect([...view.queue.dropped.keys()]).toEqual(dropped.map((name) => `${ROOT}.${name}`));
  expect(view.tasks.get(a).state).toBe(state);
});
