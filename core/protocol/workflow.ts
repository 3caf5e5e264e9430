// A workflow as workers get it: its scripts and what it was started with.
import * as z from "zod";
import { AnyValue } from "./fields.js";

/** The agent name of a workflow's root, which is a script and not a model. */
export const WORKFLOW = "workflow script";

/** A message that only starts a completed workflow's next turn, in which it runs its edited script. */
export const RERUN = "/rerun";

export const Workflow = z.object({
  /** How to find the main script again: a name, or a path. Absent: a flag chose a built-in one. */
  chosen: z.string().optional(),
  /** The main one first, then those that it may call. `file` is a script's name in messages. */
  scripts: z.array(z.object({ name: z.string(), file: z.string(), source: z.string() })).min(1),
  args: AnyValue,
  /** What the user asked for on the command line. */
  job: z.object({ prompt: z.string(), agent: z.string(), model: z.string().optional() }),
  /** The limit that the user set, and what a token of the model's output costs. A resume changes neither, so a script's loops repeat. */
  budget: z.object({ usd: z.number(), usdPerToken: z.number().positive() }).optional(),
});
export type Workflow = z.infer<typeof Workflow>;
