// File system look-ups on this machine, for paths that may be missing or unreadable.
import { readdirSync, readFileSync, realpathSync, statSync } from "node:fs";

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
/** Empty unless a regular file that can be read is there. A byte order mark is dropped. */
export const readText = (file: string): string =>
  attempt(() => (statSync(file).isFile() ? readFileSync(file, "utf8").replace(/^\ufeff/, "") : "")) ?? "";
