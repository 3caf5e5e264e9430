import { expect, test } from "vitest";
import { agent, bash, hang, holding, hookEvents, inTurn, report, resultsOf, settings, world } from "./fixture.js";

const LEASE = ["--lease", "2s"];

/** Starts a run on one worker, kills that when `due` resolves, and lets another finish. */
async function acrossWorkers(w, due, ...flags) {
  const first = await w.worker("a", ...LEASE, ...flags);
  const running = w.run("root", "--redis", (await w.redis()).url, "--trust", ...flags);
  await due();
  first.killGroup();
  await w.worker("b", ...LEASE, ...flags);
  return (await running).json;
}

test("committed hooks are not run again on another worker, and root hooks bind a child there", async () => {
  const w = await world({
    files: {
      "count.txt": "",
      ...settings({
        SessionStart: `echo start >> count.txt; echo "export MODE=kept" >> "$CLAUDE_ENV_FILE"; echo token-$RANDOM`,
        PreToolUse: { if: "Bash(git push *)", command: "echo no-pushing >&2; exit 2" },
        PostToolUse: { if: "Bash(true)", command: "echo post >> count.txt" },
      }),
    },
    scripts: {
      root: [
        bash("true"),
        ({ seen }) => (seen === 1 ? hang() : [bash("echo $MODE"), agent("kid")]),
        report("Done.", { file: "count.txt" }),
      ],
      kid: [bash("git push"), report("Done.")],
    },
  });
  const json = await acrossWorkers(w, () => w.model.reached("root", 1));
  expect([json.status, w.landed(json, "count.txt")]).toEqual(["completed", "start\npost\n"]);
  expect(new Set(w.model.steps("root").map(({ raw }) => /token-\d+/.exec(raw)[0])).size).toBe(1);
  expect([resultsOf(w)[1].text, resultsOf(w, "kid")[0].text]).toEqual([holding("kept"), holding("no-pushing")]);
});

test("a call that was interrupted runs again with its hooks, whose edits are there once", async () => {
  const w = await world({
    files: {
      "count.txt": "",
      ...settings({ PreToolUse: "echo pre >> count.txt", PostToolUse: { type: "prompt", prompt: "Fine?" } }),
    },
    scripts: { root: [bash("echo call >> count.txt"), report("Done.", { file: "count.txt" })] },
    hook: inTurn(hang, '{"ok": true}'),
  });
  const json = await acrossWorkers(w, () => w.model.until(({ purpose }) => purpose === "hook"));
  expect([json.status, w.landed(json, "count.txt")]).toEqual(["completed", "pre\ncall\n"]);
  expect((await hookEvents(w)).map(({ event }) => event)).toEqual(["PreToolUse", "PostToolUse"]);
});

test("a Stop hook that has let go is not asked again when the worker dies during verify", async () => {
  const w = await world({ scripts: { root: [report("Done.", { file: "count.txt" })] } });
  const site = await w.site();
  w.write({
    "count.txt": "",
    "cordon.yaml": `verify: curl -sf --noproxy "" ${site.url} && sleep 2`,
    ...settings({ Stop: "echo stop >> count.txt" }),
  });
  const verifying = () => expect.poll(() => site.visits.length, { timeout: 60_000 }).toBe(1);
  const json = await acrossWorkers(w, verifying, "--allow-host", site.host);
  // The run that was cut off, its repeat, and the proof's run on the base.
  expect([json.status, w.landed(json, "count.txt"), site.visits.length]).toEqual(["completed", "stop\n", 3]);
});
