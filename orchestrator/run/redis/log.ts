import type { Readable } from "node:stream";
import { oneLine } from "../../../core/util/text.js";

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
  get complaint(): string {
    const line = this.#end.trim().split("\n").at(-1) ?? "";
    return oneLine(line.replace(/^\d+:\w .*? [#*.-] /, ""), 1000);
  }
}
