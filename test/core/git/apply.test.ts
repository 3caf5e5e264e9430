import { chmodSync, existsSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { diffByFile, diffText } from "../../../core/git/diff.js";
import {
  applying,
  type Files,
  memory,
  numbered,
  ODD_NAMES,
  present,
  project,
  readFiles,
  writeFiles,
} from "./fixture.js";

const odd = (content: string) => Object.fromEntries(ODD_NAMES.map((name) => [name, content]));
const reversed = numbered(5000).split("\n").reverse().join("\n");
const FILES: Files = {
  ...odd("old\n"),
  text: numbered(30),
  "old/gone": "x",
  tool: "x",
  "dir/x": "x",
  file: "x",
  kind: "x",
  binary: Buffer.of(0, 1),
  crlf: "a\r\nb\r\n",
  emptied: "x\n",
  empty: "",
  long: numbered(5000),
};
const EDITS: Files = {
  ...odd("new"),
  ...{
    text: numbered(30, { 2: "-- two", 29: "\\ x" }),
    "old/gone": null,
    tool: { run: "x" },
    "dir/x": null,
    dir: "x\n",
  },
  ...{
    file: null,
    "file/in": "\ufeffé\n",
    kind: { link: "text" },
    crlf: "a\r\nc\r\n",
    emptied: "",
    empty: null,
    blank: "",
  },
  ...{
    binary: Buffer.from(numbered(99, { 1: "\0" })),
    latin1: Buffer.from("caf\xe9\n", "latin1"),
    long: reversed,
    "new name": { run: "" },
  },
};

describe("apply", () => {
  test("writes every kind of change, leaves the index alone, and does nothing the second time", async () => {
    const { p, run } = await applying(FILES);
    const before = p.state();
    expect(await run(EDITS)).toEqual({ applied: Object.keys(EDITS).sort(), conflicts: [] });
    expect(p.state()).toEqual({ ...before, files: present({ ...FILES, ...EDITS }) });
    expect(existsSync(join(p.top, "old"))).toBe(false);
    expect(await run(EDITS)).toEqual({ applied: [], conflicts: [] });
  });

  test("keeps the user's later edits and permissions, also in a file that moved", async () => {
    const { p, run } = await applying({ f: numbered(9), old: numbered(9, {}, "old") });
    p.write({ f: numbered(9, { 1: "mine" }), old: numbered(9, { 1: "mine" }, "old") });
    chmodSync(join(p.top, "f"), 0o600);
    await run({ f: numbered(9, { 9: "run" }), old: null, moved: numbered(9, {}, "old") });
    expect(readFiles(p.top)).toEqual({
      f: numbered(9, { 1: "mine", 9: "run" }),
      moved: numbered(9, { 1: "mine" }, "old"),
    });
    expect(statSync(join(p.top, "f")).mode & 0o777).toBe(0o600);
  });

  test("a conflict changes nothing, unless markers are asked for", async () => {
    const { p, run } = await applying({ f: "0\n", g: "0\n", ".gitignore": ".env\n" });
    p.write({ f: "mine\n", g: "mine too\n", ".env": "KEY=mine\n" });
    const [before, edits] = [p.state(), { f: "run\n", g: null, ".env": "KEY=\n", new: "n" }];
    expect(await run(edits)).toMatchObject({
      applied: [],
      conflicts: [{ path: ".env" }, { path: "f" }, { path: "g" }],
    });
    expect(p.state()).toEqual(before);
    await run(edits, true);
    const f = "<<<<<<< cordon:current\nmine\n=======\nrun\n>>>>>>> cordon:incoming\n";
    expect(readFiles(p.top)).toMatchObject({
      f,
      g: "mine too\n",
      ".env": expect.stringContaining("KEY=mine"),
      new: "n",
    });
  });

  test("follows no link, and destroys no folder or file that is in the way", async () => {
    const { p, run } = await applying({ "dir/x": "x", "dir/y": "y", f: "f", moving: numbered(9) });
    const outside = join(p.root, "outside");
    writeFiles(outside, { x: "x", y: "y", f: "f" });
    p.write({
      dir: { link: outside },
      f: { link: `${outside}/f` },
      "folder/mine": "1",
      file: "2",
      moving: numbered(10),
    });
    const before = p.state();
    const edits = {
      "dir/x": "new",
      "dir/y": null,
      f: "new",
      folder: "new",
      "file/in": "new",
      moving: null,
      "dir/moved": numbered(9),
    };
    const { applied, conflicts } = await run(edits, true);
    expect([applied, p.state(), readFiles(outside)]).toEqual([[], before, { x: "x", y: "y", f: "f" }]);
    expect(conflicts.map(({ path }) => path)).toEqual(["dir/moved", "dir/x", "f", "file/in", "folder"]);
  });

  test("follows the merge attribute, and runs no driver of the user's", async () => {
    const attributes = "log merge=union\nf merge=custom diff=custom\n";
    const { p, run } = await applying({ ".gitattributes": attributes, log: "0\n", f: numbered(9), lock: numbered(9) });
    for (const name of ["merge.custom.driver", "diff.custom.command", "diff.custom.textconv"])
      p.git("config", name, `touch '${p.root}/ran'`);
    p.git("config", "merge.conflictStyle", "diff3");
    const mine = numbered(9, { 1: "mine" });
    p.write({ ".git/info/attributes": "lock -merge\n", log: "0\nmine\n", f: mine, lock: mine });
    const edits = { log: "0\nrun\n", f: numbered(9, { 9: "run" }), lock: numbered(9, { 9: "run" }) };
    expect(await run(edits, true)).toMatchObject({ applied: ["f", "log"], conflicts: [{ path: "lock" }] });
    expect(readFiles(p.top)).toMatchObject({
      log: "0\nmine\nrun\n",
      f: numbered(9, { 1: "mine", 9: "run" }),
      lock: mine,
    });
    expect(await run(edits, true)).toMatchObject({ applied: [] });
    expect(existsSync(join(p.root, "ran"))).toBe(false);
  });

  test("refuses a path into .git", async () => {
    await expect((await applying({})).run({ ".git/hooks/pre-commit": "x" })).rejects.toThrow(/not a path inside/);
  });

  test("a CRLF working tree merges like any other, and stays CRLF", async () => {
    const { p, run } = await applying({ f: numbered(9) });
    const crlf = (text: string) => text.replaceAll("\n", "\r\n");
    p.git("config", "core.autocrlf", "true");
    p.write({ f: crlf(numbered(9, { 1: "mine" })) });
    await run({ f: numbered(9, { 9: "run" }), g: "new\n" });
    expect(readFiles(p.top)).toEqual({ f: crlf(numbered(9, { 1: "mine", 9: "run" })), g: "new\r\n" });
  });
});

describe("diff", () => {
  test("git applies every kind of change", async () => {
    const [p, m] = [project(FILES), memory(FILES)];
    writeFileSync(join(p.root, "patch"), await diffText(m.changes(EDITS), m.read));
    p.git("apply", "--index", "../patch");
    expect(readFiles(p.top)).toEqual(present({ ...FILES, ...EDITS }));
  });

  test("each change gets its own patch, whatever its name and content", async () => {
    const m = memory(FILES);
    const changes = m.changes({ ...EDITS, "a patch": "\rdiff --git a b\ndiff --git a b\n", byte: Buffer.of(0xe9) });
    const patches = await diffByFile(changes, m.read);
    expect([...patches.keys()]).toEqual(changes);
    for (const [{ before, after }, patch] of patches) {
      const ids = patch
        .match(/^index \w+\.\.\w+/gm)
        ?.join()
        .match(/[0-9a-f]{40}/g)
        .filter((id) => /[^0]/.test(id));
      expect(ids).toEqual(before?.oid === after?.oid ? undefined : [before?.oid, after?.oid].filter(Boolean));
      expect(patch).not.toContain("\ufffd");
    }
  });

  test("shows names in any alphabet as they are", async () => {
    const m = memory({});
    expect(await diffText(m.changes({ 文件: "x\n" }), m.read)).toContain("+++ b/文件\n");
  });

  test("reads as git's own", async () => {
    const files = { "a b": "1\n2\n3\n", gone: "x\n", image: Buffer.of(0), tool: "x" };
    const edits = { "a b": "1\ntwo\n3", gone: null, image: Buffer.of(0, 0), new: "1\n2\n", tool: { run: "x" } };
    const [p, m] = [project(files), memory(files)];
    p.commit(edits);
    p.git("diff", "--full-index", "--output=../patch", "HEAD~");
    expect(await diffText(m.changes(edits), m.read, { binary: false })).toBe(
      readFileSync(join(p.root, "patch"), "utf8"),
    );
  });
});
