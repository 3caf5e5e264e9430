// Finds changes with git inside the sandbox, for backends whose files the worker cannot see.

import type { Checkout } from "../../core/git/checkout.js";
import { type Entry, sameEntry } from "../../core/protocol/checkpoint.js";
import { decodeLatin1, encodeName, foldersAbove, isSafePath, shellWord } from "../../core/protocol/names.js";
import type { Expected, ScannedChange, Scanner } from "../sandbox.js";
import { nonce } from "../shell/lane.js";
import type { Shell } from "../shell/shell.js";
import { printed, words } from "../shell/words.js";
import { Findings, filesAt, folderOf, isIgnoreFile, MAX_FILE_BYTES } from "./files.js";
import { CHECK_IGNORE, LIST, OWN_GIT, SEND } from "./lane-scripts.js";

const PATHS_PER_REQUEST = 500;
/** Git takes a folder with a `.git` for another repository and stays out, unless the index has a path in it. */
const WAY_IN = ".cordon-way-in";
const PLACEHOLDER: Entry = { mode: "100644", oid: "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391" };

/**
 * Keeps an index of its own that mirrors the last checkpoint, so nothing that a task does to its `.git` matters.
 * That index only names suspects: their content is read and compared here.
 */
export class LaneScanner implements Scanner {
  readonly #shell: Shell;
  readonly #checkout: Checkout;
  readonly #exclude: string;
  readonly #skipped: readonly string[];
  /** Where the index differs from the checkout. */
  #indexed = new Map<string, Entry | null>();
  /** The index's hash after the last scan. With any other, it is built again. */
  #seal = "";

  /** `skipped` names carried and prepared paths, which stay ignored whatever becomes of `.gitignore`. */
  constructor(shell: Shell, checkout: Checkout, skipped: readonly string[] = []) {
    this.#shell = shell;
    this.#checkout = checkout;
    this.#exclude = printed(Buffer.from(checkout.exclude));
    this.#skipped = skipped;
  }

  async scan(expected: Expected): Promise<ScannedChange[]> {
    const findings = new Findings(this.#checkout, expected);
    const listed = await this.#suspects(expected);
    const deleted = expected.changed.filter((path) => !expected.entry(path));
    const fresh = listed.filter((path) => isIgnoreFile(path) && !findings.tracksFolder(folderOf(path)));
    const ignored = new Set(await this.#ignoredAmong(fresh));
    const paths = [...new Set([...listed, ...deleted])].filter((path) => isSafePath(path) && !ignored.has(path));
    for (let at = 0; at < paths.length; at += PATHS_PER_REQUEST) {
      await this.#read(paths.slice(at, at + PATHS_PER_REQUEST), findings);
    }
    return findings.changes;
  }

  async #suspects(expected: Expected): Promise<string[]> {
    const wanted = new Map(expected.changed.map((path) => [path, expected.entry(path)]));
    for (;;) {
      const listed = await this.#list(wanted);
      const nested = listed.filter((path) => path.endsWith("/") && !wanted.has(path + WAY_IN));
      if (nested.length === 0) return listed;
      for (const folder of nested) wanted.set(folder + WAY_IN, PLACEHOLDER);
    }
  }

  /** Brings the index to `wanted`, and gives the paths that are new or may differ from it. */
  async #list(wanted: Map<string, Entry | null>): Promise<string[]> {
    const entryIn = (index: typeof wanted, path: string) =>
      index.has(path) ? (index.get(path) ?? null) : this.#checkout.entry(path);
    const seal = this.#seal;
    const paths = new Set([...(seal ? this.#indexed.keys() : filesAt(this.#checkout, "")), ...wanted.keys()]);
    const rows = [...paths]
      .filter((path) => !seal || !sameEntry(entryIn(this.#indexed, path), entryIn(wanted, path)))
      .map((path) => ({ path, entry: entryIn(wanted, path) }))
      .map(({ path, entry }) => `${entry ? `${entry.mode} ${entry.oid}` : `0 ${"0".repeat(40)}`}\t${path}\0`);
    const skip = this.#skipped.map((path) => `--exclude=/${path.replace(/[\\*?[ ]/g, "\\$&")}`);

    this.#seal = "";
    const settings = `seal=${shellWord(seal)} updates=${rows.length} skip=(${words(skip)})`;
    const input = rows.length > 0 ? Buffer.concat(rows.map(encodeName)) : undefined;
    const script = `${OWN_GIT}\n${settings}\nexclude() { ${this.#exclude}; }\n${LIST}`;
    const listed = namesIn(await this.#shell.call(script, { input }));
    const sealed = listed.pop()?.trim();
    if (!sealed && seal) return this.#list(wanted);
    if (!sealed) throw new Error("git in the sandbox could not list the workspace's changes.");
    this.#seal = sealed;
    this.#indexed = new Map(wanted);
    return listed;
  }

  async #ignoredAmong(paths: string[]): Promise<string[]> {
    if (paths.length === 0) return [];
    const input = Buffer.concat(paths.map((path) => encodeName(`./${path}\0`)));
    return namesIn(await this.#shell.call(`${OWN_GIT}\n${CHECK_IGNORE}`, { input })).map((path) => path.slice(2));
  }

  async #read(paths: string[], findings: Findings): Promise<void> {
    const mark = nonce();
    const requests = paths.map((path) => `send ${words([path, ...foldersAbove(path)].map((each) => `./${each}`))}`);
    const script = [OWN_GIT, `mark='${mark}' limit=${MAX_FILE_BYTES} room=${findings.room}`, SEND, ...requests].join(
      "\n",
    );
    const chunks: Buffer[] = [];
    await this.#shell.call(script, { sink: (chunk) => chunks.push(chunk) });
    let reply = Buffer.concat(chunks);
    for (const path of paths) {
      const end = reply.indexOf(mark);
      if (end < 1) throw new Error(`The sandbox did not send ${path}.`);
      const [content, kind] = [reply.subarray(0, end - 1), reply.toString("latin1", end - 1, end)];
      reply = reply.subarray(end + mark.length);
      if (kind === "!" || content.length > MAX_FILE_BYTES) findings.tooLarge(path);
      else if (kind === "f" || kind === "x") findings.file(path, kind === "x" ? "100755" : "100644", content);
      else if (kind === "l") findings.file(path, "120000", content);
      else if (kind !== "d" || !findings.isSubmodule(path)) findings.absent(path);
    }
  }
}

const namesIn = (reply: Buffer): string[] => reply.toString("latin1").split("\0").map(decodeLatin1);
