// Copies a workspace's ignored files out of a sandbox, as tar archives. These are untrusted input.
import { closeSync, futimesSync, linkSync, mkdirSync, openSync, symlinkSync, writeFileSync } from "node:fs";
import tar, { type Header } from "tar-stream";
import { decodeLatin1, encodeName, foldersAbove, shellWord } from "../../core/protocol/names.js";
import type { ShellPool } from "./shell.js";
import { inBatches } from "./words.js";

/** Gives the top paths. None is a link, so each can be mounted or copied as it is. */
export async function exportIgnored(shells: ShellPool, into: string): Promise<string[]> {
  const tops = await ignoredPaths(shells);
  const extractor = new Extractor(into);
  const operands = tops.map((path) => `./${path}`);
  for (const command of inBatches("tar -cf -", operands)) {
    const archive = tar.extract({ filenameEncoding: "latin1" } as object);
    const unpack = async () => {
      for await (const entry of archive) await extractor.add(entry.header, entry as AsyncIterable<Buffer>);
    };
    const send = async () => {
      // Status 1 only says that a file changed while it was read.
      await shells.inWorkspace(`${command} || (($? == 1))`, {
        sink: (chunk) => archive.destroyed || archive.write(chunk),
      });
      archive.end(null);
    };
    const outcomes = await Promise.allSettled([unpack(), send().catch((error: Error) => archive.destroy(error))]);
    if (outcomes[0].status === "rejected") throw outcomes[0].reason;
  }
  return tops.filter((path) => extractor.has(path));
}

async function ignoredPaths(shells: ShellPool): Promise<string[]> {
  const status = await shells.inWorkspace(
    "git status --porcelain -z --no-renames --ignored=matching --untracked-files=normal",
  );
  const rows = status.toString("latin1").split("\0");
  let paths = rows.filter((row) => row.startsWith("!! ")).map((row) => decodeLatin1(row.slice(3).replace(/\/$/, "")));
  // A folder that ignores all of itself, as a virtual environment does, is one path.
  for (const file of paths.filter((path) => path.endsWith("/.gitignore"))) {
    const folder = file.slice(0, -"/.gitignore".length);
    const visible = await shells.inWorkspace(
      `git --literal-pathspecs ls-files -co --exclude-standard -- ${shellWord(folder)}`,
    );
    const covered = paths.some((path) => file.startsWith(`${path}/`));
    if (visible.length === 0 && !covered) paths = [...paths.filter((path) => !path.startsWith(`${folder}/`)), folder];
  }
  return paths;
}

/** Unpacks without following a link: it creates each path only once, and only directly in a folder that it created. */
export class Extractor {
  readonly #top: string;
  readonly #made = new Map<string, "folder" | "file">();

  constructor(top: string) {
    this.#top = top;
  }

  has(path: string): boolean {
    return this.#made.has(path);
  }

  async add(header: Header, content: AsyncIterable<Buffer>): Promise<void> {
    const { type, mode, mtime } = header;
    // Extended headers are already decoded.
    const pax = (header.pax ?? {}) as { path?: string; linkpath?: string };
    const path = workspacePath(pax.path ?? decodeLatin1(header.name));
    const link = pax.linkpath ?? decodeLatin1(header.linkname ?? "");
    for (const folder of foldersAbove(path)) this.#makeFolder(folder);

    if (type === "directory") this.#makeFolder(path);
    else if (type === "symlink") symlinkSync(encodeName(link), this.#onDisk(path));
    else if (type === "link" && this.#made.get(workspacePath(link)) === "file") {
      linkSync(this.#onDisk(workspacePath(link)), this.#onDisk(path));
      this.#made.set(path, "file");
    } else if (type === "file") {
      const file = openSync(this.#onDisk(path), "wx", mode & 0o100 ? 0o755 : 0o644);
      try {
        for await (const chunk of content) writeFileSync(file, chunk);
        futimesSync(file, mtime, mtime);
      } finally {
        closeSync(file);
      }
      this.#made.set(path, "file");
      return;
    }
    for await (const _ of content);
  }

  #makeFolder(path: string): void {
    if (this.#made.get(path) !== "folder") mkdirSync(this.#onDisk(path), 0o755);
    this.#made.set(path, "folder");
  }

  #onDisk(path: string): Buffer {
    return encodeName(`${this.#top}/${path}`);
  }
}

function workspacePath(name: string): string {
  const path = name.replace(/^\.\/|\/$/g, "");
  if (path.split("/").some((part) => /^\.{0,2}$/.test(part))) throw new Error(`${name} is not inside the workspace.`);
  return path;
}
