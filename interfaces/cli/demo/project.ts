import { execFileSync } from "node:child_process";
import { cpSync } from "node:fs";
import { devNull } from "node:os";
import { codeOf, UsageError } from "../../../core/util/errors.js";
import { packagePath } from "../../../core/util/places.js";

/** Makes `folder` a git repository that holds the example project, untouched by the user's git settings. */
export function createProject(folder: string): void {
  cpSync(packagePath("examples", "demo"), folder, { recursive: true });
  const env = { PATH: process.env.PATH, GIT_CONFIG_NOSYSTEM: "1", GIT_CONFIG_GLOBAL: devNull };
  const identity = ["-c", "user.name=Cordon", "-c", "user.email=cordon@localhost"];
  const git = (...args: string[]) => execFileSync("git", [...identity, ...args], { cwd: folder, env, stdio: "pipe" });
  try {
    git("init", "--initial-branch=main");
    git("add", "--all");
    git("commit", "--message=Add three modules and their tests");
  } catch (error) {
    throw codeOf(error) === "ENOENT" ? new UsageError("git is not installed. cordon doctor --fix installs it.") : error;
  }
}
