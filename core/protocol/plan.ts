// A batch file as workers get it: expanded, checked, and with every placeholder filled.
import * as z from "zod";
import { Budget, Layer } from "../policy/limits.js";

export const MOST_PLANNED = 10_000;

/** The agent name of a batch's root, which is code and not a model. */
export const MERGE_QUEUE = "merge queue";

export const Planned = z.object({
  /** The last part of its task's id. */
  name: z.string().regex(/^[\w-]{1,80}$/),
  /** The `id` of the entry that it was expanded from. */
  entry: z.string(),
  /** Entries, all of whose tasks must land first. */
  needs: z.array(z.string()),
  agent: z.string(),
  description: z.string(),
  prompt: z.string(),
  model: z.string().optional(),
  layer: Layer.extend({ kind: z.literal("call") }).optional(),
  budget: Budget,
  verify: z.string().optional(),
});
export type Planned = z.infer<typeof Planned>;

/** Each task comes after all that it needs. */
export const Plan = z.object({ tasks: z.array(Planned).max(MOST_PLANNED) });
export type Plan = z.infer<typeof Plan>;
