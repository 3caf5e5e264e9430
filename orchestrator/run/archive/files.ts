// Reading and writing files that other processes use at the same time.
import { closeSync, fstatSync, openSync, readdirSync, readFileSync, readSync } from "node:fs";
import { open } from "node:fs/promises";
import { blobHash } from "../../../core/protocol/checkpoint.js";
import { codeOf, UsageError } from "../../../core/util/errors.js";
import { writeWhole } from "../../../core/util/write.js";

/** What `read` gives, or undefined if its file is not there. */
export function ifPresent<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch (error) {
    if (codeOf(error) === "ENOENT" || codeOf(error) === "ENOTDIR") return undefined;
    throw error;
  }
}

export const namesIn = (folder: string): string[] => ifPresent(() => readdirSync(folder)) ?? [];

const piece = Buffer.allocUnsafe(256 * 1024);

/** It holds only a piece of the file at a time. */
export function blobIdOfFile(file: string): string {
  const descriptor = openSync(file, "r");
  try {
    const hash = blobHash(fstatSync(descriptor).size);
    for (let read = readSync(descriptor, piece); read > 0; read = readSync(descriptor, piece))
      hash.update(piece.subarray(0, read));
    return hash.digest("hex");
  } finally {
    closeSync(descriptor);
  }
}

export const writeJson = (file: string, value: unknown): void =>
  writeWhole(file, `${JSON.stringify(value, null, 2)}\n`);

export function readJson(file: string): unknown {
  const text = ifPresent(() => readFileSync(file, "utf8"));
  try {
    return text === undefined ? undefined : JSON.parse(text);
  } catch {
    throw damaged(file, "is not JSON");
  }
}

export const damaged = (file: string, how: string): UsageError =>
  new UsageError(`This run's archive is damaged: ${file} ${how}. Put back a whole copy, or delete the run's folder.`);

/** Resolves once the file, or the folder's list of names, would outlast a power cut. */
export async function syncToDisk(path: string): Promise<void> {
  const handle = await open(path, "r");
  await handle.sync().finally(() => handle.close());
}

/** Runs `work` on every item, a few at a time. */
export async function inBatches<T>(items: Iterable<T>, work: (item: T) => Promise<unknown>): Promise<void> {
  const all = [...items];
  for (let at = 0; at < all.length; at += 32) await Promise.all(all.slice(at, at + 32).map(work));
}
