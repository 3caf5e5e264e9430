// A terminal shows no image, so `show` keeps a copy of each cited one in the run's archive, and names it.
// An SVG gets no copy, since it would run its scripts once opened. It is text, and is shown as that.
import { existsSync, mkdirSync } from "node:fs";
import { dirname, join } from "node:path";
import { blobId } from "../../core/protocol/checkpoint.js";
import { imageIn } from "../../core/protocol/images.js";
import { type CheckedEvidence, type Claim, citedChild, type Report } from "../../core/protocol/report.js";
import { messageOf } from "../../core/util/errors.js";
import { writeWhole } from "../../core/util/write.js";
import { withContents } from "../../orchestrator/run/archive/contents.js";
import { type ArchivedRun, findRun, receiptNamed, repoOf } from "../../orchestrator/run/archive/runs.js";
import { type ProcessContext, processContext } from "../../orchestrator/run/context.js";
import { note } from "./output.js";
import type { ImageCopy, ShownEvidence } from "./views/claims.js";

export class ImageCopies {
  /** The images in calls' results, by task and receipt. The journal is read once, and only if one is asked for. */
  #results?: Map<string, Buffer[]>;

  private constructor(
    private readonly context: ProcessContext,
    private readonly archived: ArchivedRun,
  ) {}

  static async of(run: string): Promise<ImageCopies> {
    const context = processContext({ onNotice: note });
    return new ImageCopies(context, await findRun(context, run));
  }

  /** Gives the report `images` wherever a task's claims, or those of the children that they cite, rest on one. */
  async addTo(report: Report, id: string): Promise<void> {
    const task = report.tasks.find((one) => one.id === id);
    const claims: Claim[] = (task?.parent ? task.claims : task && report.claims) ?? [];
    const evidence: ShownEvidence[] = claims.flatMap((claim) => claim.evidence);
    for (const one of evidence) one.images = await this.#cited(id, one);
    for (const child of new Set(evidence.map((one) => citedChild(id, one))))
      if (child?.startsWith(`${id}.`)) await this.addTo(report, child);
  }

  ofReceipt(task: string, receipt: string): ImageCopy[] {
    this.#results ??= this.#readResults();
    return (this.#results.get(`${task} ${receipt}`) ?? []).flatMap((content) => this.#copy(content));
  }

  async #cited(task: string, { receipt, file, found }: CheckedEvidence): Promise<ImageCopy[]> {
    if (receipt && found && found.tool !== "Bash") return this.ofReceipt(task, receiptNamed(receipt));
    if (!file || !found?.blob || !/\.(png|jpe?g|gif|webp)$/i.test(file)) return [];
    const { archive } = this.archived;
    const entry = { oid: found.blob, mode: "100644" } as const;
    try {
      const content =
        archive.findBlob(entry.oid) ??
        (await withContents(archive, await repoOf(this.context, this.archived), (read) => read(file, entry)));
      return this.#copy(content);
    } catch (error) {
      note(`A cited image cannot be read. ${messageOf(error)}`);
      return [];
    }
  }

  #readResults(): Map<string, Buffer[]> {
    const results = new Map<string, Buffer[]>();
    for (const entries of this.archived.archive.journal().read()) {
      for (const entry of entries.filter((one) => one.type === "tool.completed")) {
        const images = entry.result.content.filter((block) => block.type === "image");
        results.set(
          `${entry.task} ${entry.receipt}`,
          images.map(({ base64 }) => Buffer.from(base64, "base64")),
        );
      }
    }
    return results;
  }

  /** Its content decides its name, so nothing of the path comes from a task. */
  #copy(content: Buffer): ImageCopy[] {
    const { facts, block } = imageIn(content) ?? {};
    if (!facts || !block) return [];
    const name = `${blobId(content).slice(0, 12)}.${block.mediaType.replace("image/", "")}`;
    const path = join(this.archived.archive.folder, "images", name);
    try {
      mkdirSync(dirname(path), { recursive: true });
      if (!existsSync(path)) writeWhole(path, content);
      return [{ facts, path }];
    } catch (error) {
      note(`No copy of an image could be made. ${messageOf(error)}`);
      return [{ facts }];
    }
  }
}
