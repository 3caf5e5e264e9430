import { expect, test } from "vitest";
import { bash, hookEvents, report, settings, world } from "./fixture.js";

/** Runs a task, and then has it compact. */
async function compacted(files) {
  const w = await world({ files, scripts: { root: [bash("echo worked"), report("Done.")] } });
  const { run } = (await w.run("root", "--trust")).json;
  await w.cordon("send", run, "/compact the tests");
  await w.cordon("watch", run, "--json");
  const asked = w.model.requests.filter(({ purpose }) => purpose === "compact").length;
  return { w, asked, context: w.model.steps("root").at(-1).raw };
}

test("hooks hear of a compaction, and SessionStart adds context after it", async () => {
  const { w, context } = await compacted(
    settings({
      PreCompact: [
        { matcher: "manual", command: "jq -r .custom_instructions" },
        { matcher: "auto", command: "exit 2" },
      ],
      PostCompact: "jq -r .compact_summary",
      SessionStart: { matcher: "compact", command: "echo after-compaction" },
    }),
  );
  expect(await hookEvents(w)).toMatchObject([
    { event: "PreCompact", output: "the tests" },
    { event: "PostCompact", output: "Summary: the work so far went well." },
    { event: "SessionStart" },
  ]);
  expect(context).toContain("after-compaction");
});

test("a PreCompact hook can refuse it", async () => {
  const { w, asked } = await compacted(settings({ PreCompact: "exit 2" }));
  expect([asked, await hookEvents(w)]).toMatchObject([0, [{ outcome: "blocked" }]]);
});

test("an extension's summary replaces the model's, and the prompt stays as an extension rewrote it", async () => {
  const source = `export default { on: {
    prompt: ({ prompt }) => ({ prompt: prompt + " in French" }),
    compact: ({ history }) => ({ summary: "own-summary " + history.includes("echo worked") }),
  } }`;
  const { asked, context } = await compacted({ "cordon.yaml": "extensions: [mine.js]", "mine.js": source });
  expect(asked).toBe(0);
  expect(context).toMatch(/@@root in French.*own-summary true/s);
});
