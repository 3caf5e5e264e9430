// Reads a task's checkpoints as whole trees, and makes other mixes of their files. No sandbox is involved.

import type { Checkout } from "../../core/git/checkout.js";
import { type Access, accessOf, withHeldOut } from "../../core/policy/access.js";
import { type Checkpoint, type Entry, entryOf } from "../../core/protocol/checkpoint.js";
import { isSafePath } from "../../core/protocol/names.js";
import type { Task } from "../runtime/task.js";
import { broken } from "./faults.js";

export class Trees implements Disposable {
  /** The files that are hidden from the task do not exist here, except with `heldOut` the held-out checks. */
  static async open(task: Task, { heldOut = false } = {}): Promise<Trees> {
    const access = heldOut ? accessOf(withHeldOut(task.grant)) : task.access;
    return new Trees(task, access, await task.files.checkout(access.hide));
  }

  private constructor(
    private readonly task: Task,
    private readonly access: Access,
    private readonly checkout: Checkout,
  ) {}

  entry(tree: Checkpoint, path: string): Entry | null {
    if (!isSafePath(path) || this.access.hidden(path)) return null;
    const changed = tree.at(path);
    return changed === undefined ? this.checkout.entry(path) : changed;
  }

  /** Undefined for a submodule too. */
  async content(tree: Checkpoint, path: string): Promise<Buffer | undefined> {
    const entry = this.entry(tree, path);
    if (!entry || entry.mode === "160000") return undefined;
    return tree.at(path) ? this.task.files.read(path, entry) : this.checkout.content(path);
  }

  /** A regular file's text, one character a byte, so that any encoding survives `rewrite`. */
  async text(tree: Checkpoint, path: string): Promise<string | undefined> {
    if (this.entry(tree, path)?.mode === "120000") return undefined;
    return (await this.content(tree, path))?.toString("latin1");
  }

  paths(tree: Checkpoint): string[] {
    const below = (path: string): string[] =>
      this.checkout.list(path)?.flatMap((name) => below(path ? `${path}/${name}` : name)) ?? [path];
    return [...new Set([...below(""), ...tree.paths()])].filter((path) => this.entry(tree, path));
  }

  /** `tree` with some paths as `source` has them. */
  copy(tree: Checkpoint, source: Checkpoint, paths: string[]): Checkpoint {
    return tree.with(paths.map((path) => ({ path, before: this.entry(tree, path), after: this.entry(source, path) })));
  }

  /** `tree` with other texts in some files. They stay in this worker's memory. */
  rewrite(tree: Checkpoint, texts: Iterable<[path: string, text: string]>): Checkpoint {
    const changes = Array.from(texts, ([path, text]) => {
      const [before, content] = [this.entry(tree, path), Buffer.from(text, "latin1")];
      const after = entryOf(before?.mode ?? "100644", content);
      this.task.files.remember(after.oid, content);
      return { path, before, after };
    });
    return tree.with(changes);
  }

  /** `tree` with some files broken. */
  async breaking(tree: Checkpoint, paths: string[]): Promise<Checkpoint> {
    const texts: [string, string][] = [];
    for (const path of paths) {
      const text = await this.text(tree, path);
      if (text !== undefined) texts.push([path, broken(path, text)]);
    }
    return this.rewrite(tree, texts);
  }

  [Symbol.dispose](): void {
    this.checkout.release();
  }
}
