import { expect, test } from "vitest";
import { Checkpoint } from "../../core/protocol/checkpoint.js";
import { QueueState } from "../../worker/engines/queue/queue-state.js";
import { TaskState } from "../../worker/runtime/state/task-state.js";

const brief = { id: "root", budget: {} };
const entry = (oid, marked) => ({ mode: "100644", oid: oid.repeat(40), ...(marked && { marked }) });
const outcome = (status, more) => ({ status, origin: "o", checkpoint: "c", files: [], ...more });

function fold(events, own) {
  const state = new TaskState(brief, Checkpoint.base, own);
  const opening = { type: "turn.started", turn: 1, cause: "prompt", budget: {} };
  for (const [seq, event] of [opening, ...events].entries()) state.apply({ ...event, task: "root", seq, at: seq });
  return state;
}

const request = (n, input = { command: "ls" }) => ({
  type: "model.tool_requested",
  receipt: `r${n}`,
  callId: `c${n}`,
  tool: "Bash",
  input,
});
const result = (n, text, more) => ({
  type: "tool.completed",
  receipt: `r${n}`,
  tool: "Bash",
  outcome: "ok",
  before: "a",
  after: "a",
  result: { type: "tool_result", callId: `c${n}`, content: [{ type: "text", text }] },
  ...more,
});

test("a call is open until it has a result, and keeps the input that a hook wrote", () => {
  const started = { type: "tool.started", receipt: "r2", input: { command: "pwd" } };
  const { calls } = fold([request(1), request(2), started, result(1, "")]);
  expect([...calls.open.values()]).toEqual([
    { receipt: "r2", callId: "c2", tool: "Bash", input: { command: "pwd" }, started: true },
  ]);
  expect(calls.count).toBe(2);
});

test.each([
  ["gave one result twice", [result(1, "x"), result(2, "x")], 2],
  ["gave two results", [result(1, "x"), result(2, "y")], 1],
  ["changed a file the second time", [result(1, "x"), result(2, "x", { after: "b" })], 0],
])("a call that %s counts as repeated that often", (_, [first, second], repeats) => {
  const { calls } = fold([request(1), first, request(2), second, request(3)]);
  expect(calls.repeats(calls.open.get("r3"))).toBe(repeats);
});

test("a file that holds conflict markers is handed on as it was before them", () => {
  const { files } = fold([
    { type: "files.changed", changes: [{ path: "a", before: null, after: entry("1") }] },
    { type: "files.changed", changes: [{ path: "a", before: entry("1"), after: entry("2", true) }] },
  ]);
  expect(files.marked).toEqual(["a"]);
  expect(files.result.checkpoint.at("a")).toEqual(entry("1"));
});

test.each([
  ["its own limit", "root.1", false],
  ["a limit above it", "root", true],
])("a child that was stopped by %s is resumed with its parent only in the second case", (_, stoppedBy, interrupted) => {
  const { children } = fold([
    { type: "subagent.started", child: "root.1", agent: "a", description: "" },
    { type: "subagent.returned", child: "root.1", outcome: outcome("limit", { stoppedBy }) },
  ]);
  expect(children.get("root.1").interrupted).toBe(interrupted);
});

test("a reply without calls waits to be judged, until the agent is told to go on", () => {
  const said = (role, source) => ({
    type: "message.appended",
    source,
    message: { role, content: [{ type: "text", text: "Done." }] },
  });
  expect(fold([said("assistant", "model")]).turn.plainEnding).toBe("Done.");
  expect(fold([said("assistant", "model"), said("user", "retry")]).turn.plainEnding).toBeUndefined();
});

test("an engine's own fold gets every event: resuming a batch retries what it dropped and forgets failed checks", () => {
  const verified = (checkpoint, exit) => ({ type: "queue.verified", checkpoint, verify: { command: "c", exit } });
  const queue = fold(
    [
      { type: "queue.dropped", child: "root.a", status: "failed" },
      { type: "queue.dropped", child: "root.b", status: "skipped" },
      verified("good", 0),
      verified("bad", 1),
      { type: "turn.started", turn: 2, cause: "resume", budget: {} },
    ],
    new QueueState(),
  ).own(QueueState);
  expect([...queue.retries]).toEqual(["root.a"]);
  expect(queue.dropped.size).toBe(0);
  expect(["good", "bad"].map((checkpoint) => queue.verdicts("c", checkpoint).length)).toEqual([1, 0]);
});

test.each([
  ["step", 0],
  ["hook", 3],
])("the reply to a %s leaves %i of three deaths on the count", (purpose, left) => {
  const state = new TaskState({ budget: {} }, Checkpoint.base);
  state.apply({ type: "task.activated", seq: 0, crashes: 3, deaths: 3 });
  state.apply({ type: "model.responded", seq: 1, purpose, tokens: { inputTokens: 0 } });
  expect([state.crashes, state.deaths]).toEqual([left, left]);
});
