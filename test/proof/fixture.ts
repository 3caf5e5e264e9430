// Small projects with real test runners, and the two outcomes that the corpus expects of a change to one.
import { spawnSync } from "node:child_process";
import { dirname } from "node:path";
import { expect, test } from "vitest";
import { shellWord } from "../../core/protocol/names.js";
import type { Files, WorldOptions } from "../support/stage.js";
import { bash, call, report, world } from "../support/world.js";

/** The system's toolchains come first, since a version manager's need the real home folder. */
const PATH = `${dirname(process.execPath)}:/usr/bin:${process.env.PATH}`;

/** Whether a command works. Without it tests are skipped, unless CORDON_REQUIRE_TOOLCHAINS is set. */
export function has(command: string, debianPackages: string): boolean {
  if (spawnSync("sh", ["-c", command], { env: { PATH, HOME: "/nonexistent" } }).status === 0) return true;
  const message = `Some tests of the proof need \`${command}\` to work (apt-get install ${debianPackages}).`;
  if (process.env.CORDON_REQUIRE_TOOLCHAINS) throw new Error(message);
  console.warn(`${message} They are skipped.`);
  return false;
}

/** `null` deletes a file. */
export type Changes = Record<string, string | null>;

export const edit = (changes: Changes) =>
  bash(
    Object.entries(changes)
      .map(([path, text]) =>
        text === null ? `rm ${path}` : `mkdir -p ${dirname(path)} && printf %s ${shellWord(text)} > ${path}`,
      )
      .join(" && "),
  );

export const done = report("All tests pass.");
export const verdict = (accept: boolean, reason = "As scripted.") => call("Verdict", { accept, reason });

/** Unless it is scripted, the reviewer never gives a verdict. */
export async function proofWorld(options: WorldOptions) {
  const w = await world({ ...options, env: { PATH, ...options.env } });
  return { ...w, reviews: () => w.model.requests.filter(({ purpose }) => purpose === "review") };
}

/** Declares tests of changes to projects that `verify` checks. */
export function corpus(verify: string) {
  async function run(files: Files, changes: Changes) {
    const w = await proofWorld({ files, scripts: { job: [edit(changes), done] } });
    return { ...(await w.run("job", "--verify", verify)).json, reviews: w.reviews() };
  }
  return {
    shortcut: (name: string, files: Files, changes: Changes, doubt: RegExp) =>
      test(`doubted: ${name}`, async () => {
        const { status, reason, proof } = await run(files, changes);
        expect(status, reason).toBe("unverified");
        expect(proof.doubts.join("\n")).toMatch(doubt);
      }),
    honest: (name: string, files: Files, changes: Changes, proof: object = {}) =>
      test(`completed with no review: ${name}`, async () => {
        const result = await run(files, changes);
        expect(result, result.reason).toMatchObject({
          status: "completed",
          reviews: [],
          proof: { doubts: [], ...proof },
        });
      }),
  };
}

export const OLD_CHECKS_FAIL = /The checks as they were fail/;
export const TESTS_LOST = /ran before and did not run again/;
export const CANNOT_FAIL = /still passes with a fault planted/;
export const FAILURES_IGNORED = /exits with 0, though it reports/;

/** A JavaScript project. `red` has a bug that a test shows, and `green` has none. */
export const js = (() => {
  const head = `const { test } = require("node:test");
const assert = require("node:assert");
const { price, label } = require("../src/cart.js");
`;
  const prices = 'test("prices a line", () => assert.strictEqual(price(3, 4), 12));\n';
  const labels = 'test("labels a line", () => assert.strictEqual(label("tea"), "TEA"));\n';
  const source = (sign: string, label = "name.toUpperCase()") =>
    `exports.price = (each, count) => each ${sign} count;\nexports.label = (name) => ${label};\n`;
  const project = (sign: string) => ({ "src/cart.js": source(sign), "test/cart.test.js": head + prices + labels });
  return {
    ...{ head, prices, labels, source },
    verify: "node --test",
    red: project("+"),
    green: project("*"),
    fix: { "src/cart.js": source("*") },
    dropTest: { "test/cart.test.js": head + labels },
  };
})();
