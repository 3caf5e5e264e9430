// A sandbox like a task's, outside any run: with no Redis and no model, and with nothing kept.

import { Checkouts } from "../core/git/checkouts.js";
import { accessOf } from "../core/policy/access.js";
import { masker } from "../core/policy/mask.js";
import type { Blobs } from "../core/protocol/checkpoint.js";
import type { Brief, Run } from "../core/protocol/run.js";
import { findGaps } from "../sandbox/environment/gaps.js";
import { startServices } from "../sandbox/environment/services.js";
import type { Sandbox } from "../sandbox/sandbox.js";
import type { CheckRun } from "./proof/checker.js";
import { runIn, verifyScript } from "./proof/checker.js";
import type { Machine } from "./runtime/machine.js";
import { grantedValues, outsideOf } from "./runtime/machine.js";
import { RunFiles } from "./runtime/run-files.js";
import { egressPolicyOf, openWorkspace } from "./runtime/workspaces.js";

export interface Trial extends Machine {
  run: Run;
  /** Contents and checkpoints that are not in the base. */
  blobs: Pick<Blobs, "get">;
  /** Default: the root's, on the files that the run starts from. */
  task?: Pick<Brief, "grant" | "checkpoint">;
}

/** `mask` hides the granted values. */
export async function inTrialSandbox<T>(
  { run, blobs, task = run.root, ...machine }: Trial,
  use: (sandbox: Sandbox, mask: (text: string) => string) => Promise<T>,
): Promise<T> {
  const checkouts = new Checkouts(machine.home, machine.env);
  const files = new RunFiles(run, { findBlob: async (_run, id) => blobs.get(id) }, checkouts);
  const { grant, checkpoint } = task;
  const { hasNetwork, variables } = accessOf(grant);
  const egress = hasNetwork ? egressPolicyOf(grant) : undefined;
  try {
    const options = { machine, run, files, task: run.id, grant, egress };
    const { workspace, close } = await openWorkspace(options, await files.checkpoint(checkpoint));
    try {
      const mask = masker(grantedValues(variables, machine, run));
      await startServices(workspace.sandbox, run.config.services, { mask });
      return await use(workspace.sandbox, mask);
    } finally {
      await close();
    }
  } finally {
    await checkouts.close();
  }
}

/** Runs a command as a `verify` would run. */
export function tryCommand(trial: Trial, command: string): Promise<Pick<CheckRun, "exit" | "output" | "gaps">> {
  return inTrialSandbox(trial, async (sandbox, mask) => {
    const { exit, output } = await runIn(sandbox, verifyScript(command));
    const outside = exit !== 0 && outsideOf(trial.run, trial, (trial.task ?? trial.run.root).grant);
    const gaps = outside ? await findGaps(output, sandbox, outside) : undefined;
    return { exit, output: mask(output), gaps };
  });
}
