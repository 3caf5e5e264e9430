import { join } from "node:path";
import * as z from "zod";
import { Oid } from "./checkpoint.js";

/** A full ref name. It is written into a checkout's `.git`, so it may not break a line or leave `refs/`. */
const RefName = z.string().regex(/^refs\/(?!.*\.\.)[!-~\u0080-\uffff]+$/s);

/** The commit that a run starts from, and the history that its tasks may see. Uncommitted work is a checkpoint on it. */
export const Base = z.object({
  head: Oid,
  /** The ref that is checked out, or null when HEAD is detached. */
  branch: RefName.nullable(),
  refs: z.record(RefName, Oid),
  /** The commits at which a shallow history is cut. */
  shallow: z.array(Oid),
  /** Git packs that together hold all of the above. Each lies at `packFile(home, name)` once it has arrived. */
  packs: z.array(z.object({ name: Oid, bytes: z.number(), tips: z.array(Oid) })),
  /** The user's ignore patterns from outside the tree: `info/exclude` and their global file. */
  exclude: z.string(),
  /** When a carried build folder last changed. A checkout from before that would look already built. */
  builtAt: z.number().optional(),
});
export type Base = z.infer<typeof Base>;

export const packFile = (home: string, name: string): string => join(home, "cache", "packs", `${name}.pack`);
