// The ignored files and folders that appear in a workspace: the user's dependencies, and what `setup` made.

import { readdir } from "node:fs/promises";
import { join, relative } from "node:path";
import { LRUCache } from "lru-cache";
import { covers, mayReach } from "../../../core/policy/glob.js";
import { decodeName, encodeName, foldersAbove, isSafePath, outermost } from "../../../core/protocol/names.js";
import { realPath } from "../../../core/util/paths.js";
import type { SandboxPlan } from "../../sandbox.js";

/** Where each lies on this machine, by its path in the workspace. */
export function carriedPaths({ local, prepared, checkout, files, hide }: SandboxPlan): Map<string, string> {
  const sources = new Map<string, string>();
  if (local) {
    const top = realPath(local.checkout) ?? local.checkout;
    const mounted = local.mounts.map((mount) => relative(top, realPath(mount) ?? mount));
    for (const path of [...local.carried, ...mounted].filter(isSafePath)) {
      // A link could lead anywhere on this machine.
      if (realPath(join(top, path)) === join(top, path)) sources.set(path, join(top, path));
    }
  }
  for (const [path, source] of Object.entries(prepared)) if (isSafePath(path)) sources.set(path, source);
  if (sources.size === 0) return sources;

  const hidden = covers(hide);
  const written = new Set(files.flatMap(({ path, file }) => (file ? path : [])));
  const writtenFolders = new Set([...written].flatMap(foldersAbove));
  const isFile = (path: string) => written.has(path) || checkout.entry(path) !== null;
  const isFree = (path: string) =>
    !hidden(path) && !checkout.list(path) && !writtenFolders.has(path) && ![path, ...foldersAbove(path)].some(isFile);
  const kept = new Set(outermost([...sources.keys()].filter(isFree)));
  return new Map([...sources].filter(([path]) => kept.has(path)));
}

const hiddenByKey = new LRUCache<string, Promise<string[]>>({ max: 200 });

/** What `hide` matches inside a carried folder. The tasks of a run share one walk. */
export function hiddenIn(path: string, source: string, { run, hide }: SandboxPlan): Promise<string[]> {
  if (!hide.some((glob) => mayReach(glob, path))) return Promise.resolve([]);
  const key = JSON.stringify([run, path, source, hide]);
  const found = hiddenByKey.get(key) ?? findHidden(source, path, covers(hide));

  hiddenByKey.set(key, found);
  return found;
}

async function findHidden(source: string, folder: string, hidden: (path: string) => boolean): Promise<string[]> {
  // The sandbox cannot list a folder that the worker cannot, but it might guess a name, so the whole folder is hidden.
  const entries = await readdir(encodeName(source), { withFileTypes: true, encoding: "buffer" }).catch(() => {});
  if (!entries) return [folder];
  const found = entries.map((entry) => {
    const name = decodeName(entry.name);
    if (hidden(`${folder}/${name}`)) return [`${folder}/${name}`];
    return entry.isDirectory() ? findHidden(`${source}/${name}`, `${folder}/${name}`, hidden) : [];
  });
  return (await Promise.all(found)).flat();
}
