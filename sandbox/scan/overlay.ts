// Finds changes in an overlay's upper folder, which holds only what was touched.
import type { Stats } from "node:fs";
import { setImmediate as yieldToEventLoop } from "node:timers/promises";
import type { Checkout } from "../../core/git/checkout.js";
import { type Entry, sameEntry } from "../../core/protocol/checkpoint.js";
import { foldersAbove, isSafePath } from "../../core/protocol/names.js";
import { codeOf } from "../../core/util/errors.js";
import type { Expected, Keep, ScannedChange, Scanner } from "../sandbox.js";
import { below, Findings, filesAt, MAX_FILE_BYTES } from "./findings.js";
import { Folder } from "./folder.js";
import { Ignores } from "./ignores.js";

export interface Overlay {
  checkout: Checkout;
  /** The upper folder's path on this machine. */
  upper: string;
  /** The workspace as the sandbox sees it. Throws once the sandbox has ended. */
  merged(): Folder;
  /** Paths on which something else is mounted. */
  skipped: ReadonlySet<string>;
  /** Gives the owner back the right to read these paths, from inside. */
  unlock(paths: string[]): Promise<void>;
}

/** A folder that is being walked. `ignores` is absent inside an ignored folder, and `merged` in a new one. */
type OpenFolder = { path: string; upper: Folder; merged?: Folder; ignores?: Ignores };
type Walk = { findings: Findings; seen: Set<string>; locked: string[]; pauseAt: number };

/** No git could check out a longer path. */
const MAX_PATH_LENGTH = 4096;
const MAX_IGNORE_BYTES = 1024 * 1024;
const UNLOCK_ROUNDS = 100;
const BUSY_MS = 20;

export class OverlayScanner implements Scanner {
  readonly #overlay: Overlay;
  readonly #ignores: Ignores;
  /** What each file held when it last had this stamp. */
  readonly #known = new Map<string, { stamp: string; entry: Entry }>();
  readonly #baseRules = new Map<string, Buffer>();

  constructor(overlay: Overlay) {
    this.#overlay = overlay;
    this.#ignores = Ignores.of(overlay.checkout.exclude);
  }

  async scan(expected: Expected, keep?: Keep): Promise<ScannedChange[]> {
    for (let round = 1; ; round++) {
      const findings = new Findings(this.#overlay.checkout, expected, keep);
      const walk: Walk = { findings, seen: new Set(), locked: [], pauseAt: performance.now() + BUSY_MS };
      await this.#enter(walk, "", this.#ignores, () => [this.#overlay.merged(), Folder.open(this.#overlay.upper)]);
      // Throws if the sandbox has ended, since the walk may then have seen its files being removed.
      this.#overlay.merged().close();
      if (walk.locked.length === 0) {
        for (const path of expected.changed) if (!this.#accountedFor(walk, path)) findings.absent(path);
        return findings.changes;
      }
      if (round === UNLOCK_ROUNDS) throw new Error(`Something in the sandbox keeps ${walk.locked[0]} unreadable.`);
      await this.#overlay.unlock(walk.locked);
    }
  }

  /** A file that a checkpoint added leaves no whiteout when it is deleted, so one that the walk missed is gone. */
  #accountedFor({ findings, seen }: Walk, path: string): boolean {
    const { checkout, skipped } = this.#overlay;
    if (seen.has(path) || (findings.isSubmodule(path) && checkout.entry(path)?.mode === "160000")) return true;
    return foldersAbove(path).some((folder) => skipped.has(folder));
  }

  async #enter(walk: Walk, path: string, ignores: Ignores | undefined, open: () => (Folder | undefined)[]) {
    const [merged, upper] = open();
    try {
      if (upper) await this.#walk(walk, { path, upper, merged, ignores });
    } catch (error) {
      if (codeOf(error) !== "EACCES") throw error;
      walk.locked.push(path);
    } finally {
      upper?.close();
      merged?.close();
    }
  }

  async #walk(walk: Walk, dir: OpenFolder): Promise<void> {
    const names = dir.upper.names();
    const masked = this.#maskedIn(dir, new Set(names));
    for (const name of masked) this.#deleted(walk, below(dir.path, name));
    if (!masked.includes(".gitignore")) {
      dir.ignores = dir.ignores?.within(dir.path, this.#rulesIn(walk, dir));
    }
    for (const name of names) {
      await this.#visit(walk, dir, name);
      if (performance.now() < walk.pauseAt) continue;
      await yieldToEventLoop();
      walk.pauseAt = performance.now() + BUSY_MS;
    }
  }

  /**
   * After `rm -rf d; mkdir d`, the overlay hides the checkout's files in `d` with an attribute that Node cannot read.
   * It hides them all, so looking for one of them in the merged view is usually enough.
   */
  #maskedIn({ path, merged }: OpenFolder, touched: Set<string>): string[] {
    const names = this.#overlay.checkout.list(path) ?? [];
    const sample = names.find((name) => !touched.has(name));
    if (sample === undefined || merged?.stat(sample)) return [];
    return names.filter((name) => !touched.has(name) && !merged?.stat(name));
  }

  #rulesIn(walk: Walk, { path: folder, upper }: OpenFolder): Buffer | undefined {
    const path = below(folder, ".gitignore");
    if (upper.stat(".gitignore")) return readUnlessLocked(walk, path, () => upper.file(".gitignore", MAX_IGNORE_BYTES));
    const { checkout } = this.#overlay;
    if (!checkout.entry(path)?.mode.startsWith("100")) return undefined;
    if (!this.#baseRules.has(path)) this.#baseRules.set(path, checkout.content(path));
    return this.#baseRules.get(path);
  }

  async #visit(walk: Walk, dir: OpenFolder, name: string): Promise<void> {
    const { findings } = walk;
    const { checkout, skipped } = this.#overlay;
    const path = below(dir.path, name);
    if (!isSafePath(name) || skipped.has(path) || path.length > MAX_PATH_LENGTH) return;
    const stats = dir.upper.stat(name);
    if (stats?.isDirectory()) {
      if (findings.isSubmodule(path)) walk.seen.add(path);
      else findings.absent(path);
      const ignores = dir.ignores?.covers(`${path}/`) ? undefined : dir.ignores;
      if (!ignores && !findings.tracksFolder(path)) return;
      const open = () => [checkout.list(path) && dir.merged?.folder(name), dir.upper.folder(name)];
      return this.#enter(walk, path, ignores, open);
    }
    // An overlay records a deletion as a device file, a whiteout. Pipes and sockets count as absent too, as in git.
    if (!stats?.isFile() && !stats?.isSymbolicLink()) return this.#deleted(walk, path);
    if (checkout.list(path)) for (const file of filesAt(checkout, path)) findings.absent(file);
    // In a folder of the project, a `.gitignore` cannot hide itself.
    const rules = name === ".gitignore" && dir.ignores && findings.tracksFolder(dir.path);
    if (!findings.tracks(path) && !rules && (dir.ignores?.covers(path) ?? true)) return;
    walk.seen.add(path);
    this.#compare(walk, path, stats, () =>
      stats.isFile() ? dir.upper.file(name, MAX_FILE_BYTES) : dir.upper.link(name),
    );
  }

  #deleted({ findings }: Walk, path: string): void {
    for (const file of [path, ...filesAt(this.#overlay.checkout, path)]) findings.absent(file);
  }

  #compare(walk: Walk, path: string, stats: Stats, read: () => Buffer | undefined): void {
    const { findings } = walk;
    const stamp = `${stats.ino} ${stats.mode} ${stats.size} ${stats.ctimeMs}`;
    const known = this.#known.get(path);
    if (known?.stamp === stamp && sameEntry(known.entry, findings.expected.entry(path))) return;
    if (stats.size > Math.min(MAX_FILE_BYTES, findings.bytesLeft)) {
      findings.tooLarge(path);
      return;
    }
    // A second write within one tick of the file system's clock would leave the stamp as it is.
    const stampIsFinal = Date.now() - stats.ctimeMs > (stats.ctimeMs % 1000 === 0 ? 2000 : 50);
    const content = readUnlessLocked(walk, path, read);
    if (!content) return;
    const entry = findings.file(path, modeOf(stats), content);
    if (stampIsFinal) this.#known.set(path, { stamp, entry });
  }
}

const modeOf = (stats: Stats): Entry["mode"] =>
  stats.isSymbolicLink() ? "120000" : stats.mode & 0o100 ? "100755" : "100644";

function readUnlessLocked(walk: Walk, path: string, read: () => Buffer | undefined): Buffer | undefined {
  try {
    return read();
  } catch (error) {
    if (codeOf(error) !== "EACCES") throw error;
    walk.locked.push(path);
    return undefined;
  }
}
