// Commands that go on after their Bash call has returned. They live as long as the task's sandbox.
//
// A command's status and output come from the sandbox's shell, never from its log, which the agent can rewrite.

import { pipefailStatus } from "../../core/policy/shell/statements.js";
import type { Fact } from "../../core/protocol/events.js";
import { memo } from "../../core/util/memo.js";
import { formatList, oneLine, plain } from "../../core/util/text.js";
import { type CommandResult, OUTPUT_FOLDER, type StartedCommand } from "../../sandbox/sandbox.js";
import { note } from "./messages.js";
import type { Task } from "./task.js";
import type { TaskSandbox } from "./task-sandbox.js";

/** Where a task's record stood when a command started. */
interface Baseline {
  events: number;
  undone: number;
}

interface BackgroundCommand extends StartedCommand {
  command: string;
  baseline: Baseline;
  /** Present once it has ended. */
  result?: CommandResult;
}

/** By receipt, the commands whose end is not yet in the journal. */
export const backgroundCommands = memo((_: TaskSandbox) => new Map<string, BackgroundCommand>());

export const logOf = (receipt: string): string => `${OUTPUT_FOLDER}/${receipt}.log`;

export const baselineOf = ({ state, sandbox }: Task): Baseline => ({
  events: state.events,
  undone: sandbox.undone.length,
});

/** A progress bar's redrawn lines would otherwise run together. */
export const withoutRedraws = (output: string): string => output.replace(/\r(?!\n)/g, "\n");

export function trackCommand({ sandbox }: Task, receipt: string, command: BackgroundCommand): void {
  const commands = backgroundCommands(sandbox);
  commands.set(receipt, command);
  sandbox.onClose(() => commands.delete(receipt));
  command.ended.then(
    (result) => Object.assign(command, { result }),
    // Its sandbox has died, which the agent is told when it next uses that.
    () => commands.delete(receipt),
  );
}

/** Completes the receipt of each command that has ended, and tells the agent. */
export async function recordEndedCommands(task: Task): Promise<void> {
  const commands = backgroundCommands(task.sandbox);
  const ended = [...commands].flatMap(([receipt, { result, ...rest }]) => (result ? { receipt, result, ...rest } : []));
  if (ended.length === 0) return;
  await task.sandbox.commitBackgroundChanges();
  for (const { receipt, command, baseline, result } of ended) {
    // The sandbox has died, and with it the means to see what changed.
    if (!commands.delete(receipt)) continue;
    const exit = pipefailStatus(command, result);
    const changed = [
      ...task.state.files.changedAfter(baseline.events - 1),
      ...task.sandbox.undone.slice(baseline.undone),
    ];
    const event: Fact<"command.ended"> = {
      type: "command.ended",
      receipt,
      exit,
      output: task.journal.saveBlob(Buffer.from(task.mask(plain(withoutRedraws(result.output))))),
      saved: logOf(receipt),
      after: task.state.files.checkpoint.id,
      changedMeanwhile: [...new Set(changed)].slice(0, 100),
    };
    const text = `The background command ${receipt} (${oneLine(task.mask(command), 80)}) has ended with exit status ${exit}. Its output is in ${event.saved}. ${howToCite(event)}`;
    task.commit(event, note("background command", text));
  }
}

const howToCite = ({ receipt, changedMeanwhile }: Fact<"command.ended">): string =>
  changedMeanwhile.length > 0
    ? `Files changed while it ran, so its receipt is stale: ${formatList(changedMeanwhile, 5)}.`
    : `You can cite it as ${receipt}.`;
