import fc from "fast-check";
import { expect, test } from "vitest";
import { land } from "../../../core/git/land.js";
import { merge } from "../../../core/git/merge.js";
import { Checkpoint } from "../../../core/protocol/checkpoint.js";
import { type Files, memory, numbered, ODD_NAMES, project } from "./fixture.js";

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
    const merged = await merge({ ancestor: Checkpoint.base, ours, theirs }, m.read);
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
