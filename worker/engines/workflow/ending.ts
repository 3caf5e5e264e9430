// How a workflow ends. What its script returns is a draft, and the merged files meet the same proof as a batch's.

import type { Claim, Ending } from "../../../core/protocol/report.js";
import { formatList, oneLine, plural } from "../../../core/util/text.js";
import { hasHeldOut } from "../../proof/checker.js";
import type { Child } from "../../runtime/state/children.js";
import type { TaskContext } from "../engine.js";
import { verifyTree } from "../queue/checks.js";
import { type Job, proveLanded } from "../queue/landed-proof.js";
import { isNarrowed } from "./agents.js";
import type { Call, Script } from "./script.js";
import { followUpKey, WorkflowState } from "./workflow-state.js";

/** A report with more claims than this is not read. The tasks keep their own. */
const MOST_CITED = 20;

/** A child, and the call that started it. With `lands`, its changes are the workflow's, its later ones too. */
export type CalledJob = Job & { call: Call; child: Child; lands: boolean };

/** What the script and the follow-ups made of the job. */
export function draftOf(task: TaskContext, script: Script): Ending {
  const { results, followedUp, followUps, mendedAt } = task.state.own(WorkflowState);
  const last = results.find(({ key }) => key === followUpKey(followUps.length - 1));
  const { summary: own = "", data } = script.ending ?? {};
  const summary = typeof last?.value === "string" ? [followedUp ? "" : own, last.value].join("\n\n").trim() : own;
  if (!mendedAt && script.ending?.status !== "completed")
    return { status: "failed", reason: "", ...script.ending, summary };

  const faults = mendedAt ? [] : script.faults;
  const reason =
    failureReason(failuresOf(task, script)) ??
    (faults[0] && `${plural(faults.length, "step")} of the script threw. ${faults[0]}`);
  return { status: reason ? "failed" : "completed", reason: reason ?? "", summary, data };
}

/** Why agents gave null. An identical call makes up for a failure, if it was made after that and has completed. */
function failuresOf(task: TaskContext, script: Script): string[] {
  const { results, mendedAt = 0 } = task.state.own(WorkflowState);
  const calls = new Map(script.calls.map((call) => [call.key, call]));
  const contentOf = (key: string) => key.replace(/ .*/, "");
  const retriedAfter = new Map<string, number>();
  for (const { key } of results.filter(({ failed, error }) => !failed && !error))
    retriedAfter.set(contentOf(key), Math.max(retriedAfter.get(contentOf(key)) ?? 0, calls.get(key)?.after ?? 0));
  // An error is thrown in the script, which a follow-up has none of.
  return results.flatMap(({ key, at, error, failed = calls.has(key) ? undefined : error }, index) =>
    failed && at > mendedAt && index >= (retriedAfter.get(contentOf(key)) ?? 0) ? failed : [],
  );
}

const failureReason = (failures: string[]): string | undefined =>
  failures[0] && `${plural(failures.length, "agent")} did not complete. ${oneLine(failures[0], 1000)}`;

/** What went wrong with children after their calls had their results, as when one was sent back or written to. */
function laterFailure(task: TaskContext, jobs: CalledJob[]): string | undefined {
  const { results, dropped, mendedAt = 0 } = task.state.own(WorkflowState);
  const gaveNull = new Set(results.flatMap(({ key, failed }) => (failed ? key : [])));
  const counted = jobs
    .filter(({ call, child, lands }) => lands && !gaveNull.has(call.key) && (child.returnedAt ?? 0) > mendedAt)
    .map(({ child }) => child);
  const lost = counted.filter(({ id }) => dropped.has(id)).map(({ id }) => id);
  if (lost.length > 0) return `The last change of ${formatList(lost)} did not land.`;
  return failureReason(
    counted.flatMap(({ id, outcome }) => (outcome?.status === "completed" ? [] : `${id}: ${outcome?.reason}`)),
  );
}

/** Gives `"sent back"` if a child has more to do. Throws `Park` while a reviewer is at work. */
export async function endingOf(task: TaskContext, draft: Ending, jobs: CalledJob[]): Promise<Ending | "sent back"> {
  const { children, files } = task.state;
  const { authors, mendedAt } = task.state.own(WorkflowState);
  const merged = [...authors.keys()].flatMap((id) => children.get(id) ?? []);
  const cited = merged.length <= MOST_CITED ? merged : [];
  const ending: Ending = {
    ...draft,
    reason: task.mask(draft.reason),
    summary: task.mask(draft.summary || `${plural(jobs.length, "agent")} ran.`),
    claims: cited.filter(({ outcome }) => outcome?.status === "completed").map((child) => claimOf(task, child)),
    risks: cited.flatMap(({ outcome }) => outcome?.risks ?? []),
    next: cited.flatMap(({ outcome }) => outcome?.next ?? []),
  };
  if (ending.status !== "completed") return ending;
  const later = laterFailure(task, jobs);
  if (later) return { ...ending, status: "failed", reason: task.mask(later) };

  const { verify: command } = task.brief;
  const reason = `${mendedAt ? "The follow-up completed" : "The script ran to its end"}${command ? ", and verify passes" : ""}.`;
  // A child that went from the same files to the same files, under the same check and grant, has had this very proof.
  const same = jobs.find(
    ({ call, child }) =>
      authors.has(child.id) &&
      child.outcome?.origin === files.origin &&
      child.outcome.checkpoint === files.checkpoint.id &&
      !isNarrowed(task, child, call),
  )?.child.outcome;
  if (same?.status === "completed" && (!command || (same.verify?.command === command && !hasHeldOut(task))))
    return { ...ending, reason, verify: same.verify, proof: same.proof };
  if (!command) return { ...ending, reason };

  const { verify } = await verifyTree(task, files.checkpoint, [], command, { confirm: true });
  if (verify.exit !== 0) {
    const failure = `verify fails on the final tree: \`${oneLine(command)}\` exited with ${verify.exit}.`;
    return { ...ending, status: "failed", reason: failure, verify };
  }
  const proved = task.config.checks?.proof ? await proveLanded(task, jobs, command) : {};
  return proved === "sent back" ? proved : { ...ending, reason, verify, ...proved };
}

/** Names the agents whose results come from an earlier pass, and from files that this pass did not have at their calls. */
export function warnOfStaleResults(task: TaskContext, jobs: CalledJob[]): void {
  const { pass, results, firstResults } = task.state.own(WorkflowState);
  const history = [task.state.files.origin, ...results.map(({ files }) => files)];
  const places = new Map(results.map(({ key }, index) => [key, index]));
  const stale = jobs.filter(({ call: { key, after } }) => {
    const [first, place] = [firstResults.get(key), places.get(key)];
    if (!first || after === undefined || place === undefined || first.seq > (pass?.seq ?? 0)) return false;
    // Other changes may land between a call and its agent's start, and an agent that is sent back gets newer files.
    return !history.slice(after, place + 2).includes(first.origin);
  });
  if (stale.length === 0) return;
  const names = formatList(
    stale.map(({ name }) => name),
    10,
  );
  task.warn(
    `These reused results were made on other files than their agents would now get: ${names}. To run one again, change its label.`,
  );
}

function claimOf({ state }: TaskContext, { id, description, outcome }: Child): Claim {
  const past = outcome?.checkpoint !== state.files.checkpoint.id;
  return {
    text: `${description}: completed and merged`,
    verdict: "supported",
    evidence: [{ task: id, verdict: "supported", ...(past && { past }) }],
  };
}
