// Answers the page's reads. The server and the self-contained page both come through here.

import { blobReader } from "../../core/git/repo.js";
import type { ReadEntry } from "../../core/protocol/checkpoint.js";
import type { CheckedEvidence } from "../../core/protocol/report.js";
import { messageOf, UsageError } from "../../core/util/errors.js";
import { oneLine } from "../../core/util/text.js";
import { repoOf } from "../../orchestrator/run/archive/runs.js";
import { changesOf } from "../../orchestrator/run/archive/work.js";
import type { Site } from "../../orchestrator/run/site.js";
import type { Exhibit, FileDiff, Resources } from "./data.js";
import { diffsOf } from "./diffs.js";
import { passageOf } from "./passage.js";
import type { Reader } from "./reader.js";

/** In lines. */
const MOST = { citedOutput: 1000, citedFile: 400, output: 10_000 };

export class RunResources {
  /** Opened only for a file that the archive lacks, so that the rest can be read without the repository. */
  #base?: Promise<ReturnType<typeof blobReader>>;

  constructor(
    private readonly site: Site,
    private readonly reader: Reader,
    /** What the page says where something cannot be read. */
    private readonly explain: (error: unknown) => string = messageOf,
  ) {}

  async get(path: string, since?: number): Promise<Resources[keyof Resources]> {
    const [kind, task = "", key = ""] = path.split("/");
    if (kind === "overview") return this.reader.overview(since);
    this.reader.task(task);
    if (kind === "detail") return this.reader.detail(task);
    if (kind === "diff") return this.#diff(task);
    if (kind === "claim") return this.#exhibits(task, key);
    if (kind === "output") return passageOf(this.#output(task, key).text, { most: MOST.output, end: "end" });
    throw new UsageError(`A run has no ${oneLine(path)}.`);
  }

  async close(): Promise<void> {
    await (await this.#base?.catch(() => undefined))?.close();
  }

  readonly #read: ReadEntry = async (_, { oid }) => {
    const kept = this.reader.found.archive.findBlob(oid);
    if (kept) return kept;
    this.#base ??= repoOf(this.site, this.reader.found).then((repo) => blobReader(repo));
    return (await this.#base).read(oid);
  };

  async #diff(id: string): Promise<FileDiff[]> {
    const task = this.reader.view.tasks.get(id);
    return task?.start ? diffsOf(changesOf(this.reader.found.archive, task), this.#read) : [];
  }

  #output(task: string, receipt: string): { text: string; ms: number } {
    const output = this.reader.story(task).outputs.get(receipt);
    if (!output) throw new UsageError(`Task ${task} has no receipt ${oneLine(receipt)}.`);
    return output.blob ? { ...output, text: this.reader.found.archive.blob(output.blob).toString() } : output;
  }

  #exhibits(task: string, key: string): Promise<Exhibit[]> {
    const claim = this.reader.story(task).claims.get(key);
    if (!claim) throw new UsageError(`Task ${task} has no such claim.`);
    return Promise.all(
      claim.evidence.map((evidence) =>
        this.#behind(task, evidence).then(
          (record) => ({ evidence, ...record }),
          (error: unknown) => ({ evidence, trouble: this.explain(error) }),
        ),
      ),
    );
  }

  /** Only what the check itself found is opened, so a pointer cannot be used to read anything else. */
  async #behind(task: string, evidence: CheckedEvidence): Promise<Omit<Exhibit, "evidence">> {
    const { receipt, file, quote, found, verdict } = evidence;
    if (verdict === "unsupported") return {};
    if (receipt && found) {
      const { text, ms } = this.#output(task, receipt.replace(/^\[|\]$/g, ""));
      return { ms, passage: passageOf(text, { quote, most: MOST.citedOutput, end: "end" }) };
    }
    if (file && found?.blob) return this.#lines(file, found.blob, evidence);
    if (!evidence.task) return {};
    const child = this.reader.task(evidence.task);
    const { id, description, summary } = child;
    const claims = this.reader.story(id).reported;
    return { child: { id, description, summary, claims, state: this.reader.stateOf(child) } };
  }

  async #lines(path: string, oid: string, { quote, lines }: CheckedEvidence): Promise<Omit<Exhibit, "evidence">> {
    const content = await this.#read(path, { oid, mode: "100644" });
    if (content.includes(0)) return { trouble: "It is a binary file." };
    return { passage: passageOf(content.toString(), { quote, lines, most: MOST.citedFile, end: "start" }) };
  }
}
