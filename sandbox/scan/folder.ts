// Reads a tree that a task may be changing. Each step is relative to an open descriptor and follows no link.

import type { Stats } from "node:fs";
import { closeSync, constants, fstatSync, lstatSync, openSync, readdirSync, readlinkSync, readSync } from "node:fs";
import { decodeName, encodeName } from "../../core/protocol/names.js";
import { codeOf } from "../../core/util/errors.js";

const { O_RDONLY, O_DIRECTORY, O_NOFOLLOW, O_NONBLOCK } = constants;
/** Linux's flag for a descriptor that only names a path, and so needs no read permission. */
const O_PATH = 0o10000000;
const REPLACED = new Set(["ENOENT", "ENOTDIR", "ELOOP", "EINVAL", "ENXIO"]);

/** Undefined if the file has been removed or replaced by another kind. */
function unlessReplaced<T>(work: () => T): T | undefined {
  try {
    return work();
  } catch (error) {
    if (REPLACED.has(codeOf(error) ?? "")) return undefined;
    throw error;
  }
}

export class Folder {
  readonly #descriptor: number;

  /** Links in `path` itself are followed, so it must be one that no task could have changed. */
  static open(path: string): Folder {
    return new Folder(openSync(path, O_PATH | O_DIRECTORY));
  }

  private constructor(descriptor: number) {
    this.#descriptor = descriptor;
  }

  /** A short path for it, valid in this process until it is closed. */
  get path(): string {
    return `/proc/self/fd/${this.#descriptor}`;
  }

  names(): string[] {
    return (unlessReplaced(() => readdirSync(this.path, "buffer")) ?? []).map(decodeName);
  }

  stat(name: string): Stats | undefined {
    return unlessReplaced(() => lstatSync(this.#at(name), { throwIfNoEntry: false }));
  }

  folder(name: string): Folder | undefined {
    return unlessReplaced(() => new Folder(openSync(this.#at(name), O_PATH | O_DIRECTORY | O_NOFOLLOW)));
  }

  link(name: string): Buffer | undefined {
    return unlessReplaced(() => readlinkSync(this.#at(name), "buffer"));
  }

  /** Undefined too for a file of more than `limit` bytes. */
  file(name: string, limit: number): Buffer | undefined {
    const descriptor = unlessReplaced(() => openSync(this.#at(name), O_RDONLY | O_NOFOLLOW | O_NONBLOCK));
    if (descriptor === undefined) return undefined;
    try {
      const stats = fstatSync(descriptor);
      if (!stats.isFile() || stats.size > limit) return undefined;
      const content = Buffer.alloc(stats.size);
      let filled = 0;
      for (let read = 1; read > 0 && filled < content.length; filled += read) {
        read = readSync(descriptor, content, filled, content.length - filled, filled);
      }
      return content.subarray(0, filled);
    } finally {
      closeSync(descriptor);
    }
  }

  close(): void {
    closeSync(this.#descriptor);
  }

  #at(name: string): Buffer {
    return encodeName(`${this.path}/${name}`);
  }
}
