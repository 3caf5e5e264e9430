// The sample is an archive as the first release wrote it. Never change it: a new format gets a sample of its own.
import { cpSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { packagePath } from "../../core/util/places.js";
import { listRuns } from "../../interfaces/api/index.js";
import { bash } from "../support/world.js";
import { done, library } from "./fixture.js";

const fixture = (name) => packagePath("test", "fixtures", "archive", name);

async function withSample() {
  const w = await library({ scripts: { root: [[], [], [], bash("echo two >> log.txt"), done] } });
  w.git("update-ref", "HEAD", w.git("hash-object", "-t", "commit", "-w", fixture("base-commit.txt")).trim());
  cpSync(fixture("format-1"), join(w.state, "runs"), { recursive: true });
  return { ...w, run: await w.open() };
}

test("an archive in format 1 opens", async () => {
  const { run, place } = await withSample();
  const { summary, usage, tasks } = await run.report();
  const view = await run.view();
  expect([summary, tasks.map(({ status }) => status)]).toEqual([
    "The log has its first line.",
    ["completed", "completed", "failed"],
  ]);
  expect([view.over, view.usage, view.root.outcome.summary]).toEqual([true, usage, summary]);
  expect(await listRuns(place)).toMatchObject([{ id: run.id, status: "completed", tasks: 3 }]);
  expect(await run.diff()).toContain("+one");
  expect(await run.receipt("r3")).toMatchObject({ command: "cat log.txt", exit: 0 });
});

test("an archive in format 1 takes another turn", async () => {
  const { run, landed, git } = await withSample();
  await run.send("Add a second line.");
  const result = await run.wait();
  expect([result.status, landed(result, "log.txt"), landed(result, "draft.txt")]).toEqual([
    "completed",
    "one\ntwo\n",
    "Not committed.\n",
  ]);
  expect(git("show", `${result.tasks[2].ref}:half.txt`)).toBe("half\n");
});
