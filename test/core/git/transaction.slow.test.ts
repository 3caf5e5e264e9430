import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readdirSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { build } from "esbuild";
import { afterAll, beforeAll, expect, test } from "vitest";
import { settleTree } from "../../../core/git/transaction.js";
import { applying, numbered, present, readFiles } from "./fixture.js";

const FILES = { edited: numbered(9), "dir/x": "x", file: "f", "gone/y": "y" };
const EDITS = {
  edited: numbered(9, { 9: "run" }),
  "dir/x": null,
  dir: "d",
  file: null,
  "file/in": "i",
  "gone/y": null,
  "new/deep/z": "z",
};
const MINE = { edited: numbered(9, { 1: "mine" }) };
const BEFORE = { ...FILES, ...MINE };
const AFTER = present({ ...FILES, ...EDITS, edited: numbered(9, { 1: "mine", 9: "run" }) });

/** Applies in a process that meets a fault at its Nth rename. */
const PROGRAM = `
import fs from "node:fs";
import { apply } from "./core/git/apply.ts";
const { repo, changes, blobs, options, fault, at } = JSON.parse(process.argv[2]);
const rename = fs.renameSync;
let count = 0;
fs.renameSync = (from, to) => {
  if (++count === at && fault === "EIO") throw Object.assign(new Error("EIO: i/o error, rename"), { code: fault });
  if (count === at) process.kill(process.pid, fault);
  rename(from, to);
};
apply(repo, changes, async (_, { oid }) => Buffer.from(blobs[oid]), options);
`;

const folder = mkdtempSync(join(tmpdir(), "cordon-test-"));
const outfile = join(folder, "apply.cjs");
beforeAll(() =>
  build({ stdin: { contents: PROGRAM, resolveDir: process.cwd() }, bundle: true, platform: "node", outfile }),
);
afterAll(() => rmSync(folder, { recursive: true }));

async function applyWithFault(fault: string, at: number) {
  const given = await applying(FILES);
  const { p, m, repo, options } = given;
  p.write(MINE);
  const changes = m.changes(EDITS);
  const oids = changes.flatMap(({ before, after }) => [before?.oid ?? [], after?.oid ?? []].flat());
  const blobs = Object.fromEntries(await Promise.all(oids.map(async (oid) => [oid, String(await m.readBlob(oid))])));
  const input = JSON.stringify({ repo, changes, blobs, options, fault, at });
  const [code, signal] = await once(spawn(process.execPath, [outfile, input], { stdio: "ignore" }), "exit");
  const litter = () => readdirSync(repo.gitDir).filter((name) => /^(cordon|lock-)/.test(name));
  return { ...given, ended: signal ?? code, litter };
}

test("a kill at any step is finished or undone by the next command", async () => {
  const outcomes = new Set<string>();
  for (let at = 1; ; at++) {
    const { p, repo, options, notices, run, ended, litter } = await applyWithFault("SIGKILL", at);
    if (ended === 0) break;
    await settleTree(repo, options);
    const finished = /finished/.test(notices.join());
    outcomes.add(finished ? "finished" : "undone");
    expect(readFiles(p.top), `rename ${at}`).toEqual(finished ? AFTER : BEFORE);
    await run(EDITS);
    expect([readFiles(p.top), litter()]).toEqual([AFTER, []]);
  }
  expect([...outcomes]).toEqual(["undone", "finished"]);
});

test.each([3, 7, 11])("an error at step %i leaves everything as it was", async (at) => {
  const { p, ended, litter } = await applyWithFault("EIO", at);
  expect([ended, readFiles(p.top), litter()]).toEqual([1, BEFORE, []]);
  expect(readdirSync(p.top).sort()).toEqual([".git", "dir", "edited", "file", "gone"]);
});

test.each(["SIGINT", "SIGTERM", "SIGHUP"])("%s takes effect once the files are whole", async (signal) => {
  const { p, ended, litter } = await applyWithFault(signal, 6);
  expect([ended, readFiles(p.top), litter()]).toEqual([signal, AFTER, []]);
});

test("an edit made after a kill outlives the undoing, and so does the file from before", async () => {
  const { p, repo, options, notices } = await applyWithFault("SIGKILL", 11);
  p.write({ edited: "later\n" });
  await settleTree(repo, options);
  const kept = /edited as (.*)\.$/.exec(notices.at(-1))[1];
  expect(readFiles(p.top)).toEqual({ ...BEFORE, edited: "later\n", [kept]: MINE.edited });
});
