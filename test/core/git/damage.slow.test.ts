import {
  chmodSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
  utimesSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { leaseSealed } from "../../../core/git/cache.js";
import { Checkouts } from "../../../core/git/checkouts.js";
import { git } from "../../../core/git/git.js";
import { recoverBase } from "../../../core/git/packs.js";
import { blobId } from "../../../core/protocol/checkpoint.js";
import { gitAccepts } from "../../../core/protocol/names.js";
import { packFile } from "../../../core/protocol/run.js";
import { makeFolder, removeFolder } from "../../support/folder.js";
import { project, readFiles } from "./fixture.js";

const FILES = { "a.txt": "a\n", "dir/b": "b\n" };

function flip(file: string) {
  const content = readFileSync(file);
  content[content.length >> 1] ^= 1;
  writeFileSync(file, content);
}

function inPacks(folder: string, ending: string) {
  const packs = join(folder, ".git/objects/pack");
  return join(
    packs,
    readdirSync(packs).find((name) => name.endsWith(ending)),
  );
}

test.each([
  ["an emptied file", (at) => writeFileSync(join(at, "a.txt"), "")],
  [
    "a file changed under its old size and date",
    (at) => {
      const { atime, mtime } = statSync(join(at, "a.txt"));
      flip(join(at, "a.txt"));
      utimesSync(join(at, "a.txt"), atime, mtime);
    },
  ],
  ["a lost folder", (at) => rmSync(join(at, "dir"), { recursive: true })],
  ["a stray file", (at) => writeFileSync(join(at, "dir/stray"), "")],
  ["a changed mode", (at) => chmodSync(join(at, "a.txt"), 0o755)],
  ["an emptied listing", (at) => writeFileSync(join(at, "../listing"), "")],
  ["an emptied index", (at) => writeFileSync(join(at, ".git/index"), "")],
  ["a damaged pack", (at) => flip(writable(inPacks(at, ".pack")))],
  ["a damaged pack index", (at) => flip(writable(inPacks(at, ".idx")))],
])("a checkout with %s is built anew", async (_, damage) => {
  const p = project(FILES);
  const first = await p.checkouts.open((await p.snapshot()).base, []);
  damage(first.folder);
  const { base } = await p.snapshot();
  const second = await p.checkouts.open(base, []);
  expect(readFiles(second.folder)).toEqual(FILES);
  expect(second.list("")).toEqual(["a.txt", "dir"]);
  expect(p.gitIn(second.folder, "status", "-s") + p.gitIn(second.folder, "fsck")).toBe("");
  expect([first.isIntact([]), second.isIntact(Object.keys(FILES))]).toEqual([false, true]);
});

function writable(file: string) {
  chmodSync(file, 0o644);
  return file;
}

test("a whole checkout is used again, and damage to one in use is found at the file", async () => {
  const p = project(FILES);
  const checkout = await p.checkouts.open((await p.snapshot()).base, []);
  const other = new Checkouts(p.home, p.env);
  onTestFinished(() => other.close());
  await other.open((await p.snapshot()).base, []);
  expect(checkout.isIntact(["a.txt", "new"])).toBe(true);
  writeFileSync(join(checkout.folder, "a.txt"), "");
  expect(checkout.isIntact(["a.txt"])).toBe(false);
  expect(() => checkout.content("a.txt")).toThrow(/damaged/);
});

test("a worker whose cache was deleted fetches and builds it again", async () => {
  const p = project(FILES);
  const { base } = await p.snapshot();
  const home = join(p.root, "worker");
  const worker = new Checkouts(home, p.env, async (name, file) => {
    mkdirSync(join(file, ".."), { recursive: true });
    writeFileSync(file, readFileSync(packFile(p.home, name)));
  });
  onTestFinished(() => worker.close());
  for (let round = 0; round < 2; round++) {
    expect(readFiles((await worker.open(base, [])).folder)).toEqual(FILES);
    expect(String(await worker.readBlob(base, blobId(Buffer.from("b\n"))))).toBe("b\n");
    rmSync(home, { recursive: true });
  }
});

test("a base commit that git has pruned is put back from the cache", async () => {
  const p = project(FILES);
  p.commit({ dropped: "only here\n" });
  const [{ base }, repo] = [await p.snapshot(), await p.repo()];
  const prune = () => [p.git("reflog", "expire", "--expire=now", "--all"), p.git("gc", "-q", "--prune=now")];
  p.git("reset", "-q", "--hard", "@~");
  prune();
  expect(() => p.git("cat-file", "-e", base.head)).toThrow();
  await recoverBase(repo, p.home, base);
  expect(p.git("show", `${base.head}:dropped`)).toBe("only here");
  prune();
  rmSync(p.home, { recursive: true });
  expect(await recoverBase(repo, p.home, base)).toBe(false);
});

test("a repository that has moved is reported as moved", async () => {
  const p = project();
  const repo = await p.repo();
  renameSync(p.top, join(p.root, "elsewhere"));
  await expect(git(repo, ["status"])).rejects.toThrow(/my repo has been moved or deleted/);
});

test("the names that git refuses are known", () => {
  const p = project();
  const oid = p.git("rev-parse", "HEAD:a.txt");
  const strict = ["-c", "core.protectHFS=true", "-c", "core.protectNTFS=true"];
  const names = [".gitmodules", "a/.GitModules", ".gitmodules/x", ".gitmodules .", "gitmod~1", ".gitmodules:x"];
  names.push(".git:x", "a\\.git", ".git\\x", ".g\u200cit/x", "git~1/x", ".github/x", ".gitmodules2", "a\\b", "a:b");
  for (const mode of ["100644", "120000"]) {
    const accepted = names.filter((name) => {
      rmSync(join(p.top, ".git/index"), { force: true });
      try {
        return p.git(...strict, "update-index", "--add", "--cacheinfo", `${mode},${oid},${name}`) === "";
      } catch {
        return false;
      }
    });
    expect(names.filter((name) => gitAccepts(name, mode))).toEqual(accepted);
  }
});

test("a folder whose cache is deleted while it is built is built again, whether or not the build noticed", async () => {
  const home = makeFolder();
  onTestFinished(() => removeFolder(home));
  let builds = 0;
  const leased = await leaseSealed(home, join(home, "cache/one"), {}, async (draft) => {
    writeFileSync(join(draft, "first"), "");
    if (++builds <= 2) rmSync(join(home, "cache"), { recursive: true });
    if (builds === 2) mkdirSync(draft, { recursive: true });
    writeFileSync(join(draft, "second"), "");
  });
  expect([builds, readdirSync(leased.folder).sort()]).toEqual([3, ["first", "leases", "seal", "second"]]);
  leased.release();
});
