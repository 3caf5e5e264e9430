// Takes an agent's report. The runtime, not the model, decides the task's status.

import * as z from "zod";
import type { Fact } from "../../core/protocol/events.js";
import type { Brief } from "../../core/protocol/run.js";
import { oneLine, plural } from "../../core/util/text.js";
import { runHooks } from "../hooks/run-hooks.js";
import { deliverReports } from "../runtime/child-reports.js";
import { readMail } from "../runtime/inbox.js";
import { Park, Stop } from "../runtime/signals.js";
import type { Task } from "../runtime/task.js";
import { isSubagent } from "../runtime/task-info.js";
import { defineTool, schemaOf, type Tool, ToolError } from "../tools/tool.js";
import { checkClaims } from "./record.js";
import { ReportDraft, reasonFor, reportProblems, verifyProblems } from "./verdict.js";
import { verifyTask } from "./verify.js";

const MOST_REJECTIONS = 2;
/** How often Stop hooks can send an agent back to work in one turn. */
const MOST_STOP_REFUSALS = 8;

/** Gives the events for the caller to commit. With an `objection`, the turn goes on. Throws `Park` while children run. */
export async function submitReport(task: Task, draft: ReportDraft): Promise<{ events: Fact[]; objection?: string }> {
  await task.journal.flush();
  await readMail(task);
  await awaitChildren(task);
  if (task.state.children.unread || task.state.inputs.length > 0) {
    return {
      events: [],
      objection: "Your report was not taken, because there is news that you had not seen. Read it, then report again.",
    };
  }

  await task.sandbox.commitBackgroundChanges();
  const refusal = await runStopHooks(task, draft.summary);
  if (refusal) return { events: [], objection: refusal };

  const lastTry = task.turn.rejections >= MOST_REJECTIONS;
  const { claims, verify, problems } = await examine(task, draft, lastTry);
  const problem = problems.find(({ status }) => status === "failed") ?? problems[0];
  const status = problem?.status ?? draft.status;
  const final = lastTry || !problem;
  const reasons = problems.map(({ reason }) => reason);
  const checked: Fact = { type: "verification.completed", status, claims, verify, problems: reasons, final };
  if (!final) {
    const advice = problems.map((one) => `${one.reason} ${one.advice}`.trim()).join("\n\n");
    const last = task.turn.rejections + 1 >= MOST_REJECTIONS ? " Your next report is final." : "";
    return {
      events: [checked],
      objection: `Your report was not accepted.\n\n${advice}\n\nFix this and report again, or report failed.${last}`,
    };
  }
  const { summary, risks = [], next = [], data } = draft;
  const reason = problem?.reason ?? reasonFor(draft, claims, verify);
  return { events: [checked, { type: "turn.stopping", status, reason, summary, claims, risks, next, verify, data }] };
}

/** A parent cannot end while its children are unaccounted for. */
async function awaitChildren(task: Task): Promise<void> {
  await deliverReports(task);
  if (task.state.children.running.length === 0) return;
  task.warn(`${task.id} tried to end while children were running. The run waited for them.`);
  throw new Park("children");
}

/** Gives the reason why the agent must go on, if there is one. Throws `Stop` if a hook ends the turn. */
async function runStopHooks(task: Task, summary: string): Promise<string | undefined> {
  const { hooks } = task.state;
  if (!hooks.stop) {
    const fields = { stop_hook_active: hooks.stopRefusals > 0, last_assistant_message: summary };
    const { events, ending } = await runHooks(task, isSubagent(task) ? "SubagentStop" : "Stop", fields);
    // Their edits are committed at once, since the evidence is held against the files as they leave them.
    task.commitWithFiles(...events);
    if (ending) throw new Stop({ ...ending, summary });
  }
  if (!hooks.stop?.refusals.length) return undefined;
  const why = hooks.stop.refusals.join("\n").trim() || "It gave no reason.";
  if (hooks.stopRefusals <= MOST_STOP_REFUSALS)
    return `A Stop hook does not let you end yet:\n${why}\n\nDeal with this, then report again.`;
  const reason = `A Stop hook refused ${plural(hooks.stopRefusals, "time")} to let it end: ${oneLine(why, 500)}`;
  throw new Stop({ status: "failed", reason, summary });
}

async function examine(task: Task, draft: ReportDraft, lastTry: boolean) {
  const { verify: command, output: schema } = task.brief;
  const { checkpoint, origin, marked } = task.state.files;
  // The claims are first judged as if `verify` passed, which spares running it for a report that fails anyway.
  let claims = await checkClaims(task, draft.claims, draft.status === "completed" ? command : undefined);
  if (draft.status !== "completed") return { claims, verify: null, problems: [] };

  const work = { changedFiles: checkpoint.id !== origin, marked, hasVerify: Boolean(command), schema };
  const problems = reportProblems(draft, claims, work);
  const due = command && marked.length === 0 && (lastTry || problems.length === 0);
  const verify = due ? await verifyTask(task, command) : null;
  if (command && verify?.exit !== 0) claims = await checkClaims(task, draft.claims);
  return { claims, verify, problems: [...problems, ...verifyProblems(verify)] };
}

const description = `Ends your turn. The summary must stand alone: its reader sees nothing else of your work. Use blocked if you lack a permission or an answer. If you changed files, make at least one claim. Each claim needs evidence, and each piece is one of:
{receipt:"r7", exit?, quote?}: that call exited with exit (default 0), its output holds quote, and no file has changed since. Add past:true to show how things were, such as a failure before your fix.
{file, lines?:[first,last], quote?}: the file as it now is.
{task}: a child that completed and is merged.
Quotes are short and exact.`;

const plainReport = defineTool<ReportDraft>({
  name: "Report",
  description,
  input: ReportDraft,
  // It waits for children that are still running.
  start: async () => {},
  async run(draft, { task, pending }) {
    if (task.turn.ending) throw new ToolError("You have already reported.");
    const { events, objection } = await submitReport(task, draft);
    pending.push(...events);
    return objection ? { text: objection, exit: 1 } : "Recorded.";
  },
});

/** With an output schema, the report also takes `data`. */
export function reportTool(output: Brief["output"]): Tool<ReportDraft> {
  if (!output) return plainReport;
  const { $schema, $defs, ...data } = output;
  const plainSchema = schemaOf(ReportDraft);
  return {
    ...plainReport,
    description: `${description}\nA completed report must have data.`,
    input: ReportDraft.extend({ data: z.unknown().optional() }),
    schema: { ...plainSchema, $defs, properties: { ...(plainSchema.properties as object), data } },
  };
}
