import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { shellWord } from "../../core/protocol/names.js";
import { agent, bash, hang, report, world } from "../support/world.js";
import { CORDON, onTerminal } from "./terminal.js";

const asking = { "cordon.yaml": 'permissions: { ask: ["Bash(echo *)"] }\n' };
const SMALL = { cols: 80, rows: 24 };
const cordon = CORDON.map(shellWord).join(" ");
const COLOUR = /\[3\dm/;

/** A step of the model that waits until the test lets it go. */
function held(reply) {
  let release: () => void;
  const released = new Promise<void>((resolve) => {
    release = resolve;
  });
  return { step: () => released.then(() => reply), release };
}

/** An interactive shell, for job control. It has no line editor, which would repair the terminal's modes. */
async function shellOn(w) {
  const terminal = onTerminal(w, ["bash", "--norc", "--noediting", "-ib"], { ...SMALL, env: { PS1: "$ " } });
  await terminal.shows(/\$$|\$ $/);
  return terminal;
}

test("the tree shows each task's tool, and Ctrl-C cancels and keeps the work", async () => {
  const w = await world({ scripts: { root: [bash("echo 1 > kept"), agent("child")], child: [bash("sleep 600")] } });
  const terminal = onTerminal(w, [...CORDON, "run", "@@root"]);
  await terminal.shows(/orchestrator .*waits for 1 of 1.*\n {2}└ . implementer child +Bash sleep 600 +\d+s +\$0\.\d+/);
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

test("the chosen task's steps are shown, and a typed or pasted message steers that task", async () => {
  const wait = held(bash("true"));
  const child = [["I will look at the tests first.", bash("echo no such file; exit 2")], wait.step, "Done."];
  const w = await world({ scripts: { root: [["Handing over.", agent("child")], "Done."], child } });
  const terminal = onTerminal(w, [...CORDON, "run", "@@root"], SMALL);
  await terminal.shows(
    /▸ . orchestrator[\s\S]*implementer child[\s\S]*│ Handing over\.\n {2}● Agent child\n[\s\S]*sends to root/,
  );
  terminal.type("\t");
  await terminal.shows(
    /▸ └[\s\S]*│ I will look at the tests first\.\n {2}✗ Bash echo no .* · exit 2[\s\S]*sends to task 1/,
  );
  terminal.type("use 表 here\x1b[D\x1b[D");
  await terminal.shows(/› use 表 here/);
  await expect.poll(terminal.beforeCursor).toBe("› use 表 he");
  terminal.type("\r");
  await terminal.shows(/to implementer \(1 · child\): use 表 here/);
  terminal.paste("first line\rsecond line");
  await terminal.shows(/─\n› first line\n {2}second line\n─/);
  terminal.type("\r");
  await terminal.shows(/: first line\n {2}second line/);
  terminal.type("unmarked one\runmarked two\r");
  await terminal.shows(/: unmarked one\n {2}unmarked two/);
  // The library takes messages in order, so the last one's letter in the journal stands for all.
  const journal = join(w.state, "runs");
  await expect.poll(() => spawnSync("grep", ["-rq", "unmarked two", journal]).status).toBe(0);
  wait.release();
  expect((await terminal.done).code).toBe(0);
  const received = (await w.trace()).filter(({ type }) => type === "input.received");
  expect(received.map(({ task, text }) => [task.slice(8), text])).toEqual([
    [".1", "use 表 here"],
    [".1", "first line\nsecond line"],
    [".1", "unmarked one\nunmarked two"],
  ]);
  expect(w.model.steps("child").at(-1).raw).toContain("second line");
});

test("only a line that is typed in reply answers a question, and a denial carries its reason", async () => {
  const long = Array.from({ length: 40 }, (_, n) => `echo line${n}`).join("\n");
  const wait = held(bash(long));
  const w = await world({ files: asking, scripts: { root: [wait.step, "Done."] } });
  const terminal = onTerminal(w, [...CORDON, "run", "@@root"], SMALL);
  await terminal.shows(/Enter sends/);
  terminal.type("ye");
  await terminal.shows(/› ye/);
  wait.release();
  expect((await terminal.shows(/Allow it\?/)).match(/│ echo line\d+/g)).toHaveLength(40);
  terminal.type("s");
  await terminal.shows(/› yes\n.*\n.*is no answer/);
  terminal.type("\r");
  await terminal.shows(/\(root\): yes\n/);
  terminal.type("\x1b[A\r");
  await terminal.shows(/(\(root\): yes\n[\s\S]*){2}/);
  terminal.paste("y");
  terminal.type("\r");
  await terminal.shows(/did nothing/);
  terminal.type("no need for docs\r");
  await terminal.shows(/\(root\): no need for docs\n/);
  terminal.type("n: use printf");
  await terminal.shows(/Enter denies it, and gives that reason/);
  terminal.type("\r");
  expect((await terminal.done).code).toBe(0);
  const answers = (await w.trace()).filter(({ type }) => type === "approval.answered");
  expect(answers.map(({ answer }) => answer)).toEqual(["no"]);
  expect(w.model.steps("root")[1].raw).toContain("use printf");
});

test("watch steers and answers, and its Ctrl-C leaves the run going", async () => {
  const w = await world({ files: asking, scripts: { root: [bash("echo a"), hang] } });
  await w.cordon("run", "@@root", "--detach", "--approvals", "wait");
  const terminal = onTerminal(w, [...CORDON, "watch"], SMALL);
  await terminal.shows(/Allow it\?/);
  terminal.type("y\n");
  await terminal.shows(/✓ Bash echo a[\s\S]*Ctrl-C stops watching/);
  terminal.type("half a thought\x03");
  const { code, screen } = await terminal.done;
  expect([code, screen]).toEqual([130, expect.stringMatching(/Stopped watching[^─]*Not sent: half a thought$/)]);
  expect((await w.cordon("show", "--json")).json.status).toBe("running");
  await w.cordon("cancel");
});

test("a message that is finished as the run ends starts its next turn", async () => {
  const wait = held("Done.");
  const w = await world({ scripts: { root: [wait.step, "Done again."] } });
  const terminal = onTerminal(w, [...CORDON, "run", "@@root"], SMALL);
  await terminal.shows(/Enter sends/);
  const typing = setInterval(() => terminal.type("mm"), 100);
  await terminal.shows(/› mm/);
  wait.release();
  await terminal.shows(/1 completed/).finally(() => clearInterval(typing));
  terminal.type("\r");
  expect(await terminal.done).toMatchObject({ code: 0, screen: expect.stringMatching(/Summary\n {2}Done again/) });
});

test("a background job is not stopped, asks once it is in front, and gives the terminal back on Ctrl-Z", async () => {
  const w = await world({ files: asking, scripts: { root: [bash("echo a"), bash("echo b"), "Done."] } });
  const terminal = await shellOn(w);
  terminal.type(`stty -g >../before; ${cordon} run @@root --json >../report &\r`);
  await terminal.shows(/waits for: cordon approve/);
  terminal.type("jobs\r");
  await terminal.shows(/Running/);
  terminal.type("fg\r");
  await terminal.shows(/│ echo a\n[\s\S]*Allow it\?/);
  terminal.type("\x1a");
  await terminal.shows(/Stopped/);
  terminal.type(`stty -g >../stopped; bg; ${cordon} approve last\r`);
  await terminal.shows(/asks: .* Bash echo b/);
  terminal.type("fg; stty -g >../after; exit\r");
  await terminal.shows(/│ echo b\n[\s\S]*Allow it\?/);
  terminal.type("y\r");
  expect((await terminal.done).screen.match(/Stopped/g)).toHaveLength(1);
  const read = (name: string) => readFileSync(join(w.root, name), "utf8");
  expect([read("stopped"), read("after")]).toEqual([read("before"), read("before")]);
  expect(JSON.parse(read("report")).status).toBe("completed");
});

test.each([
  ["standard input is redirected", "</dev/null"],
  ["a pager may be reading the keys", "| cat"],
])("the view takes no keys when %s", async (_, redirection) => {
  const wait = held("Done.");
  const w = await world({ scripts: { root: [bash("true"), wait.step] } });
  const terminal = onTerminal(w, ["sh", "-c", `${cordon} run @@root ${redirection}`], SMALL);
  await terminal.shows(/✓ Bash true/);
  wait.release();
  const { screen, raw } = await terminal.done;
  expect(screen).toContain("✓ completed");
  expect(raw).not.toMatch(/Enter sends|\?2004h/);
});

test("a run whose prompt was typed on standard input still takes keys", async () => {
  const w = await world({ files: asking, scripts: { root: [bash("echo a"), "Done."] } });
  const terminal = onTerminal(w, [...CORDON, "run", "-"], SMALL);
  await terminal.shows(/Ctrl-D/);
  terminal.type("@@root\r\x04");
  await terminal.shows(/Allow it\?/);
  terminal.type("y\r");
  expect((await terminal.done).code).toBe(0);
});

describe("bare cordon", () => {
  test("goes from a job to its diff, a follow-up, the user's files and another run", async () => {
    const root = [
      bash("echo one > notes.md"),
      report("Wrote it."),
      bash("echo two >> notes.md"),
      report("Added to it."),
    ];
    const w = await world({
      files: { "cordon.yaml": "verify: grep one notes.md\n" },
      scripts: { root, other: [hang] },
    });
    const terminal = onTerminal(w, CORDON, SMALL);
    const after = async (line: string, pattern: RegExp) => {
      terminal.type(`${line}\r`);
      await terminal.shows(new RegExp(`${pattern.source}[\\s\\S]*Ctrl-D leaves$`));
    };
    await terminal.shows(/Describe a job/);
    await after("/diff", /There is no run to/);
    await after("/help", /\/apply +merge/);
    await after("@@root", /Wrote it\.[\s\S]*\/diff \/apply \/pr/);
    await after("/diff", /\n\+one\n/);
    await after("- and a second line", /Added to it\./);
    await after("/apply --no-such-flag", /Unknown option/);
    await after("/apply", /Applied 1 file/);
    expect(readFileSync(join(w.repo, "notes.md"), "utf8")).toBe("one\ntwo\n");
    await after("/new", /\/new\n[\s\S]*Describe a job/);
    terminal.type("@@other\r");
    await terminal.shows(/thinking/);
    terminal.type("\x03");
    await terminal.shows(/- cancelled[\s\S]*or \/resume/);
    terminal.type("\x04");
    expect((await terminal.done).code).toBe(0);
    expect((await w.cordon("ls", "--json")).json.runs.map(({ status }) => status)).toEqual(["cancelled", "completed"]);
    expect(w.processes()).toEqual([]);
  });

  test("keeps a job that could not start", async () => {
    const w = await world({ env: { ANTHROPIC_API_KEY: undefined } });
    const terminal = onTerminal(w, CORDON, SMALL);
    await terminal.shows(/Describe a job/);
    terminal.type("fix the tests\r");
    await terminal.shows(/ANTHROPIC_API_KEY[\s\S]*─\n› fix the tests\n─/);
    terminal.type("\x03\x03");
    expect((await terminal.done).code).toBe(0);
  });

  test.each([
    ["TERM", "", 143],
    ["QUIT", "", 131],
    ["TERM", "@@root\r", 130],
  ])("restores the terminal and ends on SIG%s after %j", async (signal, keys, status) => {
    const w = await world({ scripts: { root: [hang] } });
    const script = `ulimit -c 0; stty -g; sh -c 'echo $$ >../pid; exec "$@"' sh ${cordon}; echo "status $?"; stty -g`;
    const terminal = onTerminal(w, ["sh", "-c", script], { cols: 120 });
    await terminal.shows(/Describe a job/);
    terminal.type(keys);
    if (keys) await terminal.shows(/thinking/);
    process.kill(Number(readFileSync(join(w.root, "pid"), "utf8")), `SIG${signal}`);
    const { screen, raw } = await terminal.done;
    const lines = screen.split("\n");
    expect(lines.slice(-2)).toEqual([`status ${status}`, lines[0]]);
    expect(screen).not.toContain("─");
    expect(raw.match(/\?2004[hl]/g).at(-1)).toBe("?2004l");
  });

  test("closing the terminal cancels the run and keeps its work", async () => {
    const w = await world({ scripts: { root: [bash("echo 1 > kept"), hang] } });
    const terminal = onTerminal(w, CORDON, SMALL);
    await terminal.shows(/Describe a job/);
    terminal.type("@@root\r");
    await terminal.shows(/✓ Bash echo/);
    terminal.close();
    await expect.poll(w.processes, { timeout: 20_000, interval: 250 }).toEqual([]);
    const report = (await w.cordon("show", "--json")).json;
    expect([report.status, w.landed(report, "kept")]).toEqual(["cancelled", "1\n"]);
  });
});

test("bare cordon prints help on a terminal outside a repository", async () => {
  const w = await world();
  const { code, screen } = await onTerminal(w, CORDON, { ...SMALL, cwd: w.home }).done;
  expect([code, screen]).toEqual([0, expect.stringMatching(/git repository[\s\S]*Usage: cordon/)]);
});

test("a batch's view fits a small window, and its queue takes no message", async () => {
  const tasks = Array.from({ length: 12 }, (_, n) => ({ id: `t${n}`, prompt: "@@job" }));
  const job = [["A long thought. ".repeat(100), bash("sleep 600")]];
  const w = await world({ files: { "batch.json": JSON.stringify({ tasks }) }, scripts: { job } });
  const terminal = onTerminal(w, [...CORDON, "batch", "batch.json", "--concurrency", "2"], { cols: 50, rows: 20 });
  await terminal.shows(/Bash sleep/);
  terminal.type("hello\r");
  await terminal.shows(/reads no messages[\s\S]*› hello/);
  terminal.type("\t");
  await terminal.shows(/▸ ├[\s\S]*│ .*thought[\s\S]*● Bash sleep 600\n[\s\S]*sends to task t0/);
  terminal.type("\x03");
  const { code, screen } = await terminal.done;
  expect(code).toBe(130);
  expect(screen).not.toMatch(/▸|thought|──/);
});

test("an agent's words and calls reach the live view without their escapes", async () => {
  const escapes = "\x1b]0;taken\x07\x1b_pi:c\x07\x9b2J";
  const w = await world({ scripts: { root: [[`Look${escapes}`, bash(`: '${escapes}'`)], hang] } });
  const terminal = onTerminal(w, [...CORDON, "run", "@@root"], SMALL);
  await terminal.shows(/│ Look.*\n {2}✓ Bash/);
  terminal.type("\x03");
  const { raw } = await terminal.done;
  for (const control of ["\x1b]", "\x1b_", "\x07", "\x9b"]) expect(raw).not.toContain(control);
});
