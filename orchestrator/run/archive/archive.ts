// A run as plain files. docs/archive.md describes them, and later releases must go on reading them.

import {
  copyFileSync,
  existsSync,
  mkdirSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { rm } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import * as z from "zod";
import type { Blobs } from "../../../core/protocol/checkpoint.js";
import { blobId, Checkpoint, Oid } from "../../../core/protocol/checkpoint.js";
import type { LogEntry } from "../../../core/protocol/events.js";
import { Report } from "../../../core/protocol/report.js";
import { Run } from "../../../core/protocol/run.js";
import { UsageError } from "../../../core/util/errors.js";
import { writeWhole } from "../../../core/util/write.js";
import { TraceMark } from "../../telemetry/source.js";
import { RunView } from "../view/run.js";
import { blobIdOfFile, damaged, ifPresent, inBatches, namesIn, readJson, syncToDisk, writeJson } from "./files.js";
import { cutShort, LogFile, linesOf } from "./log-file.js";

const FORMAT = 1;

export const RunRecord = z.object({
  format: z.literal(FORMAT),
  /** The checkout that the run lands in, and the git folder that holds its refs. */
  repository: z.object({ top: z.string(), commonDir: z.string() }),
  /** Where the archive was written, which tells a copy from the original. */
  folder: z.string(),
  sandbox: z.enum(["bubblewrap", "docker", "remote"]),
  run: Run,
});
export type RunRecord = z.infer<typeof RunRecord>;

/** Where each task's work was last landed. */
const Landed = z.record(z.string(), z.object({ ref: z.string(), commit: Oid }));
export type Landed = z.infer<typeof Landed>;

/** What `cordon pr` last pushed: a commit, and the checkpoint of the run's own files in it. */
const Shipped = z.object({
  remote: z.string(),
  branch: z.string(),
  commit: Oid,
  files: Oid,
  url: z.string().optional(),
});
export type Shipped = z.infer<typeof Shipped>;

export const runsFolder = (home: string): string => join(home, "runs");

export class Archive {
  readonly folder: string;
  /** The files that may not be on the disk yet. */
  readonly #unsynced = new Set<string>();

  constructor(
    readonly home: string,
    readonly id: string,
  ) {
    this.folder = join(runsFolder(home), id);
  }

  /** Holds the private server's data while the run is in it. */
  get serverFolder(): string {
    return this.#path("redis");
  }

  /** A folder is a run from the moment that it has its record. */
  get exists(): boolean {
    return existsSync(this.#path("run.json"));
  }

  /** Whether anything has happened in it. */
  get written(): boolean {
    return (statSync(this.#path("journal.jsonl"), { throwIfNoEntry: false })?.size ?? 0) > 0;
  }

  get finished(): boolean {
    return existsSync(this.#path("report.json"));
  }

  /** A request that outlasts any process, so that a run can end as cancelled with no worker to stop its tasks. */
  get cancelled(): boolean {
    return existsSync(this.#path("cancelled"));
  }

  set cancelled(asked: boolean) {
    if (asked) writeFileSync(this.#path("cancelled"), "");
    else rmSync(this.#path("cancelled"), { force: true });
  }

  /** Makes the folders. A copy may lack those that were empty. */
  prepare(): void {
    mkdirSync(this.#path("blobs"), { recursive: true, mode: 0o700 });
    // CI often keeps the state inside the checkout, where it must not pass for uncommitted work.
    const ignore = join(this.home, ".gitignore");
    if (!existsSync(ignore) && !existsSync(join(this.home, ".git"))) writeFileSync(ignore, "*\n");
  }

  record(): RunRecord {
    const file = this.#path("run.json");
    const stored = readJson(file);
    if (stored === undefined && this.written) throw damaged(file, "is missing");
    if (stored === undefined) throw new UsageError(`There is no run ${this.id}. See \`cordon ls\`.`);
    const format = z.object({ format: z.number() }).safeParse(stored).data?.format;
    if (format !== undefined && format > FORMAT) {
      throw new UsageError(`A newer Cordon wrote run ${this.id}, in format ${format}. Upgrade to open it.`);
    }
    const record = checked(RunRecord, stored, file);
    if (record.run.id === this.id) return record;
    throw new UsageError(`${this.folder} holds run ${record.run.id}. Give the folder that name.`);
  }

  saveRecord(given: Omit<RunRecord, "format" | "folder">): RunRecord {
    const record = { format: FORMAT, folder: this.folder, ...given } as const;
    writeJson(this.#path("run.json"), record);
    this.#unsynced.add(this.#path("run.json"));
    return record;
  }

  /** Reading it throws if it is shorter than its seal. A host that can fetch the rest asks for it `unchecked`. */
  journal({ unchecked = false } = {}): LogFile {
    return new LogFile(this.#path("journal.jsonl"), () => (unchecked ? 0 : this.sealedBytes));
  }

  /** How much of the journal is known to have reached the disk. A seal that cannot be read vouches for nothing. */
  get sealedBytes(): number {
    return Number(ifPresent(() => readFileSync(this.#path("seal"), "utf8"))) || 0;
  }

  set sealedBytes(bytes: number) {
    writeWhole(this.#path("seal"), `${bytes}\n`);
  }

  /** Folds all that the journal holds. */
  view(run: Run): RunView {
    // Cordon 0.1 wrote no seal. There, a cut shows in a report that tells of an ending which the journal lacks.
    const ending = this.sealedBytes === 0 ? this.report()?.status : undefined;
    const [view, journal] = [new RunView(run), this.journal()];
    for (const entries of journal.read()) for (const entry of entries) view.add(entry);
    if (ending && (view.length === 0 || (ending !== "cancelled" && !view.over))) throw cutShort(journal.file);
    return view;
  }

  /** Puts another history of the run in the journal's place, and keeps the old one beside it. */
  replaceJournal(entries: LogEntry[]): void {
    const file = this.#path("journal.jsonl");
    copyFileSync(file, this.#path("journal.replaced.jsonl"));
    this.sealedBytes = 0;
    writeWhole(file, linesOf(entries));
  }

  /** Undefined if it is missing, or if its content does not have that id. */
  findBlob(id: string): Buffer | undefined {
    const content = ifPresent(() => readFileSync(this.#blobPath(id)));
    return content && blobId(content) === id ? content : undefined;
  }

  blob(id: string): Buffer {
    const content = this.findBlob(id);
    if (content) return content;
    this.checkNotDiscarded([id]);
    throw damaged(this.#blobPath(id), "is missing or changed");
  }

  blobSizes(): Map<string, number> {
    return new Map(this.#blobIds().map((id) => [id, statSync(this.#blobPath(id)).size]));
  }

  /** They are listed first, so that their absence is never taken for damage. */
  discardBlobs(ids: string[]): void {
    writeJson(this.#path("discarded.json"), [...this.#discarded(), ...ids]);
    for (const id of ids) rmSync(this.#blobPath(id), { force: true });
  }

  checkNotDiscarded(ids: string[]): void {
    const discarded = this.#discarded();
    if (!ids.some((id) => discarded.has(id) && !existsSync(this.#blobPath(id)))) return;
    throw new UsageError(
      `Run ${this.id} no longer has a large file as it was at that point, since it was later overwritten or deleted. Choose a later receipt.`,
    );
  }

  checkpoint(id: string): Checkpoint {
    return id === Checkpoint.base.id ? Checkpoint.base : Checkpoint.parse(this.blob(id));
  }

  async *blobs(): AsyncGenerator<[id: string, content: Buffer]> {
    for (const id of this.#blobIds()) yield [id, this.blob(id)];
  }

  /** Makes sure that the archive has this blob. */
  async keepBlob(id: string, fetch: () => Promise<Buffer> | Buffer): Promise<void> {
    if (ifPresent(() => blobIdOfFile(this.#blobPath(id))) !== id) writeWhole(this.#blobPath(id), await fetch());
    this.#unsynced.add(this.#blobPath(id));
  }

  async keepBlobs(blobs: Blobs): Promise<void> {
    for (const [id, content] of blobs) await this.keepBlob(id, () => content);
  }

  /** Resolves once all that was written so far would outlast a power cut. */
  async sync(): Promise<void> {
    const files = [...this.#unsynced, this.#path("journal.jsonl"), this.#path("blobs"), this.folder];
    this.#unsynced.clear();
    await inBatches([...files, dirname(this.folder)], syncToDisk);
  }

  /** Present while the run is finished. */
  report(): Report | undefined {
    return this.#read("report.json", Report);
  }

  saveReport(report: Report | undefined): void {
    if (report) writeJson(this.#path("report.json"), report);
    else rmSync(this.#path("report.json"), { force: true });
  }

  landed(): Landed {
    return this.#read("refs.json", Landed) ?? {};
  }

  saveLanded(refs: Landed): void {
    writeJson(this.#path("refs.json"), refs);
  }

  /** Where `apply` remembers what one working tree has had of one task's changes. */
  appliedFile(key: string): string {
    return this.#path("applied", `${key}.json`);
  }

  /** Whether any working tree has had some of its changes. */
  get applied(): boolean {
    return namesIn(this.#path("applied")).length > 0;
  }

  shipped(): Shipped | undefined {
    return this.#read("shipped.json", Shipped);
  }

  saveShipped(shipped: Shipped): void {
    writeJson(this.#path("shipped.json"), shipped);
  }

  traceMark(): TraceMark | undefined {
    return this.#read("trace.json", TraceMark);
  }

  /** A run whose set-up was faulty may be gone by now. */
  saveTraceMark(mark: TraceMark): void {
    ifPresent(() => writeJson(this.#path("trace.json"), mark));
  }

  /** The run is gone at once, and its files follow. */
  async remove(): Promise<void> {
    const aside = join(dirname(this.folder), `.${basename(this.folder)}.${process.pid}`);
    ifPresent(() => renameSync(this.folder, aside));
    await rm(aside, { recursive: true, force: true });
  }

  #read<T>(name: string, schema: z.ZodType<T>): T | undefined {
    const stored = readJson(this.#path(name));
    return stored === undefined ? undefined : checked(schema, stored, this.#path(name));
  }

  #discarded(): Set<string> {
    return new Set(this.#read("discarded.json", z.array(Oid)));
  }

  #blobIds(): string[] {
    return namesIn(this.#path("blobs")).filter((name) => Oid.safeParse(name).success);
  }

  #blobPath(id: string): string {
    return this.#path("blobs", Oid.parse(id));
  }

  #path(...names: string[]): string {
    return join(this.folder, ...names);
  }
}

function checked<T>(schema: z.ZodType<T>, value: unknown, file: string): T {
  const result = schema.safeParse(value);
  if (result.success) return result.data;
  throw damaged(file, `has no valid ${result.error.issues[0]?.path.join(".") || "content"}`);
}
