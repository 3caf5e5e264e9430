import { execFileSync } from "node:child_process";
import { chmodSync, existsSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { journaled } from "../recovery/fleet.js";
import { agent, bash, call, report, resultsOf, world } from "./fixture.js";

const done = report("Done.", { file: "README.md" });

test.each([
  ["its Agent call", [agent("kid")]],
  ["its Report", [agent("kid", { run_in_background: true }), done]],
])("a message wakes a parent that waits in %s, and the child's work still arrives", async (_name, opening) => {
  const finish = report("Done.", { file: "kid.txt" });
  const w = await world({
    scripts: {
      root: [...opening, call("AwaitAgent", { task: "1" }), finish],
      // It cannot end before its parent has taken another step.
      kid: [() => w.model.reached("root", opening.length).then(() => bash("echo x > kid.txt")), finish],
    },
  });
  const run = w.start(["run", "@@root", "--json"]);
  await w.model.reached("kid");
  await journaled(w, ({ type }) => type === "task.parked");
  expect((await w.cordon("send", "last", "wake-up")).code).toBe(0);
  const { json } = await run.done;
  expect(w.model.steps("root")[opening.length].last).toContain("wake-up");
  expect([json.status, json.files]).toEqual(["completed", ["kid.txt"]]);
});

test("a sandbox that fails to start once is started again", async () => {
  const w = await world({
    scripts: {
      root: [
        bash("true"),
        () => {
          w.write({ "fail-once": "" }, w.root);
          return agent("kid");
        },
        done,
      ],
      kid: [bash("echo ran-$((1+1))"), done],
    },
  });
  const [bwrap, flag] = [execFileSync("sh", ["-c", "command -v bwrap"]).toString().trim(), join(w.root, "fail-once")];
  const script = `#!/bin/sh\nif /bin/rm ${flag} 2>/dev/null; then echo "out of something" >&2; exit 1; fi\nexec ${bwrap} "$@"\n`;
  w.write({ "bin/bwrap": script }, w.root);
  chmodSync(join(w.root, "bin/bwrap"), 0o755);
  const env = { PATH: `${join(w.root, "bin")}:${w.env.PATH}` };
  const { json } = await w.start(["run", "@@root", "--json", "--sandbox", "bubblewrap"], env).done;
  expect(existsSync(flag)).toBe(false);
  expect(resultsOf(w, "kid")[0].text).toContain("ran-2");
  expect(json.tasks.map(({ status }) => status)).toEqual(["completed", "completed"]);
});

test("calls that are refused or malformed are not paid for without end", async () => {
  const scripts = {
    malformed: [call("Read", {})],
    beside: [({ step }) => [call("Nothing"), bash(`echo ${step}`)]],
    idle: [bash("true")],
    varied: [({ step }) => (step % 2 ? bash(`uname -${step}`) : call("Read", { path: step }))],
    failing: [({ step }) => (step < 27 ? bash(`exit ${step + 1}`) : done)],
  };
  const w = await world({
    files: { "cordon.yaml": 'permissions: { deny: ["Bash(uname *)"] }\n' },
    scripts: { ...scripts, root: [Object.keys(scripts).map((name) => agent(name)), done] },
  });
  const { json } = await w.run("root");
  expect(json.tasks.slice(1).map(({ description, status }) => [status, w.model.steps(description).length])).toEqual([
    ["limit", 6],
    ["limit", 6],
    ["limit", 8],
    ["limit", 25],
    ["completed", 28],
  ]);
  expect(json.tasks[1].reason).toMatch(/same refused or malformed call 6 times.*file_path/);
  expect(json.status).toBe("completed");
});

test("input and summaries past their limits are refused, and are neither stored nor sent again", async () => {
  const nested = (levels) => Array.from({ length: levels }).reduce((inner) => ({ inner }), 1);
  const huge = "word ".repeat(400_000);
  const w = await world({
    scripts: {
      root: [
        [bash("echo never", { extra: nested(2500) }), bash("echo allowed", { extra: nested(99) })],
        call("Report", { status: "completed", summary: huge }),
        call("Write", { file_path: "big.txt", content: huge }),
        huge,
        done,
      ],
    },
  });
  const { json } = await w.run("root");
  expect(resultsOf(w).map(({ text }) => text)).toEqual([
    expect.stringContaining("limit of 100 levels"),
    expect.stringMatching(/^allowed/),
    expect.stringContaining("summary has 2,000,000 characters, and the limit is 100,000"),
    expect.stringContaining("the limit is 1,000,000"),
  ]);
  const { last, raw } = w.model.steps("root").at(-1);
  expect(last).toContain("text has 2,000,000 characters");
  expect(Math.max(raw.length, JSON.stringify(await w.trace()).length)).toBeLessThan(100_000);
  expect([json.status, json.summary, json.files]).toEqual(["completed", "Done.", []]);
});
