import type { Duplex } from "node:stream";
import { decodeName, shellWord } from "../../core/protocol/names.js";
import type { CommandOptions, CommandResult, FileWrite, Found } from "../sandbox.js";
import { nonce } from "./lane.js";
import { Lanes } from "./lanes.js";
import { putSteps, writing } from "./put.js";
import { runCommand } from "./run.js";
import { LIBRARY, WATCH_FOLDER, WATCH_PIPELINES } from "./scripts.js";
import { assignments, objection, words } from "./words.js";

export interface ShellOptions {
  /** The workspace's path inside. */
  root: string;
  /** Given to every command, on top of the variables that the lanes start with. */
  env: Record<string, string>;
  /** Starts `laneArgv()` inside, and gives its standard input and output. */
  openLane(): Promise<Duplex>;
  /** The `cat` that carries output to a lane. Like the lane's bash, it is best a copy with mode 111. */
  relay?: string;
}

type Started = { log: string; cwd?: string; env?: Record<string, string> };
type CallOptions = { input?: Buffer; sink?: (chunk: Buffer) => void };

/** The runtime's own requests never take this long, unless the task has frozen or trapped the lane. */
const CALL_TIMEOUT_MS = 10 * 60_000;
const MAX_REPLY_BYTES = 1024 * 1024 * 1024;

/** The part of a sandbox that every backend shares: commands and files, over lanes. */
export class Shell {
  readonly root: string;
  readonly #lanes: Lanes;

  constructor({ root, env, openLane, relay = "cat" }: ShellOptions) {
    this.root = root;
    const settings = { root, relay, id: "0", watch_folder: WATCH_FOLDER, watch_pipelines: WATCH_PIPELINES };
    const greeting = [
      ...Object.entries(settings).map(([name, value]) => `${name}=${shellWord(value)}`),
      `environment() { export PATH ${words(assignments(env))}; }`,
      LIBRARY,
    ];
    this.#lanes = new Lanes(openLane, greeting.join("\n"));
  }

  async run(command: string, options: CommandOptions): Promise<CommandResult> {
    const cwd = options.cwd ?? this.root;
    const refusal = objection(command);
    if (!refusal) return this.#lanes.use((lane) => runCommand(this.#lanes, lane, command, { ...options, cwd }));
    const [output, stderr] = options.separateStderr ? ["", refusal] : [refusal, ""];
    return { exit: 126, failedStage: 0, timedOut: false, output, stderr, cwd };
  }

  async start(command: string, { log, cwd = this.root, env }: Started): Promise<number> {
    const refusal = objection(command);
    if (refusal) throw new Error(refusal);
    return Number((await this.#ask(`launch ${words([log, command, cwd, ...assignments(env)])} 2>&1`)).toString());
  }

  async connect(argv: string[], { log, cwd = this.root, env }: Started): Promise<Duplex> {
    await this.write(log, Buffer.alloc(0));
    const lane = await this.#lanes.open();
    const ready = nonce();
    // The program waits for one more byte, so that none of its output arrives with the mark.
    lane.send(
      `enter ${words([cwd, ...assignments(env)])}; printf '%s${ready}' "$BASHPID"; read -r -N 1
      exec 99>&- 2>>${shellWord(log)}; exec -- ${words(argv)}; exit`,
    );
    const group = Number((await lane.take(ready)).toString());
    const stream = lane.detach();
    stream.once("close", () => group > 1 && this.#lanes.signal(group, "KILL"));
    stream.write("\n");
    return stream;
  }

  async read(path: string, maxBytes: number): Promise<Found> {
    if (path.includes("\0")) return { real: path, kind: "missing" };
    const reply = await this.#ask(`show ${shellWord(path)} ${Math.floor(maxBytes)} || :`);
    const pathEnd = reply.indexOf(0);
    const kindEnd = reply.indexOf(0, pathEnd + 1);
    const real = decodeName(reply.subarray(0, pathEnd));
    const kind = reply.toString("latin1", pathEnd + 1, kindEnd);
    if (kind !== "file") return { real, kind: kind === "folder" || kind === "missing" ? kind : "unreadable" };
    const content = reply.subarray(kindEnd + 1);
    const stated = content.length < maxBytes ? 0 : Number(await this.#ask(`stat -c %s -- ${shellWord(real)} || :`));
    return { real, kind, size: Math.max(stated || 0, content.length), content };
  }

  async write(path: string, content: Buffer): Promise<void> {
    if (path.includes("\0")) throw new Error("A path cannot hold a NUL character.");
    const { script, input } = writing(shellWord(path), content);
    await this.#ask(`{ writable ${shellWord(path)} && ${script}; } 2>&1`, { input });
  }

  async put(files: FileWrite[]): Promise<void> {
    if (files.length === 0) return;
    for (const { script, input } of putSteps(files)) await this.call(`exec 2>&1\n${script}`, { input });
  }

  /**
   * Runs the runtime's own bash in a subshell in the workspace, with the system's tools and none of the commands'
   * variables. Gives its standard output, unless `sink` takes it. A status other than 0 rejects with that output.
   */
  call(script: string, options?: CallOptions): Promise<Buffer> {
    return this.#ask(
      `(cd -- "$root" || { chmod u+rwx -- "$root"; cd -- "$root"; } 2>&1 || exit\n${script}\n)`,
      options,
    );
  }

  /** Throws `SandboxDied` once the sandbox has ended. */
  assertAlive(): void {
    this.#lanes.assertAlive();
  }

  /** Fails whatever is running or comes later with `SandboxDied`. Ending the processes is the backend's job. */
  close(reason = "The sandbox is closed."): void {
    this.#lanes.end(reason);
  }

  #ask(script: string, { input, sink }: CallOptions = {}): Promise<Buffer> {
    return this.#lanes.use(async (lane) => {
      const mark = nonce();
      // Input that the script leaves unread must not be taken for the next request.
      const fed = input
        ? `head -c ${input.length} | { ${script}; status=$?; cat >/dev/null; exit "$status"; }`
        : `{ ${script}; } </dev/null`;
      lane.send(`{ ${fed}; } 7>&-; printf '${mark}%s\\n' "$?"`, input);
      const timer = setTimeout(() => this.close("The sandbox stopped answering."), CALL_TIMEOUT_MS);
      try {
        const reply = sink
          ? await lane.until(mark, sink).then(() => Buffer.alloc(0))
          : await lane.take(mark, MAX_REPLY_BYTES);
        const status = (await lane.take("\n")).toString();
        if (reply.length > MAX_REPLY_BYTES) throw new Error("The sandbox sent more than 1 GB in one reply.");
        if (status !== "0")
          throw new Error(complaint(reply) || `A request to the sandbox ended with status ${status}.`);
        return reply;
      } finally {
        clearTimeout(timer);
      }
    });
  }
}

const complaint = (reply: Buffer): string =>
  reply
    .subarray(-2000)
    .toString()
    .replace(/^[\w-]+: (eval: )?line \d+: /gm, "")
    .trim();
