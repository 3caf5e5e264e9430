// What a task may touch and spend. The rules that read these are in core/policy.
import * as z from "zod";

const list = z.array(z.string().min(1));

export const SandboxLimits = z.object({
  write: list.optional(),
  hide: list.optional(),
  network: list.optional(),
  env: list.optional(),
});
export type SandboxLimits = z.infer<typeof SandboxLimits>;

export const Effect = z.enum(["allow", "ask", "deny"]);
export type Effect = z.infer<typeof Effect>;

/** Rules in Claude Code's syntax. Config has already made their paths relative to the repository. */
export const Permissions = z.object({
  allow: list.optional(),
  ask: list.optional(),
  deny: list.optional(),
  /** OpenCode's rules, among which the last match wins. Their verdict then counts like any other rule's. */
  ordered: z.array(z.object({ effect: Effect, rule: z.string() })).optional(),
});
export type Permissions = z.infer<typeof Permissions>;

/** Each holds for a task and all beneath it. */
export const Budget = z.object({
  usd: z.number().positive().optional(),
  steps: z.number().int().positive().optional(),
  minutes: z.number().positive().optional(),
  /** Levels of delegation below the task. */
  depth: z.number().int().nonnegative().optional(),
  /** Tasks that agents may start. */
  tasks: z.number().int().nonnegative().optional(),
});
export type Budget = z.infer<typeof Budget>;

/** What one source allows. An absent list sets no limit. */
export const Layer = SandboxLimits.extend({
  kind: z.enum(["run", "agent", "call", "worker"]),
  /** Where it was written, for people: `agents/fixer.md`, `--read-only`. */
  from: z.string(),
  permissions: Permissions.optional(),
  /** The agents that may be started, from `Agent(a, b)`. */
  agents: list.optional(),
});
export type Layer = z.infer<typeof Layer>;

/** What a task may touch: whatever every layer allows. Layers are only ever added, so a grant only narrows. */
export const Grant = z.array(Layer);
export type Grant = z.infer<typeof Grant>;

export const DEFAULTS = {
  model: "sonnet",
  childAgent: "implementer",
  usd: 10,
  stepsPerTurn: 200,
  depth: 3,
  tasks: 200,
};
