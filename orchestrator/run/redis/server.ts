// What the two kinds of private Redis, a process and a container, share.

import type { Readable } from "node:stream";
import type { Env } from "../../../core/util/places.js";
import { oneLine } from "../../../core/util/text.js";

export interface PrivateServer {
  address: string;
  /** Resolves with the cause and the cure if the server ends for good before `stop`, as it does on a full disk. */
  failed?: Promise<string>;
  stop(): Promise<void>;
}

export interface ServerOptions {
  /** The state folder, which holds the lock. */
  home: string;
  /** Holds the server's data. Starting again on the same folder brings everything back. */
  folder: string;
  env: Env;
  /** Shows a notice about a long wait, such as for an image. */
  notify?(line: string): void;
}

export const DISK_FULL = /space left|quota|AOF write error/i;

export const logDamaged = (lastLine: string): string =>
  `The log of the run's private Redis is damaged (${lastLine}). The run carries on from its archive.`;

/** What a Redis server prints. */
export class ServerLog {
  /** Resolves once it takes connections. */
  readonly ready: Promise<true>;
  #end = "";

  constructor(outputs: (Readable | null)[]) {
    this.ready = new Promise((resolve) => {
      const take = (chunk: Buffer) => {
        this.#end = (this.#end + chunk).slice(-4000);
        if (/ready to accept connections/i.test(this.#end)) resolve(true);
      };
      for (const output of outputs) output?.on("data", take);
    });
  }

  /** Its last line, without the time. */
  get lastLine(): string {
    const line = this.#end.trim().split("\n").at(-1) ?? "";
    return oneLine(line.replace(/^\d+:\w .*? [#*.-] /, ""), 1000);
  }
}
