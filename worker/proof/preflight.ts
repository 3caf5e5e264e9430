// Whether a `verify` can work at all, found out before anything is spent.

import { Checkouts } from "../../core/git/checkouts.js";
import { accessOf } from "../../core/policy/access.js";
import { covers } from "../../core/policy/glob.js";
import { masker } from "../../core/policy/mask.js";
import type { Blobs } from "../../core/protocol/checkpoint.js";
import type { Run } from "../../core/protocol/run.js";
import { messageOf, UsageError } from "../../core/util/errors.js";
import { findGaps } from "../../sandbox/environment/gaps.js";
import { startServices } from "../../sandbox/environment/services.js";
import { SetupFailed } from "../../sandbox/sandbox.js";
import type { Machine } from "../runtime/machine.js";
import { grantedValues, outsideOf } from "../runtime/machine.js";
import { RunFiles } from "../runtime/run-files.js";
import type { Task } from "../runtime/task.js";
import { egressPolicyOf, openWorkspace } from "../runtime/workspaces.js";
import type { CheckRun } from "./checker.js";
import { runIn, verifyScript } from "./checker.js";
import { Trees } from "./trees.js";

/** `setup` must pass, the services must start, and the sandbox must have the programs that `verify` needs. */
export async function checkSandbox(task: Task): Promise<void> {
  const programs = requiredPrograms(task.brief.verify ?? "");
  if (!task.parent) {
    await checkEngine(task);
    // A child may start on a change that broke one, and needs its shell to fix that.
    const failure = await task.sandbox.startServices();
    if (failure) throw failure;
  }
  if (programs.length === 0 && !task.config.setup) return;
  const sandbox = await task.sandbox.open();
  for (const program of programs) {
    const { exit } = await sandbox.run(`command -v ${program}`, { timeoutMs: 60_000, signal: task.signal });
    if (exit !== 0)
      throw new UsageError(`verify needs ${program}, which the sandbox does not have. ${cureFor(program)}`);
  }
}

/** Engines differ in what they accept, and only a real sandbox tries it all. */
async function checkEngine({ worker, sandbox, signal }: Task): Promise<void> {
  if ((await worker.backend).name !== "docker") return;
  await sandbox.open().catch((error: unknown) => {
    signal.throwIfAborted();
    if (error instanceof SetupFailed || error instanceof UsageError) throw error;
    throw new UsageError(`${messageOf(error)} \`cordon doctor --sandbox docker\` tries the engine alone.`);
  });
}

/** Held-out checks that cannot work would otherwise fail in silence. */
export async function checkHeldOut(task: Task): Promise<void> {
  const globs = task.config.checks?.heldOut ?? [];
  if (task.parent || globs.length === 0 || task.access.readOnly) return;
  if (!task.brief.verify) task.warn("checks.heldOut is set, but the run has no verify, so nothing runs those checks.");
  using trees = await Trees.open(task, { heldOut: true });
  const paths = trees.paths(task.state.files.checkpoint);
  for (const glob of globs.filter((one) => !paths.some(covers([one]))))
    task.warn(
      `"${glob}" in checks.heldOut matches no file that verify sees. Globs start at the repository's root, and ignored or hidden files do not count.`,
    );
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
    ? "Install the project's dependencies, and if their folder is not a usual one, name it in sandbox.include in cordon.yaml."
    : "Put it on your PATH, or provide it through image, setup or sandbox.mounts in cordon.yaml.";
}

/** Runs a command as a run's `verify` would run on its starting files, with no Redis and no model. */
export async function tryCommand(
  { run, blobs, ...machine }: Machine & { run: Run; blobs: Blobs },
  command: string,
): Promise<Pick<CheckRun, "exit" | "output" | "gaps">> {
  const checkouts = new Checkouts(machine.home, machine.env);
  const store = {
    findBlob: async (_run: string, id: string) => blobs.get(id),
  };
  const files = new RunFiles(run, store, checkouts);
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
    const opened = await openWorkspace(options, await files.checkpoint(checkpoint));
    try {
      const { sandbox } = opened.workspace;
      const mask = masker(grantedValues(variables, machine, run));
      await startServices(sandbox, run.config.services, { mask });
      const { exit, output } = await runIn(sandbox, verifyScript(command));
      const outside = exit !== 0 && outsideOf(run, machine, grant);
      const gaps = outside ? await findGaps(output, sandbox, outside) : undefined;
      return { exit, output: mask(output), gaps };
    } finally {
      await opened.close();
    }
  } finally {
    await checkouts.close();
  }
}
