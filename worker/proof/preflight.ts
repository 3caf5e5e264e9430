// Whether a task's engine and its `verify` can work at all, found out before anything is spent.

import { covers } from "../../core/policy/glob.js";
import { type ExternalEngine, isExternal, missingProgram, programOf } from "../../core/protocol/engines.js";
import { shellWord } from "../../core/protocol/names.js";
import { messageOf, UsageError } from "../../core/util/errors.js";
import { SetupFailed } from "../../sandbox/sandbox.js";
import type { Task } from "../runtime/task.js";
import { Trees } from "./trees.js";

/** `setup` must pass, the services must start, and the sandbox must have the programs that `verify` needs. */
export async function checkSandbox(task: Task): Promise<void> {
  const programs = requiredPrograms(task.brief.verify ?? "");
  if (!task.parent) {
    await checkDocker(task);
    // A child may start on a change that broke one, and needs its shell to fix that.
    const failure = await task.sandbox.startServices();
    if (failure) throw failure;
  }
  await checkEngines(task);
  if (task.config.setup) await task.sandbox.open();
  for (const program of programs) {
    if (!(await hasProgram(task, program)))
      throw new UsageError(`verify needs ${program}, which the sandbox does not have. ${cureFor(program)}`);
  }
}

async function hasProgram({ sandbox, signal }: Task, program: string): Promise<boolean> {
  const options = { timeoutMs: 60_000, signal };
  return (await (await sandbox.open()).run(`command -v -- ${shellWord(program)}`, options)).exit === 0;
}

/** The task's own must be there. A root also warns of those that its agents name, since it may never start them. */
async function checkEngines(task: Task): Promise<void> {
  const isMissing = async (engine: ExternalEngine) => !(await hasProgram(task, programOf(engine)));
  const own = task.brief.engine;
  if (isExternal(own) && (await isMissing(own))) throw new UsageError(missingProgram(own));
  for (const { name, engine } of task.parent ? [] : task.config.agents)
    if (isExternal(engine) && (await isMissing(engine))) task.warn(`${name} cannot start. ${missingProgram(engine)}`);
}

/** Docker's engines differ in what they accept, and only a real sandbox tries it all. */
async function checkDocker({ worker, sandbox, signal }: Task): Promise<void> {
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
