// A real repository, home folder and backend, with short ways to open workspaces on them.
import { execFileSync } from "node:child_process";
import { chmodSync, mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { afterAll, beforeAll, onTestFinished } from "vitest";
import { Checkouts } from "../../core/git/checkouts.js";
import { findRepo } from "../../core/git/repo.js";
import { snapshot } from "../../core/git/snapshot.js";
import { Checkpoint, type Entry, entryOf } from "../../core/protocol/checkpoint.js";
import type { Env } from "../../core/util/places.js";
import type { Backend, CommandOptions, SandboxPlan } from "../../sandbox/sandbox.js";
import { type CaptureOptions, Workspace } from "../../sandbox/workspace.js";
import { makeFolder, removeFolder } from "../support/folder.js";

export type MakeBackend = (options: { home: string; env: Env }) => Promise<Backend>;
export type Site = ReturnType<typeof useSite>;

/** A text that starts with `#!` is made executable, and one that starts with `-> ` is a link. */
export function writeFiles(top: string, files: Record<string, string>): void {
  for (const [path, text] of Object.entries(files)) {
    const file = join(top, path);
    mkdirSync(dirname(file), { recursive: true });
    if (text.startsWith("-> ")) symlinkSync(text.slice(3), file);
    else writeFileSync(file, text);
    if (text.startsWith("#!")) chmodSync(file, 0o755);
  }
}

const FILES = {
  ".gitignore": "*.log\nbuild/\nnode_modules\n.venv\n.env\n",
  "README.md": "readme\n",
  "run.sh": "#!/bin/sh\necho ran\n",
  "src/a.txt": "a\n",
  "src/b.txt": "b\n",
  "src/deep/c.txt": "c\n",
  "test/t.txt": "t\n",
  "build/kept.txt": "tracked though ignored\n",
  "secrets/key.txt": "hidden words\n",
  pointer: "-> src/a.txt",
};

/** One backend for the tests of a `describe`. `prepare` may add to the home folder and the worker's variables. */
export function useSite(makeBackend: MakeBackend, prepare?: (home: string) => Env) {
  const blobs = new Map<string, Buffer>();
  let checkouts: Checkouts;
  let base: Awaited<ReturnType<typeof snapshot>>["base"];

  const site = {
    root: "",
    repo: "",
    home: "",
    state: "",
    env: {} as Env,
    backend: undefined as unknown as Backend,

    /** `from`, with these files written or deleted. */
    async checkpoint(files: Record<string, string | null>, from = Checkpoint.base) {
      const checkout = await checkouts.open(base, []);
      checkout.release();
      const changes = Object.entries(files).map(([path, text]) => {
        const content = Buffer.from(text?.replace(/^-> /, "") ?? "");
        const mode = text?.startsWith("-> ") ? "120000" : text?.startsWith("#!") ? "100755" : "100644";
        const after = text === null ? null : entryOf(mode, content);
        if (after) blobs.set(after.oid, content);
        return { path, before: checkout.entry(path), after };
      });
      return from.with(changes);
    },

    async plan(more: Partial<SandboxPlan> = {}) {
      const checkout = await checkouts.open(base, more.hide ?? []);
      onTestFinished(() => checkout.release());
      return { run: "run", task: "task", checkout, hide: [], prepared: {}, env: {}, resources: {}, ...more };
    },

    async open(more: Partial<SandboxPlan> = {}, checkpoint = Checkpoint.base) {
      const read = async (_: string, { oid }: Entry) => blobs.get(oid) ?? checkouts.readBlob(base, oid);
      const workspace = await Workspace.open(site.backend, await site.plan(more), checkpoint, read);
      onTestFinished(() => workspace.close());
      const { sandbox } = workspace;
      const run = (command: string, options: Partial<CommandOptions> = {}) =>
        sandbox.run(command, { timeoutMs: 60_000, ...options });
      /** The output of a command that must pass. */
      const sh = async (command: string) => {
        const { exit, output } = await run(`set -e; ${command}`);
        if (exit !== 0) throw new Error(`${command} exited ${exit}: ${output}`);
        return output;
      };
      /** Runs a command and settles. `files` is the patch, written as for `writeFiles`. */
      const step = async (command: string, options: Partial<CaptureOptions> = {}) => {
        await sh(command);
        const settled = await workspace.capture({ mayWrite: () => true, ...options });
        for (const [oid, content] of settled.patch.blobs) blobs.set(oid, content);
        const text = ({ mode, oid }: Entry) => `${mode === "120000" ? "-> " : ""}${blobs.get(oid)}`;
        const files = Object.fromEntries(settled.patch.changes.map(({ path, after }) => [path, after && text(after)]));
        return { ...settled, files };
      };
      return { workspace, sandbox, run, sh, step };
    },
  };

  beforeAll(async () => {
    site.root = makeFolder();
    [site.repo, site.home, site.state] = ["my repo", "home", "state"].map((name) => join(site.root, name));
    writeFiles(site.home, { "note.txt": "private note" });
    site.env = { PATH: process.env.PATH, HOME: site.home, WORKER_KEY: "made-up-key", ...prepare?.(site.home) };
    writeFiles(site.repo, FILES);
    const git = (...args: string[]) =>
      execFileSync("git", ["-c", "user.name=Test", "-c", "user.email=test@example.com", ...args], {
        cwd: site.repo,
        env: site.env,
      });
    git("init", "-qb", "main");
    git("add", "-Af");
    mkdirSync(join(site.repo, "module"));
    git("update-index", "--add", "--cacheinfo", `160000,${"1".repeat(40)},module`);
    git("commit", "-qm", "Start");
    writeFiles(site.repo, { ".env": "private dotenv" });
    ({ base } = await snapshot(await findRepo(site.repo, site.env), { home: site.state }));
    checkouts = new Checkouts(site.state, site.env);
    site.backend = await makeBackend({ home: site.state, env: site.env });
  });

  afterAll(async () => {
    await site.backend?.close();
    await checkouts?.close();
    removeFolder(site.root);
  });
  return site;
}
