import type { Entry } from "../protocol/checkpoint.js";

/** A run's base commit as files on this machine, with a fresh `.git`. Cached, shared by tasks and never written. */
export interface Checkout {
  /** Names its content: equal keys, equal folders. */
  readonly key: string;
  readonly folder: string;
  /** The user's ignore patterns from outside the tree. They are in `.git/info/exclude` too. */
  readonly exclude: string;
  /** Null where the commit has no file, or hides it. */
  entry(path: string): Entry | null;
  /** The names in one of its folders (`""` is the top), or undefined if it has no such folder. */
  list(folder: string): readonly string[] | undefined;
  /** A file's bytes, or a link's target. */
  content(path: string): Buffer;
  /** Lets the cache remove it again. */
  release(): void;
}
