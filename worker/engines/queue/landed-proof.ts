// The proof of a merge queue's work. It is made once, on the landed tree, and each doubt is reviewed as the work of the task behind it.

import type { Ending, Review } from "../../../core/protocol/report.js";
import { formatList } from "../../../core/util/text.js";
import type { Proved } from "../../proof/prove.js";
import type { ReviewRequest } from "../../proof/review.js";
import { needsReview } from "../../proof/review.js";
import { reviewProblem } from "../../proof/verdict.js";
import { MOST_REWORKS } from "../../runtime/delegation.js";
import type { JournalWrite } from "../../runtime/journal.js";
import { Park } from "../../runtime/signals.js";
import type { TaskContext } from "../engine.js";
import { QueueState } from "./queue-state.js";

/** What a child was asked to do. */
export interface Job {
  id: string;
  name: string;
  prompt: string;
}

/**
 * Gives the ending if the proof objects, and in any case the proof. Gives `"sent back"` if a task has more to do.
 * Throws `Park` while a reviewer is at work.
 */
export async function proveLanded(
  task: TaskContext,
  plan: Job[],
  command: string,
): Promise<Partial<Ending> | "sent back"> {
  const { children, files } = task.state;
  const { authors } = task.state.own(QueueState);
  if (files.checkpoint.id === files.origin) {
    const claims = children.all.flatMap(({ outcome }) => outcome?.claims ?? []);
    if (claims.some(({ verdict }) => verdict === "supported")) return {};
    const reason = "No file changed. verify passed before the run began, and no claim shows that the job was done.";
    return { status: "unverified", reason };
  }
  const proved = await task.checks.prove(command, authors);
  if (!("proof" in proved)) {
    const reason = `verify is flaky: it passed on the final tree, and then exited with ${proved.exit} on the same files.`;
    return { status: "failed", reason, verify: proved };
  }

  const results: { asked: ReviewRequest; verdict?: Review | "none" }[] = [];
  let pending = false;
  for (const asked of reviewRequests(task, plan, proved)) {
    const verdict = needsReview(task, asked.doubts) ? await task.checks.review(asked) : undefined;
    if (verdict === "pending") pending = true;
    else results.push({ asked, verdict });
  }
  if (pending) throw new Park("children");

  const refusals = results.flatMap(({ asked: { author, doubts }, verdict }) => {
    const problem = reviewProblem(doubts, verdict);
    return problem ? { ...problem, author, child: children.get(author) } : [];
  });
  const reworks = refusals.flatMap(({ child, final, reason, advice }): JournalWrite[] =>
    child && !final && child.reworks < MOST_REWORKS
      ? [
          { type: "queue.rejected", child: child.id, cause: "review", paths: [] },
          ...task.children.sendBack(child, `Your change was not accepted. ${reason} ${advice}`),
        ]
      : [],
  );
  if (reworks.length > 0) {
    task.commit(...reworks);
    return "sent back";
  }

  const verdicts = results.flatMap(({ verdict }) => (typeof verdict === "object" ? verdict : []));
  const proof = { ...proved.proof, review: verdicts.find(({ accept }) => !accept) ?? verdicts[0] ?? null };
  const [first] = refusals;
  if (!first) return { proof };
  const names = refusals.flatMap(({ author }) => plan.find(({ id }) => id === author)?.name ?? []);
  const whose = names.length > 0 ? `The work of ${formatList(names)} is in doubt. ` : "";
  return { status: "unverified", reason: whose + first.reason, proof };
}

/** One for each task that raised a doubt, or for every task under `always`, and one for doubts that no task raised. */
function reviewRequests(task: TaskContext, plan: Job[], proved: Proved): ReviewRequest[] {
  const { authors } = task.state.own(QueueState);
  const { blamed = {}, proof } = proved;
  const requests = plan.flatMap(({ id, prompt }) => {
    const [doubts = [], paths] = [blamed[id], authors.get(id)];
    const summary = task.state.children.get(id)?.outcome?.summary ?? "";
    const due = paths && (doubts.length > 0 || needsReview(task, doubts));
    return due ? { author: id, request: prompt, summary, doubts, proved, paths } : [];
  });
  const owned = Object.values(blamed).flat();
  const doubts = proof.doubts.filter((doubt) => !owned.some((text) => doubt.startsWith(text)));
  if (doubts.length === 0) return requests;
  const request = plan.map(({ name, prompt }) => `Task ${name}: ${prompt}`).join("\n\n");
  return [...requests, { author: task.id, request, summary: "", doubts, proved }];
}
