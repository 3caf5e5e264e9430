import { spawnSync } from "node:child_process";
import { cpSync, mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { packagePath } from "../../core/util/places.js";
import { makeFolder, removeFolder } from "../support/folder.js";

const USER = `
import { type RunHandle, startRun } from "cordon";
import { z } from "zod";

const run = await startRun({ prompt: "Count", output: z.object({ count: z.number() }) });
const { data, status } = await run.wait();
export const count: number | undefined = data?.count;
// @ts-expect-error
export const text: string | undefined = data?.count;
// @ts-expect-error
status === "done";
export const untyped: RunHandle = await startRun({ prompt: "Count", output: { type: "object" } });
for await (const event of run.events()) if (event.type === "tool.completed") event.command.trim();
const view = await run.view();
view.root.children[0]?.usage.usd.toFixed(view.questions.size);
// @ts-expect-error
view.add;
// @ts-expect-error
view.root.origin;
`;

test("a TypeScript user gets the library's types, and a schema's type for the data", () => {
  const folder = makeFolder();
  onTestFinished(() => removeFolder(folder));
  const installed = join(folder, "node_modules", "cordon");
  mkdirSync(installed, { recursive: true });
  cpSync(packagePath("package.json"), join(installed, "package.json"));
  for (const name of ["zod", "@types"])
    symlinkSync(packagePath("node_modules", name), join(folder, "node_modules", name));
  writeFileSync(join(folder, "user.mts"), USER);

  const tsc = (...args) => {
    const { status, stdout } = spawnSync(packagePath("node_modules", ".bin", "tsc"), args, {
      cwd: folder,
      encoding: "utf8",
    });
    return [status, stdout];
  };
  expect(tsc("--project", packagePath("tsconfig.types.json"), "--outDir", join(installed, "dist", "types"))).toEqual([
    0,
    "",
  ]);
  expect(
    tsc("--noEmit", "--strict", "--module", "nodenext", "--target", "es2022", "--types", "node", "user.mts"),
  ).toEqual([0, ""]);
});
