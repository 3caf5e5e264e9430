// One folder for each outcome of `setup`. It appears whole or not at all, and its time says when it was last used.
import { execFile } from "node:child_process";
import { randomUUID } from "node:crypto";
import { readFileSync, utimesSync } from "node:fs";
import { mkdir, readdir, rename, rm, stat, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { promisify } from "node:util";
import * as z from "zod";
import { isSafePath } from "../../core/protocol/names.js";
import { codeOf } from "../../core/util/errors.js";
import { DAY_MS } from "../../core/util/time.js";

const Paths = z.array(z.string().refine(isSafePath));

const cacheOf = (home: string) => join(home, "cache", "setup");
export const entryFolder = (home: string, key: string): string => join(cacheOf(home), key);

/** Where each prepared path lies, or undefined if there is no such entry. */
export function lookUp(folder: string): Record<string, string> | undefined {
  try {
    const paths = Paths.parse(JSON.parse(readFileSync(join(folder, "paths.json"), "utf8")));
    utimesSync(folder, new Date(), new Date());
    return Object.fromEntries(paths.map((path) => [path, join(folder, "files", path)]));
  } catch {
    return undefined;
  }
}

/** Makes an entry of what `fill` puts in a folder. If another process was quicker, its entry stays. */
export async function save(folder: string, fill: (into: string) => Promise<string[]>): Promise<void> {
  const draft = `${folder}.${randomUUID()}`;
  try {
    await mkdir(join(draft, "files"), { recursive: true, mode: 0o700 });
    const paths = await fill(join(draft, "files"));
    await writeFile(join(draft, "paths.json"), JSON.stringify(paths.filter(isSafePath)));
    await rename(draft, folder).catch(async (error: unknown) => {
      if (codeOf(error) !== "ENOTEMPTY" && codeOf(error) !== "EEXIST") throw error;
      if (lookUp(folder)) return;
      await erase(folder);
      await rename(draft, folder);
    });
  } finally {
    await erase(draft);
  }
}

/**
 * Removes the entries that have gone unused for `days`, and all but the newest `keep` of those unused for a day.
 * Younger ones may lie under a running task. Says how many went.
 */
export async function pruneSetups(home: string, { days = 14, keep = 8 } = {}): Promise<number> {
  const names = await readdir(cacheOf(home)).catch(() => []);
  const entries = await Promise.all(
    names.map(async (name) => {
      const folder = entryFolder(home, name);
      const usedAt = (await stat(folder).catch(() => undefined))?.mtimeMs ?? Date.now();
      return { folder, age: (Date.now() - usedAt) / DAY_MS };
    }),
  );
  const unused = entries
    .sort((a, b) => a.age - b.age)
    .filter(({ age }, rank) => age > (rank < keep ? Math.max(days, 1) : 1));
  for (const { folder } of unused) {
    // First, so that an entry which is half gone is never found.
    await rm(join(folder, "paths.json"), { force: true });
    await erase(folder);
  }
  return unused.length;
}

/** Package managers leave folders that their owner may not write to. */
async function erase(folder: string): Promise<void> {
  await rm(folder, { recursive: true, force: true }).catch(async () => {
    await promisify(execFile)("chmod", ["-R", "u+rwX", folder]);
    await rm(folder, { recursive: true, force: true });
  });
}
