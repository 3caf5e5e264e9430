import * as z from "zod";
import { pipefailStatus } from "../../core/policy/shell/statements.js";
import { shellWord } from "../../core/protocol/names.js";
import { type CommandResult, OUTPUT_FOLDER } from "../../sandbox/sandbox.js";
import { mayReachOutside } from "../runtime/network.js";
import { defineTool, inWorkspace, ToolError, type ToolOutput } from "./tool.js";

const TIMEOUT_MS = { usual: 120_000, longest: 3_600_000 };

export const bash = defineTool({
  name: "Bash",
  description:
    "Runs a bash command with no input. The working folder is kept between calls, and variables are not. The exit status is that of bash -o pipefail. Long output is cut and saved to a file, so there is no need to pipe it to head or tail.",
  input: z.object({
    command: z.string().min(1),
    description: z.string().optional(),
    timeout: z.number().positive().optional().describe("In ms. Default 120000."),
    run_in_background: z.boolean().optional().describe("For servers and watchers. Output goes to a file."),
  }),
  writes: true,
  reachesOutside: mayReachOutside,
  access: ({ command }) => ({ command }),
  async run({ command, timeout = TIMEOUT_MS.usual, run_in_background }, { task, receipt }): Promise<ToolOutput> {
    if (command.includes("\0"))
      throw new ToolError("A command cannot hold a NUL character. Write it as \\0 for printf.");
    const sandbox = await task.sandbox.open();
    const { cwd: lastCwd } = task.state.calls;
    // The receipt must name the folder that the command really runs in, and the last one may be gone.
    const isThere = lastCwd && lastCwd !== sandbox.root && (await sandbox.read(lastCwd, 0)).kind === "folder";
    const cwd = isThere ? lastCwd : sandbox.root;
    if (run_in_background) {
      const log = `${OUTPUT_FOLDER}/${receipt}.log`;
      const group = await sandbox.start(task.withPrelude(command), { log, cwd });
      const text = `Started. Its output, and then its exit status, go to ${log}. To stop it: kill -- -${group}`;
      return { text, exit: null };
    }
    const timeoutMs = Math.min(timeout, TIMEOUT_MS.longest);
    const ran = await sandbox.run(task.withPrelude(command), { timeoutMs, cwd, signal: task.signal });
    const exit = pipefailStatus(command, ran);
    const folder = inWorkspace(sandbox.root, cwd);
    const moved = ran.cwd === (lastCwd ?? sandbox.root) ? [] : [`The working folder is now ${ran.cwd}.`];
    return {
      // A progress bar's redrawn lines would otherwise run together.
      text: ran.output.replace(/\r(?!\n)/g, "\n"),
      // The same words prove something else in another folder, so the receipt names it.
      ...(folder !== "." && { command: `cd ${task.mask(shellWord(folder))} && ${command}` }),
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
