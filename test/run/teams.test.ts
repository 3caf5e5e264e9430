import { expect, test } from "vitest";
import { agent, agentFile, bash, call, hang, inTurn, ofType, report, resultsOf, world } from "./fixture.js";

const firstChild = ({ headers }) => `${headers["x-cordon-task"]}.1`;
const about =
  (tool, more = {}) =>
  (request) =>
    call(tool, { task: firstChild(request), ...more });
const message = (text) => (request) => call("SendMessage", { to: firstChild(request), message: text });
const writes = (file, text = "x") => [bash(`echo ${text} > ${file}`), report(`Wrote ${file}.`, { file })];

test("a parent works on beside a background child, steers it, waits for it and cites it", async () => {
  const w = await world({
    scripts: {
      root: [
        agent("kid", { run_in_background: true }),
        (request) => w.model.reached("kid").then(() => message("steering-words")(request)),
        bash("echo own > own.txt"),
        about("AwaitAgent"),
        (request) => report("Both done.", { task: firstChild(request) }, { file: "own.txt" }),
      ],
      kid: [
        () => w.model.reached("root", 3).then(() => bash("echo x > kid.txt")),
        report("Done.", { file: "kid.txt" }),
      ],
    },
  });
  const { json } = await w.run("root");
  expect([json.status, json.files]).toEqual(["completed", ["kid.txt", "own.txt"]]);
  expect(w.model.steps("kid")[1].last).toContain("steering-words");
});

test("a parent that reports early is made to wait, and hears its child first", async () => {
  const w = await world({
    scripts: {
      root: [agent("kid", { run_in_background: true }), report("Done.", { file: "README.md" })],
      kid: [
        () => w.model.reached("root", 1).then(() => bash("echo x > kid.txt")),
        report("kid-summary", { file: "kid.txt" }),
      ],
    },
  });
  const { json } = await w.run("root");
  expect([json.status, json.files, json.warnings.join()]).toEqual([
    "completed",
    ["kid.txt"],
    expect.stringContaining("waited for them"),
  ]);
  expect(w.model.steps("root")[2].last).toMatch(/not taken.*kid-summary/s);
});

test("a stopped child's work can be inspected and merged, and a message gives it another turn", async () => {
  const w = await world({
    scripts: {
      root: [
        agent("kid", { run_in_background: true }),
        (request) => w.model.reached("kid", 1).then(() => about("StopAgent")(request)),
        (request) => [about("Inspect", { diff: true })(request), about("Inspect", { receipt: "r1" })(request)],
        about("Merge"),
        message("carry-on"),
        report("Done.", { file: "log.txt" }),
      ],
      kid: [
        inTurn(bash("echo one | tee log.txt"), hang, bash("echo two >> log.txt"), report("Done.", { file: "log.txt" })),
      ],
    },
  });
  const { json } = await w.run("root");
  expect([json.status, w.landed(json, "log.txt"), json.tasks[1].status]).toEqual([
    "completed",
    "one\ntwo\n",
    "completed",
  ]);
  const [, stopped, diff, receipt] = resultsOf(w).map(({ text }) => text);
  expect(stopped).toMatch(/cancelled.*NOT merged/s);
  expect(diff).toContain("+one");
  expect(receipt).toMatch(/tee log\.txt.*exit status 0.*one/s);
  expect(w.model.steps("kid")[2].last).toMatch(/restarted.*carry-on|carry-on.*restarted/s);
});

test("a user's message to a finished child starts its next turn, and that work lands", async () => {
  const w = await world({
    scripts: {
      root: [agent("kid"), report("Done.", { file: "a.txt" })],
      kid: [...writes("a.txt"), ...writes("b.txt")],
    },
  });
  const first = (await w.run("root")).json;
  expect((await w.cordon("send", first.tasks[1].id, "more-words")).code).toBe(0);
  const { json } = await w.cordon("watch", first.run, "--json");
  expect([json.status, json.files, json.branch]).toEqual(["completed", ["a.txt", "b.txt"], first.branch]);
  expect(w.model.steps("kid")[2].last).toContain("more-words");
});

test("children that conflict are sent back one at a time, and every change arrives", async () => {
  const words = ["one", "two", "three", "four"];
  const resolve = bash("grep -v '^[<=>|]\\{7\\}' list.txt | grep -vx base | sort -o list.txt");
  const child = (word) => [
    ({ step, last }) =>
      step === 0
        ? bash(`echo ${word} > list.txt`)
        : /These conflict/.test(last)
          ? resolve
          : report("Done.", { file: "list.txt" }),
  ];
  const w = await world({
    files: { "list.txt": "base\n" },
    scripts: {
      root: [words.map((word) => agent(word)), report("Done.", { file: "list.txt" })],
      ...Object.fromEntries(words.map((word) => [word, child(word)])),
    },
  });
  const { json } = await w.run("root");
  expect([json.status, w.landed(json, "list.txt")]).toEqual(["completed", "four\none\nthree\ntwo\n"]);
  expect(ofType(await w.trace(), "subagent.continued")).toHaveLength(3);
});

test("a conflict that a child leaves comes up again at Merge, and its markers never land", async () => {
  const w = await world({
    files: { "same.txt": "base\n" },
    scripts: {
      root: [
        [agent("a"), agent("b")],
        ({ headers }) => call("Merge", { task: `${headers["x-cordon-task"]}.2` }),
        report("Done.", { file: "same.txt" }),
      ],
      a: writes("same.txt", "first"),
      b: writes("same.txt", "second"),
    },
  });
  const { json } = await w.run("root");
  expect([json.status, json.reason, w.landed(json, "same.txt")]).toEqual([
    "failed",
    expect.stringContaining("markers"),
    "first\n",
  ]);
  expect(w.git("show", `${json.tasks[2].ref}:same.txt`)).toBe("second\n");
});

test("a fork gets its prompt and then its parent's history, unless it would hide more", async () => {
  const w = await world({
    scripts: {
      root: [
        bash("echo seen-$((6*7))"),
        [agent("kid", { fork: true }), agent("blind", { fork: true, sandbox: { hide: ["x"] } })],
        report("Done."),
      ],
      kid: [report("Done.")],
    },
  });
  const { json } = await w.run("root");
  expect(w.model.steps("kid")[0].raw).toMatch(/@@kid.*<history>.*seen-42/s);
  expect([json.tasks.length, resultsOf(w)[2].text]).toEqual([2, expect.stringContaining("A fork cannot hide x")]);
});

test("under a money limit that was set, no child runs on a model with no price", async () => {
  const w = await world({
    files: { "agents/free.md": agentFile("free", "model: ollama/free"), "cordon.yaml": "models: { ollama/free: {} }" },
    scripts: { root: [agent("kid", { subagent_type: "free" }), report("Done.")] },
  });
  const { json } = await w.run("root", "--max-usd", "5", "--trust");
  expect([json.tasks.length, resultsOf(w)[0].text]).toEqual([1, expect.stringContaining("price is unknown")]);
});

test("a granted value that is written into a file is a warning", async () => {
  const w = await world({ env: { TOKEN: "granted-value" }, scripts: { root: writes("leak.txt", "$TOKEN") } });
  const { stdout, json } = await w.run("root", "--env", "TOKEN");
  expect(json.warnings).toContainEqual(expect.stringContaining("A granted value was written into leak.txt"));
  expect(stdout).not.toContain("granted-value");
});

test("a child that ran on through a crash and a resume can still be stopped", async () => {
  const w = await world({
    scripts: {
      root: [inTurn(agent("kid", { run_in_background: true }), hang, about("StopAgent"), report("Done."))],
      kid: [hang],
    },
  });
  const run = w.start(["run", "@@root", "--json"]);
  await Promise.all([w.model.reached("root", 1), w.model.reached("kid")]);
  run.kill();
  await run.done;
  const { json } = await w.cordon("resume", "last", "--json", "--timeout", "60s");
  expect(json.tasks.map(({ status }) => status)).toEqual(["completed", "cancelled"]);
});
