import { expect, test } from "vitest";
import { Checkpoint } from "../../core/protocol/checkpoint.js";
import { TaskState } from "../../worker/runtime/state/task-state.js";

test.each([
  ["step", 0],
  ["hook", 3],
])("the reply to a %s leaves %i of three deaths on the count", (purpose, left) => {
  const state = new TaskState({ budget: {} }, Checkpoint.base);
  state.apply({ type: "task.activated", seq: 0, crashes: 3, deaths: 3 });
  state.apply({ type: "model.responded", seq: 1, purpose, tokens: { inputTokens: 0 } });
  expect([state.crashes, state.deaths]).toEqual([left, left]);
});
