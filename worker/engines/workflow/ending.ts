// How a workflow ends. What its script returns is a draft, and the merged files meet the same proof as a batch's.

import type { Claim, Ending } from "../../../core/protocol/report.js";
import { formatList, oneLine, plural } from "../../../core/util/text.js";
import { hasHeldOut } from "../../proof/checker.js";
import type { Child } from "../../runtime/state/children.js";
import type { TaskContext } from "../engine.js";
import { verifyTree } from "../queue/checks.js";
import { type Job, proveLanded } from "../queue/landed-proof.js";
import type { Script } from "./script.js";
import { WorkflowState } from "./workflow-state.js";

/** A report with more claims than this is not read. The tasks keep their own. */
const MOST_CITED = 20;

export const followUpKey = (index: number): string => `follow-up-${index}`;

/** What the script, or else the last follow-up, made of the job. */
export function draftOf(task: TaskContext, script: Script): Ending {
  const { results, followedUp, followUps } = task.state.own(WorkflowState);
  const last = results.find(({ key }) => key === followUpKey(followUps.length - 1));
  const { summary: own = "", data } = script.ending ?? {};
  const summary = typeof last?.value === "string" ? [followedUp ? "" : own, last.value].join("\n\n").trim() : own;
  if (!(followedUp && last) && script.ending?.status !== "completed")
    return { status: "failed", reason: "", ...script.ending };

  // An identical call that completed later has made up for a failure.
  const failures = new Map<string, string>();
  for (const { key, error, failed = key === last?.key ? error : undefined } of followedUp && last ? [last] : results) {
    const content = key.replace(/ .*/, "");
    if (failed) failures.set(content, failed);
    else failures.delete(content);
  }
  const [failure] = failures.values();
  const [fault] = followedUp && last ? [] : script.faults;
  const reason = failure
    ? `${plural(failures.size, "agent")} did not complete. ${oneLine(failure, 1000)}`
    : fault && `${plural(script.faults.length, "step")} of the script threw. ${fault}`;
  return { status: reason ? "failed" : "completed", reason: reason ?? "", summary, data };
}

/** Gives `"sent back"` if a child has more to do. Throws `Park` while a reviewer is at work. */
export async function endingOf(task: TaskContext, draft: Ending, jobs: Job[]): Promise<Ending | "sent back"> {
  const { children, files } = task.state;
  const { authors, dropped } = task.state.own(WorkflowState);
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
  const lost = merged.filter(({ id }) => dropped.has(id)).map(({ id }) => id);
  if (lost.length > 0)
    return { ...ending, status: "failed", reason: `The last change of ${formatList(lost)} did not land.` };

  const { verify: command } = task.brief;
  const reason = command ? "The script ran to its end, and verify passes." : "The script ran to its end.";
  // A child that went from the same files to the same files, under the same check, has had this very proof.
  const same = merged.find(
    ({ outcome }) => outcome?.origin === files.origin && outcome.checkpoint === files.checkpoint.id,
  )?.outcome;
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

function claimOf({ state }: TaskContext, { id, description, outcome }: Child): Claim {
  const past = outcome?.checkpoint !== state.files.checkpoint.id;
  return {
    text: `${description}: completed and merged`,
    verdict: "supported",
    evidence: [{ task: id, verdict: "supported", ...(past && { past }) }],
  };
}
