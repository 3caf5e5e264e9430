import { execFileSync, spawnSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { describe, expect, onTestFinished, test } from "vitest";
import { Checkpoint } from "../../../core/protocol/checkpoint.js";
import { foldersAbove, shellWord } from "../../../core/protocol/names.js";
import { openBubblewrap } from "../../../sandbox/backends/bubblewrap/backend.js";
import { Ignores } from "../../../sandbox/scan/ignores.js";
import { makeFolder, removeFolder } from "../../support/folder.js";
import { useSite } from "../fixture.js";

const path = fc.constantFrom(
  "src",
  "src/a.txt",
  "src/deep",
  "src/deep/c.txt",
  "src/[x]/y",
  "test",
  "new",
  "new/x.log",
  "build/x",
);
const rule = fc.constantFrom(
  "*.txt",
  "!*.log",
  "/deep",
  "deep/",
  "!build/",
  "y",
  "deep/*",
  "**/x",
  "\\[x]/y",
  "new ",
  "#y",
);
const folder = fc.constantFrom(".", "src", "src/[x]", "new");
const change = fc.oneof(
  path.map((at) => `rm -rf '${at}'`),
  path.map((at) => `rm -rf '${at}'; mkdir -p '${at}'`),
  fc.tuple(path, fc.nat(3)).map(([at, text]) => `mkdir -p "$(dirname '${at}')"; echo ${text} >'${at}'`),
  path.map((at) => `[ -L '${at}' ] || chmod +x '${at}'`),
  path.map((at) => `rm -rf '${at}'; ln -s /tmp '${at}'`),
  fc.tuple(path, path).map(([from, to]) => `mv -T '${from}' '${to}'`),
  fc.tuple(folder, rule).map(([at, text]) => `mkdir -p '${at}'; echo ${shellWord(text)} >>'${at}/.gitignore'`),
);

describe.each([
  ["the overlay scanner", undefined],
  ["the git scanner", ["copy"]],
] as const)("%s", (_, layerings) => {
  const site = useSite((options) => openBubblewrap({ ...options, layerings }));

  test("agrees with git after any changes", async () => {
    const steps = fc.array(fc.array(change, { minLength: 1, maxLength: 4 }), { minLength: 1, maxLength: 4 });
    const agrees = fc.asyncProperty(steps, async (all) => {
      const { step, sh, workspace } = await site.open();
      for (const commands of all) {
        await step(`{ set +e; ${commands.join("; ")}; } 2>/dev/null; :`);
        // Unlike git's index, a checkpoint never forgets that the base had a file.
        const again = `git ls-tree -r --name-only HEAD | while read -r at; do [ -d "$at" -a ! -L "$at" ] || git add -f "$at" 2>/dev/null || :; done`;
        const listed = await sh(`git add -A 2>/dev/null; ${again}; git diff --cached --raw --no-renames --no-abbrev`);
        const rows = listed
          .split("\n")
          .filter(Boolean)
          .map((row) => row.split(/\s/));
        const ours = workspace.checkpoint.changes.map(({ path, after }) => [
          path,
          after && `${after.mode} ${after.oid}`,
        ]);
        expect(ours).toEqual(rows.map(([, mode, , oid, status, at]) => [at, status === "D" ? null : `${mode} ${oid}`]));
      }
      await workspace.close();
    });
    await fc.assert(agrees, { seed: 7, numRuns: 15 });
  });

  test("takes nothing from this machine while a task swaps a folder for a link", async () => {
    const { step, workspace } = await site.open();
    const swap = "while :; do mv real spot; mv spot real; mv link spot; mv spot link; done";
    await step(`mkdir real; echo mine >real/note.txt; ln -s ${site.home} link; (${swap}) &`);
    for (let round = 0; round < 40; round++) {
      const { patch } = await workspace.capture({ mayWrite: () => true });
      expect([...patch.blobs.values()].join()).not.toContain("private note");
    }
    await workspace.close();
    expect(workspace.checkpoint.since(Checkpoint.base).filter(({ before }) => before)).toEqual([]);
  });
});

test("a .gitignore cannot hold the worker up with a pattern that backtracks", () => {
  const ignores = Ignores.of(`${"*a".repeat(30)}*b\n${"**/a/".repeat(30)}b`);
  expect([ignores.covers("a".repeat(200)), ignores.covers(`${"a/".repeat(200)}c`)]).toEqual([false, false]);
  expect(ignores.covers(`${"a".repeat(200)}b`)).toBe(true);
});

test("reads a .gitignore that was saved on Windows", () => {
  const ignores = Ignores.of("").within("app", Buffer.from("\ufeffout/\r\n*.tmp\r\n"));
  expect(["app/out/", "app/x/y.tmp", "y.tmp", "app/out"].map((at) => ignores.covers(at))).toEqual([
    true,
    true,
    false,
    false,
  ]);
});

test("reads any pattern as git does", () => {
  const cwd = makeFolder();
  onTestFinished(() => removeFolder(cwd));
  const options = { cwd, env: { PATH: process.env.PATH }, encoding: "utf8" } as const;
  execFileSync("git", ["init", "-q"], options);
  const pieces = [
    "a",
    "b",
    "é",
    "1",
    "*",
    "**/",
    "/**",
    "?",
    "/",
    "[ab]",
    "[!a]",
    "[a-c]",
    "[[:digit:]]",
    "[]]",
    "[",
    "\\*",
    " ",
    "\\ ",
    "!",
    "#",
  ];
  const line = fc.array(fc.constantFrom(...pieces), { minLength: 1, maxLength: 3 }).map((parts) => parts.join(""));
  const names = ["a", "b", "ab", "a1", "é", "*", "a ", "]", "[", "!a", "#a"];
  const paths = [...names, ...names.flatMap((name) => [`a/${name}`, `b/a/${name}`])];
  const agrees = fc.property(fc.array(line, { minLength: 1, maxLength: 3 }), (lines) => {
    // Git reads stars that follow a pattern's literal start as a whole name, against its own manual.
    fc.pre(!lines.some((text) => /[^/*]\*\*/.test(text)));
    writeFileSync(join(cwd, ".gitignore"), lines.join("\n"));
    const { stdout } = spawnSync("git", ["check-ignore", "-z", "--stdin"], { ...options, input: paths.join("\0") });
    const ignores = Ignores.of(lines.join("\n"));
    const ignored = (at: string) =>
      [...foldersAbove(at).map((above) => `${above}/`), at].some((each) => ignores.covers(each));
    expect(paths.filter(ignored)).toEqual(stdout.split("\0").filter(Boolean));
  });
  fc.assert(agrees, { seed: 7, numRuns: 150 });
});
