// A small bash that starts a worker's sandboxes. Node starts a program by copying its own process, which blocks it for
// longer the more memory it has.
import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import type { Socket } from "node:net";
import { SYSTEM_PATH } from "../../../core/util/paths.js";
import { oneLine } from "../../../core/util/text.js";
import { SandboxDied } from "../../sandbox.js";
import { frame, shellArgv } from "../../shell/protocol.js";

type Waiting = { resolve(): void; reject(error: Error): void };

/** It ends with the worker, and every bubblewrap ends with it, as its child. */
export class Launcher {
  /** From then on it answers no script, and the machine starts another. */
  hasEnded = false;
  readonly #ended: Promise<void>;
  readonly #child: ChildProcessWithoutNullStreams;
  readonly #waiting: Waiting[] = [];
  #unread = "";

  constructor(bash: string) {
    const [, ...args] = shellArgv();
    // A session of its own keeps it from the Ctrl-C that asks the worker to shut down gracefully.
    this.#child = spawn(bash, args, { env: { PATH: SYSTEM_PATH.join(":") }, cwd: "/", detached: true });
    this.#ended = new Promise<void>((resolve) =>
      this.#child.once("exit", () => resolve()).on("error", () => resolve()),
    );
    if (!this.#child.stdin) throw tooManyFiles();
    void this.#ended.then(() => {
      this.hasEnded = true;
      for (const { reject } of this.#waiting.splice(0))
        reject(new SandboxDied("The process that starts sandboxes was killed."));
    });
    this.#child.stdout.setEncoding("utf8").on("data", (text: string) => this.#receive(text));
    // Without job control, what it starts in the background would ignore SIGINT.
    this.#child.stdin.on("error", () => {}).write(frame("set -m; exec 2>&1"));
    for (const stream of [this.#child.stdin, this.#child.stdout, this.#child.stderr]) (stream as Socket).unref();
    this.#child.unref();
  }

  /** Scripts run one at a time, so this one must be quick. If it fails, the error has what it printed. */
  run(script: string): Promise<void> {
    this.#child.ref();
    this.#child.stdin.write(frame(`${script}\nprintf '\\0%d\\0' "$?"`));
    return new Promise((resolve, reject) => this.#waiting.push({ resolve, reject }));
  }

  close(): Promise<void> {
    this.#child.ref();
    this.#child.stdin.end();
    return this.#ended;
  }

  #receive(text: string): void {
    const parts = (this.#unread + text).split("\0");
    while (parts.length > 2) {
      const [output = "", status] = parts.splice(0, 2);
      const waiting = this.#waiting.shift();
      if (status === "0") waiting?.resolve();
      else waiting?.reject(new Error(oneLine(output, 300)));
    }
    this.#unread = parts.join("\0");
    if (this.#waiting.length === 0) this.#child.unref();
  }
}

export const tooManyFiles = (): Error =>
  new Error("The worker has too many files open to start a sandbox. Raise `ulimit -n`.");
