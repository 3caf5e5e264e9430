// The `Sandbox` of every backend: commands and files, as requests to a pool of shells.
import type { Duplex } from "node:stream";
import { decodeName, shellWord } from "../../core/protocol/names.js";
import { LONGEST_TIMER_MS } from "../../core/util/time.js";
import {
  type CommandOptions,
  type CommandResult,
  type FileWrite,
  type Found,
  MAX_OUTPUT_BYTES,
  type Sandbox,
  type Scanner,
  type StartOptions,
} from "../sandbox.js";
import { exportIgnored } from "./export.js";
import { newMark } from "./protocol.js";
import { putFiles, writeStep } from "./put.js";
import type { Shell, ShellPool } from "./shell.js";
import { assignments, commandProblem, words } from "./words.js";

const TERM_GRACE_MS = 1000;
const KILL_GRACE_MS = 15_000;
const TIMED_OUT = 124;
const HALF_OUTPUT_BYTES = MAX_OUTPUT_BYTES / 2;

/** The parts that differ between backends. */
interface SandboxParts extends Pick<Sandbox, "scanner" | "ripgrep"> {
  shells: ShellPool;
  /** Ends every process of the sandbox and removes its files. Called once. */
  destroy(): Promise<void>;
}

export class ShellSandbox implements Sandbox {
  readonly root: string;
  readonly scanner: Scanner;
  readonly ripgrep: Sandbox["ripgrep"];
  /** Settles once `close` has been called and has finished. */
  readonly closed: Promise<void>;
  readonly #shells: ShellPool;
  #beginClosing = () => {};

  constructor({ shells, scanner, ripgrep, destroy }: SandboxParts) {
    this.root = shells.root;
    this.scanner = scanner;
    this.ripgrep = ripgrep;
    this.#shells = shells;
    this.closed = new Promise<void>((resolve) => {
      this.#beginClosing = resolve;
    }).then(destroy);
  }

  async run(command: string, options: CommandOptions): Promise<CommandResult> {
    const cwd = options.cwd ?? this.root;
    const problem = commandProblem(command);
    if (!problem) return this.#shells.use((shell) => runCommand(this.#shells, shell, command, { ...options, cwd }));
    const [output, stderr] = options.separateStderr ? ["", problem] : [problem, ""];
    return { exit: 126, failedStage: 0, lastFailedStage: 0, timedOut: false, output, stderr, cwd };
  }

  async start(command: string, { log, cwd = this.root, env }: StartOptions): Promise<number> {
    const problem = commandProblem(command);
    if (problem) throw new Error(problem);
    const args = words([log, command, cwd, ...assignments(env)]);
    return Number((await this.#shells.request(`start_background ${args} 2>&1`)).toString());
  }

  async connect(argv: string[], { log, cwd = this.root, env }: StartOptions): Promise<Duplex> {
    await this.write(log, Buffer.alloc(0));
    const shell = await this.#shells.open();
    const ready = newMark();
    // The program waits for one more byte, so that none of its output arrives with the mark.
    shell.send(
      `enter ${words([cwd, ...assignments(env)])}; printf '%s${ready}' "$BASHPID"; read -r -N 1
      exec 99>&- 2>>${shellWord(log)}; exec -- ${words(argv)}; exit`,
    );
    const group = Number((await shell.readUntil(ready)).toString());
    const stream = shell.detach();
    stream.once("close", () => group > 1 && this.#shells.signal(group, "KILL"));
    stream.write("\n");
    return stream;
  }

  async read(path: string, maxBytes: number): Promise<Found> {
    if (path.includes("\0")) return { real: path, kind: "missing" };
    const reply = await this.#shells.request(`read_path ${shellWord(path)} ${Math.floor(maxBytes)} || :`);
    const pathEnd = reply.indexOf(0);
    const kindEnd = reply.indexOf(0, pathEnd + 1);
    const real = decodeName(reply.subarray(0, pathEnd));
    const kind = reply.toString("latin1", pathEnd + 1, kindEnd);
    if (kind !== "file") return { real, kind: kind === "folder" || kind === "missing" ? kind : "unreadable" };
    const content = reply.subarray(kindEnd + 1);
    if (content.length < maxBytes) return { real, kind, size: content.length, content };
    const size = Number(await this.#shells.request(`stat -c %s -- ${shellWord(real)} || :`));
    return { real, kind, size: Math.max(size || 0, content.length), content };
  }

  async write(path: string, content: Buffer): Promise<void> {
    if (path.includes("\0")) throw new Error("A path cannot hold a NUL character.");
    const { script, input } = writeStep(shellWord(path), content);
    await this.#shells.request(`{ prepare_write ${shellWord(path)} && ${script}; } 2>&1`, { input });
  }

  put(files: FileWrite[]): Promise<void> {
    return putFiles(this.#shells, files);
  }

  exportIgnored(into: string): Promise<string[]> {
    return exportIgnored(this.#shells, into);
  }

  close(): Promise<void> {
    this.#shells.close();
    this.#beginClosing();
    return this.closed;
  }
}

/** The worker's half of `start_command` and `finish_command` in protocol.ts. */
async function runCommand(
  shells: ShellPool,
  shell: Shell,
  command: string,
  options: CommandOptions & { cwd: string },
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

  const output = new BoundedOutput();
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
    await group;
    await shell.streamUntil(outputEnd, output.add);
    const flushStderr = `printf '\\n%s\\n' '${stderrMark}' >&6 || printf %s '${stderrEnd}'; exec 6>&-`;
    shell.send(`finish_command '${outcomeMark}'; input=; ${separateStderr ? flushStderr : ""}`);
    await shell.streamUntil(outcomeMark);
    const outcome = await shell.readUntil(outcomeMark);
    const stderr = separateStderr ? (await shell.readUntil(stderrEnd)).toString() : "";
    signal?.throwIfAborted();
    const [status, stage, last, ...folder] = decodeName(outcome).split(" ");
    return {
      exit: Number(status) || (timedOut ? TIMED_OUT : 0),
      failedStage: stageStatus(stage),
      lastFailedStage: stageStatus(last),
      timedOut,
      output: output.toString(),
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
