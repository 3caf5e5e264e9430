import { execFileSync } from "node:child_process";
import { join } from "node:path";
import { expect, test } from "vitest";
import { bash, type Entry, report } from "../support/world.js";
import { batchWorld, eventsOf, statuses } from "./fixture.js";

const NUMBERS = Array.from({ length: 100 }, (_, n) => n);
/** Both tasks of a pair rewrite one line of a shared file. */
const CONFLICTS = [
  [3, 4],
  [11, 52],
  [25, 26],
  [47, 90],
  [68, 77],
];
/** Both take the same port, each in a file of its own. */
const CLASHES = [
  [7, 8],
  [19, 61],
  [40, 95],
];

const CHECK = `const assert = require("node:assert");
const { readdirSync } = require("node:fs");
const ports = readdirSync("packages").map((name) => require("./packages/" + name).port);
assert.equal(new Set(ports).size, ports.length, "two packages share a port");
for (const name of readdirSync("shared")) require("./shared/" + name);
`;

const migrates: Entry = ({ step, prompt, last }) => {
  const n = Number(/packages\/p(\d+)/.exec(prompt)?.[1]);
  const file = `packages/p${n}/index.js`;
  const [conflict, clash] = [CONFLICTS, CLASHES].map((pairs) => pairs.findIndex((pair) => pair.includes(n))) as [
    number,
    number,
  ];
  const migrate = (port: number) => `echo 'module.exports = { port: ${port}, version: 2 };' > ${file}`;
  const share = (users: unknown) => `echo 'exports.users = [${users}];' > shared/s${conflict}.js`;
  if (step % 2) return report(`migrated p${n}`, { file });
  if (step === 0) return bash(migrate(clash < 0 ? 3000 + n : 9000 + clash) + (conflict < 0 ? "" : `; ${share(n)}`));
  return bash(last.includes("two packages share a port") ? migrate(3000 + n) : share(CONFLICTS[conflict]));
};

test("100 tasks with 5 conflicts and 3 pairs that break together end green", { timeout: 600_000 }, async ({
  annotate,
}) => {
  const files = Object.fromEntries([
    ["check.js", CHECK],
    ...NUMBERS.map((n) => [`packages/p${n}/index.js`, `module.exports = { port: ${3000 + n} };\n`]),
    ...CONFLICTS.map((_, n) => [`shared/s${n}.js`, "exports.users = [];\n"]),
  ]);
  const tasks = [{ id: "migrate", each: { glob: "packages/*" }, prompt: "@@migrate {{item}}" }];
  const w = await batchWorld(
    { verify: "node check.js", budget: { usd: 100 }, tasks },
    { files, scripts: { migrate: [migrates] } },
  );
  const { code, json } = await w.batch();
  expect([code, Object.values(statuses(json))]).toEqual([0, Array(100).fill("completed")]);

  const causes = (await eventsOf(w, "queue.rejected")).map(({ cause }) => cause).sort();
  expect(causes).toEqual([...Array(5).fill("conflict"), ...Array(3).fill("verify")]);
  const runs = (await eventsOf(w, "queue.verified")).length;
  await annotate(`verify ran ${runs} times`);
  expect(runs).toBeLessThanOrEqual(60);

  const cwd = join(w.root, "result");
  w.git("worktree", "add", "--quiet", cwd, json.branch);
  execFileSync(process.execPath, ["check.js"], { cwd });
  expect(w.git("rev-list", "--count", `main..${json.branch}`)).toBe("100\n");
  expect(w.git("grep", "-l", "version: 2", json.branch).trim().split("\n")).toHaveLength(100);
  for (const [n, pair] of CONFLICTS.entries()) expect(w.landed(json, `shared/s${n}.js`)).toContain(`[${pair}]`);
});
