import { chownSync, existsSync, readdirSync, rmSync, truncateSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { blobReader } from "../../../core/git/blobs.js";
import { findRepo, listFiles } from "../../../core/git/repo.js";
import { checkTravelSize, MAX_SNAPSHOT_BYTES, restoreBase } from "../../../core/git/snapshot.js";
import { TOOL_CACHE_RULES } from "../../../core/git/uncommitted.js";
import { blobId, Checkpoint } from "../../../core/protocol/checkpoint.js";
import { Base } from "../../../core/protocol/run.js";
import { findCarried } from "../../../sandbox/environment/carry.js";
import { memory, numbered, ODD_NAMES, project, readFiles, writeFiles } from "./fixture.js";

const refusal = (message: RegExp) => ({ name: "UsageError", message: expect.stringMatching(message) });
const contents = ({ changes, blobs }) =>
  Object.fromEntries(changes.map((c) => [c.path, c.after && String(blobs.get(c.after.oid))]));

describe("finding the repository", () => {
  test("works from a folder inside, and from a git hook's environment", async () => {
    const p = project({ "src/a.txt": "a\n" });
    const repo = await findRepo(join(p.top, "src"), { ...p.env, GIT_INDEX_FILE: "elsewhere" });
    expect(repo).toEqual({
      top: p.top,
      folder: "src",
      gitDir: `${p.top}/.git`,
      commonDir: `${p.top}/.git`,
      env: p.env,
    });
  });

  test("each refusal names its cause and cure", async () => {
    const p = project(null);
    p.gitIn(p.root, "init", "-q", "--bare", "bare");
    await expect(p.repo(p.root)).rejects.toMatchObject(refusal(/not in a git repository.*git init/));
    await expect(p.repo(join(p.root, "bare"))).rejects.toMatchObject(refusal(/bare repository.*clone/));
    await expect(findRepo(p.top, { PATH: p.root })).rejects.toMatchObject(refusal(/git is not on the PATH/));
    await expect(p.snapshot()).rejects.toMatchObject(refusal(/no commits yet.*git commit/));
    await expect(project(null, "--object-format=sha256").repo()).rejects.toMatchObject(refusal(/sha256/));
    expect(existsSync(p.home)).toBe(false);
  });

  test.runIf(process.getuid?.() === 0)(
    "another user's repository is refused with the command that trusts it",
    async () => {
      const p = project();
      chownSync(p.top, 12345, 12345);
      await expect(p.repo()).rejects.toMatchObject(refusal(/safe\.directory '.*my repo'$/));
    },
  );

  test("files are listed as the user sees them", async () => {
    const p = project({ ".gitignore": "*.log\n", kept: "", gone: "" });
    p.write({ gone: null, "new\nfile": "", "x.log": "" });
    expect(await listFiles(await p.repo())).toEqual([".gitignore", "kept", "new\nfile"]);
  });

  test("blobs of any size come through one reader, which outlives a missing one", async () => {
    const large = Buffer.alloc(3_000_000, "\0\n\xff", "latin1");
    const p = project({ large, empty: "" });
    const blobs = blobReader(await p.repo());
    const ids = [blobId(large), "1".repeat(40), p.git("rev-parse", "HEAD"), blobId(Buffer.alloc(0))];
    const read = await Promise.all(ids.map((oid) => blobs.read(oid).then(blobId, () => "refused")));
    await blobs.close();
    expect(read).toEqual([ids[0], "refused", "refused", ids[3]]);
  });
});

describe("uncommitted work", () => {
  test("on a feature branch, tasks start from exactly that, and nothing of the user's changes", async () => {
    const files = {
      ".gitignore": ".env\n",
      staged: "1\n",
      edited: "1\n",
      gone: "1\n",
      tool: "1\n",
      "dir/x": "1\n",
      f: "1\n",
      undone: "1\n",
      uncached: "1\n",
    };
    const p = project(files);
    p.git("switch", "-qc", "feature");
    p.write({ staged: "2\n", undone: "2\n" });
    p.git("add", "-A");
    p.git("rm", "-q", "--cached", "uncached");
    const edits = {
      ...Object.fromEntries(ODD_NAMES.map((name) => [name, "odd\n"])),
      ...{ staged: "3\n", edited: "2\n", gone: null, tool: { run: "1\n" }, "dir/x": null, dir: { link: "/etc" } },
      ...{ f: null, "f/inner": Buffer.of(0, 255), undone: "1\n" },
    };
    p.write({ ...edits, ".env": "KEY=1\n" });
    const [before, objects] = [p.state(), p.git("count-objects", "-v")];
    const { base, uncommitted, warnings } = await p.snapshot();
    expect(Base.parse(base)).toMatchObject({ head: p.git("rev-parse", "HEAD"), branch: "refs/heads/feature" });
    expect(uncommitted.changes).toEqual(memory(files).changes(edits));
    expect(uncommitted.changes.every(({ after }) => !after || uncommitted.blobs.has(after.oid))).toBe(true);
    expect([p.state(), p.git("count-objects", "-v"), warnings]).toEqual([before, objects, []]);
  });

  test("line endings and filters are stored as git would store them", async () => {
    const p = project({ "lf.txt": "a\nb\n", "crlf.txt": "a\r\nb\r\n", ".gitattributes": "*.up filter=up\n" });
    p.git("config", "core.autocrlf", "true");
    p.git("config", "filter.up.clean", "tr a-z A-Z");
    p.write({ "lf.txt": "a\r\nc\r\n", "crlf.txt": "a\r\nc\r\n", "x.up": "shout" });
    const { uncommitted, warnings } = await p.snapshot();
    expect(contents(uncommitted)).toEqual({ "lf.txt": "a\nc\n", "crlf.txt": "a\r\nc\r\n", "x.up": "SHOUT" });
    expect(warnings).toEqual([expect.stringContaining('filter "up"')]);
    p.git("add", "-A");
    for (const { path, after } of uncommitted.changes) expect(after?.oid).toBe(p.git("rev-parse", `:${path}`));
  });

  test("a merge in progress arrives with its conflicts, and a warning", async () => {
    const p = project();
    p.git("switch", "-qc", "other");
    p.commit({ "a.txt": "other\n", b: "b\n" });
    p.git("switch", "-q", "main");
    p.commit({ "a.txt": "main\n" });
    expect(() => p.git("merge", "other")).toThrow();
    const { uncommitted, warnings } = await p.snapshot();
    expect(contents(uncommitted)).toEqual({ "a.txt": expect.stringContaining("<<<<<<< HEAD"), b: "b\n" });
    expect(uncommitted.changes[0].before?.oid).toBe(p.git("rev-parse", "HEAD:a.txt"));
    expect(warnings.join("\n")).toMatch(/merge is in progress.*\n.*unresolved conflicts: a\.txt/);
  });

  test("a huge untracked file is left out by name, and too much in all is refused", async () => {
    const p = project();
    p.write({ "dump.sql": "" });
    truncateSync(join(p.top, "dump.sql"), 101e6);
    expect(await p.snapshot()).toMatchObject({
      uncommitted: { changes: [] },
      warnings: [expect.stringContaining("dump.sql")],
    });
    truncateSync(join(p.top, "a.txt"), 501e6);
    await expect(p.snapshot()).rejects.toMatchObject(refusal(/501 MB.*\.gitignore/));
  });

  test("ignored dependency folders are carried, at any depth", async () => {
    const p = project({ ".gitignore": "node_modules\nbuild/\n*.log\n", "vendor/tracked": "", "web/a": "" });
    p.write({ "node_modules/x/node_modules/y": "", "web/node_modules/z": "", "build/o": "", "vendor/x.log": "" });
    p.write({ ".venv/.gitignore": "*\n", ".venv/bin/python": "" });
    const { ignored, uncommitted } = await p.snapshot();
    const { carried } = findCarried(p.top, ignored, { include: [], proof: true });
    expect([carried, uncommitted.changes]).toEqual([[".venv", "node_modules", "web/node_modules"], []]);
  });

  test("after the user builds, an older checkout is not reused", async () => {
    const p = project({ ".gitignore": "target\n" });
    p.write({ "target/debug/deps/x": "" });
    const key = async () => {
      const { base, ignored } = await p.snapshot();
      const { builtAt } = findCarried(p.top, ignored, { include: [], proof: true });
      return (await p.checkouts.open({ ...base, builtAt }, [])).key;
    };
    const first = await key();
    expect(await key()).toBe(first);
    utimesSync(join(p.top, "target/debug/deps"), new Date(), Date.now() / 1000 + 5);
    expect(await key()).not.toBe(first);
  });

  test("the user's own ignore files travel with the base", async () => {
    const p = project();
    writeFiles(p.root, { ".config/git/ignore": "*.swp" });
    p.write({ ".git/info/exclude": "notes/\n" });
    expect((await p.snapshot()).base.exclude).toBe(`${TOOL_CACHE_RULES}*.swp\nnotes/\n\n`);
  });
});

describe("history", () => {
  test("a later run packs only what is new, and other runs' results change nothing", async () => {
    const p = project({ big: numbered(20_000) });
    const first = (await p.snapshot()).base;
    p.git("branch", "cordon/earlier");
    expect((await p.snapshot()).base).toEqual(first);
    p.commit({ small: "x\n" });
    const [old, added] = (await p.snapshot()).base.packs;
    expect(old).toEqual(first.packs[0]);
    expect(added.bytes).toBeLessThan(500);
  });

  test("a commit that the user dropped no longer travels", async () => {
    const p = project();
    p.git("switch", "-qc", "feature");
    p.commit({ key: "secret\n" });
    const first = (await p.snapshot()).base;
    p.git("reset", "-q", "--hard", "HEAD~");
    p.commit({ b: "b\n" });
    const { base } = await p.snapshot();
    expect(base.packs[0]).toEqual(first.packs[0]);
    await expect(p.checkouts.readBlob(base, blobId(Buffer.from("secret\n")))).rejects.toThrow(/no blob/);
  });

  test("packs that are gone are made again, for a new run and for an old one", async () => {
    const p = project();
    p.commit({ b: "b\n" });
    const { base } = await p.snapshot();
    const packs = join(p.home, "cache/packs");
    for (const name of readdirSync(packs).filter((name) => name.endsWith(".pack"))) rmSync(join(packs, name));
    p.commit({ c: "c\n" });
    const restored = await p.checkouts.open(await restoreBase(await p.repo(), p.home, base), []);
    expect(readFiles(restored.folder)).toEqual({ "a.txt": "a\n", b: "b\n" });
    const next = await p.checkouts.open((await p.snapshot()).base, []);
    expect(p.gitIn(next.folder, "rev-list", "--count", "HEAD")).toBe("3");
  });

  test("too much for remote workers is refused with the cure", async () => {
    const taken = await project().snapshot();
    checkTravelSize(taken);
    taken.base.packs[0].bytes = MAX_SNAPSHOT_BYTES + 1;
    expect(() => checkTravelSize(taken)).toThrow(/1000 MB.*--depth 1/);
  });

  test.each(["refs/heads/a\nb", "refs/../../x", "HEAD"])("a base cannot name the branch %j", async (branch) => {
    expect(Base.safeParse({ ...(await project().snapshot()).base, branch }).success).toBe(false);
  });
});

describe("kinds of repository", () => {
  const files = { "a.txt": "3\n", "dir/b": "b\n" };
  const url = (p) => `file://${p.top}`;

  test.each([
    ["a linked worktree", (p) => p.git("worktree", "add", "-qb", "side", "../copy"), 3],
    [
      "a shallow, detached clone",
      (p) => [p.gitIn(p.root, "clone", "-q", "--depth=2", url(p), "copy"), p.gitIn(`${p.root}/copy`, "switch", "-qd")],
      2,
    ],
    ["a partial clone", (p) => p.gitIn(p.root, "clone", "-q", "--filter=blob:none", url(p), "copy"), 1],
    ["a sparse checkout", (p) => p.gitIn(p.root, "clone", "-q", "--sparse", url(p), "copy"), 3],
    ["a clone that borrows objects", (p) => p.gitIn(p.root, "clone", "-q", "--shared", p.top, "copy"), 3],
  ])("%s works", async (_, make, commits) => {
    const p = project({ ...files, "a.txt": "1\n" });
    p.commit({ "a.txt": "2\n" });
    p.commit(files);
    p.git("config", "uploadpack.allowFilter", "true");
    make(p);
    writeFiles(join(p.root, "copy"), { new: "n\n" });
    const { base, uncommitted } = await p.snapshot(join(p.root, "copy"));
    const { folder } = await p.checkouts.open(base, []);
    expect([readFiles(folder), contents(uncommitted)]).toEqual([files, { new: "n\n" }]);
    expect(p.gitIn(folder, "rev-list", "--count", "HEAD")).toBe(`${commits}`);
    expect(p.gitIn(folder, "fsck", "--no-dangling")).toBe("");
  });

  test("a partial clone that lacks files of HEAD is refused", async () => {
    const p = project(files);
    p.git("config", "uploadpack.allowFilter", "true");
    p.gitIn(p.root, "clone", "-q", "--sparse", "--filter=blob:none", url(p), "copy");
    await expect(p.snapshot(join(p.root, "copy"))).rejects.toMatchObject(
      refusal(/partial clone.*sparse-checkout disable/),
    );
  });

  test("content that the user lacks, or has not committed in a submodule, is warned of", async () => {
    const pointer = `version https://git-lfs.github.com/spec/v1\noid sha256:${"a".repeat(64)}\nsize 5\n`;
    const p = project({ ".gitattributes": "*.bin filter=lfs -text\n", "model.bin": pointer });
    p.git("submodule", "add", "-q", project().top, "lib");
    p.git("submodule", "add", "-q", project().top, "edited");
    p.commit({});
    p.git("submodule", "deinit", "-q", "lib");
    p.write({ "edited/a.txt": "not committed\n" });
    p.git("init", "-q", "nested");
    const { base, uncommitted, warnings } = await p.snapshot();
    const checkout = await p.checkouts.open(base, []);
    expect(Checkpoint.base.with(uncommitted.changes).id).toBe(Checkpoint.base.id);
    expect([checkout.entry("lib")?.mode, readdirSync(join(checkout.folder, "lib"))]).toEqual(["160000", []]);
    expect(String(checkout.content("model.bin"))).toBe(pointer);
    expect(String(checkout.content("edited/a.txt"))).toBe("a\n");
    expect(warnings).toEqual([
      expect.stringMatching(/commits: lib\. Run `git submodule update --init --recursive`/),
      expect.stringMatching(/Run `git lfs install`/),
      expect.stringMatching(/content: model\.bin\. Run `git lfs pull`/),
      expect.stringMatching(/nested repositories: edited, nested/),
    ]);
  });

  test("a file that is hidden in a submodule is in none of the checkout's repositories", async () => {
    const p = project();
    p.git("submodule", "add", "-q", project({ "open.txt": "open\n", "key.txt": "secret\n" }).top, "vendor/lib");
    p.commit({});
    const { base } = await p.snapshot();
    const { folder, list } = await p.checkouts.open(base, ["vendor/lib/key.txt"]);
    expect([list("vendor/lib"), p.gitIn(folder, "status", "--porcelain")]).toEqual([["open.txt"], ""]);
    const objects = (top) => p.gitIn(top, "cat-file", "--batch-all-objects", "--batch");
    expect(objects(folder) + objects(join(folder, "vendor/lib"))).not.toMatch(/secret|key\.txt/);
    const without = await p.checkouts.open(base, ["vendor"]);
    expect(readdirSync(without.folder)).toEqual([".git", ".gitmodules", "a.txt"]);
  });

  test("damage to a cached submodule is repaired, and a base is not restored without the submodule", async () => {
    const p = project();
    p.git("submodule", "add", "-q", project().top, "lib");
    p.commit({});
    const { base } = await p.snapshot();
    const damaged = await p.checkouts.open(base, []);
    writeFiles(damaged.folder, { "lib/a.txt": "damaged\n" });
    damaged.release();
    expect(String((await p.checkouts.open({ ...base }, [])).content("lib/a.txt"))).toBe("a\n");
    rmSync(join(p.home, "cache", "packs"), { recursive: true });
    p.git("submodule", "deinit", "-q", "lib");
    await expect(restoreBase(await p.repo(), p.home, base)).rejects.toMatchObject(refusal(/git submodule update/));
  });
});
