// A task's files: a sandbox, and the checkpoint that it is known to hold.

import { setTimeout as sleep } from "node:timers/promises";
import type { Checkout } from "../core/git/checkout.js";
import { withoutBuildOutput } from "../core/policy/build-output.js";
import { covers } from "../core/policy/glob.js";
import {
  type Blobs,
  type Change,
  type Checkpoint,
  type Patch,
  type ReadEntry,
  sameEntry,
} from "../core/protocol/checkpoint.js";
import { foldersAbove, gitAccepts, within } from "../core/protocol/names.js";
import { UsageError } from "../core/util/errors.js";
import {
  type Backend,
  type Expected,
  type FileWrite,
  type Keep,
  type Sandbox,
  SandboxDied,
  type SandboxPlan,
  type ScannedChange,
} from "./sandbox.js";
import { isIgnoreFile } from "./scan/findings.js";
import { HELD_BYTES, Spill } from "./scan/spill.js";

export interface CaptureOptions {
  mayWrite(path: string): boolean;
  /** Files that are new count as ignored from now on. For what hooks leave behind. */
  ignoreNew?: boolean;
  /** Names a secret that `content` holds and `before` did not. */
  findSecret?(content: Buffer, before?: Buffer): string | undefined;
  /** Bounds the memory that a large change takes. Its contents wait in `folder`, and `save` gets all but the last few. */
  overflow?: { folder: string; save(blobs: Blobs): Promise<void> };
}

export interface Captured {
  patch: Patch;
  /** Paths that were changed without permission or to what git would not check out, and have been restored. */
  undone: string[];
  /** Files that have grown past the size limit since the last time. They stay in the sandbox and out of checkpoints. */
  tooLarge: string[];
  /** Files that have gained a secret, in content or name. They too stay in the sandbox and out of checkpoints. */
  withheld: { path: string; secret: string }[];
}

/** A background process may keep rewriting a restored file, so restoring stops here. Its writes are never checkpointed. */
const UNDO_ROUNDS = 4;

/** The pauses before the later tries to start a sandbox. */
const RETRY_AFTER_MS = [200, 1000];

export class Workspace {
  readonly sandbox: Sandbox;
  readonly #checkout: Checkout;
  readonly #hidden: (path: string) => boolean;
  readonly #read: ReadEntry;
  readonly #leftByHooks = new Set<string>();
  #tooLarge = new Set<string>();
  #checkpoint: Checkpoint;
  #cached?: { checkpoint: Checkpoint; expected: Expected };
  #queue: Promise<unknown> = Promise.resolve();

  static async open(
    backend: Backend,
    plan: Omit<SandboxPlan, "files">,
    checkpoint: Checkpoint,
    read: ReadEntry,
    signal?: AbortSignal,
  ): Promise<Workspace> {
    const hidden = covers(plan.hide);
    const visible = checkpoint.changes.filter(({ path }) => !hidden(path));
    const hidesFiles = plan.checkout.hidesFiles || visible.length < checkpoint.changes.length;
    const local = hidesFiles && plan.local ? withoutBuildOutput(plan.local, plan.hide) : plan.local;
    const sandbox = await openWithRetries(
      backend,
      { ...plan, local, hidesFiles, files: await toFileWrites(visible, read) },
      signal,
    );
    return new Workspace(sandbox, plan.checkout, hidden, checkpoint, read);
  }

  private constructor(
    sandbox: Sandbox,
    checkout: Checkout,
    hidden: (path: string) => boolean,
    checkpoint: Checkpoint,
    read: ReadEntry,
  ) {
    this.sandbox = sandbox;
    this.#checkout = checkout;
    this.#hidden = hidden;
    this.#checkpoint = checkpoint;
    this.#read = read;
  }

  get checkpoint(): Checkpoint {
    return this.#checkpoint;
  }

  /** Scans for changes, undoes those that may not be written, and adds the rest to the checkpoint. */
  capture(options: CaptureOptions): Promise<Captured> {
    const spill = options.overflow && new Spill(options.overflow.folder);
    return this.#serially(() => this.#capture(options, spill?.keep.bind(spill))).finally(() => spill?.close());
  }

  /** A file tool wrote this path, so it is the task's own work even if a hook made it. */
  track(path: string): void {
    this.#leftByHooks.delete(path);
  }

  /** Whether the checkpoint has a file at this path. It has none that git ignores. */
  has(path: string): boolean {
    return this.#expected().entry(path) !== null;
  }

  /** The submodule that a path lies in. No change there is kept, since the run's branch could not hold it. */
  submoduleOf(path: string): string | undefined {
    const filled = this.#checkout.submodules?.find((folder) => within(folder, path));
    return filled ?? foldersAbove(path).find((folder) => this.#expected().entry(folder)?.mode === "160000");
  }

  /** Makes the files those of another checkpoint. Ignored files stay. */
  moveTo(checkpoint: Checkpoint): Promise<void> {
    return this.#serially(async () => {
      const visible = checkpoint.since(this.#checkpoint).filter(({ path }) => !this.#hidden(path));
      await this.sandbox.put(await toFileWrites(visible, this.#read));
      for (const { path } of visible) this.track(path);
      this.#checkpoint = checkpoint;
    });
  }

  /** Runs `work` with these files in place of the task's own. Nothing may be captured meanwhile. */
  async withFiles<T>(files: FileWrite[], work: () => Promise<T>): Promise<T> {
    const expected = this.#expected();
    const differing = files.filter(({ path, file }) => !file || !sameEntry(file.entry, expected.entry(path)));
    if (differing.length === 0) return work();
    const paths = differing.map(({ path }) => path);
    const inTheWay = expected.changed.filter((path) => paths.some((put) => within(path, put) || within(put, path)));
    try {
      await this.sandbox.put(differing);
      return await work();
    } finally {
      await this.#restore([...new Set([...paths, ...inTheWay])], expected);
    }
  }

  /** Throws `SandboxDied` unless every file beneath the sandbox is undamaged. It visits them all. */
  async checkWholeCheckout(): Promise<void> {
    if (!(await this.#checkout.isWhole())) throw checkoutDamaged();
  }

  close(): Promise<void> {
    return this.sandbox.close();
  }

  async #capture({ mayWrite, ignoreNew, findSecret, overflow }: CaptureOptions, keep?: Keep): Promise<Captured> {
    const expected = this.#expected();
    const undone = new Set<string>();
    const isBarred = (path: string) => this.#hidden(path) || !mayWrite(path) || !!this.submoduleOf(path);
    for (let round = 1; ; round++) {
      const scanned = await this.#scan(expected, keep, ignoreNew);
      const refused = scanned.filter((change) => isBarred(change.path) || gitRefuses(change)).map(({ path }) => path);
      // Ignore rules are restored first, since they decide what else counts as a change.
      const rules = round < UNDO_ROUNDS ? refused.filter(isIgnoreFile) : [];
      const toRestore = rules.length > 0 ? rules : refused;
      await this.#restore(toRestore, expected);
      for (const path of toRestore) undone.add(path);
      if (toRestore.length > 0 && round < UNDO_ROUNDS) continue;
      const allowed = unaffectedBy(toRestore, scanned);
      const withheld = findSecret ? await this.#withSecrets(allowed, expected, findSecret) : [];
      const secret = new Set(withheld.map(({ path }) => path));
      const clean = allowed.filter(({ path }) => !secret.has(path));
      return { ...(await this.#accept(clean, expected, overflow?.save)), undone: [...undone].sort(), withheld };
    }
  }

  #expected(): Expected {
    const checkpoint = this.#checkpoint;
    if (this.#cached?.checkpoint === checkpoint) return this.#cached.expected;
    const expected: Expected = {
      changed: checkpoint.changes.map(({ path }) => path).filter((path) => !this.#hidden(path)),
      entry: (path) => {
        const entry = checkpoint.at(path);
        return entry === undefined || this.#hidden(path) ? this.#checkout.entry(path) : entry;
      },
    };
    this.#cached = { checkpoint, expected };
    return expected;
  }

  async #scan(expected: Expected, keep?: Keep, ignoreNew?: boolean): Promise<ScannedChange[]> {
    const scanned = await this.sandbox.scanner.scan(expected, keep).catch((error: unknown) => {
      this.#checkCheckout([]);
      throw error;
    });
    this.#checkCheckout(scanned);
    for (const { path } of ignoreNew ? scanned : []) {
      if (!expected.entry(path) && !this.#checkout.entry(path)) this.#leftByHooks.add(path);
    }
    return scanned.filter(({ path }) => !this.#leftByHooks.has(path));
  }

  /** Damage to the checkout beneath a sandbox would pass for the task's own changes. */
  #checkCheckout(changes: ScannedChange[]): void {
    if (!this.#checkout.isIntact(changes.map(({ path }) => path))) throw checkoutDamaged();
  }

  async #restore(paths: string[], expected: Expected): Promise<void> {
    // A folder goes with its last file, and that of an empty submodule has to stay.
    const submodules = new Set(paths.flatMap(foldersAbove).filter((path) => expected.entry(path)?.mode === "160000"));
    for (const some of [paths, [...submodules]]) {
      const changes = some.map((path) => ({ path, after: expected.entry(path) }));
      await this.sandbox.put(await toFileWrites(changes, this.#readExpected));
    }
  }

  readonly #readExpected: ReadEntry = async (path, entry) =>
    this.#checkpoint.at(path) ? this.#read(path, entry) : this.#checkout.content(path);

  /** A value that a file held already, here or before it was moved, is not the task's doing. */
  async #withSecrets(
    scanned: ScannedChange[],
    expected: Expected,
    find: NonNullable<CaptureOptions["findSecret"]>,
  ): Promise<Captured["withheld"]> {
    const known = new Set(scanned.map(({ path }) => expected.entry(path)?.oid));
    const withheld: Captured["withheld"] = [];
    for (const change of scanned) {
      if (!("file" in change) || !change.file) continue;
      const { path, file } = change;
      const old = expected.entry(path);
      let secret = known.has(file.entry.oid) ? undefined : find(file.content);
      if (secret && old && old.mode !== "160000") secret = find(file.content, await this.#readExpected(path, old));
      if (!old) secret ??= find(Buffer.from(path));
      if (secret) withheld.push({ path, secret });
    }
    return withheld;
  }

  async #accept(
    scanned: ScannedChange[],
    expected: Expected,
    save?: (blobs: Blobs) => Promise<void>,
  ): Promise<Pick<Captured, "patch" | "tooLarge">> {
    const changes: Change[] = [];
    let blobs: Blobs = new Map();
    let bytes = 0;
    const large: string[] = [];
    for (const { path, ...seen } of scanned) {
      if ("tooLarge" in seen) large.push(path);
      else {
        changes.push({ path, before: expected.entry(path), after: seen.file?.entry ?? null });
        if (!seen.file) continue;
        const { entry, content } = seen.file;
        blobs.set(entry.oid, content);
        bytes += content.length;
      }
      if (!save || bytes < HELD_BYTES) continue;
      await save(blobs);
      [blobs, bytes] = [new Map(), 0];
    }
    const tooLarge = large.filter((path) => !this.#tooLarge.has(path));
    this.#tooLarge = new Set(large);
    this.#checkpoint = this.#checkpoint.with(changes);
    return { patch: { changes, blobs }, tooLarge };
  }

  /** The tool calls of one reply run concurrently, but each change must be captured by only one of them. */
  #serially<T>(work: () => Promise<T>): Promise<T> {
    const done = this.#queue.then(work);
    this.#queue = done.catch(() => {});
    return done;
  }
}

const checkoutDamaged = () =>
  new SandboxDied(
    "The cached checkout beneath the sandbox was damaged or removed.",
    "because something outside it damaged or removed the cached checkout beneath it",
  );

const gitRefuses = (change: ScannedChange): boolean =>
  "file" in change && !!change.file && !gitAccepts(change.path, change.file.entry.mode);

/** A busy engine or a passing shortage can fail one start. Bad usage would fail every one. */
async function openWithRetries(backend: Backend, plan: SandboxPlan, signal?: AbortSignal): Promise<Sandbox> {
  for (const pause of RETRY_AFTER_MS) {
    try {
      return await backend.open(plan);
    } catch (error) {
      if (error instanceof UsageError) throw error;
      await sleep(pause, undefined, { signal });
    }
  }
  return backend.open(plan);
}

/** The changes that restoring `paths` did not touch: those not at, above or below one of them. */
function unaffectedBy(paths: string[], scanned: ScannedChange[]): ScannedChange[] {
  const [put, above] = [new Set(paths), new Set(paths.flatMap(foldersAbove))];
  return scanned.filter(({ path }) => !above.has(path) && ![path, ...foldersAbove(path)].some((at) => put.has(at)));
}

const toFileWrites = (changes: Pick<Change, "path" | "after">[], read: ReadEntry): Promise<FileWrite[]> =>
  Promise.all(
    changes.map(async ({ path, after: entry }) => ({
      path,
      file: entry && { entry, content: entry.mode === "160000" ? Buffer.alloc(0) : await read(path, entry) },
    })),
  );
