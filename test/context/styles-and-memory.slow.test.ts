import { expect, test } from "vitest";
import { fleet } from "../recovery/fleet.js";
import { after, agent, agentFile, call, hang, httpError, report, world } from "../support/world.js";

const done = report("done", { file: "README.md" });

test.each([
  ["Pirate Talk", "", /^# Output style\nSay arr\./],
  ["pirate", "keep-coding-instructions: true", /^You lead a coding job[\s\S]*Say arr\./],
  ["explanatory", "", /^You lead a coding job[\s\S]*also explain the work/],
])("the output style %s (%s) shapes the root's prompt alone", async (outputStyle, field, system) => {
  const w = await world({
    files: {
      ".claude/settings.json": JSON.stringify({ outputStyle }),
      ".claude/output-styles/pirate.md": `\ufeff---\r\nname: Pirate Talk\r\n${field}\r\n---\r\nSay arr.\r\n`,
    },
    scripts: { root: [agent("child"), done], child: [done] },
  });
  await w.run("root");
  expect(w.model.steps("root")[0].system).toMatch(system);
  expect(w.model.steps("root")[0].system).toContain("End with Report");
  expect(w.model.steps("child")[0].system).not.toContain("Output style");
});

test("a style that does not exist is named in a warning", async () => {
  const w = await world({ files: { "cordon.yaml": "outputStyle: Terse" }, scripts: { root: [done] } });
  expect((await w.run("root")).json.warnings).toEqual([expect.stringMatching(/cordon\.yaml:1: .*"Terse".*Concise/)]);
});

const files = { "agents/keeper.md": agentFile("keeper", "memory: project") };
const keeper = (script) => agent(script, { subagent_type: "keeper" });

test("facts from completed turns are merged with the notes, also from tasks and runs at once", async () => {
  const together = () => w.model.until(() => ["a", "b", "c"].every((name) => w.model.steps(name).length > 0));
  const w = await world({
    files,
    memory: ({ script }) => ({ a: "+ From a.\n- Wrong.", b: "+ From b.", bad: "+ From a failure." })[script] ?? "none",
    scripts: {
      first: [call("Memory", { notes: "- Old.\n- Wrong." }), done],
      root: [["a", "b", "bad"].map(keeper), done],
      a: [after(together, done)],
      b: [after(together, done)],
      c: [after(together, call("Memory", { notes: "- Old.\n- Wrong.\n- From c." })), done],
      bad: [call("Report", { status: "failed", summary: "No." })],
      later: [done],
    },
  });
  await w.run("first", "--agent", "keeper");
  await Promise.all([w.run("root"), w.run("c", "--agent", "keeper")]);
  await w.run("later", "--agent", "keeper");
  const [, notes] = /<notes>\n([\s\S]*)\n<\/notes>/.exec(w.model.steps("later")[0].system);
  expect(notes.split("\n").sort()).toEqual(["- From a.", "- From b.", "- From c.", "- Old."]);
});

test("a failure to draw out facts leaves the turn completed", async () => {
  const w = await world({ files, memory: httpError(400, "invalid_request_error"), scripts: { root: [done] } });
  expect((await w.run("root", "--agent", "keeper")).json).toMatchObject({
    status: "completed",
    warnings: [expect.stringContaining("added nothing to its notes")],
  });
});

test("facts are still drawn out if the worker dies after the turn has ended", async () => {
  let asked = 0;
  const memory = () => (++asked === 1 ? hang() : "+ Kept.");
  const { w, hire, begin } = await fleet({ files, memory, scripts: { root: [done], later: [done] } });
  const [first, running] = [hire(), begin("root", "--agent", "keeper")];
  await w.model.until(() => w.model.requests.length === 2);
  first.kill();
  hire();
  expect([(await running.done).json.status, asked]).toEqual(["completed", 2]);
  await w.run("later", "--agent", "keeper");
  expect(w.model.steps("later")[0].system).toContain("- Kept.");
});
