// `cordon shell`: a sandbox on a task's files.

import { finished } from "node:stream/promises";
import type { Command } from "commander";
import { shellWord } from "../../../core/protocol/names.js";
import { UsageError } from "../../../core/util/errors.js";
import { OUTPUT_FOLDER } from "../../../sandbox/sandbox.js";
import type { OpenedSandbox } from "../../api/trial.js";
import { inTaskSandbox } from "../../api/trial.js";
import type { HostFlags } from "../flags.js";
import { hostOptions, runArgument, sandboxFlags } from "../flags.js";
import { note } from "../output.js";
import { onStop } from "../terminal.js";

const STATUS_FILE = `${OUTPUT_FOLDER}/shell-status`;
const TIMEOUT_MS = 3_600_000;

export const shellCommand = (command: Command) =>
  sandboxFlags(command)
    .addArgument(runArgument("a task, with a receipt for its files after that call, such as last.2@r7"))
    .argument("[command...]", "after --, a command to run in place of a shell")
    .action(async (ref: string, argv: string[], flags: HostFlags) => {
      const { stdin, stdout } = process;
      const onTerminal = stdin.isTTY && stdout.isTTY;
      if (argv.length === 0 && !onTerminal)
        throw new UsageError("There is no terminal for a shell. Give a command after --.");
      if (argv.length === 0)
        note("This sandbox has the task's files and limits. Nothing that you change in it is kept.");
      const line = argv.length > 0 ? argv.map(shellWord).join(" ") : "bash -i";
      process.exitCode = await inTaskSandbox(ref, hostOptions(flags), (opened) =>
        (onTerminal ? runOnTerminal : runPlainly)(opened, line),
      );
    });

async function runPlainly({ sandbox, cwd }: OpenedSandbox, line: string): Promise<number> {
  const stop = new AbortController();
  const stopListening = onStop(
    () => stop.abort(new Error("It was stopped.")),
    () => {},
  );
  const options = { cwd, timeoutMs: TIMEOUT_MS, separateStderr: true, signal: stop.signal };
  const { exit, output, stderr } = await sandbox.run(line, options).finally(stopListening);
  process.stdout.write(output);
  process.stderr.write(stderr);
  return exit;
}

/** The command gets a terminal of its own, made inside by `script`, so it never holds the user's. */
async function runOnTerminal({ sandbox, cwd }: OpenedSandbox, line: string): Promise<number> {
  const { stdin, stdout, env } = process;
  const quick = (script: string) => sandbox.run(script, { timeoutMs: 10_000 });
  if ((await quick("command -v script")).exit !== 0)
    throw new UsageError(
      "The sandbox lacks `script`, which makes its terminal. Install util-linux there, or pipe a command's output.",
    );
  await sandbox.write(STATUS_FILE, Buffer.from("1"));
  const size = () => `rows ${stdout.rows} cols ${stdout.columns}`;
  const inside = `stty ${size()}; unset PAGER GIT_PAGER GIT_EDITOR; trap : INT; ${line}; echo $? >${STATUS_FILE}`;
  const options = { cwd, log: `${OUTPUT_FOLDER}/shell.log`, env: { TERM: env.TERM ?? "xterm" } };
  const stream = await sandbox.connect(["bash", "-c", 'SHELL=$BASH exec script -qc "$0" /dev/null', inside], options);
  const resize = () => quick(`stty -F /dev/pts/0 ${size()}`).catch(() => {});
  const stopListening = onStop(
    () => stream.destroy(),
    () => {},
  );
  stdout.on("resize", resize);
  stdin.setRawMode(true).pipe(stream).pipe(stdout, { end: false });
  await finished(stream, { writable: false }).catch(() => {});
  stdin.unpipe(stream).setRawMode(false).pause();
  stdout.off("resize", resize);
  stopListening();
  return Number((await quick(`cat ${STATUS_FILE}`)).output) & 255;
}
