// The batch engine, a merge queue: it starts a plan's tasks, and lands their changes only while the merged tree passes.

import { childId } from "../../../core/protocol/ids.js";
import type { Ending, Status, Verify } from "../../../core/protocol/report.js";
import { Plan } from "../../../core/protocol/run.js";
import { LeaseLost } from "../../../core/store/store.js";
import { formatList, oneLine, plural } from "../../../core/util/text.js";
import { Park, Stop } from "../../runtime/signals.js";
import type { Child } from "../../runtime/state/children.js";
import type { Engine, TaskContext } from "../engine.js";
import { resumeHaltedChildren } from "../engine.js";
import { standardOf, verifyTree } from "../queue/checks.js";
import { proveLanded } from "../queue/landed-proof.js";
import { QueueState } from "../queue/queue-state.js";
import { drop, runRound, waitingChanges } from "../queue/round.js";
import { type BatchTask, startReady, takeReturns } from "./schedule.js";

const ROUND = { changes: 16, waitMs: 30_000 };

interface Batch {
  plan: BatchTask[];
  /** The command that each change is held to. */
  keep?: string;
  /** The command that only the final tree must pass. */
  goal?: string;
}

/** A plan can be megabytes long, and its task wakes each time that a child returns. */
const plans = new WeakMap<QueueState, Batch>();

export const batchEngine: Engine = {
  createState: () => new QueueState(),

  async run(task) {
    const batch = await planOf(task);
    const { plan } = batch;
    try {
      if (!task.state.own(QueueState).opened) task.commit({ type: "queue.opened", tasks: plan.length });
      task.signal.throwIfAborted();
      if (task.state.children.size === 0) await task.checks.preflight({ closeSandbox: true });
      for (;;) {
        while (await advance(task, batch));
        const ending = await finish(task, batch);
        const { verify } = ending;
        if (verify?.exit !== 0 || !task.config.checks?.proof) return ending;
        const proved = await proveLanded(task, plan, verify.command);
        if (proved === "sent back") continue;
        // A task that did not land matters more than a doubt, which the proof still shows.
        return ending.status === "completed" ? { ...ending, ...proved } : { ...ending, proof: proved.proof };
      }
    } catch (thrown) {
      const error = task.signal.aborted ? task.signal.reason : thrown;
      if (error instanceof Stop) return finish(task, batch, error.ending);
      if (!(error instanceof Park || error instanceof LeaseLost)) dropTheRest(task, plan, "failed");
      throw error;
    }
  },
};

async function planOf({ id, run, brief, state, blobs }: TaskContext): Promise<Batch> {
  const queue = state.own(QueueState);
  const known = plans.get(queue);
  if (known) return known;
  const {
    tasks,
    goal,
    keep = goal ? undefined : brief.verify,
  } = Plan.parse(JSON.parse((await blobs.read(run.plan ?? "")).toString()));
  const plan = tasks.map((planned) => ({ ...planned, id: childId(id, planned.name) }));
  plans.set(queue, { plan, keep, goal });
  return { plan, keep, goal };
}

/** Does the next piece of work, and says whether there may be more. Throws `Park` when it must wait for children. */
async function advance(task: TaskContext, { plan, keep }: Batch): Promise<boolean> {
  const { state } = task;
  await task.beginStep();
  for (; state.inputs.length > 0; task.commit({ type: "input.handled" })) {
    task.warn("A batch's root reads no messages. Send to one of its tasks instead.");
  }
  await resumeHaltedChildren(task);
  await takeReturns(task);

  // Once the run's own limit has stopped a task, what is finished still lands, but nothing more starts.
  const cutShort = state.children.unsettled.find((child) => child.interrupted)?.outcome;
  if (!cutShort) await startReady(task, plan);
  const standard = keep === undefined ? undefined : await standardOf(task, keep);

  const waiting = waitingChanges(
    task,
    state.children.unsettled.filter(({ reported }) => !reported),
  );
  const idle = state.children.running.length === 0;
  const due = Math.min(...waiting.map(({ returnedAt = 0 }) => returnedAt)) + ROUND.waitMs;
  if (waiting.length > 0 && (!standard || idle || waiting.length >= ROUND.changes || due <= Date.now())) {
    await runRound(task, waiting, standard);
    return true;
  }
  if (!idle) throw new Park("children", waiting.length > 0 ? due : undefined);
  if (cutShort) throw new Stop({ status: cutShort.status, reason: cutShort.reason, stoppedBy: cutShort.stoppedBy });
  return false;
}

/** The batch's ending, with every task accounted for. With `stop`, it was cut short. */
async function finish(task: TaskContext, { plan, keep, goal }: Batch, stop?: Ending): Promise<Ending> {
  const { children, files } = task.state;
  const queue = task.state.own(QueueState);
  const command = task.brief.verify;
  const final =
    command && !stop
      ? await verifyTree(task, files.checkpoint, [], command, { confirm: true })
      : queue.verdicts(command ?? "", files.checkpoint.id).at(-1);
  let verify = final?.verify ?? null;
  if (verify?.exit) {
    // The user wrote two commands, and is shown the one that failed.
    const kept = keep && goal && !stop ? (await verifyTree(task, files.checkpoint, [], keep)).verify : undefined;
    if (kept && goal) verify = kept.exit ? kept : { ...verify, command: goal };
    verify = { ...verify, baseExit: queue.verdicts(verify.command, task.brief.checkpoint).at(-1)?.verify.exit };
  }

  dropTheRest(task, plan, stop?.status ?? "failed");
  const missing = plan.filter(({ id }) => !children.get(id)?.reported).map(({ name }) => name);
  const takenOut = plan.filter(({ id }) => queue.takenOut.has(id)).map(({ name }) => name);
  const summary = [
    `${plan.length - missing.length - takenOut.length} of ${plural(plan.length, "task")} landed.`,
    ...(missing.length > 0 ? [`These did not: ${formatList(missing, 20)}.`] : []),
    ...(takenOut.length > 0 ? [`You dropped ${formatList(takenOut, 20)}.`] : []),
  ].join(" ");
  const ending =
    stop ??
    sharedSetupFailure(children.all) ??
    verdictOf(missing, verify, takenOut.length > 0 ? "Every other task" : "Every task", goal);
  return { ...ending, summary, verify };
}

/** Records why a task did not land, for each that has no failure of its own to show. */
function dropTheRest(task: TaskContext, plan: BatchTask[], status: Status): void {
  const { children } = task.state;
  const queue = task.state.own(QueueState);
  for (const planned of plan) {
    const child = children.get(planned.id);
    if (child?.reported || queue.dropped.has(planned.id)) continue;
    if (!child) drop(task, planned, "skipped", "The batch stopped before it started.");
    else if (child.outcome?.status === "completed")
      drop(task, child, status, "The batch stopped before its change landed.");
  }
}

/** What stopped every task, such as a rejected key, is the batch's fault and not theirs. */
function sharedSetupFailure(children: Child[]): Ending | undefined {
  const first = children[0]?.outcome;
  if (!first || !children.every(({ outcome }) => outcome?.setup)) return undefined;
  return { status: "failed", reason: first.reason, setup: true };
}

function verdictOf(missing: string[], verify: Verify | null, all: string, goal?: string): Ending {
  if (verify && verify.exit !== 0) {
    const check = verify.command === goal ? "The goal" : "verify";
    return {
      status: "failed",
      reason: `${check} fails on the final tree: \`${oneLine(verify.command)}\` exited with ${verify.exit}.`,
    };
  }
  if (missing.length > 0) return { status: "failed", reason: `${plural(missing.length, "task")} did not land.` };
  return { status: "completed", reason: verify ? `${all} landed, and verify passes.` : `${all} landed.` };
}
