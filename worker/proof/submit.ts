// Takes an agent's report. The runtime, not the model, decides the task's status.

import type { Fact } from "../../core/protocol/events.js";
import type { Claim, ReportDraft } from "../../core/protocol/report.js";
import { oneLine, plural } from "../../core/util/text.js";
import { runHooks } from "../hooks/run-hooks.js";
import { recordEndedCommands } from "../runtime/background.js";
import { deliverReports } from "../runtime/child-reports.js";
import { readMail } from "../runtime/inbox.js";
import { Park, Stop } from "../runtime/signals.js";
import type { Task } from "../runtime/task.js";
import { isSubagent } from "../runtime/task-info.js";
import { examine } from "./examine.js";
import { withoutVerdict } from "./review.js";

const MOST_REJECTIONS = 2;
/** How often Stop hooks can send an agent back to work in one turn. */
const MOST_STOP_REFUSALS = 8;

/** Gives the events for the caller to commit. With an `objection`, the turn goes on. Throws `Park` while children run. */
export async function submitReport(task: Task, draft: ReportDraft): Promise<{ events: Fact[]; objection?: string }> {
  if (task.brief.review) return withoutVerdict(task);
  await task.journal.flush();
  await readMail(task);
  await awaitChildren(task);
  if (task.state.children.unread || task.state.inputs.length > 0) {
    return {
      events: [],
      objection: "Your report was not taken, because there is news that you had not seen. Read it, then report again.",
    };
  }

  await recordEndedCommands(task);
  await task.sandbox.commitBackgroundChanges();
  const refusal = await runStopHooks(task, draft.summary);
  if (refusal) return { events: [], objection: refusal };

  const triesLeft = task.turn.recheck ? 0 : MOST_REJECTIONS - task.turn.rejections;
  const { claims, verify, proof, problems, reason } = await examine(task, draft, triesLeft <= 0);
  const problem = problems.find(({ status }) => status === "failed") ?? problems[0];
  const status = problem?.status ?? draft.status;
  const final = triesLeft <= 0 || !problem || problem.final === true;
  const reasons = problems.map((one) => one.reason);
  const checked = { type: "verification.completed", status, claims, verify, problems: reasons, final } as const;
  const failure = unmentionedFailure(task, claims);
  if (!final) {
    const advice = [...problems.map((one) => `${one.reason} ${one.advice}`.trim()), ...failure].join("\n\n");
    const left = triesLeft > 1 ? `You have ${triesLeft} tries left.` : "Your next report is final.";
    return {
      events: [{ ...checked, draft }],
      objection: `Your report was not accepted.\n\n${advice}\n\nFix this and report again, or report failed. ${left}`,
    };
  }
  if (draft.status === "completed" && !isSubagent(task)) for (const text of failure) task.warn(text);
  const { summary, risks = [], next = [], data } = draft;
  const ending = { status, reason: problem?.reason ?? reason, summary, claims, risks, next, verify, proof, data };
  return { events: [checked, { type: "turn.stopping", ...ending }] };
}

/** The last command, if it failed and neither a claim nor a `verify` accounts for that. */
function unmentionedFailure({ state, brief }: Task, claims: Claim[]): string[] {
  const last = [...state.calls.receipts.values()].findLast(({ tool }) => tool === "Bash");
  const cited = claims.some(({ evidence }) => evidence.some(({ receipt = "" }) => state.calls.cited(receipt) === last));
  if (!last?.exit || cited || last.command.trim() === brief.verify?.trim()) return [];
  return [
    `The last command, \`${oneLine(last.command, 100)}\` (${last.receipt}), exited with ${last.exit}, and the report does not mention it.`,
  ];
}

/** A parent cannot end while its children are unaccounted for. */
async function awaitChildren(task: Task): Promise<void> {
  await deliverReports(task);
  const { running } = task.state.children;
  if (running.length === 0) return;
  if (running.some(({ review }) => !review)) {
    // A message sends the report back, so the agent can act on it at once.
    if (task.state.inputs.length > 0) return;
    task.warn(`${task.id} tried to end while children were running. The run waited for them.`);
  }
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
