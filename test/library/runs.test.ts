// Finding runs, and removing old ones.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { collectGarbage, listRuns } from "../../interfaces/api/index.js";
import { bash, hang, report } from "../support/world.js";
import { done, library } from "./fixture.js";

const scripts = { ask: [report("An answer.")], edit: [bash("echo $RANDOM$RANDOM > log.txt"), done], slow: [hang] };

test("a prefix or `last` names a run of this repository, and a whole id names any", async () => {
  const w = await library({ scripts });
  await expect(w.open()).rejects.toThrow(/no runs yet/);
  const clone = join(w.root, "clone");
  w.git("clone", "--quiet", w.repo, clone);
  const [here, there] = [await w.finish("ask"), await w.finish("ask", { cwd: clone })];

  for (const ref of ["last", here.run.slice(0, 3), `${here.run}.4@1`, `cordon/${here.run}`])
    expect((await w.open(ref)).id).toBe(here.run);
  await expect(w.open(there.run.slice(0, 7))).rejects.toThrow(/has no run/);
  await expect(w.open("../runs")).rejects.toThrow(/has no run/);
  await expect((await w.open(there.run)).apply()).rejects.toThrow(/Apply it there/);
  expect((await listRuns({ ...w.place, all: true })).map(({ id }) => id)).toEqual([there.run, here.run]);
});

test("a damaged archive is named, and hides no other", async () => {
  const w = await library({ scripts });
  const [whole, broken] = [await w.finish("ask"), await w.finish("ask")];
  writeFileSync(join(w.state, "runs", broken.run, "run.json"), "{");
  expect((await listRuns(w.place)).map(({ id }) => id)).toEqual([whole.run]);
  expect(w.notices).toEqual([expect.stringContaining(broken.run)]);
});

test("gc removes only finished runs whose work git still has", async () => {
  const w = await library({ scripts });
  const [asked, merged, dropped] = [await w.finish("ask"), await w.finish("edit"), await w.finish("edit")];
  w.git("merge", "--quiet", merged.branch);
  w.git("branch", "--delete", "--force", merged.branch, dropped.branch);
  const [running, interrupted] = [await w.begin("slow"), await w.begin("slow")];
  await interrupted.close();

  expect((await collectGarbage(w.place)).removed).toEqual([]);
  const dry = await collectGarbage({ ...w.place, days: 0, dryRun: true });
  expect([dry.removed, w.runFolders().length]).toEqual([[merged.run, asked.run], 5]);
  const { removed, kept } = await collectGarbage({ ...w.place, days: 0 });
  expect([removed, kept.map(({ run }) => run)]).toEqual([dry.removed, [interrupted.id, running.id, dropped.run]]);
  expect(w.runFolders().sort()).toEqual(kept.map(({ run }) => run).sort());
  expect(await (await w.open(dropped.run)).diff()).toContain("+++ b/log.txt");
});
