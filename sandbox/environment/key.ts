// What the outcome of `setup` depends on.

import { createHash } from "node:crypto";
import { LRUCache } from "lru-cache";
import type { Checkout } from "../../core/git/checkout.js";
import { covers } from "../../core/policy/glob.js";
import type { Checkpoint } from "../../core/protocol/checkpoint.js";
import type { Setup } from "../../core/protocol/config.js";
import type { SandboxPlan } from "../sandbox.js";
import { filesAt } from "../scan/files.js";

const keyFilesByCheckout = new LRUCache<string, string[]>({ max: 100 });

type Plan = Pick<SandboxPlan, "checkout" | "hide" | "env" | "local">;

/** `system` names what the sandbox shows outside the workspace. */
export function setupKey(setup: Setup, system: string, plan: Plan, checkpoint: Checkpoint): string {
  const files = keyFiles(setup.keys, plan.checkout, checkpoint);
  // With no key file, nothing else would tell one repository from another.
  const content = files.length > 0 ? files : plan.checkout.key;
  // What a setup made from a secret or a hidden file must not reach a task that may see neither.
  const sight = [plan.hide.toSorted(), Object.entries(plan.env).sort()];
  const place = [plan.local?.checkout, plan.local?.mounts];
  const facts = JSON.stringify([setup.run, setup.network, system, content, sight, place]);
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
