// The entries of a batch file, each after those that it needs.
import { formatList } from "../../../core/util/text.js";
import type { Data } from "../read/data.js";
import { quoted } from "../read/problem.js";
import { nearest } from "../read/spelling.js";
import type { Entry } from "./schema.js";

export interface Named {
  id: string;
  entry: Data<Entry>;
}

/** They keep the file's order as far as `needs` allows. Throws for an id that is taken, unknown or in a cycle. */
export function inOrder(entries: Data<Entry>[]): Named[] {
  const byId = new Map<string, Named>();
  for (const [index, entry] of entries.entries()) {
    const id = entry.value.id ?? `task-${index + 1}`;
    // Ids become the names of refs, which some file systems hold in one letter case.
    const taken = byId.get(id.toLowerCase());
    if (taken) throw entry.at("id").error(`The task at line ${taken.entry.line} has the id ${id} too. Change one.`);
    byId.set(id.toLowerCase(), { id, entry });
  }

  const needed = (need: Data<string>): Named => {
    const named = byId.get(need.value.toLowerCase());
    if (named?.id === need.value) return named;
    const ids = Array.from(byId.values(), ({ id }) => id);
    const guess = nearest(need.value, ids);
    const cure = guess ? `Did you mean ${guess}?` : `Choose from ${formatList(ids)}.`;
    throw need.error(`No task has the id ${quoted(need.value)}. ${cure}`);
  };

  // A stack of our own, since a chain may be 10,000 long.
  const trail: { named: Named; needs: Data<string>[] }[] = [];
  const [entered, done] = [new Set<Named>(), new Set<Named>()];
  const enter = (named: Named) => {
    entered.add(named);
    trail.push({ named, needs: named.entry.at("needs").items().reverse() });
  };
  for (const start of byId.values()) {
    if (!entered.has(start)) enter(start);
    for (let top = trail.at(-1); top; top = trail.at(-1)) {
      const need = top.needs.pop();
      if (!need) {
        done.add(top.named);
        trail.pop();
        continue;
      }
      const next = needed(need);
      if (!entered.has(next)) enter(next);
      else if (!done.has(next)) {
        const ids = trail.slice(trail.findIndex(({ named }) => named === next)).map(({ named }) => named.id);
        const shown = ids.length > 12 ? [...ids.slice(0, 6), "…", ...ids.slice(-5)] : ids;
        throw need.error(`These tasks need each other in a cycle: ${[...shown, next.id].join(" → ")}. Remove a need.`);
      }
    }
  }
  return [...done];
}
