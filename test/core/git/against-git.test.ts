import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { diffText } from "../../../core/git/diff.js";
import { land } from "../../../core/git/land.js";
import { merge } from "../../../core/git/merge.js";
import { Checkpoint } from "../../../core/protocol/checkpoint.js";
import { type Files, memory, numbered, ODD_NAMES, project, writeFiles } from "./fixture.js";

const NAMES = ["plain.txt", "src/deep/code.ts", ODD_NAMES[2], ODD_NAMES[8]];
const FILES = Object.fromEntries(NAMES.map((name, n) => [name, numbered(24, {}, `file ${n} line`)]));

const lineEdit = fc.record({ at: fc.nat(24), remove: fc.nat(2), add: fc.nat(2), shared: fc.boolean() });
const fileEdit = fc.record({
  lines: fc.array(lineEdit, { maxLength: 2 }),
  fate: fc.constantFrom("stay", "stay", "stay", "stay", "stay", "run", "move", "delete"),
});
const sideEdits = fc.array(fc.option(fileEdit, { freq: 3 }), { minLength: NAMES.length, maxLength: NAMES.length });

function edits(plan, side: string): Files {
  const files: Files = { [`new-${side}`]: side };
  NAMES.forEach((name, n) => {
    if (!plan[n]) return;
    const lines = FILES[name].split(/(?<=\n)/);
    for (const [edit, { at, remove, add, shared }] of plan[n].lines.entries()) {
      lines.splice(
        at,
        remove,
        ...Array.from({ length: add }, (_, k) => `${shared ? "both" : side} ${edit} ${at} ${k}\n`),
      );
    }
    const text = lines.join("");
    files[name] = { stay: text, run: { run: text }, move: null, delete: null }[plan[n].fate];
    if (plan[n].fate === "move") files[`${name}.moved-by-${side}`] = text;
  });
  return files;
}

test("merging and landing agree with git on what conflicts and on the tree", async () => {
  const [p, m] = [project(FILES), memory(FILES)];
  const [repo, base] = [await p.repo(), { head: p.git("rev-parse", "HEAD") }];
  const seen = { clean: 0, conflicted: 0 };
  const agrees = fc.asyncProperty(sideEdits, sideEdits, async (one, other) => {
    const [ours, theirs] = [m.edited(edits(one, "ours")), m.edited(edits(other, "theirs"))];
    const merged = await merge({ ancestor: Checkpoint.base, ours, theirs }, m.read, m.drivers);
    m.keep(merged.blobs);
    const refs = [ours, theirs, merged.checkpoint].map(({ changes }, n) => ({
      ref: `refs/cordon/${seen.clean + seen.conflicted}/${n}`,
      commits: [{ message: "Change", changes }],
    }));
    const [a, b, result] = (await land(repo, base, refs, m.readBlob)).map(({ commit }) => commit);
    const clean = merged.conflicts.length === 0;
    seen[clean ? "clean" : "conflicted"]++;
    const byGit = () => p.git("merge-tree", "--write-tree", a, b);
    if (clean) expect(byGit()).toBe(p.git("rev-parse", `${result}^{tree}`));
    else expect(byGit).toThrow(expect.objectContaining({ status: 1 }));
  });
  await fc.assert(agrees, { seed: 20261225, numRuns: Number(process.env.CORDON_PROPERTY_RUNS ?? 80) });
  expect(Math.min(seen.clean, seen.conflicted)).toBeGreaterThan(15);
});

// Where lines repeat, an edit can be placed in several ways, and two correct algorithms may choose differently.
const codeLine = fc.constantFrom("}\n", "}\n", "\n", "\n", "if (a) {\n", "  return;\n", "  a++;\n", "// é\n");
const splices = fc.array(fc.tuple(fc.nat(30), fc.nat(2), fc.array(codeLine, { maxLength: 3 })), {
  minLength: 1,
  maxLength: 3,
});
const versions = fc
  .tuple(fc.array(codeLine, { minLength: 30, maxLength: 30 }), splices, splices)
  .map(([lines, ...sides]) => {
    const edited = (side) => side.reduce((text, [at, remove, add]) => text.toSpliced(at, remove, ...add), lines);
    return [lines, ...sides.map(edited)].map((text) => text.join(""));
  });
const samples = fc.sample(versions, { seed: 20261229, numRuns: 60 });
const version = (which: number) => Object.fromEntries(samples.map((texts, n) => [`f${n + 100}`, texts[which]]));

test.each(["text", "union"])("with repeated lines, a %s merge gives git's bytes and conflicts", async (driver) => {
  const [p, m] = [project(null), memory({ ...version(0), ".gitattributes": `* merge=${driver}\n` })];
  const sides = { ancestor: Checkpoint.base, ours: m.edited(version(1)), theirs: m.edited(version(2)) };
  const { checkpoint, blobs, conflicts } = await merge(sides, m.read, m.drivers);
  m.keep(blobs);
  const files = m.filesOf(checkpoint);
  for (const path of Object.keys(version(0))) {
    writeFiles(p.top, {
      old: version(0)[path],
      "cordon:current": version(1)[path],
      "cordon:incoming": version(2)[path],
    });
    const args = [
      "merge-file",
      "-p",
      ...(driver === "union" ? ["--union"] : []),
      "cordon:current",
      "old",
      "cordon:incoming",
    ];
    const { stdout, status } = spawnSync("git", args, { cwd: p.top, env: p.env, encoding: "utf8" });
    expect([files[path], conflicts.some((one) => one.path === path)]).toEqual([stdout, status > 0]);
  }
  if (driver === "text") expect(Math.min(conflicts.length, samples.length - conflicts.length)).toBeGreaterThan(10);
});

test("with repeated lines, a patch is git's own", async () => {
  const [p, m] = [project(version(0)), memory(version(0))];
  p.commit(version(1));
  p.git("diff", "--full-index", "--output=../patch", "HEAD~");
  expect(await diffText(m.changes(version(1)), m.read)).toBe(readFileSync(join(p.root, "patch"), "utf8"));
});
