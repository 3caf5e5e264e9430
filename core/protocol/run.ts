// What the orchestrator hands to workers. They validate it, since anyone who can reach Redis can write it.

import { join } from "node:path";
import * as z from "zod";
import { Oid } from "./checkpoint.js";
import { Config, Effort } from "./config.js";
import { EngineChoice } from "./engines.js";
import { Budget, Grant, Layer } from "./grant.js";
import { RunId, TaskId } from "./ids.js";
import { Local } from "./local.js";
import { isSafePath } from "./names.js";
import { WORKFLOW } from "./workflow.js";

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
  /** The submodules whose files tasks get, an outer one before those inside it. `pack` names one of `packs`. */
  submodules: z.array(z.object({ path: z.string().refine(isSafePath), commit: Oid, pack: Oid })).optional(),
  /** The content of LFS files, as a tree whose `files` take the place of their pointers. */
  lfs: z.object({ tree: Oid, pack: Oid, files: z.number() }).optional(),
  /** When carried build output last changed. A checkout from before that would look already built. */
  builtAt: z.number().optional(),
});
export type Base = z.infer<typeof Base>;

export const packFile = (home: string, name: string): string => join(home, "cache", "packs", `${name}.pack`);

export const MOST_PLANNED = 10_000;

/** The agent name of a batch's root, which is code and not a model. */
export const MERGE_QUEUE = "merge queue";

/** Whether a task with this agent's name is a batch's or a workflow's root. */
export const isCodeRoot = (agent: string): boolean => agent === MERGE_QUEUE || agent === WORKFLOW;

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
  engine: EngineChoice.optional(),
  layer: Layer.extend({ kind: z.literal("call") }).optional(),
  budget: Budget,
  verify: z.string().optional(),
});
export type Planned = z.infer<typeof Planned>;

/** A batch file as workers get it: expanded, checked, and with placeholders filled. A task follows those that it needs. */
export const Plan = z.object({
  tasks: z.array(Planned).max(MOST_PLANNED),
  /** The two parts of the root's `verify`: what each change is held to, and what only the final tree is. Default: all is kept. */
  keep: z.string().optional(),
  goal: z.string().optional(),
});
export type Plan = z.infer<typeof Plan>;

export const Approvals = z.enum(["ask", "deny", "wait"]);
export type Approvals = z.infer<typeof Approvals>;

/** All that is fixed about a task when it starts. */
export const Brief = z.object({
  id: TaskId,
  agent: z.string(),
  /** A few words, for people. */
  description: z.string(),
  prompt: z.string(),
  model: z.string(),
  /** Default: its agent's. */
  effort: Effort.optional(),
  /** Default: Cordon's own turn loop. */
  engine: EngineChoice.optional(),
  grant: Grant,
  /** Its own limits. Those of the tasks above it hold too. */
  budget: Budget,
  /** Someone set a money limit on it or above it, so its model must have a price. */
  capped: z.boolean().optional(),
  /** Levels of delegation that are left below it. */
  depth: z.number().int(),
  /** The agents of the tasks above it, whose hooks bind it. */
  above: z.array(z.string()),
  /** Bash that its commands read first, from the SessionStart hooks of the task at the top. */
  prelude: z.string().optional(),
  verify: z.string().optional(),
  /** Where its shell starts, if not at the repository's top. */
  folder: z.string().refine(isSafePath).optional(),
  /** The blob of the checkpoint that it starts from. */
  checkpoint: Oid,
  /** The blob of a text that follows the prompt: a forked history, or the summaries of the tasks that it needs. */
  background: Oid.optional(),
  /** The blob of what the user attached to the prompt. */
  attached: Oid.optional(),
  /** It carries on from another task's receipt, with a new instruction. `history` is the blob of that task's events. */
  fork: z.object({ of: z.string(), history: Oid, text: z.string() }).optional(),
  /** It reviews its parent's work, and ends with a verdict instead of a report. */
  review: z.literal(true).optional(),
  /** A JSON Schema for the `data` of its report. */
  output: z.record(z.string(), z.unknown()).optional(),
});
export type Brief = z.infer<typeof Brief>;

export const Run = z.object({
  version: z.literal(1),
  id: RunId,
  createdAt: z.number(),
  base: Base,
  /** Used only by a worker on the user's own machine. */
  local: Local.optional(),
  config: Config,
  approvals: Approvals,
  /** Its checkpoint is the user's uncommitted work. */
  root: Brief,
  /** The blob of a batch's plan or of a workflow. The root is then code, and no model. */
  plan: Oid.optional(),
  /** The name that the user chose for its branch. */
  branch: z.string().optional(),
  /** The issue that it resolves. */
  issue: z.number().int().positive().optional(),
  /** The account that started it. */
  user: z.string().optional(),
  /** What a fleet lists its repository as. */
  repository: z.string().optional(),
  /** What was wrong with the config, for the report. */
  warnings: z.array(z.string()),
});
export type Run = z.infer<typeof Run>;
