// Finds changes in an overlay's upper folder, which holds only what was touched.
import type { Stats } from "node:fs";
import { setImmediate as breathe } from "node:timers/promises";
import type { Checkout } from "../../core/git/checkout.js";
import { type Entry, sameEntry } from "../../core/protocol/checkpoint.js";
import { foldersAbove, isSafePath } from "../../core/protocol/names.js";
import { codeOf } from "../../core/util/errors.js";
import type { Expected, ScannedChange, Scanner } from "../sandbox.js";
import { below, Findings, filesAt, MAX_FILE_BYTES } from "./files.js";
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

/** A folder in the course of a walk. `ignores` is absent inside an ignored folder, and `merged` in a new one. */
type Place = { path: string; upper: Folder; merged?: Folder; ignores?: Ignores };
type Walk = { findings: Findings; seen: Set<string>; locked: string[]; pauseAt: number };

/** No git could check out a longer path. */
const MAX_PATH_LENGTH = 4096;
const MAX_IGNORE_BYTES = 1024 * 1024;
const UNLOCK_ROUNDS = 100;
const BUSY_MS = 20;

export class UpperScanner implements Scanner {
  readonly #overlay: Overlay;
  readonly #ignores: Ignores;
  /** What each file held when it last had this stamp. */
  readonly #known = new Map<string, { stamp: string; entry: Entry }>();
  readonly #baseRules = new Map<string, Buffer>();

  constructor(overlay: Overlay) {
    this.#overlay = overlay;
    this.#ignores = Ignores.of(overlay.checkout.exclude);
  }

  async scan(expected: Expected): Promise<ScannedChange[]> {
    for (let round = 1; ; round++) {
      const findings = new Findings(this.#overlay.checkout, expected);
      const walk: Walk = { findings, seen: new Set(), locked: [], pauseAt: performance.now() + BUSY_MS };
      await this.#enter(walk, "", this.#ignores, () => [this.#overlay.merged(), Folder.open(this.#overlay.upper)]);
      // What was read while the sandbox was being removed means nothing.
      this.#overlay.merged().close();
      if (walk.locked.length === 0) {
        for (const path of expected.changed) if (!this.#accountedFor(walk, path)) findings.absent(path);
        return findings.changes;
      }
      if (round === UNLOCK_ROUNDS) throw new Error(`Something in the sandbox keeps ${walk.locked[0]} unreadable.`);
      await this.#overlay.unlock(walk.locked);
    }
  }

  /** A file that a checkpoint added leaves no mark when it is deleted. */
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

  async #walk(walk: Walk, place: Place): Promise<void> {
    const names = place.upper.names();
    const covered = this.#coveredIn(place, new Set(names));
    for (const name of covered) this.#gone(walk, below(place.path, name));
    if (!covered.includes(".gitignore")) {
      place.ignores = place.ignores?.within(place.path, this.#rulesIn(walk, place));
    }
    for (const name of names) {
      await this.#visit(walk, place, name);
      if (performance.now() < walk.pauseAt) continue;
      await breathe();
      walk.pauseAt = performance.now() + BUSY_MS;
    }
  }

  /**
   * After `rm -rf d; mkdir d`, the checkout's files in `d` are gone with no mark that Node can read. That takes them
   * all, so asking the merged view about one is usually enough.
   */
  #coveredIn({ path, merged }: Place, touched: Set<string>): string[] {
    const names = this.#overlay.checkout.list(path) ?? [];
    const sample = names.find((name) => !touched.has(name));
    if (sample === undefined || merged?.stat(sample)) return [];
    return names.filter((name) => !touched.has(name) && !merged?.stat(name));
  }

  #rulesIn(walk: Walk, { path: folder, upper }: Place): Buffer | undefined {
    const path = below(folder, ".gitignore");
    if (upper.stat(".gitignore")) return reading(walk, path, () => upper.file(".gitignore", MAX_IGNORE_BYTES));
    const { checkout } = this.#overlay;
    if (!checkout.entry(path)?.mode.startsWith("100")) return undefined;
    if (!this.#baseRules.has(path)) this.#baseRules.set(path, checkout.content(path));
    return this.#baseRules.get(path);
  }

  async #visit(walk: Walk, place: Place, name: string): Promise<void> {
    const { findings } = walk;
    const { checkout, skipped } = this.#overlay;
    const path = below(place.path, name);
    if (!isSafePath(name) || skipped.has(path) || path.length > MAX_PATH_LENGTH) return;
    const stats = place.upper.stat(name);
    if (stats?.isDirectory()) {
      if (findings.isSubmodule(path)) return void walk.seen.add(path);
      findings.absent(path);
      const ignores = place.ignores?.covers(`${path}/`) ? undefined : place.ignores;
      if (!ignores && !findings.tracksFolder(path)) return;
      const open = () => [checkout.list(path) && place.merged?.folder(name), place.upper.folder(name)];
      return this.#enter(walk, path, ignores, open);
    }
    // A deleted file is a device here. Like pipes and sockets, it is nothing to git.
    if (!stats?.isFile() && !stats?.isSymbolicLink()) return this.#gone(walk, path);
    if (checkout.list(path)) for (const file of filesAt(checkout, path)) findings.absent(file);
    // In a folder of the project, a `.gitignore` cannot hide itself.
    const rules = name === ".gitignore" && place.ignores && findings.tracksFolder(place.path);
    if (!findings.tracks(path) && !rules && (place.ignores?.covers(path) ?? true)) return;
    walk.seen.add(path);
    this.#compare(walk, path, stats, () =>
      stats.isFile() ? place.upper.file(name, MAX_FILE_BYTES) : place.upper.link(name),
    );
  }

  #gone({ findings }: Walk, path: string): void {
    for (const file of [path, ...filesAt(this.#overlay.checkout, path)]) findings.absent(file);
  }

  #compare(walk: Walk, path: string, stats: Stats, read: () => Buffer | undefined): void {
    const { findings } = walk;
    const stamp = `${stats.ino} ${stats.mode} ${stats.size} ${stats.ctimeMs}`;
    const known = this.#known.get(path);
    if (known?.stamp === stamp && sameEntry(known.entry, findings.expected.entry(path))) return;
    if (stats.size > Math.min(MAX_FILE_BYTES, findings.room)) {
      findings.tooLarge(path);
      return;
    }
    // A second write within one tick of the file system's clock would leave the stamp as it is.
    const settled = Date.now() - stats.ctimeMs > (stats.ctimeMs % 1000 === 0 ? 2000 : 50);
    const content = reading(walk, path, read);
    if (!content) return;
    const entry = findings.file(path, modeOf(stats), content);
    if (settled) this.#known.set(path, { stamp, entry });
  }
}

const modeOf = (stats: Stats): Entry["mode"] =>
  stats.isSymbolicLink() ? "120000" : stats.mode & 0o100 ? "100755" : "100644";

function reading(walk: Walk, path: string, read: () => Buffer | undefined): Buffer | undefined {
  try {
    return read();
  } catch (error) {
    if (codeOf(error) !== "EACCES") throw error;
    walk.locked.push(path);
    return undefined;
  }
}
