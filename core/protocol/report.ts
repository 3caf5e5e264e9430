// What a task returns, and the run's report as `--json` prints it.
import * as z from "zod";
import { childId, isWithin } from "./ids.js";

export const Status = z.enum(["completed", "failed", "unverified", "blocked", "limit", "cancelled"]);
export type Status = z.infer<typeof Status>;

export const EXIT_CODES: Record<Status, number> = {
  completed: 0,
  failed: 1,
  unverified: 3,
  blocked: 4,
  limit: 5,
  cancelled: 130,
};

/** From best to worst. */
export const Verdict = z.enum(["supported", "stale", "unsupported", "contradicted"]);
export type Verdict = z.infer<typeof Verdict>;

/** A pointer as an agent writes it. It holds one of `receipt`, `file` and `task`. */
export const Evidence = z.object({
  receipt: z.string().optional(),
  exit: z.number().int().optional(),
  past: z.boolean().optional(),
  file: z.string().optional(),
  lines: z.array(z.number().int()).optional(),
  task: z.string().optional(),
  quote: z.string().optional(),
});
export type Evidence = z.infer<typeof Evidence>;

/** A report as an agent wrote it, before it is checked. */
export const ReportDraft = z.object({
  status: z.enum(["completed", "blocked", "failed"]),
  summary: z.string(),
  claims: z.array(z.object({ text: z.string(), evidence: z.array(Evidence).default([]) })).optional(),
  risks: z.array(z.string()).optional(),
  next: z.array(z.string()).optional(),
  data: z.unknown().optional(),
});
export type ReportDraft = z.infer<typeof ReportDraft>;

export const CheckedEvidence = Evidence.extend({
  verdict: Verdict,
  reason: z.string().optional().describe("Why it is not supported."),
  found: z
    .object({
      tool: z.string().optional(),
      command: z.string().optional().describe("The command that really ran, or the call in brief."),
      exit: z.number().optional(),
      excerpt: z.string().optional().describe("The cited lines, or the output around the quote or at its end."),
      blob: z.string().optional().describe("The id of the whole output or file."),
    })
    .optional()
    .describe("What the record holds."),
  warning: z.string().optional().describe("How the command may have hidden a failure."),
});
export type CheckedEvidence = z.infer<typeof CheckedEvidence>;

/** The whole id of the child that a task's evidence names. An agent may give the child's own name alone, in any letter case. */
export const citedChild = (parent: string, { task, verdict }: CheckedEvidence): string | undefined =>
  task && verdict !== "unsupported" && !isWithin(task, parent) ? childId(parent, task.toLowerCase()) : task;

export const Claim = z.object({ text: z.string(), verdict: Verdict, evidence: z.array(CheckedEvidence) });
export type Claim = z.infer<typeof Claim>;

export const Verify = z.object({
  command: z.string(),
  exit: z.number(),
  output: z.string().optional().describe("The two ends of the output, if it failed."),
  blob: z.string().optional().describe("The id of the whole output, if `output` holds only a part."),
  died: z.literal(true).optional().describe("Its sandbox died twice, so the command never ended."),
  lacks: z.string().optional().describe("What the sandbox lacks for it, before and after the change, and the cure."),
  baseExit: z.number().optional().describe("If it failed: its exit status before the task changed anything."),
});
export type Verify = z.infer<typeof Verify>;

const CheckExit = z.object({ exit: z.number() });
const names = z.array(z.string());

/** How many names each of a proof's lists of tests holds at most. */
export const MOST_TEST_NAMES = 1000;

export const Review = z.object({ accept: z.boolean(), reason: z.string() });
export type Review = z.infer<typeof Review>;

/** What the same check showed on other mixes of the files. Whatever did not run is null. */
export const Proof = z.object({
  command: z.string().describe("The check: `verify`, or else the cited command that backs the change."),
  checksChanged: names.describe("The changed files that are, or that define, checks."),
  base: CheckExit.nullable().describe("The check before any change."),
  oldChecksOnNewCode: CheckExit.nullable(),
  newChecksOnOldCode: CheckExit.extend({
    failed: z.number().optional().describe("How many of the added tests fail there, if they are named."),
  }).nullable(),
  plantedFault: CheckExit.nullable().describe("The check with a fault planted in its tests. It should fail."),
  unnoticed: names.nullable().describe("Changed source files that can be broken without failing the check."),
  tests: z
    .object({
      before: z.number().describe("How many ran before any change."),
      after: z.number(),
      stillPass: z.number().describe("How many passed both before and after."),
      fixed: names,
      broken: names,
      gone: names.describe("They ran before, and are now absent or skipped."),
      added: names,
    })
    .nullable()
    .describe("Null if the runner's output is unknown."),
  doubts: names,
  review: Review.nullable(),
});
export type Proof = z.infer<typeof Proof>;

export const Usage = z.object({ inputTokens: z.number(), outputTokens: z.number(), usd: z.number() });
export type Usage = z.infer<typeof Usage>;

/** Adds to `total`, and gives it. */
export function addUsage(total: Usage, more?: Usage): Usage {
  for (const part of Usage.keyof().options) total[part] += more?.[part] ?? 0;
  return total;
}

/** How a turn ended. */
export const Outcome = z.object({
  status: Status,
  /** Why it has that status, as a sentence. */
  reason: z.string(),
  summary: z.string(),
  claims: z.array(Claim),
  risks: z.array(z.string()),
  next: z.array(z.string()),
  verify: Verify.nullable(),
  proof: Proof.optional(),
  /** The paths that differ between `origin` and `checkpoint`. */
  files: z.array(z.string()),
  /** The blob of the checkpoint that its changes are relative to. */
  origin: z.string(),
  /** The blob of its last checkpoint without conflict markers. */
  checkpoint: z.string(),
  data: z.unknown().optional(),
  /** Of all its turns, and of the tasks beneath it. */
  usage: Usage.optional(),
  /** The task whose cancellation or limit cut the turn short. */
  stoppedBy: z.string().optional(),
  /** The cause lies in the set-up, such as a rejected key. If nothing was spent, the run ends as bad usage. */
  setup: z.literal(true).optional(),
});
export type Outcome = z.infer<typeof Outcome>;

/** An outcome before the files are known. Where no report was made, it has only a status and a reason. */
export const Ending = Outcome.omit({ files: true, origin: true, checkpoint: true, usage: true })
  .partial()
  .required({ status: true, reason: true });
export type Ending = z.infer<typeof Ending>;

export const Denial = z.object({
  task: z.string(),
  tool: z.string().describe("A tool's name, or `network` for a connection that the proxy refused."),
  input: z.unknown(),
  rule: z.string().describe("The rule, list or hook that refused it."),
  reason: z.string(),
});
export type Denial = z.infer<typeof Denial>;

export const Question = z.object({
  id: z.string(),
  task: z.string(),
  tool: z.string(),
  input: z.unknown(),
  reason: z.string(),
  key: z
    .string()
    .describe(
      "A line for each ground on which it is asked. An answer of `always` approves those grounds for the whole run.",
    ),
});
export type Question = z.infer<typeof Question>;

/** A run that has not ended is `running`, or `interrupted` if no process hosts it. */
export const RunStatus = z.enum([...Status.options, "running", "interrupted"]);
export type RunStatus = z.infer<typeof RunStatus>;

export const TaskReport = z.object({
  id: z.string(),
  parent: z.string().nullable(),
  agent: z.string(),
  description: z.string(),
  status: z.enum([...RunStatus.options, "skipped"]),
  reason: z.string(),
  summary: z.string(),
  claims: z.array(Claim),
  verify: Verify.nullable(),
  proof: Proof.optional(),
  files: z.array(z.string()),
  usage: Usage.describe("Of this task alone."),
  phase: z.string().optional().describe("The phase of the workflow that started it."),
  ref: z.string().optional().describe("Where its changes are kept, if they were not merged."),
  reviewer: z.literal(true).optional().describe("The runtime started it to review a change. It is no task of a batch."),
});
export type TaskReport = z.infer<typeof TaskReport>;

export const LineCount = z.object({ path: z.string(), added: z.number(), removed: z.number() });
export type LineCount = z.infer<typeof LineCount>;

export const Report = z.object({
  version: z.literal(1),
  run: z.string(),
  status: RunStatus,
  reason: z.string().describe("Why it has that status."),
  summary: z.string(),
  folder: z.string().optional().describe("Where in the repository the run started, if not at the top."),
  branch: z.string().nullable(),
  files: z.array(z.string()),
  lines: z.array(LineCount).optional().describe("For each of `files` that is text, once the run has landed."),
  claims: z.array(Claim),
  risks: z.array(z.string()),
  next: z.array(z.string()),
  verify: Verify.nullable(),
  proof: Proof.nullable().optional().describe("Null if no check passed on changed files, or with `--proof off`."),
  usage: Usage,
  model: z.string().optional().describe("That of the root."),
  durationMs: z.number().optional().describe("How long its turns took, without the time between them."),
  denials: z.array(Denial),
  warnings: z.array(z.string()),
  approvals: z.array(Question).describe("Questions that wait for an answer."),
  data: z.unknown().optional().describe("What the root returned for the run's output schema."),
  tasks: z.array(TaskReport).describe("The root first."),
});
export type Report = z.infer<typeof Report>;
