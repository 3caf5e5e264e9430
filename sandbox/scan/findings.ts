// What the overlay scanner and the git scanner share: comparing files with the last checkpoint.

import type { Checkout } from "../../core/git/checkout.js";
import { byPath, type Entry, entryOf, sameEntry } from "../../core/protocol/checkpoint.js";
import { foldersAbove } from "../../core/protocol/names.js";
import type { Expected, Keep, ScannedChange } from "../sandbox.js";

export const MAX_FILE_BYTES = 100 * 1024 * 1024;
/** What one scan takes in. Large files beyond it wait for the next. */
const MAX_SCAN_BYTES = 1024 * 1024 * 1024;

export const below = (folder: string, name: string): string => (folder ? `${folder}/${name}` : name);
export const folderOf = (path: string): string => path.slice(0, Math.max(0, path.lastIndexOf("/")));
export const isIgnoreFile = (path: string): boolean => path === ".gitignore" || path.endsWith("/.gitignore");

/** The checkout's files at or beneath a path. */
export function* filesAt(checkout: Checkout, path: string): Generator<string> {
  const names = checkout.list(path);
  if (names) for (const name of names) yield* filesAt(checkout, below(path, name));
  else if (checkout.entry(path)) yield path;
}

const keptFile = (entry: Entry, read: () => Buffer) => ({
  entry,
  get content() {
    return read();
  },
});

/** Collects the changes that one scan finds. A file that matches the last checkpoint is left out. */
export class Findings {
  readonly expected: Expected;
  readonly #checkout: Checkout;
  readonly #keep: Keep;
  readonly #byPath = new Map<string, ScannedChange>();
  #bytes = 0;
  #addedFolders?: Set<string>;

  constructor(checkout: Checkout, expected: Expected, keep: Keep = (content) => () => content) {
    this.#keep = keep;
    this.#checkout = checkout;
    this.expected = expected;
  }

  /** A file that the checkpoint or the base commit holds is never ignored. */
  tracks(path: string): boolean {
    return Boolean(this.expected.entry(path) ?? this.#checkout.entry(path));
  }

  tracksFolder(folder: string): boolean {
    if (this.#checkout.list(folder)) return true;
    this.#addedFolders ??= new Set(this.expected.changed.flatMap(foldersAbove));
    return this.#addedFolders.has(folder);
  }

  isSubmodule(path: string): boolean {
    return this.expected.entry(path)?.mode === "160000";
  }

  /** How many more bytes this scan may take in. */
  get bytesLeft(): number {
    return Math.max(0, MAX_SCAN_BYTES - this.#bytes);
  }

  file(path: string, mode: Entry["mode"], content: Buffer): Entry {
    const entry = entryOf(mode, content);
    if (sameEntry(entry, this.expected.entry(path))) return entry;
    this.#byPath.set(path, { path, file: keptFile(entry, this.#keep(content)) });
    this.#bytes += content.length;
    return entry;
  }

  absent(path: string): void {
    if (this.expected.entry(path)) this.#byPath.set(path, { path, file: null });
  }

  tooLarge(path: string): void {
    this.#byPath.set(path, { path, tooLarge: true });
  }

  get changes(): ScannedChange[] {
    return [...this.#byPath.values()].sort(byPath);
  }
}
