// The `verify` command, which runs in a fresh sandbox so that nothing but a task's files can make it pass.

import type { Checkpoint } from "../../core/protocol/checkpoint.js";
import type { Verify } from "../../core/protocol/report.js";
import { UsageError } from "../../core/util/errors.js";
import { clipMiddle, plain } from "../../core/util/text.js";
import { missingSetupHint } from "../../sandbox/environment/advice.js";
import { SandboxDied, SetupFailed } from "../../sandbox/sandbox.js";
import type { Opened } from "../sandboxes.js";
import type { Task } from "../task/task.js";
import { cureFor, programsOf } from "./programs.js";

const TIMEOUT_MINUTES = 60;
const OUTPUT_CHARACTERS = 8000;

export interface Ran {
  exit: number;
  output: string;
}

/** Runs a gate and closes its sandbox. */
export async function runGate(opened: Opened, command: string, signal?: AbortSignal): Promise<Ran> {
  try {
    const options = { timeoutMs: TIMEOUT_MINUTES * 60_000, signal };
    const { exit, output, timedOut } = await opened.workspace.sandbox.run(`set -o pipefail\n${command}`, options);
    return { exit, output: plain(output) + (timedOut ? `\nTimed out after ${TIMEOUT_MINUTES} minutes.` : "") };
  } catch (error) {
    if (error instanceof SandboxDied)
      return { exit: 137, output: "The sandbox died, perhaps of running out of memory." };
    throw error;
  } finally {
    await opened.close();
  }
}

/** Its output is masked, bounded, and kept only if it failed. */
export async function verifyOn(task: Task, checkpoint: Checkpoint, command: string): Promise<Verify> {
  await task.journal.flush();
  const { exit, output } = await task.box.openFresh(checkpoint).then(
    (opened) => runGate(opened, command, task.signal),
    (error: unknown): Ran => {
      // A change to the files that `setup` reads can break it, and that is the change's fault.
      if (error instanceof SetupFailed) return { exit: 1, output: error.message };
      throw error;
    },
  );
  return { command, exit, ...(exit !== 0 && { output: clipMiddle(task.mask(output), OUTPUT_CHARACTERS) }) };
}

/** The task's own gate. Files that it has judged in this turn get the same verdict, so reporting again is no lottery. */
export async function verifyTask(task: Task, command: string): Promise<Verify> {
  const { checkpoint, origin } = task.state.files;
  const last = task.turn.verified;
  if (last?.checkpoint === checkpoint.id) return last.verify;
  const verify = await verifyOn(task, checkpoint, command);
  if (verify.exit === 0) return verify;
  const advice = !task.config.setup && missingSetupHint(checkpoint.changes.map(({ path }) => path));
  if (advice) task.warn(advice);
  const onBase = async () => (await verifyOn(task, await task.files.checkpoint(origin), command)).exit;
  return { ...verify, baseExit: last?.verify.baseExit ?? (origin === checkpoint.id ? verify.exit : await onBase()) };
}

/** Before anything is spent: `setup` must pass, and the sandbox must have the programs that `verify` needs. */
export async function checkSandbox(task: Task, verify = task.brief.verify): Promise<void> {
  const programs = programsOf(verify ?? "");
  if (programs.length === 0 && !task.config.setup) return;
  const sandbox = await task.box.sandbox();
  for (const program of programs) {
    const { exit } = await sandbox.run(`command -v ${program}`, { timeoutMs: 60_000, signal: task.signal });
    if (exit !== 0)
      throw new UsageError(`verify needs ${program}, which the sandbox does not have. ${cureFor(program)}`);
  }
}
