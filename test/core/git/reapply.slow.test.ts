import { chmodSync, statSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { withStoredEndings } from "../../../core/git/line-endings.js";
import { applying, numbered, readFiles } from "./fixture.js";

const text = (edits = {}) => numbered(20, edits);

describe("applying again", () => {
  test("brings only what a later turn changed or took back, and keeps the user's edits", async () => {
    const { p, run } = await applying({ f: text(), g: text(), gone: "back\n" });
    await run({ f: text({ 5: "five", 15: "run" }), g: "run\n", gone: null, debug: "x\n" });
    p.write({ f: text({ 5: "five", 15: "mine" }) });
    expect((await run({ f: text({ 5: "FIVE", 15: "run" }) })).conflicts).toEqual([]);
    expect(readFiles(p.top)).toEqual({ f: text({ 5: "FIVE", 15: "mine" }), g: text(), gone: "back\n" });
  });

  test("brings back what the user has discarded", async () => {
    const { p, run } = await applying({ f: text(), g: text() });
    const edits = { f: text({ 5: "five" }), g: null, new: "n\n", left: "l\n" };
    await run(edits);
    p.git("restore", ".");
    p.write({ f: text({ 15: "mine" }), new: null });
    expect(await run(edits)).toEqual({ applied: ["f", "g", "new"], conflicts: [] });
    expect(readFiles(p.top)).toEqual({ f: text({ 5: "five", 15: "mine" }), new: "n\n", left: "l\n" });
  });

  test("never nests markers, and respects how they were resolved", async () => {
    const { p, run } = await applying({ f: text() });
    p.write({ f: text({ 5: "mine" }) });
    await run({ f: text({ 5: "run" }) }, true);
    const marked = p.state();
    for (const line of ["run", "later"]) {
      expect(await run({ f: text({ 5: line }) }, true)).toMatchObject({ applied: [], conflicts: [{ path: "f" }] });
      expect(p.state()).toEqual(marked);
    }
    p.write({ f: text({ 5: "both" }) });
    expect(await run({ f: text({ 5: "run" }) })).toEqual({ applied: [], conflicts: [] });
  });

  test("brings what was left out, once nothing is in its way", async () => {
    const { p, run } = await applying({ image: Buffer.of(0) });
    const edits = { image: Buffer.of(0, 1), "dir/new": "n" };
    p.write({ image: Buffer.of(0, 2), dir: "mine" });
    await run(edits, true);
    expect((await run(edits)).conflicts).toHaveLength(2);
    p.write({ image: Buffer.of(0), dir: null });
    await run(edits);
    expect(readFiles(p.top)).toEqual(edits);
  });

  test("two at once apply it once", async () => {
    const { run } = await applying({ f: text() });
    const results = await Promise.all([run({ f: "run\n" }), run({ f: "run\n" })]);
    expect(results.flatMap(({ applied }) => applied)).toEqual(["f"]);
  });
});

describe("apply agrees with git", () => {
  test("on renames that the user committed, before and between turns", async () => {
    const { p, run } = await applying({ a: text() });
    const added = (edits = {}) => numbered(20, edits, "new");
    p.commit({ a: null, b: text({ 1: "mine" }) });
    expect(await run({ a: text({ 5: "five" }), n: added() })).toEqual({ applied: ["b", "n"], conflicts: [] });
    p.commit({ n: null, m: added() });
    const later = { a: text({ 5: "FIVE" }), n: added({ 9: "nine" }) };
    expect(await run(later)).toEqual({ applied: ["b", "m"], conflicts: [] });
    expect(await run(later)).toEqual({ applied: [], conflicts: [] });
    expect(readFiles(p.top)).toEqual({ b: text({ 1: "mine", 5: "FIVE" }), m: added({ 9: "nine" }) });
  });

  test.each(["--no-sparse-index", "--sparse-index"])("on a sparse checkout, with %s", async (kind) => {
    const { p, run } = await applying({ "in/f": "f\n", "out/f": text(), "out/gone": "g\n", "out/same": "s\n" });
    p.git("sparse-checkout", "set", "--cone", kind, "in");
    const edits = { "in/f": "run\n", "out/f": text({ 5: "five" }), "out/gone": null };
    expect(await run(edits)).toEqual({ applied: Object.keys(edits), conflicts: [] });
    expect(p.git("status", "-s")).toBe(" M in/f\n M out/f\n D out/gone");
    expect(readFiles(p.top)).toEqual({ "in/f": "run\n", "out/f": edits["out/f"] });
    expect(await run(edits)).toEqual({ applied: [], conflicts: [] });
  });

  test("on core.fileMode=false", async () => {
    const { p, run } = await applying({ f: text(), gone: "g\n", tool: { run: "t\n" } });
    p.git("config", "core.fileMode", "false");
    for (const name of ["f", "gone"]) chmodSync(join(p.top, name), 0o775);
    chmodSync(join(p.top, "tool"), 0o644);
    expect((await run({ f: text({ 5: "five" }), gone: null, tool: null })).conflicts).toEqual([]);
    expect(readFiles(p.top)).toEqual({ f: { run: text({ 5: "five" }) } });
    expect(statSync(join(p.top, "f")).mode & 0o777).toBe(0o775);
  });
});

test.each(["false", "input", "true"])("line endings are stored as by git add, with autocrlf=%s", async (autocrlf) => {
  const kinds = { text: "text", auto: "text=auto", eol: "eol=crlf", off: "-text eol=lf", old: "crlf", plain: "diff" };
  const contents = { crlf: "a\r\nb\n", lone: "a\rb\r\n", nul: "\0\r\n", control: "\x01\r\n", had: "1\r\n2\r\n" };
  const forKinds = (make) => Object.fromEntries(Object.keys(kinds).flatMap(make));
  const { p, m, repo, options } = await applying(forKinds((kind) => [[`had.${kind}`, "1\r\n"]]));
  const edits = forKinds((kind) => Object.entries(contents).map(([name, content]) => [`${name}.${kind}`, content]));
  edits[".gitattributes"] = Object.entries(kinds)
    .map(([kind, rule]) => `*.${kind} ${rule} filter=own\n`)
    .join("");
  p.git("config", "core.autocrlf", autocrlf);
  p.git("config", "filter.own.clean", `touch '${p.root}/ran'; cat`);
  const { steps } = await withStoredEndings(repo, options.head, [], [m.changes(edits)], m.read);
  expect(statSync(join(p.root, "ran"), { throwIfNoEntry: false })).toBeUndefined();
  p.commit(edits);
  expect(steps[0].map(({ path, after }) => `${after.oid} ${path}`)).toEqual(
    p.git("ls-tree", "--format=%(objectname) %(path)", "HEAD").split("\n"),
  );
});
