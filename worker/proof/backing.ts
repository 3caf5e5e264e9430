// With no `verify`, changed code needs a cited command that can notice it. That command then stands in for `verify`.

import type { Checkpoint } from "../../core/protocol/checkpoint.js";
import { type Claim, citedChild } from "../../core/protocol/report.js";
import { clipMiddle, oneLine } from "../../core/util/text.js";
import type { Task } from "../runtime/task.js";
import type { CheckRun } from "./checker.js";
import { Checker } from "./checker.js";
import { isCode, isConventionalCheck, isProse } from "./file-kinds.js";
import type { Proved } from "./prove.js";
import { emptyProof, prove } from "./prove.js";
import { Trees } from "./trees.js";

const MOST_COMMANDS = 5;
const MOST_BROKEN_FILES = 1000;
const MOST_SCRATCH = { files: 10, bytes: 1024 * 1024 };

/** Gives the proof, or else the cited commands that pass with the changed files broken. */
export async function proveByCitedCommand(task: Task, claims: Claim[]): Promise<Proved | { blind: string[] }> {
  const { checkpoint: final, origin } = task.state.files;
  const base = await task.files.checkpoint(origin);
  using trees = await Trees.open(task);
  const brokenTree = await trees.breaking(...toBreak(trees, base, final));

  const blind: string[] = [];
  let unrepeatable: Proved | undefined;
  for (const command of [...new Set(await citedCommands(task, task.id, claims))].slice(0, MOST_COMMANDS)) {
    task.commit({ type: "verification.started", command });
    const scratch = await scratchFiles(task, command);
    // Running it again must have no effects, so it gets no network.
    await using checker = new Checker(task, {
      command,
      script: task.withPrelude(command),
      cited: true,
      offline: true,
      scratch,
    });
    const [run, onBroken] = await Promise.all([checker.run(final), checker.run(brokenTree)]);
    // A link cannot be broken.
    const notices = onBroken.exit !== 0 || brokenTree.id === final.id;
    if (run.exit !== 0) unrepeatable ??= cannotRepeat(final, command, run);
    else if (!notices) blind.push(command);
    else return (await prove(task, checker)).proved ?? { blind };
  }
  return unrepeatable ?? { blind };
}

/** The changed source files, or else any changed files. Where files were only deleted, they come back, and all code breaks. */
function toBreak(trees: Trees, base: Checkpoint, final: Checkpoint): [Checkpoint, string[]] {
  const changes = final.since(base).filter((change) => !isProse(change));
  const kept = changes.flatMap(({ path, after }) => (after ? path : []));
  const sources = kept.filter((path) => isCode(path) && !isConventionalCheck(path));
  if (kept.length > 0) return [final, sources.length > 0 ? sources : kept];
  return [base, trees.paths(base).filter(isCode).slice(0, MOST_BROKEN_FILES)];
}

/** The commands behind a task's current claims, and behind those of the children that they cite. */
async function citedCommands(task: Task, author: string, claims: Claim[]): Promise<string[]> {
  const commands: string[] = [];
  for (const evidence of claims.flatMap((claim) => claim.evidence)) {
    const { verdict, past, found } = evidence;
    if (verdict !== "supported" || past) continue;
    if (found?.tool === "Bash" && found.exit === 0 && found.command) commands.push(found.command);
    const id = citedChild(author, evidence);
    if (!id) continue;
    const outcome = (await task.worker.store.journal(id)).findLast((event) => event.type === "turn.stopped");
    if (outcome?.verify) commands.push(outcome.verify.command);
    commands.push(...(await citedCommands(task, id, outcome?.claims ?? [])));
  }
  return commands;
}

/** Agents are told to keep scratch files in /tmp, so those that a command names go with it. */
async function scratchFiles(task: Task, command: string): Promise<Map<string, Buffer>> {
  const files = new Map<string, Buffer>();
  for (const path of command.match(/(?<![\w./])\/tmp\/[\w./-]+/g)?.slice(0, MOST_SCRATCH.files) ?? []) {
    const found = await (await task.sandbox.open()).read(path, MOST_SCRATCH.bytes);
    if (found.kind === "file" && found.size <= MOST_SCRATCH.bytes) files.set(path, found.content);
  }
  return files;
}

/** It may need the network or an ignored file, or the change may be broken. Only a reviewer can tell which. */
function cannotRepeat(final: Checkpoint, command: string, { exit, output }: CheckRun): Proved {
  const doubt = `The cited command \`${oneLine(command)}\` exits with ${exit} in a fresh sandbox with no network, so nothing shows that it checks the change.`;
  return {
    checkpoint: final.id,
    proof: { ...emptyProof(command), doubts: [doubt] },
    output: clipMiddle(output, 6000),
  };
}
