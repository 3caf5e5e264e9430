// The worker's end of the bash processes in a sandbox. protocol.ts describes what they say to each other.
import type { Duplex } from "node:stream";
import { SandboxDied } from "../sandbox.js";
import { frame, newMark, type ShellSettings, startupScript } from "./protocol.js";

/** Requests beyond this many at once wait their turn. One more shell is kept for signals. */
const PARALLEL_SHELLS = 6;
/** The worker's own requests never take this long, unless the task has stopped or broken the shell. */
const REQUEST_TIMEOUT_MS = 10 * 60_000;
const MAX_REPLY_BYTES = 1024 * 1024 * 1024;

/** If it gives a promise, the stream is paused until that resolves. */
type Sink = (chunk: Buffer) => unknown;
type PendingRead = { mark: Buffer; sink: Sink; resolve(): void; reject(error: Error): void };

/** One bash process inside a sandbox. It serves one request at a time. */
export class Shell {
  readonly #stream: Duplex;
  readonly #onEnd: () => void;
  #unread: Buffer = Buffer.alloc(0);
  #pending?: PendingRead;
  #failure?: Error;

  constructor(stream: Duplex, onEnd: () => void) {
    this.#stream = stream;
    this.#onEnd = onEnd;
    // An error is always followed by "close".
    stream.on("error", () => {});
    stream.on("data", this.#receive).on("end", onEnd).on("close", onEnd);
    if (stream.destroyed || stream.readableEnded) queueMicrotask(onEnd);
  }

  send(script: string, input?: Buffer): void {
    this.#stream.write(frame(script));
    if (input) this.#stream.write(input);
  }

  /** Passes what arrives before `mark` to `sink`. */
  streamUntil(mark: string, sink: Sink = () => {}): Promise<void> {
    return new Promise((resolve, reject) => {
      if (this.#failure) return reject(this.#failure);
      this.#pending = { mark: Buffer.from(mark), sink, resolve, reject };
      this.#stream.resume();
      this.#deliver();
    });
  }

  /** What arrives before `mark`, of which at most about `limit` bytes are kept. */
  async readUntil(mark: string, limit = 4 * 1024 * 1024): Promise<Buffer> {
    const chunks: Buffer[] = [];
    let size = 0;
    await this.streamUntil(mark, (chunk) => {
      if (size <= limit) chunks.push(chunk);
      size += chunk.length;
    });
    return Buffer.concat(chunks);
  }

  /** Hands over the stream, once bash has replaced itself with another program. */
  detach(): Duplex {
    this.#stream.off("data", this.#receive).off("end", this.#onEnd).off("close", this.#onEnd);
    // Adding and removing a "readable" listener stops the flow until the stream's next reader starts it.
    const listener = () => {};
    return this.#stream.on("readable", listener).off("readable", listener);
  }

  fail(error: Error): void {
    this.#failure ??= error;
    this.#pending?.reject(error);
    this.#pending = undefined;
    this.#stream.destroy();
  }

  readonly #receive = (chunk: Buffer): void => {
    this.#unread = this.#unread.length === 0 ? chunk : Buffer.concat([this.#unread, chunk]);
    if (this.#pending) this.#deliver();
    else if (this.#unread.length > 1024 * 1024) this.#stream.pause();
  };

  #deliver(): void {
    if (!this.#pending) return;
    const { mark, sink, resolve } = this.#pending;
    const found = this.#unread.indexOf(mark);
    const end = found >= 0 ? found : startOfPartial(mark, this.#unread);
    const busy = end > 0 && sink(this.#unread.subarray(0, end));
    if (busy instanceof Promise) {
      this.#stream.pause();
      busy.then(() => this.#stream.resume());
    }
    this.#unread = this.#unread.subarray(found >= 0 ? end + mark.length : end);
    if (found < 0) return;
    this.#pending = undefined;
    resolve();
  }
}

/** Where the last bytes begin to spell the mark. All before that is output, which a running command's reader awaits. */
function startOfPartial(mark: Buffer, bytes: Buffer): number {
  let at = Math.max(0, bytes.length - mark.length + 1);
  while (!bytes.subarray(at).equals(mark.subarray(0, bytes.length - at))) at++;
  return at;
}

interface ShellPoolOptions extends ShellSettings {
  /** Starts `shellArgv()` inside, and gives its standard input and output. */
  openShell(): Promise<Duplex>;
}

type RequestOptions = { input?: Buffer; sink?: Sink };

/** A sandbox's shells, started as they are needed. When one ends, the whole sandbox counts as dead. */
export class ShellPool {
  /** The workspace's path inside. */
  readonly root: string;
  readonly #openShell: () => Promise<Duplex>;
  readonly #startup: string;
  readonly #all = new Set<Shell>();
  readonly #idle: Shell[] = [];
  readonly #waiting: (() => void)[] = [];
  #busy = 0;
  #signalShell?: Promise<Shell>;
  #failure?: SandboxDied;

  constructor({ openShell, ...settings }: ShellPoolOptions) {
    this.root = settings.root;
    this.#openShell = openShell;
    this.#startup = startupScript(settings);
  }

  /** Work that may never end calls `stepAside`, after which it no longer counts against `PARALLEL_SHELLS`. */
  async use<T>(work: (shell: Shell, stepAside: () => void) => Promise<T>): Promise<T> {
    if (this.#busy < PARALLEL_SHELLS) this.#busy++;
    else await new Promise<void>((resolve) => this.#waiting.push(resolve));
    let counted = true;
    const stepAside = () => {
      if (!counted) return;
      counted = false;
      const next = this.#waiting.shift();
      if (next) next();
      else this.#busy--;
    };
    let shell: Shell | undefined;
    try {
      this.assertAlive();
      shell = this.#idle.pop() ?? (await this.open());
      return await work(shell, stepAside);
    } finally {
      if (shell) this.#idle.push(shell);
      stepAside();
    }
  }

  /** Starts a shell that `use` does not hand out. */
  async open(): Promise<Shell> {
    this.assertAlive();
    const shell = new Shell(await this.#openShell(), () => this.close("The sandbox ended while it was in use."));
    this.#all.add(shell);
    if (this.#failure) shell.fail(this.#failure);
    else shell.send(this.#startup);
    return shell;
  }

  /**
   * Runs the worker's own bash, with the system's tools and none of the commands' variables. Gives its standard
   * output, unless `sink` takes it. A status other than 0 rejects with that output.
   */
  request(script: string, { input, sink }: RequestOptions = {}): Promise<Buffer> {
    return this.use(async (shell) => {
      const mark = newMark();
      // Input that the script leaves unread must not be taken for the next request.
      const withInput = input
        ? `head -c ${input.length} | { ${script}; status=$?; cat >/dev/null; exit "$status"; }`
        : `{ ${script}; } </dev/null`;
      shell.send(`{ ${withInput}; } 7>&-; printf '${mark}%s\\n' "$?"`, input);
      const timer = setTimeout(() => this.close("The sandbox stopped answering."), REQUEST_TIMEOUT_MS);
      try {
        const reply = sink
          ? await shell.streamUntil(mark, sink).then(() => Buffer.alloc(0))
          : await shell.readUntil(mark, MAX_REPLY_BYTES);
        const status = (await shell.readUntil("\n")).toString();
        if (reply.length > MAX_REPLY_BYTES) throw new Error("The sandbox sent more than 1 GB in one reply.");
        if (status !== "0")
          throw new Error(bashError(reply) || `A request to the sandbox ended with status ${status}.`);
        return reply;
      } finally {
        clearTimeout(timer);
      }
    });
  }

  /** A `request` that runs in a subshell, in the workspace's top folder. */
  inWorkspace(script: string, options?: RequestOptions): Promise<Buffer> {
    const enter = `cd -- "$root" || { chmod u+rwx -- "$root"; cd -- "$root"; } 2>&1 || exit`;
    return this.request(`(${enter}\n${script}\n)`, options);
  }

  /** Signals a process group, however busy the other shells are. */
  signal(group: number, name: "TERM" | "KILL"): void {
    this.#signalShell ??= this.open();
    this.#signalShell.then(
      (shell) => shell.send(`kill -${name} -- -${group}`),
      () => this.close("The sandbox could not stop a command."),
    );
  }

  /** Throws `SandboxDied` once the pool has closed. */
  assertAlive(): void {
    if (this.#failure) throw this.#failure;
  }

  /** Fails every current and later request with `SandboxDied`. Ending the processes is the backend's job. */
  close(reason = "The sandbox is closed.", why?: string): void {
    this.#failure ??= new SandboxDied(reason, why);
    for (const shell of this.#all) shell.fail(this.#failure);
    this.#all.clear();
  }
}

const bashError = (reply: Buffer): string =>
  reply
    .subarray(-2000)
    .toString()
    .replace(/^[\w-]+: (eval: )?line \d+: /gm, "")
    .trim();
