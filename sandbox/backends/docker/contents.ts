// The files of this machine that a container is given. They are sent to the engine, which may be anywhere.
import { existsSync, realpathSync, statSync } from "node:fs";
import { basename, dirname } from "node:path";
import { covers, literalGlob } from "../../../core/policy/glob.js";
import { foldersAbove, outermost, within } from "../../../core/protocol/names.js";
import { UsageError } from "../../../core/util/errors.js";
import { FIXED_ROOT } from "../../defaults.js";
import type { SandboxPlan } from "../../sandbox.js";
import { type Member, walk } from "./archive.js";
import { ROOT_USER, TASK_USER } from "./layout.js";

/** Up to about here, copying for each task is quicker than sharing one copy. */
const SMALL = { members: 500, bytes: 8 * 1024 * 1024 };

interface Tree {
  /** Its path in the container. */
  target: string;
  /** Its folder and all in it, under the path `as`. */
  members(as: string): Iterable<Member>;
}

export interface Contents {
  /** Contents with the same key hold the same files. */
  key: string;
  workspace: Tree;
  /** The paths in it that come from outside the checkout. */
  added: string[];
  /** Read-only. */
  mounts: Tree[];
}

/** `native`: programs that were built on this machine can run in the container. */
export function contentsOf(plan: SandboxPlan, { home, native }: { home: string; native: boolean }): Contents {
  const { checkout, prepared, hide, local } = plan;
  const top = local?.checkout ?? "";
  const folders = outermost((local?.mounts ?? []).filter(isFolder));
  const mounted = folders.filter((path) => path.startsWith(`${top}/`)).map((path) => path.slice(top.length + 1));
  const carried = outermost([...((native ? local?.carried : local?.included) ?? []), ...mounted]).filter(
    (path) => !Object.hasOwn(prepared, path) && existsSync(`${top}/${path}`),
  );
  const elsewhere = folders.filter((path) => !within(top, path));
  // The user's own folders may change between runs.
  const own = carried.length + elsewhere.length > 0 && [plan.run, carried, elsewhere, hide];

  function* workspace(as: string): Generator<Member> {
    const hidden = covers([...hide, ...(local?.withheld ?? []).map(literalGlob)]);
    const inside = (path: string) => path.slice(as.length + 1);
    // What is tracked wins, and nothing is put through a tracked link.
    const taken = (path: string) => checkout.entry(inside(path)) !== null;
    function* add(path: string, from: string, skip: (path: string) => boolean) {
      const above = foldersAbove(path).map((folder) => `${as}/${folder}`);
      if (above.some((folder) => /^1[02]/.test(checkout.entry(inside(folder))?.mode ?? ""))) return;
      for (const folder of above) yield { path: folder, owner: TASK_USER };
      yield* walk(from, `${as}/${path}`, TASK_USER, skip);
    }
    yield* walk(realpathSync(checkout.folder), as, TASK_USER);
    for (const path of carried) {
      yield* add(path, realpathSync(`${top}/${path}`), (one) => taken(one) || hidden(inside(one)));
    }
    for (const [path, from] of Object.entries(prepared)) yield* add(path, from, taken);
  }

  const mount = (target: string): Tree => {
    const from = realpathSync(target);
    const excluded = [top, home].map((path) => (isFolder(path) ? realpathSync(path) : path));
    return {
      target,
      members: (as) => walk(from, as, ROOT_USER, (path) => excluded.includes(from + path.slice(as.length))),
    };
  };

  return {
    key: JSON.stringify([checkout.key, prepared, own]),
    workspace: { target: FIXED_ROOT, members: workspace },
    added: [...carried, ...Object.keys(prepared)],
    mounts: elsewhere.map(mount),
  };
}

function isFolder(path: string): boolean {
  const stats = statSync(path, { throwIfNoEntry: false });
  if (stats?.isFile()) {
    throw new UsageError(
      `Docker mounts only folders, and ${basename(path)} is a file. Mount ${dirname(path)} instead.`,
    );
  }
  return stats?.isDirectory() ?? false;
}

export function isLarge({ workspace, mounts }: Contents): boolean {
  let [members, bytes] = [0, 0];
  for (const tree of [workspace, ...mounts]) {
    for (const { source } of tree.members(".")) {
      bytes += source?.stats.size ?? 0;
      if (++members > SMALL.members || bytes > SMALL.bytes) return true;
    }
  }
  return false;
}
