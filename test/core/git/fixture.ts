import { execFileSync } from "node:child_process";
import {
  lstatSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  realpathSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { onTestFinished } from "vitest";
import { apply } from "../../../core/git/apply.js";
import { Checkouts } from "../../../core/git/checkouts.js";
import { driversFrom } from "../../../core/git/merge-text.js";
import { findRepo } from "../../../core/git/repo.js";
import { snapshot } from "../../../core/git/snapshot.js";
import { blobId, Checkpoint, entryOf } from "../../../core/protocol/checkpoint.js";
import { decodeName, encodeName } from "../../../core/protocol/names.js";

/** A file's content, an executable's or a link's. Null deletes. */
export type File = string | Buffer | { run: string } | { link: string };
export type Files = Record<string, File | null>;

export const ODD_NAMES = [
  "with space.txt",
  " leading and trailing ",
  "line\nbreak",
  "tab\there",
  'quote"and\\slash',
  "-dash",
  ":(glob)*?[a]",
  "ünï/文件 😀",
  decodeName(Buffer.from("caf\xe9/\xff\xfe", "latin1")),
  "x".repeat(255),
];

export const numbered = (count: number, edits: Record<number, string> = {}, word = "line") =>
  Array.from({ length: count }, (_, index) => `${edits[index + 1] ?? `${word} ${index + 1}`}\n`).join("");

function stored(file: File) {
  if (typeof file === "string" || Buffer.isBuffer(file)) return { mode: "100644", content: Buffer.from(file) } as const;
  if ("run" in file) return { mode: "100755", content: Buffer.from(file.run) } as const;
  return { mode: "120000", content: Buffer.from(file.link) } as const;
}

export function writeFiles(top: string, files: Files) {
  for (const [path, file] of Object.entries(files).sort(([, a], [, b]) => +!!a - +!!b)) {
    const place = encodeName(join(top, path));
    if (file !== null) mkdirSync(encodeName(dirname(join(top, path))), { recursive: true });
    rmSync(place, { force: true, recursive: true });
    if (file === null) continue;
    const { mode, content } = stored(file);
    if (mode === "120000") symlinkSync(content, place);
    else writeFileSync(place, content, { mode: mode === "100755" ? 0o755 : 0o644 });
  }
}

const asFile = (mode: string, content: Buffer): File => {
  if (mode === "120000") return { link: String(content) };
  if (mode === "100755") return { run: String(content) };
  return content.equals(Buffer.from(String(content))) && !content.includes(0) ? String(content) : content;
};

export function readFiles(top: string, folder = ""): Files {
  const found = readdirSync(encodeName(join(top, folder)), "buffer").flatMap((name) => {
    const path = join(folder, decodeName(name));
    const place = encodeName(join(top, path));
    const stats = lstatSync(place);
    if (stats.isDirectory()) return path === ".git" ? [] : Object.entries(readFiles(top, path));
    if (stats.isSymbolicLink()) return [[path, asFile("120000", readlinkSync(place, "buffer"))]];
    return [[path, asFile(stats.mode & 0o100 ? "100755" : "100644", readFileSync(place))]];
  });
  return Object.fromEntries(found);
}

export const present = (files: Files): Files => Object.fromEntries(Object.entries(files).filter(([, f]) => f !== null));

/** Checkpoints on a base that holds `files`, with no repository behind them. */
export function memory(files: Files) {
  const blobs = new Map<string, Buffer>();
  const entry = (file?: File | null) => {
    if (file === null || file === undefined) return null;
    const { mode, content } = stored(file);
    blobs.set(blobId(content), content);
    return entryOf(mode, content);
  };
  const readBlob = async (oid: string) => blobs.get(oid) ?? Promise.reject(new Error(`No blob ${oid}`));
  const edited = (edits: Files) =>
    Checkpoint.base.with(
      Object.keys(edits).map((path) => ({ path, before: entry(files[path]), after: entry(edits[path]) })),
    );
  return {
    edited,
    readBlob,
    changes: (edits: Files) => edited(edits).changes,
    read: (_path: string, { oid }: { oid: string }) => readBlob(oid),
    drivers: (paths: string[]) =>
      driversFrom(async (path) => (files[path] ? stored(files[path]).content : undefined), paths),
    keep: (more: Map<string, Buffer>) => more.forEach((content, oid) => void blobs.set(oid, content)),
    filesOf: (checkpoint: Checkpoint) =>
      present({
        ...files,
        ...Object.fromEntries(
          checkpoint.changes.map(({ path, after }) => [
            path,
            after && asFile(after.mode, blobs.get(after.oid) as Buffer),
          ]),
        ),
      }),
  };
}

/** A user's repository with one commit. Git has no identity there, except in the test's own commands. */
export function project(files: Files | null = { "a.txt": "a\n" }, ...init: string[]) {
  const root = realpathSync(mkdtempSync(join(tmpdir(), "cordon-git-")));
  const [top, home] = [join(root, "my repo"), join(root, "state")];
  const env = { PATH: process.env.PATH, HOME: root, GIT_CONFIG_NOSYSTEM: "1", GIT_CEILING_DIRECTORIES: dirname(root) };
  const checkouts = new Checkouts(home, env);
  onTestFinished(async () => {
    await checkouts.close();
    rmSync(root, { recursive: true, force: true });
  });
  const settings = ["-c", "user.name=Ada", "-c", "user.email=ada@example.com", "-c", "protocol.file.allow=always"];
  const gitIn = (cwd: string, ...args: string[]) =>
    execFileSync("git", [...settings, ...args], {
      cwd,
      env: { ...env, GIT_OPTIONAL_LOCKS: "0" },
      encoding: "utf8",
      stdio: "pipe",
    }).trimEnd();
  const git = (...args: string[]) => gitIn(top, ...args);
  const commit = (edits: Files, message = "Change") => {
    writeFiles(top, edits);
    git("add", "-A");
    git("commit", "-qm", message, "--allow-empty");
    return git("rev-parse", "HEAD");
  };
  gitIn(root, "init", "-qb", "main", ...init, top);
  if (files) commit(files, "Start");
  return {
    root,
    top,
    home,
    env,
    checkouts,
    git,
    gitIn,
    commit,
    write: (edits: Files) => writeFiles(top, edits),
    repo: (cwd = top) => findRepo(cwd, env),
    snapshot: async (cwd = top) => snapshot(await findRepo(cwd, env), { home }),
    /** All that Cordon must leave alone. */
    state: () => ({
      files: readFiles(top),
      index: readFileSync(join(top, ".git/index")),
      head: git("rev-parse", "HEAD", "--symbolic-full-name", "HEAD"),
    }),
  };
}

/** A project, and `run` to apply one task's changes to it. Each call gives all of them, as after a further turn. */
export async function applying(files: Files) {
  const [p, m] = [project(files), memory(files)];
  const [repo, notices] = [await p.repo(), [] as string[]];
  const options = {
    head: p.git("rev-parse", "HEAD"),
    record: join(p.home, "applied.json"),
    home: p.home,
    notify: (text: string) => void notices.push(text),
  };
  const run = (edits: Files, markers = false) => apply(repo, m.changes(edits), m.read, { ...options, markers });
  return { p, m, repo, options, notices, run };
}
