// The ignored dependency folders that tasks get from the user's checkout.
import { accessSync, constants, readdirSync, type Stats, statSync } from "node:fs";
import { covers } from "../policy/glob.js";
import { foldersAbove } from "../protocol/names.js";
import { onDisk } from "./working.js";

export function carriedFolders(top: string, ignored: string[], carry: readonly string[]): string[] {
  const isCarried = covers(carry.map((glob) => (/\/./.test(glob) ? glob : `**/${glob}`)));
  // A virtual environment ignores itself, with a `.gitignore` of `*` inside.
  const named = ignored.map((path) => path.replace(/\/(\.gitignore)?$/, "")).filter(isCarried);
  const folders = new Set(named.filter((path) => folderAt(top, path)));
  return [...folders].filter((path) => !foldersAbove(path).some((above) => folders.has(above))).sort();
}

/**
 * When the user last built into a carried `target`, or 0. Cargo takes a source that is older than its
 * output as built, though that output may come from an edit that the user has since undone.
 */
export function lastBuilt(top: string, carried: string[]): number {
  const newest = (path: string, depth: number): number => {
    const stats = folderAt(top, path);
    if (!stats || depth === 0) return stats?.mtimeMs ?? 0;
    const inner = readdirSync(onDisk(top, path), { withFileTypes: true }).filter((entry) => entry.isDirectory());
    return Math.max(stats.mtimeMs, ...inner.map(({ name }) => newest(`${path}/${name}`, depth - 1)));
  };
  return Math.max(0, ...carried.filter((path) => /(^|\/)target$/.test(path)).map((path) => newest(path, 2)));
}

function folderAt(top: string, path: string): Stats | undefined {
  try {
    accessSync(onDisk(top, path), constants.R_OK);
    const stats = statSync(onDisk(top, path));
    return stats.isDirectory() ? stats : undefined;
  } catch {
    return undefined;
  }
}
