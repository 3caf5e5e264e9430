import type { Entry } from "../protocol/checkpoint.js";
import { decodeLatin1, encodeName } from "../protocol/names.js";

/** A run's base commit as files on this machine, with a fresh `.git`. Cached, shared by tasks and never written. */
export interface Checkout {
  /** Two checkouts with the same key have the same content. */
  readonly key: string;
  readonly folder: string;
  /** The user's ignore patterns from outside the tree. They are in `.git/info/exclude` too. */
  readonly exclude: string;
  /** Whether `hide` matches a file that the base has, or once had. */
  readonly hidesFiles?: boolean;
  /** The submodules whose files it has. They are listed like any others. */
  readonly submodules?: readonly string[];
  /** Null where the commit has no file, or hides it. */
  entry(path: string): Entry | null;
  /** The names in one of its folders (`""` is the top), or undefined if it has no such folder. */
  list(folder: string): readonly string[] | undefined;
  /** A file's bytes, or a link's target. */
  content(path: string): Buffer;
  /** False if the folder has been removed or one of these files is damaged. The next `open` then builds it anew. */
  isIntact(paths: readonly string[]): boolean;
  /** The same for all its files, by their sizes and change times as they are now. */
  isWhole(): Promise<boolean>;
  /** Lets the cache remove it again. */
  release(): void;
}

/** A row is a mode, an id and a path, with one character for each byte, as `git ls-files --stage` prints it. */
const PATH_AT = "100644 ".length + 40 + " 0\t".length;

const asBytes = (path: string) => (/[^ -~]/.test(path) ? encodeName(path).toString("latin1") : path);
export const pathOfRow = (row: string): string => decodeLatin1(row.slice(PATH_AT));
export const rowsOf = (staged: Buffer): string[] => staged.toString("latin1").split("\0").slice(0, -1);
export const stagedFrom = (rows: string[]): Buffer => Buffer.from(rows.map((row) => `${row}\0`).join(""), "latin1");

/** The rows of a repository that lies at `folder`, as the one around it would name them. */
export const rowsBeneath = (folder: string, rows: string[]): string[] =>
  rows.map((row) => `${row.slice(0, PATH_AT)}${asBytes(folder)}/${row.slice(PATH_AT)}`);

/** Sorted as git sorts them. Of two rows for one path, the later stays. */
export function mergeRows(rows: string[]): string[] {
  const byName = new Map(rows.map((row) => [row.slice(PATH_AT), row]));
  return [...byName.keys()].sort().flatMap((name) => byName.get(name) ?? []);
}

/** The files of a checkout, sorted by name and searched in place, so that opening a large one is cheap. */
export class Listing {
  readonly #rows: string[];

  /** From the output of `git ls-files --stage -z`. */
  constructor(staged: Buffer) {
    this.#rows = rowsOf(staged);
  }

  entry(path: string): Entry | null {
    const name = asBytes(path);
    const row = this.#rows[this.#firstFrom(name)];
    return row?.slice(PATH_AT) === name ? { mode: row.slice(0, 6) as Entry["mode"], oid: row.slice(7, 47) } : null;
  }

  list(folder: string): string[] | undefined {
    const prefix = folder && `${asBytes(folder)}/`;
    const names: string[] = [];
    for (let at = this.#firstFrom(prefix); this.#rows[at]?.startsWith(prefix, PATH_AT); ) {
      const [name = "", below] = this.#rows[at]?.slice(PATH_AT + prefix.length).split("/", 2) ?? [];
      names.push(decodeLatin1(name));
      // "0" is the character after "/", so this skips everything inside that folder.
      at = below === undefined ? at + 1 : this.#firstFrom(`${prefix}${name}0`);
    }
    return names.length > 0 || folder === "" ? names : undefined;
  }

  #firstFrom(name: string): number {
    let [low, high] = [0, this.#rows.length];
    while (low < high) {
      const middle = (low + high) >>> 1;
      if ((this.#rows[middle] ?? "").slice(PATH_AT) < name) low = middle + 1;
      else high = middle;
    }
    return low;
  }
}
