import { type ChildProcessWithoutNullStreams, spawn } from "node:child_process";
import { EventEmitter, once } from "node:events";
import type { Env } from "../../core/util/places.js";

export interface Outcome<Json> {
  /** Null if a signal ended it. */
  code: number | null;
  stdout: string;
  stderr: string;
  /** Standard output, parsed. */
  readonly json: Json;
}

/** A program in a process group of its own. Its standard input stays open. */
export class Process<Json = unknown> {
  readonly child: ChildProcessWithoutNullStreams;
  readonly done: Promise<Outcome<Json>>;
  stdout = "";
  stderr = "";
  readonly #changes = new EventEmitter().setMaxListeners(0);
  #closed = false;

  constructor(program: string, args: string[], options: { cwd: string; env: Env }) {
    this.child = spawn(program, args, { ...options, detached: true });
    for (const name of ["stdout", "stderr"] as const)
      this.child[name].setEncoding("utf8").on("data", (text) => {
        this[name] += text;
        this.#changes.emit("change");
      });
    // A program that cannot start still closes, and one that has ended takes no input.
    this.child.on("error", (error) => {
      this.stderr += `${error.message}\n`;
    });
    this.child.stdin.on("error", () => {});
    this.done = new Promise<number | null>((resolve) => this.child.on("close", resolve)).then((code) => {
      this.#closed = true;
      this.#changes.emit("change");
      const { stdout, stderr } = this;
      const json = () => {
        if (!stdout.trim()) throw new Error(`It exited ${code} and printed no JSON:\n${stderr.slice(-2000)}`);
        return JSON.parse(stdout);
      };
      return Object.defineProperty({ code, stdout, stderr }, "json", { get: json }) as Outcome<Json>;
    });
  }

  /** The first whole line of either output that matches, past or future. Rejects if the program ends without one. */
  async line(pattern: RegExp): Promise<string> {
    for (;;) {
      const lines = [this.stdout, this.stderr].flatMap((text) =>
        text.split("\n").slice(0, this.#closed ? undefined : -1),
      );
      const found = lines.find((line) => pattern.test(line));
      if (found !== undefined) return found;
      if (this.#closed) throw new Error(`It ended without printing ${pattern}:\n${lines.slice(-30).join("\n")}`);
      await once(this.#changes, "change");
    }
  }

  /** Signals the program alone. */
  kill(signal: NodeJS.Signals = "SIGKILL"): void {
    this.child.kill(signal);
  }

  /** Signals its whole group, as a terminal does. */
  killGroup(signal: NodeJS.Signals = "SIGKILL"): void {
    try {
      // Once it has closed, its id may be given to a stranger.
      if (this.child.pid && !this.#closed) process.kill(-this.child.pid, signal);
    } catch {
      // The group has already gone.
    }
  }
}
