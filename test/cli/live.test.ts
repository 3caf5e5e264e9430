import { expect, test } from "vitest";
import { agent, bash, hang, report, world } from "../support/world.js";
import { CORDON, onTerminal } from "./terminal.js";

const asking = { "cordon.yaml": 'permissions: { ask: ["Bash(echo *)"] }\n' };
const COLOUR = /\[3\dm/;

test("the tree shows each task's tool, and Ctrl-C cancels and keeps the work", async () => {
  const w = await world({ scripts: { root: [bash("echo 1 > kept"), agent("child")], child: [bash("sleep 600")] } });
  const terminal = onTerminal(w, [...CORDON, "run", "@@root"]);
  await terminal.shows(/orchestrator .*waits for 1 of 1.*\n└ . implementer child +Bash sleep 600 +\d+s +\$0\.\d+/);
  terminal.type("\x03");
  const { code, screen, raw } = await terminal.done;
  expect(code).toBe(130);
  expect(screen).toMatch(/- cancelled[\s\S]*Files on cordon\/\w+\n {2}\+1 {2}-0 {2}kept[\s\S]*cordon resume/);
  expect(screen).not.toContain("waits for");
  expect(raw).toMatch(COLOUR);
  expect(raw).not.toContain("\x1b[?25l");
  expect(w.processes()).toEqual([]);
});

test("a second Ctrl-C leaves a run that no worker is there to stop", async () => {
  const w = await world({ scripts: { root: [hang] } });
  const terminal = onTerminal(w, [...CORDON, "run", "@@root", "--redis", (await w.redis()).url]);
  await terminal.shows(/queued/);
  terminal.type("\x03");
  await terminal.shows(/Cancelling/);
  terminal.type("\x03");
  expect(await terminal.done).toMatchObject({ code: 130, screen: expect.stringMatching(/cordon resume \w{8}/) });
});

test("a question names the task and the call, and takes no, once and always", async () => {
  const child = [bash("echo a"), bash("echo b"), bash("echo c"), bash("true"), bash("echo c"), "Done."];
  const w = await world({ files: asking, scripts: { root: [agent("child"), "Done."], child } });
  const terminal = onTerminal(w, [...CORDON, "run", "@@root"]);
  // Typed ahead, so it must not count.
  terminal.type("y\n");
  await terminal.shows(/implementer \(1 · child\) asks[\s\S]*│ echo a\n[\s\S]*Allow it\?/);
  terminal.type("perhaps\r");
  await terminal.shows(/perhaps\n.*Allow it\?/);
  terminal.type("n\r");
  await terminal.shows(/│ echo b\n[\s\S]*Allow it\?/);
  terminal.type("o\r");
  await terminal.shows(/│ echo c\n[\s\S]*Allow it\?/);
  terminal.type("Always\r");
  const { code, screen } = await terminal.done;
  expect(code).toBe(0);
  expect(screen.match(/asks to make/g)).toHaveLength(3);
  expect((await w.cordon("show", "--json")).json.denials.map(({ input }) => input.command)).toEqual(["echo a"]);
});

test("a question gives way to an answer from elsewhere, and to Ctrl-C", async () => {
  const w = await world({ files: asking, scripts: { root: [bash("echo a"), bash("echo b"), "Done."] } });
  const terminal = onTerminal(w, [...CORDON, "run", "@@root"]);
  await terminal.shows(/Allow it\?/);
  await w.cordon("approve", "last");
  await terminal.shows(/│ echo b\n[\s\S]*Allow it\?/);
  terminal.type("\x03");
  expect((await terminal.done).code).toBe(130);
});

test("an agent's escapes reach the terminal by no command, and NO_COLOR holds", async () => {
  const title = "\x1b]0;taken\x07";
  const steps = [bash(`printf '${title}' | tee file`), report(`Done${title}.`, { receipt: "r1" })];
  const w = await world({ scripts: { root: steps } });
  for (const args of [["run", `@@root ${title}`], ["show", "last", "r1"], ["trace"], ["diff"], ["ls"]]) {
    const { code, raw } = await onTerminal(w, [...CORDON, ...args], { env: { NO_COLOR: "1" }, cols: 40 }).done;
    expect(code).toBe(0);
    expect(raw).not.toContain("\x1b]");
    expect(raw).not.toContain("\x07");
    expect(raw).not.toMatch(COLOUR);
  }
});
