// One command on one shell, in the foreground or the background.
import { decodeName, shellWord } from "../../core/protocol/names.js";
import { LONGEST_TIMER_MS } from "../../core/util/time.js";
import {
  type BackgroundOptions,
  type CommandOptions,
  type CommandResult,
  MAX_OUTPUT_BYTES,
  type StartedCommand,
} from "../sandbox.js";
import { Log } from "./log.js";
import { newMark } from "./protocol.js";
import type { Shell, ShellPool } from "./shell.js";
import { assignments, words } from "./words.js";

const TERM_GRACE_MS = 1000;
const KILL_GRACE_MS = 15_000;
const TIMED_OUT = 124;
const HALF_OUTPUT_BYTES = MAX_OUTPUT_BYTES / 2;

/** What is known of a command while it runs. */
class Progress {
  readonly output = new BoundedOutput();
  onGroup?: (group: number) => void;
  /** Present once the command is in the background. */
  log?: Log;

  readonly add = (chunk: Buffer): Promise<void> | undefined => {
    this.output.add(chunk);
    return this.log?.add(chunk);
  };
}

/** See `Sandbox.start`. */
export function startCommand(
  shells: ShellPool,
  command: string,
  { log: path, foregroundMs = 0, signal, ...options }: BackgroundOptions & { cwd: string },
): Promise<CommandResult | StartedCommand> {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const progress = new Progress();
    const foreground = new AbortController();
    const abort = () => foreground.abort(signal?.reason);
    signal?.addEventListener("abort", abort);
    let timer: NodeJS.Timeout | undefined;

    const ended = shells.use(async (shell, stepAside) => {
      const toBackground = (group: number) => {
        if (foreground.signal.aborted) return;
        signal?.removeEventListener("abort", abort);
        stepAside();
        progress.log = new Log(shells, path);
        progress.log.add(Buffer.from(progress.output.toString()));
        progress.log.written.then(() => resolve({ group, output: () => progress.output.toString(), ended }));
      };
      progress.onGroup = (group) => {
        if (foregroundMs > 0) timer = setTimeout(toBackground, Math.min(foregroundMs, LONGEST_TIMER_MS), group);
        else toBackground(group);
      };
      const unlimited = { ...options, timeoutMs: Number.POSITIVE_INFINITY, signal: foreground.signal };
      const result = await runCommand(shells, shell, command, unlimited, progress).finally(() => {
        clearTimeout(timer);
        signal?.removeEventListener("abort", abort);
      });
      if (!progress.log) resolve(result);
      progress.log?.add(Buffer.from(`\n[exit status ${result.exit}]\n`));
      await progress.log?.written;
      return result;
    });
    ended.catch(reject);
  });
}

/** The worker's half of `start_command` and `finish_command` in protocol.ts. */
export async function runCommand(
  shells: ShellPool,
  shell: Shell,
  command: string,
  options: CommandOptions & { cwd: string },
  progress = new Progress(),
): Promise<CommandResult> {
  const { signal, separateStderr } = options;
  signal?.throwIfAborted();
  const [outputEnd, outcomeMark, stderrMark, stderrEnd] = [newMark(), newMark(), newMark(), newMark()];
  const watch = command.includes("|") ? '"$watch_pipelines"' : '"$watch_folder"';
  const input = shellWord(options.stdin?.replaceAll("\0", "") ?? "");
  shell.send(
    [
      `id=$((id + 1)) input=${input} separate_stderr=${separateStderr ? "1" : ""}`,
      separateStderr ? `exec 6> >(collect_stderr '${stderrMark}' '${stderrEnd}')` : "",
      `start_command '${outputEnd}' ${watch} ${words([command, options.cwd, ...assignments(options.env)])}`,
    ].join("\n"),
  );

  const group = shell.readUntil("\n").then((line) => Number(line.toString()));
  const killer = groupKiller(shells, group);
  let timedOut = false;
  const onTimeout = () => {
    timedOut = true;
    killer.kill();
  };
  const timer = setTimeout(onTimeout, Math.min(options.timeoutMs, LONGEST_TIMER_MS));
  signal?.addEventListener("abort", killer.kill);
  try {
    const id = await group;
    progress.onGroup?.(id);
    await shell.streamUntil(outputEnd, progress.add);
    const flushStderr = `printf '\\n%s\\n' '${stderrMark}' >&6 || printf %s '${stderrEnd}'; exec 6>&-`;
    shell.send(
      `finish_command '${outcomeMark}' ${shellWord(progress.log?.path ?? "")}; input=; ${separateStderr ? flushStderr : ""}`,
    );
    await shell.streamUntil(outcomeMark, (late) => progress.log?.add(late));
    const outcome = await shell.readUntil(outcomeMark);
    const stderr = separateStderr ? (await shell.readUntil(stderrEnd)).toString() : "";
    signal?.throwIfAborted();
    const [status, stage, last, ...folder] = decodeName(outcome).split(" ");
    return {
      exit: Number(status) || (timedOut ? TIMED_OUT : 0),
      failedStage: stageStatus(stage),
      lastFailedStage: stageStatus(last),
      timedOut,
      output: progress.output.toString(),
      stderr,
      cwd: folder.join(" ") || options.cwd,
    };
  } finally {
    clearTimeout(timer);
    signal?.removeEventListener("abort", killer.kill);
    await killer.finish();
  }
}

/**
 * `kill` sends a process group TERM and then KILL, and gives up on the sandbox if the shell still does not reply.
 * `finish` is called when it has replied. After a `kill` it sends KILL at once, since children may outlive their leader.
 */
function groupKiller(shells: ShellPool, group: Promise<number>) {
  const timers: NodeJS.Timeout[] = [];
  const send = (name: "TERM" | "KILL") =>
    group.then(
      (id) => (id > 1 ? shells.signal(id, name) : undefined),
      () => {},
    );
  return {
    kill() {
      if (timers.length > 0) return;
      send("TERM");
      timers.push(
        setTimeout(send, TERM_GRACE_MS, "KILL"),
        setTimeout(() => shells.close("The sandbox stopped answering."), KILL_GRACE_MS),
      );
    },
    async finish() {
      for (const timer of timers) clearTimeout(timer);
      if (timers.length > 0) await send("KILL");
    },
  };
}

/** A command's output, in bounded memory: all of it, or its two ends. */
class BoundedOutput {
  readonly #head: Buffer[] = [];
  readonly #tail: Buffer[] = [];
  #tailBytes = 0;
  #total = 0;

  readonly add = (chunk: Buffer): void => {
    const room = Math.max(0, HALF_OUTPUT_BYTES - this.#total);
    this.#total += chunk.length;
    if (room > 0) this.#head.push(chunk.subarray(0, room));
    if (room >= chunk.length) return;
    this.#tail.push(chunk.subarray(room));
    this.#tailBytes += chunk.length - room;
    while (this.#tailBytes - (this.#tail[0]?.length ?? 0) >= HALF_OUTPUT_BYTES)
      this.#tailBytes -= this.#tail.shift()?.length ?? 0;
  };

  toString(): string {
    const dropped = this.#total - MAX_OUTPUT_BYTES;
    if (dropped <= 0) return Buffer.concat([...this.#head, ...this.#tail]).toString();
    return `${Buffer.concat(this.#head)}\n[… ${dropped} bytes dropped …]\n${Buffer.concat(this.#tail).subarray(-HALF_OUTPUT_BYTES)}`;
  }
}

/** A command can write to the notes, so one that makes no sense counts as a failure. */
const stageStatus = (note = ""): number => (/^\d+$/.test(note) ? Number(note) : 1);
