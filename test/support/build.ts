// Tests drive the built command, so it is built first, unless it is newer than all that goes into it.
import { execFileSync } from "node:child_process";
import { existsSync, readdirSync, statSync } from "node:fs";
import { join } from "node:path";

const changedAt = (path: string) => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;

export default function build(): void {
  if (!existsSync("src/cli/main.ts")) return;
  const sources = readdirSync("src", { recursive: true, encoding: "utf8" }).map((name) => join("src", name));
  const built = changedAt("dist/cordon.js");
  if ([...sources, "scripts/build.mjs", "package-lock.json"].some((path) => changedAt(path) >= built))
    execFileSync(process.execPath, ["scripts/build.mjs"], { stdio: "inherit" });
}
