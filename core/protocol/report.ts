// What a task returns, and the run's report as `--json` prints it.
import * as z from "zod";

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

export const Claim = z.object({ text: z.string(), verdict: Verdict, evidence: z.array(CheckedEvidence) });
export type Claim = z.infer<typeof Claim>;

export const Verify = z.object({
  command: z.string(),
  exit: z.number(),
  output: z.string().optional().describe("The end of the output, if it failed."),
  baseExit: z.number().optional().describe("If it failed: its exit status before the task changed anything."),
});
export type Verify = z.infer<typeof Verify>;

export const Usage = z.object({ inputTokens: z.number(), outputTokens: z.number(), usd: z.number() });
export type Usage = z.infer<typeof Usage>;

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
  /** The paths that differ between `origin` and `checkpoint`. */
  files: z.array(z.string()),
  /** The blob of the checkpoint that its changes are relative to. */
  origin: z.string(),
  /** The blob of its last checkpoint without conflict markers. */
  checkpoint: z.string(),
  data: z.unknown().optional(),
  /** The task whose cancellation or limit cut the turn short. */
  stoppedBy: z.string().optional(),
  /** The cause lies in the set-up, such as a rejected key. If nothing was spent, the run ends as bad usage. */
  setup: z.literal(true).optional(),
});
export type Outcome = z.infer<typeof Outcome>;

/** An outcome before the files are known. Where no report was made, it has only a status and a reason. */
export const Ending = Outcome.omit({ files: true, origin: true, checkpoint: true })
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
  key: z.string().describe("An answer of `always` also settles the run's other questions with this key."),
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
  files: z.array(z.string()),
  usage: Usage.describe("Of this task alone."),
  ref: z.string().optional().describe("Where its changes are kept, if they were not merged."),
});
export type TaskReport = z.infer<typeof TaskReport>;

export const Report = z.object({
  version: z.literal(1),
  run: z.string(),
  status: RunStatus,
  reason: z.string().describe("Why it has that status."),
  summary: z.string(),
  branch: z.string().nullable(),
  files: z.array(z.string()),
  claims: z.array(Claim),
  risks: z.array(z.string()),
  next: z.array(z.string()),
  verify: Verify.nullable(),
  usage: Usage,
  denials: z.array(Denial),
  warnings: z.array(z.string()),
  approvals: z.array(Question).describe("Questions that wait for an answer."),
  data: z.unknown().optional().describe("What the root returned for the run's output schema."),
  tasks: z.array(TaskReport).describe("The root first."),
});
export type Report = z.infer<typeof Report>;
