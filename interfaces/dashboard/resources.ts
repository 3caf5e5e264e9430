// Answers the page's reads. The server and the self-contained page both come through here.

import { diffByFile } from "../../core/git/diff.js";
import { type BaseReader, baseReader } from "../../core/git/linked.js";
import type { Change, ReadEntry } from "../../core/protocol/checkpoint.js";
import type { CheckedEvidence } from "../../core/protocol/report.js";
import { messageOf, UsageError } from "../../core/util/errors.js";
import { clip, oneLine, plural } from "../../core/util/text.js";
import { changesOf } from "../../orchestrator/run/archive/contents.js";
import { receiptNamed, repoOf } from "../../orchestrator/run/archive/runs.js";
import type { ProcessContext } from "../../orchestrator/run/context.js";
import type { EvidenceDetail, FileDiff, Image, Resources } from "./data.js";
import { excerpt } from "./excerpt.js";
import { imageOf } from "./image.js";
import type { RunReader } from "./reader.js";

/** In lines. */
const MAX_LINES = { citedOutput: 1000, citedFile: 400, output: 10_000 };

export class RunResources {
  /** Opened only for a file that the archive lacks, so that the rest can be read without the repository. */
  #base?: Promise<BaseReader>;

  constructor(
    private readonly context: ProcessContext,
    private readonly reader: RunReader,
    /** What the page says where something cannot be read. */
    private readonly explain: (error: unknown) => string = messageOf,
  ) {}

  async get(path: string, since?: number): Promise<Resources[keyof Resources]> {
    const [kind, task = "", key = ""] = path.split("/");
    if (kind === "overview") return this.reader.overview(since);
    this.reader.task(task);
    if (kind === "detail") return this.reader.detail(task);
    if (kind === "diff") return this.#diff(task);
    if (kind === "claim") return this.#evidence(task, key);
    if (kind === "output") return excerpt(this.#output(task, key).text, { maxLines: MAX_LINES.output, end: "end" });
    if (kind === "images") return this.#output(task, key).images;
    throw new UsageError(`A run has no ${oneLine(path)}.`);
  }

  async close(): Promise<void> {
    await (await this.#base?.catch(() => undefined))?.close();
  }

  readonly #read: ReadEntry = async (path, entry) => {
    const { found } = this.reader;
    const kept = found.archive.findBlob(entry.oid);
    if (kept) return kept;
    this.#base ??= repoOf(this.context, found).then((repo) => baseReader(repo, found.record.run.base));
    return (await this.#base).read(path, entry);
  };

  async #diff(id: string): Promise<FileDiff[]> {
    const task = this.reader.view.tasks.get(id);
    return task?.start ? fileDiffs(changesOf(this.reader.found.archive, task), this.#read) : [];
  }

  #output(task: string, receipt: string): { text: string; ms: number; images: Image[] } {
    const output = this.reader.history(task).outputs.get(receipt);
    if (!output) throw new UsageError(`Task ${task} has no receipt ${oneLine(receipt)}.`);
    return {
      text: output.blob ? this.reader.found.archive.blob(output.blob).toString() : output.text,
      ms: output.ms,
      images: output.images.flatMap(({ base64 }) => imageOf(Buffer.from(base64, "base64")) ?? []),
    };
  }

  #evidence(task: string, key: string): Promise<EvidenceDetail[]> {
    const claim = this.reader.history(task).claims.get(key);
    if (!claim) throw new UsageError(`Task ${task} has no such claim.`);
    return Promise.all(
      claim.evidence.map((evidence) =>
        this.#evidenceDetail(task, evidence).then(
          (record) => ({ evidence, ...record }),
          (error: unknown) => ({ evidence, error: this.explain(error) }),
        ),
      ),
    );
  }

  /** Only what the check itself found is opened, so a pointer cannot be used to read anything else. */
  async #evidenceDetail(task: string, evidence: CheckedEvidence): Promise<Omit<EvidenceDetail, "evidence">> {
    const { receipt, file, quote, found, verdict } = evidence;
    if (verdict === "unsupported") return {};
    if (receipt && found) {
      const { text, ms, images } = this.#output(task, receiptNamed(receipt));
      return { ms, images, excerpt: excerpt(text, { quote, maxLines: MAX_LINES.citedOutput, end: "end" }) };
    }
    if (file && found?.blob) return this.#file(file, found.blob, evidence);
    if (!evidence.task) return {};
    const child = this.reader.task(evidence.task);
    const { id, description, summary } = child;
    const claims = this.reader.history(id).reported;
    return { child: { id, description, summary, claims, state: this.reader.stateOf(child) } };
  }

  async #file(path: string, oid: string, { quote, lines }: CheckedEvidence): Promise<Omit<EvidenceDetail, "evidence">> {
    const content = await this.#read(path, { oid, mode: "100644" });
    const image = imageOf(content, path);
    const images = image && [image];
    if (content.includes(0)) return images ? { images } : { error: "It is a binary file." };
    const focus = { quote, lines, maxLines: MAX_LINES.citedFile, end: "start" } as const;
    return { images, excerpt: excerpt(content.toString(), focus) };
  }
}

const DIFF_LIMITS = { linesPerFile: 2000, lines: 20_000, characters: 2000 };

async function fileDiffs(changes: Change[], read: ReadEntry): Promise<FileDiff[]> {
  const files: FileDiff[] = [];
  let room = DIFF_LIMITS.lines;
  for (const [change, patch] of await diffByFile(changes, read, { binary: false })) {
    const file = fileDiff(change, patch, room);
    room -= file.lines.length;
    files.push(file);
  }
  return files;
}

function fileDiff({ path, before, after }: Change, patch: string, room: number): FileDiff {
  const lines: string[] = [];
  const notes: string[] = [];
  let inHunks = false;
  for (const line of patch.split("\n").slice(0, -1)) {
    inHunks = line.startsWith("@@") || (inHunks && !line.startsWith("diff "));
    if (inHunks) lines.push(line);
    else if (line.startsWith("Binary files")) notes.push("A binary file.");
  }
  if (before && after && before.mode !== after.mode) notes.push(`Its mode went from ${before.mode} to ${after.mode}.`);
  if (after?.mode === "120000") notes.push("A symbolic link.");
  const shown = lines.slice(0, Math.min(room, DIFF_LIMITS.linesPerFile));
  const left = lines.length - shown.length;
  if (left > 0) notes.push(`${plural(left, "more line")} left out. \`cordon diff\` prints all.`);
  return {
    path,
    change: !before ? "added" : after ? "changed" : "deleted",
    added: lines.filter((line) => line.startsWith("+")).length,
    removed: lines.filter((line) => line.startsWith("-")).length,
    lines: shown.map((line) => clip(line, DIFF_LIMITS.characters)),
    notes,
  };
}
