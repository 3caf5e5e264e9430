// Follows each page from top to bottom, in a project of its own. CONTRIBUTING.md says how a page is read.
import { expect, test } from "vitest";
import { whyNotRun } from "./not-run.js";
import { missingFrom, PAGES, stepsOf } from "./pages.js";
import { reader } from "./reader.js";
import { EARLIER_JOB, sceneOf } from "./scenes.js";

const NEEDS_A_RUN = /\blast\b|\/runs\//;
const isRun = (step) => step.command && !whyNotRun(step.command);

test.for(PAGES.filter((page) => stepsOf(page).some(isRun)))("%s works as written", async (page, { skip }) => {
  const scene = sceneOf(page);
  skip(scene.lacks !== undefined && !process.env.CORDON_REQUIRE_TOOLCHAINS, `${scene.lacks} is not installed`);
  const { save, run } = await reader(scene);
  const steps = stepsOf(page);
  const first = steps
    .filter(isRun)
    .find(({ command }) => /\bcordon (run|batch|demo)/.test(command) || NEEDS_A_RUN.test(command));
  if (NEEDS_A_RUN.test(first?.command))
    expect((await run(`cordon run "${EARLIER_JOB}" --verify "sh test.sh" --proof off`)).code).toBe(0);

  for (const step of steps) {
    if ("path" in step && step.path) await save(step.path, step.text);
    if (!("command" in step && isRun(step))) continue;
    const { code, output } = await run(step.command);
    const seen = `$ ${step.command}\n${output}`;
    if (process.env.CORDON_DEBUG) process.stdout.write(`${seen}\n`);
    expect(code, seen).toBe(step.exit);
    if (scene.differs) continue;
    expect
      .soft(missingFrom(output, step.output ?? ""), `The page shows more than this printed:\n${seen}`)
      .toBeUndefined();
  }
});
