import { expect, test } from "vitest";
import { listen } from "../../interfaces/cli/demo/model-server.js";
import {
  agent,
  bash,
  call,
  inTurn,
  makeCalls,
  ofType,
  outOfTokens,
  report,
  resultsOf,
  stopped,
  world,
} from "./fixture.js";

test("every stop reason is handled, and a call that was cut off never runs", async () => {
  const cutOff = (name) => call("Write", { file_path: `${name}.txt`, content: "hal" });
  const done = report("Done.");
  const cases = {
    end_turn: ["completed", "A plain answer."],
    stop_sequence: ["completed", stopped("stop_sequence", "A plain answer.")],
    mislabelled: ["completed", stopped("end_turn", bash("echo ran-$((1+1))")), done],
    max_tokens: ["completed", outOfTokens(cutOff("max")), done],
    long_text: ["completed", outOfTokens("A long"), done],
    pause_turn: ["completed", stopped("pause_turn", "One moment."), done],
    window: ["completed", bash("true"), stopped("model_context_window_exceeded", cutOff("window")), done],
    empty: ["completed", stopped("end_turn"), done],
    refusal: ["failed", stopped("refusal", cutOff("refusal"))],
    always_cut: ["failed", outOfTokens(cutOff("always"))],
  };
  const names = Object.keys(cases);
  const scripts = Object.fromEntries(
    Object.entries(cases).map(([name, [, ...replies]]) => [name, [inTurn(...replies)]]),
  );
  const w = await world({ scripts: { ...scripts, root: [names.map((name) => agent(name)), done] } });
  const { json } = await w.run("root");
  expect(json.tasks.slice(1).map(({ description, status, files }) => [description, status, files])).toEqual(
    names.map((name) => [name, cases[name][0], []]),
  );
  expect(w.model.steps("mislabelled")[1].last).toContain("ran-2");
  for (const name of ["max_tokens", "long_text", "pause_turn", "empty"]) expect(w.model.steps(name)).toHaveLength(2);
  expect(w.model.steps("always_cut").length).toBeLessThan(10);
  expect(Buffer.byteLength(w.model.steps("end_turn")[0].raw)).toBeLessThan(9 * 1024);
});

test("read-only calls of one reply overlap, others keep their order, and results come in call order", async () => {
  const waiting = [];
  const server = await listen(async ({ url }, _body, response) => {
    waiting.unshift(() => response.end(`page ${url}`));
    if (waiting.length === 3) for (const answer of waiting) answer();
  });
  const read = call("Read", { file_path: "a.txt" });
  const w = await world({
    scripts: {
      root: [
        [1, 2, 3].map((page) => call("WebFetch", { url: `${server.url}/${page}`, prompt: "Read it." })),
        [
          bash("echo one > a.txt"),
          read,
          call("Edit", { file_path: "a.txt", old_string: "one", new_string: "two" }),
          read,
        ],
        report("Done.", { receipt: "r7", quote: "two" }),
      ],
    },
  });
  const { code } = await w.run("root", "--allow-host", new URL(server.url).host).finally(server.close);
  const texts = resultsOf(w).map(({ text }) => text.replace(/\s+/g, " "));
  expect(texts.slice(0, 3)).toEqual(["page /1 [r1]", "page /2 [r2]", "page /3 [r3]"]);
  expect([texts[4], texts[6], code]).toEqual(["1 one [r5]", "1 two [r7]", 0]);
});

test("history only grows, with its thinking blocks, and bad calls go back to the model", async () => {
  const { w, said, json } = await makeCalls({
    unknown: call("Compile"),
    malformed: call("Bash", { cmd: "ls" }),
    good: bash("echo fine", { timeout: "5000", run_in_background: "false", description: null }),
    badReport: call("Report", { status: "splendid" }),
    noAgent: agent("x", { subagent_type: "nobody" }),
  });
  expect(said).toMatchObject({
    unknown: expect.stringMatching(/Compile.*Bash/s),
    malformed: expect.stringContaining("command"),
    good: "fine",
    badReport: expect.stringContaining("status"),
    noAgent: expect.stringMatching(/nobody.*implementer/s),
  });
  expect(json.status).toBe("completed");

  const steps = w.model.steps("root");
  const unmarked = (value) => JSON.stringify(value, (key, inner) => (key === "cache_control" ? undefined : inner));
  const last = steps.at(-1).body;
  for (const { body, raw } of steps) {
    expect(unmarked([body.system, body.tools, body.messages])).toBe(
      unmarked([last.system, last.tools, last.messages.slice(0, body.messages.length)]),
    );
    expect(raw).toContain("cache_control");
  }
  const replies = last.messages.filter(({ role }) => role === "assistant");
  expect(replies.map(({ content }) => content[0].type)).toEqual(Array(5).fill("thinking"));
});

test("a third identical call that changed nothing is a question, unless its result differs", async () => {
  const [idle, counting, changing] = [bash("echo same"), bash("echo >> /tmp/n; wc -l < /tmp/n"), bash("echo >> log")];
  const calls = [idle, idle, idle, idle, counting, counting, counting, changing, changing, changing, idle];
  const { w, json } = await makeCalls({ ...calls }, { ending: report("Done.", { file: "log" }) });
  const denied = ofType(await w.trace(), "tool.completed").filter(({ outcome }) => outcome === "denied");
  expect(denied.map(({ receipt }) => receipt)).toEqual(["r3", "r4"]);
  expect([json.status, json.denials.length]).toEqual(["completed", 2]);
});
