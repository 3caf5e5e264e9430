import { expect, test } from "vitest";
import { Board } from "../../worker/runtime/state/board.js";

const open = { hidden: [], variables: [] };

function boardWith(...subjects) {
  const board = new Board();
  let calls = 0;
  const enter = (by, change, sight = open) => {
    const receipt = `r${++calls}`;
    const woken = board.apply({ by, receipt, sight, change });
    return { ...board.resultOf(by, receipt), woken };
  };
  for (const subject of subjects) enter("run", { kind: "create", item: { subject, description: "" } });
  const update = (by, taskId, fields, sight?) => enter(by, { kind: "update", update: { taskId, ...fields } }, sight);
  const wait = (by, taskId?) => enter(by, { kind: "wait", taskId, letters: 0, busy: false });
  return { board, enter, update, wait };
}

test("the first claim wins, and only the owner or an agent above it can change that", () => {
  const { update } = boardWith("one");
  expect(update("run.a", "1", { status: "in_progress" }).item).toBe("1");
  for (const fields of [{ status: "in_progress" }, { status: "completed" }, { owner: "run.b" }])
    expect(update("run.b", "1", fields).refusal).toContain("belongs to run.a");
  expect(update("run", "1", { owner: "", status: "pending" }).item).toBe("1");
  expect(update("run.b", "#1", { status: "in_progress" }).item).toBe("1");
});

test("a task cannot begin before those that it waits for end, and none can wait for itself", () => {
  const { update } = boardWith("one", "two", "three");
  update("run", "1", { addBlocks: ["2"] });
  update("run", "3", { addBlockedBy: ["2"] });
  for (const [id, fields] of [
    ["1", { addBlockedBy: ["3"] }],
    ["3", { addBlocks: ["1"] }],
    ["1", { addBlocks: ["1"] }],
    ["1", { addBlockedBy: ["1"] }],
  ])
    expect(update("run", id, fields).refusal).toContain("wait for each other");
  expect(update("run.a", "2", { status: "in_progress" }).refusal).toContain("waits for #1");
  update("run", "1", { status: "deleted" });
  expect(update("run.a", "2", { status: "in_progress" }).item).toBe("2");
});

test("a wait ends when a task comes free, or when the one that it names is over", () => {
  const { update, wait } = boardWith("one", "two");
  update("run", "2", { addBlockedBy: ["1"] });
  expect(wait("run.a").item).toBe("1");
  update("run.a", "1", { status: "in_progress" });
  expect([wait("run.b").item, wait("run.c", "2").item]).toEqual([undefined, undefined]);
  expect(update("run.a", "1", { status: "completed" }).woken).toEqual(["run.b"]);
  expect(update("run.b", "2", { status: "completed" }).woken).toEqual(["run.c"]);
});

test("words on the board do not reach a sibling that may see less than their writer", () => {
  const { board, update } = boardWith("one", "two", "three");
  const narrow = { by: "run.b", sight: { hidden: ["secret/**"], variables: [] } };
  update("run.a", "1", { description: "From secret/key." });
  update("run.c", "2", { metadata: { token: "x" } }, { ...narrow.sight, variables: ["TOKEN"] });
  update("run.a", "3", { status: "in_progress" });
  expect(board.list(narrow).map(({ subject }) => subject)).toEqual(["three"]);
  expect(update("run.b", "1", { status: "completed" }, narrow.sight).refusal).toContain("no task #1");
});

test("an edit that would hide a task from its owner is refused", () => {
  const { update } = boardWith("one");
  const narrow = { hidden: ["secret/**"], variables: [] };
  update("run.a", "1", { status: "in_progress" }, narrow);
  expect(update("run.b", "1", { metadata: { note: "x" } }).refusal).toContain("run.a could not read #1");
  expect(update("run.c", "1", { description: "More." }, narrow).item).toBe("1");
  expect(update("run.a", "1", { status: "completed" }, narrow).item).toBe("1");
});
