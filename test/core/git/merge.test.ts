import { describe, expect, test } from "vitest";
import { diffText } from "../../../core/git/diff.js";
import { merge } from "../../../core/git/merge.js";
import { Checkpoint } from "../../../core/protocol/checkpoint.js";
import { type Files, memory, numbered, ODD_NAMES, project } from "./fixture.js";

async function merged(base: Files, ours: Files, theirs: Files) {
  const m = memory(base);
  const result = await merge(
    { ancestor: Checkpoint.base, ours: m.edited(ours), theirs: m.edited(theirs) },
    m.read,
    m.drivers,
  );
  m.keep(result.blobs);
  return { ...result, files: m.filesOf(result.checkpoint), paths: result.conflicts.map(({ path }) => path) };
}

const text = numbered(12);
const [top, bottom, both] = [{ 1: "top" }, { 12: "bottom" }, { 1: "top", 12: "bottom" }].map((e) => numbered(12, e));
const latin1 = (content: string) => Buffer.from(`${content}\xe9`, "latin1");

describe("merges cleanly, whichever side did what", () => {
  test.each<[string, Files, Files, Files, Files]>([
    ["edits of different lines", { f: text }, { f: top }, { f: bottom }, { f: both }],
    ["the same edit beside another", { f: text }, { f: top }, { f: both }, { f: both }],
    [
      "text that is not UTF-8",
      { f: latin1(text) },
      { f: latin1(top) },
      { f: latin1(numbered(12, { 5: "x" })) },
      { f: latin1(numbered(12, { 1: "top", 5: "x" })) },
    ],
    ["a mode and an edit", { f: text }, { f: { run: text } }, { f: top }, { f: { run: top } }],
    ["two deletions", { f: text }, { f: null }, { f: null }, {}],
    ["a move and an edit", { f: text }, { f: null, "d/g": text }, { f: top }, { "d/g": top }],
    ["an edited move and an edit", { f: text }, { f: null, g: bottom }, { f: top }, { g: both }],
    ["the same move with different edits", { f: text }, { f: null, g: bottom }, { f: null, g: top }, { g: both }],
    [
      "a moved binary file and an edit",
      { f: Buffer.of(0, 1) },
      { f: null, g: Buffer.of(0, 1) },
      { f: Buffer.of(0, 2) },
      { g: Buffer.of(0, 2) },
    ],
    [
      "a move into a folder of the file's own name",
      { f: text },
      { f: null, "f/index": text },
      { f: top },
      { "f/index": top },
    ],
    [
      "moves of twins",
      { "a/x": text, "a/y": text },
      { "a/x": null, "a/y": null, "b/y": text, "b/x": text },
      { "a/y": top },
      { "b/x": text, "b/y": top },
    ],
    ["a file that replaces a folder", { "d/x": "x", f: text }, { "d/x": null, d: "d" }, { f: top }, { d: "d", f: top }],
  ])("%s", async (_, base, one, other, files) => {
    expect(await merged(base, one, other)).toEqual(expect.objectContaining({ files, conflicts: [] }));
    expect(await merged(base, other, one)).toEqual(expect.objectContaining({ files, conflicts: [] }));
  });
});

describe("reports a conflict", () => {
  test.each<[string, Files, Files, Files, Files, string[]]>([
    ["an edit against a deletion", { f: text }, { f: top }, { f: null }, { f: top }, ["f"]],
    ["a deletion against an edit", { f: text }, { f: null }, { f: top }, { f: top }, ["f"]],
    [
      "binary files",
      { f: Buffer.of(0) },
      { f: Buffer.of(0, 1) },
      { f: Buffer.of(0, 2) },
      { f: Buffer.of(0, 1) },
      ["f"],
    ],
    ["modes of a new file", {}, { f: "x" }, { f: { run: "x" } }, { f: "x" }, ["f"]],
    ["links", { f: { link: "a" } }, { f: { link: "b" } }, { f: { link: "c" } }, { f: { link: "b" } }, ["f"]],
    ["a link against an edit", { f: text }, { f: top }, { f: { link: "c" } }, { f: top }, ["f"]],
    ["a file against a folder", {}, { d: "d" }, { "d/x": "x" }, { d: "d" }, ["d/x"]],
    ["a folder against a file", { "d/x": "x" }, { "d/x": "y" }, { "d/x": null, d: "d" }, { "d/x": "y" }, ["d", "d/x"]],
    ["a move against a deletion", { f: text }, { f: null }, { f: null, g: text }, { g: text }, ["g"]],
    ["two different moves", { f: text }, { f: null, g: text }, { f: null, h: text }, { g: text, h: text }, ["g"]],
    [
      "a move onto a folder, keeping the edit",
      { f: text },
      { f: top, "g/x": "x" },
      { f: null, g: text },
      { f: top, "g/x": "x" },
      ["f", "g"],
    ],
  ])("for %s", async (_, base, ours, theirs, files, paths) => {
    expect(await merged(base, ours, theirs)).toEqual(expect.objectContaining({ files, paths }));
  });

  test.each(["\n", "\r\n"])("with markers around only the lines that differ, ended by %j", async (end) => {
    const lines = (...items: string[]) => items.join(end);
    const { files, checkpoint, paths } = await merged(
      { f: lines("a", "b") },
      { f: lines("a", "same", "ours") },
      { f: lines("a", "same", "theirs") },
    );
    expect(files.f).toBe(
      lines("a", "same", "<<<<<<< cordon:current", "ours", "=======", "theirs", ">>>>>>> cordon:incoming", ""),
    );
    expect([paths, checkpoint.at("f")?.marked]).toEqual([["f"], true]);
  });

  test("when a file that was reordered was edited too", async () => {
    const reversed = `${numbered(9000).trimEnd().split("\n").reverse().join("\n")}\n`;
    const { paths, files } = await merged(
      { f: numbered(9000) },
      { f: reversed },
      { f: numbered(9000, { 70: "kept" }) },
    );
    expect([paths, String(files.f).includes("kept")]).toEqual([["f"], true]);
  });
});

describe("the merge attribute", () => {
  const [base, ours, theirs] = ["# Log\n", "# Log\nours\n", "# Log\ntheirs\n"];
  const union = "# Log\nours\ntheirs\n";
  const marked = "# Log\n<<<<<<< cordon:current\nours\n=======\ntheirs\n>>>>>>> cordon:incoming\n";
  const path = "my docs/LOG";

  test.each<[string, Files, string, string[]]>([
    ["union", { ".gitattributes": "LOG merge=union\n" }, union, []],
    ["a macro, in a file with CRLF", { ".gitattributes": "[attr]log merge=union\r\nLOG log\r\n" }, union, []],
    ["the nearest file", { ".gitattributes": "* binary\n", "my docs/.gitattributes": "LOG merge=union" }, union, []],
    ["another folder's file", { "other/.gitattributes": "* merge=union\n" }, marked, [path]],
    ["binary", { ".gitattributes": "LOG binary\n" }, ours, [path]],
    ["-merge", { ".gitattributes": "LOG -merge\n" }, ours, [path]],
    ["merge=binary", { ".gitattributes": "LOG merge=binary\n" }, ours, [path]],
    ["a custom driver", { ".gitattributes": "LOG merge=custom conflict-marker-size=20\n" }, marked, [path]],
  ])("%s", async (_, attributes, content, paths) => {
    const result = await merged({ ...attributes, [path]: base }, { [path]: ours }, { [path]: theirs });
    expect([result.files[path], result.paths]).toEqual([content, paths]);
  });

  test("comes from the current side, whose changes outrank the base", async () => {
    const p = project({ ".gitattributes": "* merge=union\n", "d/.gitattributes": "* -merge\n" });
    const m = memory({ ".gitattributes": "* merge=union\n", "d/.gitattributes": "* -merge\n" });
    const { base } = await p.snapshot();
    const read = (_, { oid }) => m.readBlob(oid).catch(() => p.checkouts.readBlob(base, oid));
    const drivers = (edits) => p.checkouts.mergeDrivers(base, m.edited(edits), ["f", "d/f", ODD_NAMES[8]], read);
    expect(await drivers({})).toEqual(["union", "binary", "union"]);
    expect(await drivers({ "d/.gitattributes": null })).toEqual(["union", "union", "union"]);
    expect(await drivers({ ".gitattributes": "" })).toEqual(["text", "binary", "text"]);
  });
});

test("13 children of a parent with changes of its own all arrive, and no file is read", async () => {
  const m = memory({ parent: "0", undone: "0" });
  const ancestor = m.edited({ parent: "1", undone: "1" });
  const children = Array.from({ length: 13 }, (_, n) => ({ [`child${n}`]: `${n}` }));
  let ours = ancestor;
  for (const edits of children) {
    const theirs = m.edited({ parent: "1", ...edits });
    ours = (await merge({ ancestor, ours, theirs }, expect.unreachable, expect.unreachable)).checkpoint;
  }
  expect(ours.id).toBe(m.edited(Object.assign({ parent: "1" }, ...children)).id);
});

test("large files are followed, merged and diffed like any other", async () => {
  const large = (edits = {}) => numbered(80_000, edits);
  const [mine, yours] = [{ 2: "mine" }, { 79000: "yours" }];
  const { files, paths } = await merged({ f: large() }, { f: null, g: large(mine) }, { f: large(yours) });
  expect([files, paths]).toEqual([{ g: large({ ...mine, ...yours }) }, []]);

  const m = memory({ f: large() });
  const patch = await diffText(m.edited({ f: large(mine) }).changes, m.read);
  expect(patch.match(/^[-+@].*/gm)).toEqual([
    "--- a/f",
    "+++ b/f",
    "@@ -1,5 +1,5 @@",
    `-${large().split("\n")[1]}`,
    "+mine",
  ]);
});
