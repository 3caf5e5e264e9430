// The `verify` command, which runs in a fresh sandbox so that nothing but a task's files can make it pass.

import { Checkouts } from "../../core/git/checkouts.js";
import { accessOf } from "../../core/policy/access.js";
import { masker } from "../../core/policy/mask.js";
import type { Blobs, Checkpoint } from "../../core/protocol/checkpoint.js";
import type { Verify } from "../../core/protocol/report.js";
import type { Run } from "../../core/protocol/run.js";
import { UsageError } from "../../core/util/errors.js";
import { clipMiddle, plain } from "../../core/util/text.js";
import { missingSetupHint } from "../../sandbox/environment/prepare.js";
import { SandboxDied, SetupFailed } from "../../sandbox/sandbox.js";
import type { Machine } from "../runtime/machine.js";
import { grantedValues } from "../runtime/machine.js";
import { RunFiles } from "../runtime/run-files.js";
import type { Task } from "../runtime/task.js";
import { egressPolicyOf, type OpenWorkspace, openWorkspace } from "../runtime/workspaces.js";

const TIMEOUT_MINUTES = 60;
const OUTPUT_CHARACTERS = 8000;

export interface CheckResult {
  exit: number;
  output: string;
}

/** Runs a check and closes its sandbox. */
async function runCheck(opened: OpenWorkspace, command: string, signal?: AbortSignal): Promise<CheckResult> {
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
  const { exit, output } = await task.sandbox.openFresh(checkpoint).then(
    (opened) => runCheck(opened, command, task.signal),
    (error: unknown): CheckResult => {
      // A change to the files that `setup` reads can break it, and that is the change's fault.
      if (error instanceof SetupFailed) return { exit: 1, output: error.message };
      throw error;
    },
  );
  return { command, exit, ...(exit !== 0 && { output: clipMiddle(task.mask(output), OUTPUT_CHARACTERS) }) };
}

/** The task's own `verify`. Files that it has judged in this turn get the same verdict, so reporting again is no lottery. */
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
export async function checkSandbox(task: Task): Promise<void> {
  const programs = requiredPrograms(task.brief.verify ?? "");
  if (programs.length === 0 && !task.config.setup) return;
  const sandbox = await task.sandbox.open();
  for (const program of programs) {
    const { exit } = await sandbox.run(`command -v ${program}`, { timeoutMs: 60_000, signal: task.signal });
    if (exit !== 0)
      throw new UsageError(`verify needs ${program}, which the sandbox does not have. ${cureFor(program)}`);
  }
}

const PROGRAM = /^\s*(?:(?!PATH=)\w+=[\w./-]* +)*([\w./][\w./+-]*)(?:\s|$)/;
/** After one of these, the next `&&` may be quoted or conditional, or find other programs. */
const UNPREDICTABLE = /["'`;\n\\(#]|\b(source|export|eval|install|sync|ci|alias)\b|^\s*\. /;
/** Any other relative path may be one that the task is to write. */
const DEPENDENCY = /^(\.\/)?(\.?venv|node_modules)\//;

/** The programs without which a `verify` cannot pass, whatever a task does. Where in doubt, a program is left out. */
export function requiredPrograms(verify: string): string[] {
  if (verify.includes("||")) return [];
  const programs = new Set<string>();
  let moved = false;
  for (const command of verify.split("&&")) {
    const program = PROGRAM.exec(command)?.[1];
    if (!program) break;
    if (/^(cd|pushd)$/.test(program)) moved = true;
    else if (!program.includes("/") || (!moved && DEPENDENCY.test(program))) programs.add(program);
    if (UNPREDICTABLE.test(command)) break;
  }
  return [...programs];
}

function cureFor(program: string): string {
  return DEPENDENCY.test(program)
    ? "Install the project's dependencies, and if their folder is not a usual one, name it in sandbox.carry in cordon.yaml."
    : "Put it on your PATH, or provide it through image, setup or sandbox.mounts in cordon.yaml.";
}

/** Runs a command as a run's `verify` would run on its starting files, with no Redis and no model. */
export async function tryCommand(
  { run, blobs, ...machine }: Machine & { run: Run; blobs: Blobs },
  command: string,
): Promise<CheckResult> {
  const checkouts = new Checkouts(machine.home, machine.env);
  const store = {
    findBlob: async (_run: string, id: string) => blobs.get(id),
    fetchPack: (name: string) => Promise.reject(new Error(`The pack ${name} is missing from the cache.`)),
  };
  const files = new RunFiles(run, store, checkouts, machine.home);
  const { grant, checkpoint } = run.root;
  const { hasNetwork, variables } = accessOf(grant);
  try {
    const options = {
      machine,
      run,
      files,
      task: run.id,
      grant,
      egress: hasNetwork ? egressPolicyOf(grant) : undefined,
    };
    const { exit, output } = await runCheck(await openWorkspace(options, await files.checkpoint(checkpoint)), command);
    return { exit, output: masker(grantedValues(variables, machine, run))(output) };
  } finally {
    await checkouts.close();
  }
}
