// This machine's programs and processes.
import { statSync } from "node:fs";
import { delimiter, isAbsolute, join } from "node:path";
import { codeOf } from "./errors.js";
import type { Env } from "./places.js";

/** Relative folders are skipped, since they would let a repository supply the program. */
export const searchPath = (env: Env): string[] => (env.PATH ?? "").split(delimiter).filter(isAbsolute);

export function isProgram(file: string): boolean {
  try {
    const stats = statSync(file, { throwIfNoEntry: false });
    return Boolean(stats?.isFile() && stats.mode & 0o111);
  } catch {
    return false;
  }
}

export const findProgram = (name: string, folders: readonly string[]): string | undefined =>
  folders.map((folder) => join(folder, name)).find(isProgram);

/** Whether a process with this id exists, whoever owns it. */
export function isRunning(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch (error) {
    return codeOf(error) === "EPERM";
  }
}
