// The shell: Bash, and the tool that waits for a command in the background.

import { setTimeout as sleep } from "node:timers/promises";
import * as z from "zod";
import { pipefailStatus } from "../../core/policy/shell/statements.js";
import { shellWord } from "../../core/protocol/names.js";
import { oneLine, plain } from "../../core/util/text.js";
import { hostLackedIn } from "../../sandbox/network/offline.js";
import type { CommandResult } from "../../sandbox/sandbox.js";
import { commitsAfter } from "../runtime/agent-commits.js";
import {
  backgroundCommands,
  baselineOf,
  logOf,
  recordEndedCommands,
  trackCommand,
  withoutRedraws,
} from "../runtime/background.js";
import { mayReachOutside } from "../runtime/network.js";
import { outputText } from "../runtime/run-files.js";
import { bareReceipt } from "../runtime/state/calls.js";
import type { Task } from "../runtime/task.js";
import { workingFolder } from "../runtime/task-info.js";
import { defineTool, inWorkspace, ToolError, type ToolOutput } from "./tool.js";

const TIMEOUT_MS = { usual: 120_000, wait: 600_000, longest: 3_600_000 };
/** Each holds a shell, and up to 8 MB of output in the worker. */
const MOST_IN_BACKGROUND = 32;
/** How much of the output of a command that is still running a wait shows. */
const LATEST_CHARACTERS = 2000;

function usualTimeout({ worker }: Task): number {
  const set = Number(worker.env.BASH_DEFAULT_TIMEOUT_MS);
  return set > 0 ? set : TIMEOUT_MS.usual;
}

export const bash = defineTool({
  name: "Bash",
  description:
    "Runs a bash command with no input. The working folder is kept between calls, and variables are not. The exit status is that of bash -o pipefail. Long output is cut and saved to a file, so there is no need to pipe it to head or tail.",
  input: z.object({
    command: z.string().min(1),
    description: z.string().optional(),
    timeout: z
      .number()
      .positive()
      .optional()
      .describe("In ms, after which it is killed. Without one, a long command moves to the background."),
    run_in_background: z.boolean().optional().describe("Work on meanwhile. You are told when it ends."),
  }),
  writes: true,
  reachesOutside: mayReachOutside,
  access: ({ command }) => ({ command }),
  async run({ command, timeout, run_in_background }, { task, receipt, pending }): Promise<ToolOutput> {
    if (command.includes("\0"))
      throw new ToolError("A command cannot hold a NUL character. Write it as \\0 for printf.");
    const sandbox = await task.sandbox.openForCommands();
    const lastCwd = workingFolder(task, sandbox.root);
    // The receipt must name the folder that the command really runs in, and the last one may be gone.
    const isThere = lastCwd !== sandbox.root && (await sandbox.read(lastCwd, 0)).kind === "folder";
    const cwd = isThere ? lastCwd : sandbox.root;
    const folder = inWorkspace(sandbox.root, cwd);
    // The same words prove something else in another folder, so the receipt names it.
    const shown = folder === "." ? {} : { command: `cd ${task.mask(shellWord(folder))} && ${command}` };

    const hasRoom = backgroundCommands(task.sandbox).size < MOST_IN_BACKGROUND;
    if (run_in_background && !hasRoom)
      throw new ToolError(`The limit is ${MOST_IN_BACKGROUND} background commands. Stop one, or wait for one to end.`);
    const [script, log, baseline] = [task.withPrelude(command), logOf(receipt), baselineOf(task)];
    const timeoutMs = Math.min(timeout ?? usualTimeout(task), TIMEOUT_MS.longest);
    const options = { cwd, signal: task.signal };
    const ran = await (run_in_background || (timeout === undefined && hasRoom)
      ? sandbox.start(script, { ...options, log, foregroundMs: run_in_background ? 0 : timeoutMs })
      : sandbox.run(script, { ...options, timeoutMs }));
    if ("group" in ran) {
      trackCommand(task, receipt, { ...ran, command, baseline });
      const next = `Its output, and then its exit status, go to ${log}. You will be told when it ends, or AwaitCommand waits for it. To stop it: kill -- -${ran.group}`;
      if (run_in_background) return { ...shown, text: `Started. ${next}`, exit: null };
      const notes = [`Still running after ${timeoutMs} ms, so it carries on in the background. ${next}`];
      return { ...shown, text: withoutRedraws(ran.output()), notes, exit: null };
    }

    const exit = pipefailStatus(command, ran);
    pending.push(...(await commitsAfter(task, command, receipt)));
    const lacked = exit !== 0 && !mayReachOutside(task) && hostLackedIn(ran.output);
    if (lacked)
      task.warn(`A command needed the network. To allow that, give --allow-host ${lacked} to resume or send.`);
    const moved = ran.cwd === lastCwd ? [] : [`The working folder is now ${ran.cwd}.`];
    return {
      ...shown,
      text: withoutRedraws(ran.output),
      exit,
      notes: [...statusOf(ran, exit, timeoutMs), ...moved],
      ...(moved.length > 0 && { cwd: ran.cwd }),
      ...(ran.timedOut && { timedOut: true }),
    };
  },
});

function statusOf({ exit, timedOut }: CommandResult, withPipefail: number, timeoutMs: number): string[] {
  if (timedOut) {
    return [
      `Timed out after ${timeoutMs} ms and was killed: exit status ${exit}. Set a longer timeout, or use run_in_background.`,
    ];
  }
  if (exit !== 0) return [`Exit status ${exit}.`];
  return withPipefail === 0 ? [] : [`Exit status ${withPipefail}, from a stage of a pipeline.`];
}

export const awaitCommand = defineTool({
  name: "AwaitCommand",
  description: "Waits for a background command to end, and gives its output and exit status.",
  input: z.object({
    receipt: z.string().describe("That of its Bash call, such as r7."),
    timeout: z.number().positive().optional().describe("In ms. Default 600000. The command is not killed."),
  }),
  access: ({ receipt }) => ({ name: receipt }),
  async run({ receipt: written, timeout = TIMEOUT_MS.wait }, { task }): Promise<ToolOutput> {
    const receipt = bareReceipt(written);
    const running = backgroundCommands(task.sandbox).get(receipt);
    if (running) await waitFor(task, running.ended, Math.min(timeout, TIMEOUT_MS.longest));
    await recordEndedCommands(task);

    const call = task.state.calls.receipts.get(receipt);
    if (call?.changedMeanwhile) {
      const text = await outputText(task.files, call);
      return { text, exit: call.exit, awaited: receipt, notes: [`Exit status ${call.exit}.`] };
    }
    if (!call || !running || !backgroundCommands(task.sandbox).has(receipt)) {
      throw new ToolError(
        `${oneLine(receipt, 40)} is not running in the background. If it was, it ended with an earlier sandbox: start it again.`,
      );
    }
    const seconds = ((Date.now() - call.at + call.ms) / 1000).toFixed(1);
    // Masking comes first, since half a secret would no longer be recognised.
    const latest = task
      .mask(plain(withoutRedraws(running.output())))
      .slice(-LATEST_CHARACTERS)
      .toWellFormed();
    return { text: `${receipt} is still running after ${seconds} s. Its latest output:\n${latest}`, exit: null };
  },
});

/** Mail, such as a message, also ends the wait, and so does a worker that is handing its tasks back. */
async function waitFor({ lease, state, worker, signal }: Task, ended: Promise<unknown>, ms: number): Promise<void> {
  const over = new AbortController();
  const until = AbortSignal.any([signal, worker.draining, over.signal]);
  const waits = [sleep(ms, undefined, { signal: until }), lease.waitForMail(state.letters, until)];
  await Promise.race([ended, ...waits.map((wait) => wait.catch(() => {}))]).finally(() => over.abort());
  signal.throwIfAborted();
}
