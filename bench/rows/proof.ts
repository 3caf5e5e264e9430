// What the proof adds to the wait for a result, for a fix that touches no check.
import { bash, report } from "../../test/support/script.js";
import { openWorld } from "../../test/support/stage.js";
import { figure, inTurns, type Row } from "../figures.js";
import { startLeanModel } from "../model.js";

const VERIFY = "node sum.test.mjs";

/** It does a fixed amount of work on one thread, so runs that share a core take longer. */
const FILES = {
  "sum.mjs": "export const sum = (a, b) => a - b;\n",
  "sum.test.mjs": `import assert from "node:assert/strict";
import { pbkdf2Sync } from "node:crypto";
import { test } from "node:test";
import { sum } from "./sum.mjs";

test("adds", () => assert.equal(sum(2, 3), 5));
for (let n = 0; n < 20; n++) test(\`works \${n}\`, () => assert.ok(pbkdf2Sync("a", "b", 500_000, 32, "sha256")));
`,
};

export const proof: Row = async (laps) => {
  const { fix } = await inTurns(laps, { fix: provedFix });
  return [
    figure("One verify, outside Cordon", fix.verifyMs, "ms"),
    figure("From the last report to the result", fix.resultMs, "ms"),
    figure("That against one verify", fix.resultMs / fix.verifyMs, "times", { atMost: 1.5 }),
  ];
};

/** The agent runs the suite before its fix, which gives the base's run the time that a real agent's work would. */
async function provedFix() {
  const world = await openWorld({ files: FILES });
  const script = [bash(VERIFY), bash("sed -i 's/a - b/a + b/' sum.mjs"), report("Fixed the sum.")];
  let repliedAt = 0;
  const model = await startLeanModel(({ step }) => {
    repliedAt = performance.now();
    return script[step] ?? "The script has ended.";
  });
  Object.assign(world.env, { ANTHROPIC_BASE_URL: model.url });
  const { code, json, stderr } = await world.run("root", "--verify", VERIFY);
  const resultMs = performance.now() - repliedAt;
  model.close();
  const isProved = json?.proof?.tests?.fixed.length === 1 && json.proof.plantedFault?.exit > 0;
  if (code !== 0 || !isProved) throw new Error(`The fix exited ${code}, or was not proved:\n${stderr.slice(-2000)}`);

  await world.cordon("apply", json.run);
  const began = performance.now();
  const alone = await world.launch("sh", ["-c", VERIFY]).done;
  const verifyMs = performance.now() - began;
  world.close();
  if (alone.code !== 0) throw new Error(`The suite exited ${alone.code} on the fix.`);
  return { resultMs, verifyMs };
}
