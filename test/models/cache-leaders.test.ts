import { setImmediate as yieldToEventLoop } from "node:timers/promises";
import { expect, test } from "vitest";
import { CacheLeaders } from "../../worker/models/cache-leaders.js";

const { signal } = new AbortController();

test("a sibling waits until the first one's reply begins, and another prompt does not", async () => {
  const leaders = new CacheLeaders();
  const order: string[] = [];
  const begun = await leaders.lineUp("one", signal);
  const sibling = leaders.lineUp("one", signal).then(() => order.push("sibling"));
  leaders.lineUp("two", signal).then(() => order.push("other"));
  await yieldToEventLoop();
  order.push("begun");
  begun();
  await sibling;
  expect(order).toEqual(["other", "begun", "sibling"]);
});

test("a sibling that is stopped waits no longer", async () => {
  const [leaders, stop] = [new CacheLeaders(), new AbortController()];
  await leaders.lineUp("one", signal);
  const sibling = leaders.lineUp("one", stop.signal);
  stop.abort(new Error("Cancelled."));
  await expect(sibling).rejects.toThrow("Cancelled.");
});
