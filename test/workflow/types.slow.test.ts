import { spawnSync } from "node:child_process";
import { cpSync, readdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { packagePath } from "../../core/util/places.js";
import { makeFolder, removeFolder } from "../support/folder.js";

test("the built-in scripts and the example fit the types that editors get", () => {
  const folder = makeFolder();
  onTestFinished(() => removeFolder(folder));
  const installed = join(folder, "node_modules", "cordon");
  for (const name of ["package.json", "workflows"])
    cpSync(packagePath(name), join(installed, name), { recursive: true });
  for (const name of ["zod", "@types"])
    symlinkSync(packagePath("node_modules", name), join(folder, "node_modules", name));
  for (const source of ["workflows", "examples/workflow"]) cpSync(packagePath(source), folder, { recursive: true });
  writeFileSync(join(folder, "package.json"), '{ "type": "module" }');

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
  const flags = "--noEmit --checkJs --strict false --module nodenext --target es2023 --types node".split(" ");
  expect(tsc(...flags, ...readdirSync(folder).filter((name) => name.endsWith(".js")))).toEqual([0, ""]);
});
