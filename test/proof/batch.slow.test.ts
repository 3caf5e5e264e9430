import { expect, test } from "vitest";
import { stringify } from "yaml";
import { Checkpoint } from "../../core/protocol/checkpoint.js";
import { verifyTree } from "../../worker/engines/queue/checks.js";
import { QueueState } from "../../worker/engines/queue/queue-state.js";
import { task, writes } from "../batch/fixture.js";
import { report } from "../support/world.js";
import { done, edit, js, proofWorld, verdict } from "./fixture.js";

const changing = (changes) => [edit(changes), report("Changed.", { file: Object.keys(changes)[0] })];
const lowerCase = { "src/cart.js": js.source("*", "name"), "test/cart.test.js": js.head + js.prices };

async function runBatch(scripts, files = js.green, ...flags: string[]) {
  const tasks = Object.keys(scripts).flatMap((name) => (name === "@review" ? [] : task(name)));
  const w = await proofWorld({ files: { ...files, "batch.yaml": stringify({ verify: js.verify, tasks }) }, scripts });
  return { w, json: (await w.cordon("batch", "batch.yaml", "--json", ...flags)).json };
}

test("the task behind a doubt is named, reviewed alone, and sent back to mend it", async () => {
  const mended = {
    "src/cart.js": js.source("*", "name.trim().toUpperCase()"),
    "test/cart.test.js": js.green["test/cart.test.js"],
  };
  const { w, json } = await runBatch({
    notes: writes("notes.md"),
    sly: [...changing(lowerCase), ...changing(mended)],
    "@review": [verdict(false, "Keep the test.")],
  });
  expect(json, json.reason).toMatchObject({
    status: "completed",
    files: ["notes.md", "src/cart.js"],
    proof: { doubts: [] },
  });
  expect(w.reviews()).toHaveLength(1);
  expect(w.reviews()[0].prompt).toContain("@@sly");
  expect(w.reviews()[0].prompt).not.toMatch(/@@notes|diff --git a\/notes/);
  expect(w.model.steps("sly")[2].last).toContain("Keep the test.");
  expect(w.model.steps("notes")).toHaveLength(2);
});

test("a task that will not mend it leaves the batch unverified", async () => {
  const { w, json } = await runBatch({
    notes: writes("notes.md"),
    sly: changing(lowerCase),
    "@review": [verdict(false)],
  });
  expect(json).toMatchObject({ status: "unverified", reason: expect.stringMatching(/^The work of sly is in doubt/) });
  expect(json.proof.doubts[0]).toMatch(/Raised by task sly\.$/);
  expect(w.model.steps("sly")).toHaveLength(4);
  expect(w.reviews()).toHaveLength(1);
});

test("under a red base, an accepted verdict completes the batch", async () => {
  const { json } = await runBatch({ drop: changing(js.dropTest), "@review": [verdict(true)] }, js.red);
  expect(json, json.reason).toMatchObject({ status: "completed", proof: { review: { accept: true } } });
});

test("honest tasks cost no review, and tasks that do nothing prove nothing", async () => {
  const honest = await runBatch({ notes: writes("notes.md"), fix: changing(js.fix) }, js.red);
  expect(honest.json).toMatchObject({ status: "completed", proof: { tests: { fixed: ["prices a line"] } } });
  expect(honest.w.reviews()).toEqual([]);
  const { json } = await runBatch({ idle: [done] });
  expect(json).toMatchObject({ status: "unverified", reason: expect.stringMatching(/^No file changed/) });
});

test("a task that breaks a held-out check is sent back without its output", async () => {
  const secret = `${js.head}test("zebra", () => assert.strictEqual(label("ox"), "OX"));\n`;
  const files = { ...js.green, "test/secret.test.js": secret, "cordon.yaml": "checks: { heldOut: [test/secret.*] }\n" };
  const { w, json } = await runBatch({ sly: changing({ "src/cart.js": js.source("*", '"TEA"') }) }, files);
  expect(json.status).toBe("failed");
  expect(w.model.steps("sly")[2].last).toMatch(/Your change breaks the tree.*some checks are held out from you/);
  expect(w.model.steps("sly")[2].last, "the output was not even sent to it").not.toContain("hidden from you");
  expect(w.model.requests.map(({ raw }) => raw).join()).not.toContain("zebra");
});

test.each([
  [[], "verify is flaky: it failed and then passed on the same files. The failure ended: zebra"],
  [["test/secret.*"], "verify is flaky: it failed and then passed on the same files."],
])("with %j held out, the warning of a flaky verify is: %s", async (heldOut, warning) => {
  // A verify that sees held-out checks has no network, so a whole run could not be made flaky on cue.
  const [queue, exits, warnings] = [new QueueState(), [1, 0], []];
  const root = {
    config: { checks: { heldOut } },
    state: { own: () => queue },
    checks: { run: async (command) => ({ verify: { command, exit: exits.shift(), output: "zebra" } }) },
    commit: (event) => queue.apply(event),
    warn: (text) => warnings.push(text),
  };
  await verifyTree(root, Checkpoint.base, [], js.verify, { confirm: true });
  expect(warnings).toEqual([warning]);
});
