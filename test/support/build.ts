// Tests drive the built command, so it is built first, unless it is newer than all that goes into it.
import { execFileSync } from "node:child_process";
import { existsSync, readdirSync, readFileSync, statSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { runPrefix, sweep } from "./folder.js";

const changedAt = (path: string) => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;

export default function setUp(): void {
  runPrefix();
  // Unlike a teardown, this also runs after Ctrl-C.
  process.once("exit", sweep);
  build();
}

function build(): void {
  if (!existsSync("interfaces/cli/main.ts")) return;
  const sources = JSON.parse(readFileSync("tsconfig.json", "utf8")).include.flatMap((folder) => [
    folder,
    ...readdirSync(folder, { recursive: true, encoding: "utf8" }).map((name) => join(folder, name)),
  ]);
  const built = changedAt("dist/cordon.js");
  if ([...sources, "scripts/build.mjs", "package-lock.json"].every((path) => changedAt(path) < built)) return;
  const began = new Date();
  execFileSync(process.execPath, ["scripts/build.mjs"], { stdio: "inherit" });
  // A file saved during the build must count as newer than it.
  utimesSync("dist/cordon.js", began, began);
}
