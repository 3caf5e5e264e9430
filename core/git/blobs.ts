import type { Socket } from "node:net";
import { Oid } from "../protocol/checkpoint.js";
import { type GitContext, startGit, waitForExit } from "./git.js";

export interface BlobReader {
  /** Rejects if the repository has no such blob. */
  read(oid: string): Promise<Buffer>;
  close(): Promise<void>;
}

interface Request {
  resolve(content: Buffer): void;
  reject(error: unknown): void;
}

/** Reads blobs through one process, which starts at the first read and keeps Node alive only while one is open. */
export function blobReader(repo: GitContext): BlobReader {
  let batch: CatFile | undefined;
  return {
    async read(oid) {
      if (!batch?.running) batch = new CatFile(repo);
      return batch.read(Oid.parse(oid));
    },
    close: async () => batch?.close(),
  };
}

class CatFile {
  running = true;
  readonly #child;
  readonly #ended: Promise<void>;
  readonly #waiting: Request[] = [];
  #header = "";
  #body?: { type: string; bytes: Buffer; filled: number };

  constructor(repo: GitContext) {
    this.#child = startGit(repo, ["cat-file", "--batch"]);
    this.#child.stdout.on("data", (chunk: Buffer) => this.#take(chunk));
    this.#ended = waitForExit(this.#child, "cat-file")
      .then(() => new Error("git cat-file ended before it answered."))
      .catch((error: unknown) => error)
      .then((error) => {
        this.running = false;
        for (const request of this.#waiting.splice(0)) request.reject(error);
      });
  }

  read(oid: string): Promise<Buffer> {
    this.#keepAlive("ref");
    this.#child.stdin.write(`${oid}\n`);
    return new Promise((resolve, reject) => this.#waiting.push({ resolve, reject }));
  }

  close(): Promise<void> {
    this.running = false;
    this.#keepAlive("ref");
    this.#child.stdin.end();
    return this.#ended;
  }

  /** An answer is `<oid> missing\n`, or `<oid> <type> <size>\n<content>\n`. */
  #take(chunk: Buffer): void {
    for (let at = 0; at < chunk.length; ) {
      const body = this.#body;
      if (body) {
        const copied = chunk.copy(body.bytes, body.filled, at);
        at += copied;
        body.filled += copied;
        if (body.filled === body.bytes.length) this.#answer(body.type === "blob" ? body.bytes.subarray(0, -1) : null);
        continue;
      }
      const end = chunk.indexOf("\n", at) + 1 || chunk.length;
      this.#header += chunk.toString("latin1", at, end);
      at = end;
      if (!this.#header.endsWith("\n")) return;
      const [, type = "", size] = this.#header.split(" ");
      if (size) this.#body = { type, bytes: Buffer.allocUnsafe(Number(size) + 1), filled: 0 };
      else this.#answer(null);
    }
  }

  #answer(content: Buffer | null): void {
    const request = this.#waiting.shift();
    if (content) request?.resolve(content);
    else request?.reject(new Error(`The repository has no blob ${this.#header.slice(0, 40)}.`));
    this.#header = "";
    this.#body = undefined;
    if (this.running && this.#waiting.length === 0) this.#keepAlive("unref");
  }

  #keepAlive(how: "ref" | "unref"): void {
    const { stdin, stdout, stderr } = this.#child;
    this.#child[how]();
    for (const pipe of [stdin, stdout, stderr]) (pipe as Socket)[how]();
  }
}
