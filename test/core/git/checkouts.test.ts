import { spawnSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import {
  cpSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  renameSync,
  utimesSync,
  writeFileSync,
} from "node:fs";
import { dirname, join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { Checkouts } from "../../../core/git/checkouts.js";
import { blobId } from "../../../core/protocol/checkpoint.js";
import { packFile } from "../../../core/protocol/run.js";
import { ODD_NAMES, project, readFiles, writeFiles } from "./fixture.js";

function another(home: string, env) {
  const checkouts = new Checkouts(home, env);
  onTestFinished(() => checkouts.close());
  return checkouts;
}

describe("a checkout", () => {
  test("holds the commit's bytes exactly, under any legal name", async () => {
    const odd = Object.fromEntries(ODD_NAMES.map((name) => [name, `${name.length}\n`]));
    const files = {
      ...odd,
      "a/b/c": "c",
      "a/b.txt": "$Id$\n",
      "a/b0": { run: "x" },
      link: { link: "/etc/passwd" },
      ".gitattributes": "*.txt eol=crlf ident\n",
    };
    const p = project(files);
    const checkout = await p.checkouts.open((await p.snapshot()).base, []);
    expect(readFiles(checkout.folder)).toEqual(files);
    for (const [name, text] of Object.entries(odd)) {
      expect(checkout.entry(name)).toEqual({ mode: "100644", oid: blobId(Buffer.from(text)) });
      expect(String(checkout.content(name))).toBe(text);
      expect(checkout.list("")).toContain(name.split("/")[0]);
    }
    expect(["a", "a/b", "a/b/c", "b"].map(checkout.list)).toEqual([["b.txt", "b", "b0"], ["c"], undefined, undefined]);
    expect([checkout.entry("a"), checkout.entry("zz"), String(checkout.content("link"))]).toEqual([
      null,
      null,
      "/etc/passwd",
    ]);
  });

  test("has the user's history, branches and tags, and none of their config or hooks", async () => {
    const p = project();
    p.git("tag", "-am", "First", "v1");
    p.git("switch", "-qc", "fëature");
    p.commit({ b: "b\n" });
    p.git("remote", "add", "origin", "https://ada:token@example.com/x.git");
    const { folder } = await p.checkouts.open((await p.snapshot()).base, []);
    for (const args of [["for-each-ref"], ["log", "--all", "--decorate"], ["status"]])
      expect(p.gitIn(folder, ...args)).toBe(p.git(...args));
    expect(readFileSync(join(folder, ".git/config"), "utf8")).not.toContain("token");
    expect(existsSync(join(folder, ".git/hooks"))).toBe(false);
  });

  test("in a copy, git trusts the index and still sees an edit made at once", async () => {
    const p = project({ edited: "1\n", forged: "1\n" });
    const { folder } = await p.checkouts.open((await p.snapshot()).base, []);
    const copy = join(p.root, "copy");
    spawnSync("cp", ["-a", folder, copy]);
    writeFiles(copy, { edited: "2\n", forged: "2\n" });
    // Git can only miss this change if it does not read the file.
    spawnSync("touch", ["-r", join(folder, "forged"), join(copy, "forged")]);
    expect(p.gitIn(copy, "status", "--porcelain")).toBe(" M edited");
  });

  test("an empty commit has an empty one", async () => {
    const p = project({});
    const { base } = await p.snapshot();
    expect((await p.checkouts.open(base, [])).list("")).toEqual([]);
  });

  test("one that hides every file is empty", async () => {
    const p = project({ a: "1" });
    const { base } = await p.snapshot();
    expect((await p.checkouts.open(base, ["**"])).list("")).toEqual([]);
  });

  test("is built once for all who ask at the same time", async () => {
    const p = project();
    const { base } = await p.snapshot();
    const all = await Promise.all(
      [1, 2, 3].map(() => another(p.home, p.env)).flatMap((c) => [c.open(base, []), c.open(base, [])]),
    );
    expect(new Set(all.map(({ folder }) => folder)).size).toBe(1);
    expect(readdirSync(join(p.home, "cache/checkouts"))).toEqual([all[0].key]);
  });

  test("needs only the pack files on another machine, and refuses a damaged one", async () => {
    const p = project();
    await p.snapshot();
    p.commit({ b: "b\n" });
    const { base } = await p.snapshot();
    const far = join(p.root, "far");
    const send = () => base.packs.forEach(({ name }) => void cpSync(packFile(p.home, name), packFile(far, name)));
    mkdirSync(dirname(packFile(far, "x")), { recursive: true });
    writeFileSync(packFile(far, base.packs[0].name), "PACK, cut short");
    const worker = another(far, p.env);
    await expect(worker.open(base, [])).rejects.toThrow(/pack .* is damaged/);
    expect(existsSync(packFile(far, base.packs[0].name))).toBe(false);
    send();
    expect(readFiles((await worker.open(base, [])).folder)).toEqual(readFiles(p.top));
  });
});

describe("hide", () => {
  const secret = "hidden-value\n";
  const everything = (p, folder) =>
    p.gitIn(folder, "cat-file", "--batch-all-objects", "--batch") +
    Object.values(readFiles(join(folder, ".git"))).join("");

  test.each([
    ["in HEAD", (p) => p.commit({ "secrets/key": secret })],
    ["deleted since", (p) => [p.commit({ "secrets/key": secret }), p.commit({ secrets: null })]],
    [
      "on another branch",
      (p) => [p.git("switch", "-qc", "side"), p.commit({ "secrets/key": secret }), p.git("switch", "-q", "main")],
    ],
    [
      "only under a tag",
      (p) => [p.commit({ "secrets/key": secret }), p.git("tag", "-am", "v", "v"), p.git("reset", "--hard", "@~")],
    ],
    [
      "added and removed by merges alone",
      (p) => {
        for (const edits of [{ "secrets/key": secret }, { secrets: null }]) {
          const side = p.git("commit-tree", "-p", "main~0", "-m", "Side", "HEAD^{tree}");
          p.git("merge", "-q", "--no-ff", "--no-commit", side);
          p.commit(edits);
        }
      },
    ],
  ])("leaves no trace of a file %s", async (_, make) => {
    const p = project();
    make(p);
    const { base } = await p.snapshot();
    const checkout = await p.checkouts.open(base, ["secrets/**"]);
    expect(everything(p, checkout.folder)).not.toMatch(/hidden-value|secrets/);
    expect([readFiles(checkout.folder), checkout.entry("secrets/key"), checkout.list("")]).toEqual([
      { "a.txt": "a\n" },
      null,
      ["a.txt"],
    ]);
    expect(p.gitIn(checkout.folder, "rev-list", "--all", "--count")).toBe("1");
    expect(p.gitIn(checkout.folder, "status", "-sb") + p.gitIn(checkout.folder, "fsck")).toBe("## main");
    expect(String(await p.checkouts.readBlob(base, blobId(Buffer.from(secret))))).toBe(secret);
  });

  test("that matches nothing shares the ordinary checkout", async () => {
    const p = project();
    const { base } = await p.snapshot();
    expect((await p.checkouts.open(base, [".env"])).key).toBe((await p.checkouts.open(base, [])).key);
  });
});

describe("pruning", () => {
  const age = (folder: string) => readdirSync(folder).forEach((name) => void utimesSync(join(folder, name), 1e9, 1e9));

  test("50 runs in one repository leave a bounded cache", async () => {
    const p = project();
    for (let run = 0; run < 50; run++) {
      if (run % 3 === 0) p.commit({ [`f${run}`]: "x" });
      (await p.checkouts.open((await p.snapshot()).base, [])).release();
      await p.checkouts.prune();
    }
    expect(readdirSync(join(p.home, "cache/checkouts"))).toHaveLength(6);
    age(join(p.home, "cache/packs"));
    await p.checkouts.prune({ checkouts: 0 });
    expect(readFiles(p.home)).toEqual({});
  });

  test("spares what another holds and what a run still needs", async () => {
    const p = project();
    const { base } = await p.snapshot();
    const holder = another(p.home, p.env);
    const { folder } = await holder.open(base, []);
    age(join(p.home, "cache/packs"));
    expect(await p.checkouts.prune({ checkouts: 0 })).toEqual({ checkouts: 0, packs: 0 });
    expect(readFiles(folder)).toEqual({ "a.txt": "a\n" });
    await holder.close();
    expect(await p.checkouts.prune({ checkouts: 0, keep: [base] })).toEqual({ checkouts: 1, packs: 0 });
    expect(await p.checkouts.prune()).toEqual({ checkouts: 0, packs: 1 });
  });

  test("the hold of a process that died counts for nothing", async () => {
    const p = project();
    const { folder } = await another(p.home, p.env).open((await p.snapshot()).base, []);
    const leases = join(folder, "../leases");
    const [held] = readdirSync(leases);
    renameSync(join(leases, held), join(leases, randomUUID()));
    expect(await p.checkouts.prune({ checkouts: 0 })).toMatchObject({ checkouts: 1 });
  });
});
