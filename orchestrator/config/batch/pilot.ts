// The part of a batch that `--only` and `--limit` choose.

import { wildcard } from "../../../core/policy/glob.js";
import { UsageError } from "../../../core/util/errors.js";
import { formatList } from "../../../core/util/text.js";
import { quoted } from "../read/located.js";
import type { Expanded } from "./expand.js";

export interface Pilot {
  /** Only the tasks with these names or ids, in which `*` is any text, and those that they need. */
  only?: string[];
  /** At most this many tasks of each entry. */
  limit?: number;
}

/** A needed entry runs whole, unless `only` names some of its tasks. */
export function pilotOf(all: Expanded[], { only = [], limit = Number.POSITIVE_INFINITY }: Pilot): Expanded[] {
  const names = (pattern: string, { task }: Expanded) => wildcard(pattern, task.name) || wildcard(pattern, task.entry);
  const unmatched = only.find((pattern) => !all.some((one) => names(pattern, one)));
  if (unmatched !== undefined) {
    const ids = formatList([...new Set(all.map(({ task }) => task.entry))]);
    throw new UsageError(`No task is named ${quoted(unmatched)}. Give one of ${ids}, or a name that --dry-run lists.`);
  }
  const chosen = new Set(all.filter((one) => only.length === 0 || only.some((pattern) => names(pattern, one))));
  const named = new Set([...chosen].map(({ task }) => task.entry));
  const needed = new Set<string>();
  // Each task comes after those that it needs.
  for (const one of all.toReversed()) {
    if (needed.has(one.task.entry) && !named.has(one.task.entry)) chosen.add(one);
    if (chosen.has(one)) for (const need of one.task.needs) needed.add(need);
  }
  const counts = new Map<string, number>();
  return all.filter((one) => {
    const count = counts.get(one.task.entry) ?? 0;
    return chosen.has(one) && count < limit && counts.set(one.task.entry, count + 1);
  });
}
