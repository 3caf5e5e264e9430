// Private, writable views of folders that are shared.
import { mkdirSync } from "node:fs";
import { join } from "node:path";
import type { Machine } from "./machine.js";
import { type Mount, writable } from "./mounts.js";

/** An overlay that bubblewrap mounts (0.11 or newer), one that is mounted before it starts, or a copy. */
export type Layering = "overlay" | "premounted" | "copy";

export class Layers {
  readonly layering: Layering;
  readonly #machine: Machine;
  readonly #folder: string;
  #count = 0;

  constructor(machine: Machine, folder: string, layering: Layering) {
    this.layering = layering;
    this.#machine = machine;
    this.#folder = folder;
  }

  /** A new folder among the sandbox's own. */
  folder(name: string, mode = 0o755): string {
    const path = join(this.#folder, name);
    mkdirSync(path, { mode });
    return path;
  }

  /** Shows `source` at `at`. Writes go to the folder `own`. */
  async over(source: string, at: string): Promise<{ mount: Mount; own: string }> {
    const number = this.#count++;
    const own = this.folder(`own-${number}`);
    if (this.layering !== "copy") {
      return { own, mount: { kind: "overlay", source, at, upper: own, work: this.folder(`work-${number}`) } };
    }
    await this.copy(source, own);
    return { own, mount: writable(own, at) };
  }

  /** Copies links as links. */
  copy(source: string, target: string): Promise<void> {
    return this.#machine.run("cp", "-RPT", "--reflink=auto", "--preserve=mode,timestamps,links", "--", source, target);
  }
}
