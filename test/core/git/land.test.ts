import { existsSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { deleteRef, land, readRefs } from "../../../core/git/land.js";
import { type Files, memory, ODD_NAMES, present, project, readFiles } from "./fixture.js";

const refExists = async (repo, ref) => (await readRefs(repo, [ref])).has(ref);
const REF = "refs/heads/cordon/run";

async function landing(files: Files = { "a.txt": "a\n" }) {
  const p = project(files);
  const [m, repo, base] = [memory(files), await p.repo(), { head: p.git("rev-parse", "HEAD") }];
  const commitsOf = (all: Files[]) => all.map((edits, n) => ({ message: `Step ${n}`, changes: m.changes(edits) }));
  const put = async (...all: Files[]) =>
    (await land(repo, base, [{ ref: REF, commits: commitsOf(all) }], m.readBlob))[0];
  return { p, m, repo, base, put };
}

test("every kind of change lands exactly, with no identity, no hook and nothing of the user's changed", async () => {
  const files = { gone: "1", tool: "2", "dir/x": "3", file: "4" };
  const { p, put } = await landing(files);
  const hook = { run: `#!/bin/sh\ntouch '${p.root}/hook-ran'\nexit 1\n` };
  p.write({ ".git/hooks/reference-transaction": hook, mine: "uncommitted" });
  p.git("config", "commit.gpgSign", "true");
  const before = p.state();
  const odd = Object.fromEntries(ODD_NAMES.map((name) => [name, Buffer.of(0, 255)]));
  const edits = { gone: null, tool: { run: "2" }, "dir/x": null, dir: { link: "tool" }, file: null, "file/in": "" };
  const landed = await put(odd, {}, edits);
  expect(landed).toEqual({ wanted: REF, ref: REF, commit: p.git("rev-parse", REF) });
  expect([p.state(), existsSync(join(p.root, "hook-ran"))]).toEqual([before, false]);
  expect(p.git("for-each-ref", "--format=%(refname)")).toBe(`${REF}\nrefs/heads/main`);
  expect(p.git("log", "--format=%an: %s", REF)).toBe("Cordon: Step 2\nCordon: Step 0\nAda: Start");
  p.write({ ".git/hooks": null, mine: null });
  p.git("switch", "-q", "cordon/run");
  expect(readFiles(p.top)).toEqual(present({ ...odd, ...edits }));
  expect(p.git("fsck", "--strict")).toBe("");
});

test("a message stays text, and several refs land together", async () => {
  const { p, m, repo, base } = await landing();
  const message = "Fix ü\n\ndone\nreset refs/heads/main\nD a.txt";
  const refs = ["one", "two", "none"].map((name) => ({
    ref: `refs/cordon/run/${name}`,
    commits: [{ message: `${message}\0`, changes: m.changes(name === "none" ? {} : { [name]: name }) }],
  }));
  expect((await land(repo, base, refs, m.readBlob)).map(({ ref }) => ref)).toEqual([refs[0].ref, refs[1].ref]);
  expect(p.git("log", "-1", "--format=%B", refs[1].ref)).toBe(message);
  expect(p.git("ls-tree", "--name-only", refs[1].ref)).toBe("a.txt\ntwo");
});

test("a moved file needs no stored content, and a lost one lands nothing", async () => {
  const { p, m, repo, base } = await landing();
  const attempt = (edits: Files) =>
    land(repo, base, [{ ref: REF, commits: [{ message: "x", changes: m.changes(edits) }] }], () =>
      Promise.reject(new Error("lost")),
    );
  await expect(attempt({ b: "new" })).rejects.toThrow("lost");
  expect(await refExists(repo, REF)).toBe(false);
  await attempt({ "a.txt": null, b: "a\n" });
  expect(p.git("show", `${REF}:b`)).toBe("a");
});

test("landing again changes nothing, even at the same time, and a resumed run moves its own branch", async () => {
  const { p, put } = await landing();
  const [first, twin] = await Promise.all([put({ b: "1" }), put({ b: "1" })]);
  expect([twin, await put({ b: "1" })]).toEqual([first, first]);
  expect((await put({ b: "2" }, { c: "3" })).ref).toBe(REF);
  expect((await put({ b: "2" })).ref).toBe(REF);
  expect(p.git("diff", "--name-only", "main", REF)).toBe("b");
});

test.each([
  ["added to", (p) => [p.git("switch", "-q", "cordon/run"), p.commit({ mine: "x" }), p.git("switch", "-q", "main")]],
  [
    "amended",
    (p) => [
      p.git("switch", "-q", "cordon/run"),
      p.git("commit", "--amend", "--no-edit"),
      p.git("switch", "-q", "main"),
    ],
  ],
  ["checked out", (p) => p.git("switch", "-q", "cordon/run")],
  ["checked out in another worktree", (p) => p.git("worktree", "add", "../other", "cordon/run")],
  ["begun to rebase", (p) => expect(() => p.git("rebase", "--exec", "false", "main", "cordon/run")).toThrow()],
])("a branch that the user has %s is neither moved nor deleted", async (_, use) => {
  const { p, put, repo, base } = await landing();
  await put({ b: "1" });
  use(p);
  const commit = p.git("rev-parse", REF);
  expect(await put({ b: "1" })).toEqual({ wanted: REF, ref: REF, commit });
  expect([(await put({ b: "2" })).ref, (await put({ b: "3" })).ref]).toEqual([`${REF}-2`, `${REF}-2`]);
  expect([await deleteRef(repo, base, REF), p.git("rev-parse", REF)]).toEqual([false, commit]);
});

test("a branch named cordon does not stop a result from landing", async () => {
  const { p, put } = await landing();
  p.git("branch", "cordon");
  expect((await put({ b: "1" })).ref).toBe("refs/heads/cordon-run");
});

test("only Cordon's refs can be deleted", async () => {
  const { put, repo, base } = await landing();
  await put({ b: "1" });
  expect([await refExists(repo, REF), await deleteRef(repo, base, REF), await refExists(repo, REF)]).toEqual([
    true,
    true,
    false,
  ]);
  await expect(deleteRef(repo, base, "refs/heads/main")).rejects.toThrow(/not one of Cordon's/);
});

test("a result lands in a shallow, detached clone and can be pushed from it", async () => {
  const { p, m } = await landing();
  const head = p.commit({ second: "2" });
  const clone = join(p.root, "ci");
  p.gitIn(p.root, "clone", "-q", "--depth=1", `file://${p.top}`, clone);
  p.gitIn(clone, "switch", "-qd");
  await land(
    await p.repo(clone),
    { head },
    [{ ref: REF, commits: [{ message: "x", changes: m.changes({ b: "1" }) }] }],
    m.readBlob,
  );
  p.gitIn(clone, "push", "-q", "origin", REF);
  expect(p.git("rev-parse", `${REF}~`)).toBe(head);
});
