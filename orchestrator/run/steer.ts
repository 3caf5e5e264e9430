// What a user can do to a run, as data, so that whichever process hosts the run can be asked to do it.

import type { Budget } from "../../core/protocol/grant.js";
import { askerOf, lineageOf } from "../../core/protocol/ids.js";
import type { Answer } from "../../core/protocol/mail.js";
import type { Attached } from "../../core/protocol/messages.js";
import { RERUN } from "../../core/protocol/workflow.js";
import type { Store } from "../../core/store/store.js";
import type { Archive } from "./archive/archive.js";
import type { RunView } from "./view/run.js";

/** What a user may add to a run that has stopped. Each lasts for the rest of the run. */
export interface Widening {
  allowHosts?: string[];
  allowEnv?: string[];
  /** Let the repository's config, as it is now, reach outside the sandbox. */
  trust?: boolean;
  /** Lift `readOnly`. The `verify` of `cordon.yaml` then counts, unless the run has one. */
  allowWrites?: boolean;
}

export type Action =
  | { kind: "send"; task: string; text: string; attached?: Attached; widening?: Widening }
  | { kind: "answer"; question: string; answer: Answer; reason?: string }
  | { kind: "drop"; task: string }
  | { kind: "cancel"; task: string }
  /** `edited`: the run is a workflow whose script has changed. */
  | { kind: "resume"; budget?: Budget; widening?: Widening; edited?: boolean }
  /** Only become its host: a run on a shared Redis continues after its host dies, and must still be landed. */
  | { kind: "adopt" };

export const CANCELLED_ON_REQUEST = "It was cancelled on request.";

/** False if the run has left Redis. */
export async function performAction(
  action: Action,
  store: Store,
  archive: Pick<Archive, "id" | "cancelled">,
  view: RunView,
): Promise<boolean> {
  switch (action.kind) {
    case "send": {
      // The message restarts the task's highest finished ancestor, which may still be marked as cancelled.
      const top = lineageOf(action.task).find((id) => view.tasks.get(id)?.outcome);
      if (top) await store.clearCancellation(top);
      return store.post({
        to: action.task,
        mail: { kind: "message", from: "user", text: action.text, attached: action.attached },
      });
    }
    case "answer": {
      const { question, answer, reason } = action;
      return store.post({ to: askerOf(question), mail: { kind: "answer", question, answer, reason } });
    }
    case "cancel":
      if (action.task === archive.id) archive.cancelled = true;
      await store.cancel(action.task, CANCELLED_ON_REQUEST);
      return true;
    case "resume":
      // A completed root has nothing to resume, though its host may have died before it landed.
      if (view.root.state === "completed") {
        if (!action.edited) return true;
        await store.post({ to: archive.id, mail: { kind: "message", from: "user", text: RERUN } });
      }
      return store.post({ to: archive.id, mail: { kind: "resume", budget: action.budget } });
    // Its mail is made and sent as the run is adopted.
    case "drop":
    case "adopt":
      return true;
  }
}

/** Whether the action asks for more work, and so lifts a cancellation and needs a worker. */
export const asksForWork = ({ kind }: Action): boolean => kind !== "cancel" && kind !== "adopt";

/** Without the keys that are undefined, so that it can be spread over other limits. */
export const definedLimits = (budget: Budget = {}): Budget =>
  Object.fromEntries(Object.entries(budget).filter(([, limit]) => limit !== undefined));

export const setsLimits = (budget?: Budget): boolean => Object.keys(definedLimits(budget)).length > 0;

/** Whether it changes what a running task relies on. */
export function needsStoppedRun(action: Action): boolean {
  const { allowHosts = [], allowEnv = [], trust, allowWrites } = ("widening" in action && action.widening) || {};
  return action.kind === "drop" || allowHosts.length + allowEnv.length > 0 || Boolean(trust || allowWrites);
}
