// Questions about this machine's own paths.
import { readdirSync, realpathSync, statSync } from "node:fs";
import { isAbsolute, join } from "node:path";
import type { Env } from "../../core/places.js";

export const SYSTEM_PATH = ["/usr/local/sbin", "/usr/local/bin", "/usr/sbin", "/usr/bin", "/sbin", "/bin"];

/** What `work` gives, or undefined if the file system refuses. */
export function attempt<T>(work: () => T): T | undefined {
  try {
    return work();
  } catch {
    return undefined;
  }
}

export const realPath = (path: string): string | undefined => attempt(() => realpathSync.native(path));
export const isFolder = (path: string): boolean => attempt(() => statSync(path).isDirectory()) ?? false;
export const namesIn = (folder: string): string[] => attempt(() => readdirSync(folder)) ?? [];

export const pathOf = (env: Env): string[] => (env.PATH ?? "").split(":").filter(isAbsolute);

export function isProgram(file: string): boolean {
  const stats = attempt(() => statSync(file, { throwIfNoEntry: false }));
  return Boolean(stats?.isFile() && stats.mode & 0o111);
}

export const findProgram = (name: string, folders: readonly string[]): string | undefined =>
  folders.map((folder) => join(folder, name)).find(isProgram);
