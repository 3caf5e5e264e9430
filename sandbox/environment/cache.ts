// One folder for each outcome of `setup`. It appears whole or not at all, and its time says when it was last used.

import { execFile } from "node:child_process";
import { createHash, randomUUID } from "node:crypto";
import { readFileSync, utimesSync } from "node:fs";
import { mkdir, readdir, rename, rm, stat, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { promisify } from "node:util";
import { LRUCache } from "lru-cache";
import * as z from "zod";
import type { Checkout } from "../../core/git/checkout.js";
import { covers } from "../../core/policy/glob.js";
import type { Checkpoint } from "../../core/protocol/checkpoint.js";
import type { Setup } from "../../core/protocol/config.js";
import { isSafePath } from "../../core/protocol/names.js";
import { codeOf } from "../../core/util/errors.js";
import { DAY_MS } from "../../core/util/time.js";
import type { SandboxPlan } from "../sandbox.js";
import { filesAt } from "../scan/findings.js";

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
      await removeFolder(folder);
      await rename(draft, folder);
    });
  } finally {
    await removeFolder(draft);
  }
}

/**
 * Removes the entries that have gone unused for `days`, and all but the newest `keep` of those unused for a day.
 * Newer ones may be mounted in a running task. Returns how many were removed.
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
    await removeFolder(folder);
  }
  return unused.length;
}

/** Package managers leave folders that their owner may not write to. */
async function removeFolder(folder: string): Promise<void> {
  await rm(folder, { recursive: true, force: true }).catch(async () => {
    await promisify(execFile)("chmod", ["-R", "u+rwX", folder]);
    await rm(folder, { recursive: true, force: true });
  });
}

const keyFilesByCheckout = new LRUCache<string, string[]>({ max: 100 });

type Plan = Pick<SandboxPlan, "checkout" | "hide" | "env" | "local">;

/** Hashes all that the outcome of `setup` depends on. `system` names what the sandbox shows outside the workspace. */
export function setupKey(setup: Setup, system: string, plan: Plan, checkpoint: Checkpoint): string {
  const files = keyFiles(setup.keys, plan.checkout, checkpoint);
  // With no key file, nothing else would tell one repository from another.
  const content = files.length > 0 ? files : plan.checkout.key;
  // What a setup made from a secret or a hidden file must not reach a task that may see neither.
  const visible = [plan.hide.toSorted(), Object.entries(plan.env).sort()];
  const place = [plan.local?.checkout, plan.local?.mounts];
  const facts = JSON.stringify([setup.run, setup.network, system, content, visible, place]);
  return createHash("sha256").update(facts).digest("hex").slice(0, 32);
}

/** The path and content id of each. No file is read. */
function keyFiles(keys: string[], checkout: Checkout, checkpoint: Checkpoint): string[][] {
  const changed = checkpoint.changes.map(({ path }) => path).filter(covers(keys));
  return [...new Set([...inCheckout(keys, checkout), ...changed])].sort().flatMap((path) => {
    const now = checkpoint.at(path);
    const entry = now === undefined ? checkout.entry(path) : now;
    return entry ? [[path, entry.oid]] : [];
  });
}

function inCheckout(keys: string[], checkout: Checkout): string[] {
  const name = JSON.stringify([checkout.key, keys]);
  const paths = keyFilesByCheckout.get(name) ?? [...filesAt(checkout, "")].filter(covers(keys));

  keyFilesByCheckout.set(name, paths);
  return paths;
}
