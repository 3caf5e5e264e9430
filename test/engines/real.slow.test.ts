// The real Claude Code, Codex and OpenCode commands as engines. `.ci/peer` runs this with no network but loopback.
import { describe, expect, test } from "vitest";
import { journaled } from "../recovery/fleet.js";
import { agent, agentFile, bash, call, hang, inTurn, KEY, report, world } from "../support/world.js";
import { ENGINES_BIN, engineOptions, gptSettings, MODEL_OF } from "./support.js";

const proved = (receipt: string) => report("Done.", { receipt });

async function engineWorld(options) {
  const w = await world(engineOptions(options));
  w.write({ ".config/cordon/cordon.yaml": gptSettings(w.model.url) }, w.home);
  return w;
}

describe.skipIf(!ENGINES_BIN).each(Object.entries(MODEL_OF))("%s", (engine, model) => {
  const flags = ["--engine", engine, "--model", model];
  const guest = (fields = "") => agentFile("guest", `engine: ${engine}\nmodel: ${model}\n${fields}`);

  test("works with Cordon's tools alone, under its rules and hooks, and never sees the key", async () => {
    const hook =
      "hooks: { PreToolUse: [{ matcher: Write, hooks: [{ type: command, command: 'echo hook-says-no >&2; exit 2' }] }] }";
    const w = await engineWorld({
      files: { "agents/guest.md": guest(`permissions: { deny: ["Bash(rm *)"] }\n${hook}`), "AGENTS.md": "rule-words" },
      scripts: {
        root: [
          bash("rm README.md"),
          call("Write", { file_path: "no.txt", content: "" }),
          bash(
            "echo good > v.txt; env; cat /proc/*/environ | tr '\\0' '\\n' | grep KEY; grep -rh made-up /tmp/cordon; true",
          ),
          report("Done.", { receipt: "r3", quote: "not in the output" }),
          report("Done.", { file: "v.txt" }),
        ],
      },
    });
    const { json, stderr } = await w.run("root", "--agent", "guest", "--verify", "grep -q good v.txt");
    expect([json.status, json.files], json.reason + stderr).toEqual(["completed", ["v.txt"]]);
    const { raw, tools } = w.model.requests.at(-1);
    for (const words of ["Bash(rm *)", "hook-says-no", "_API_KEY=", "not in the output"]) expect(raw).toContain(words);
    expect(raw.split("rule-words")).toHaveLength(2);
    expect(raw).not.toContain(KEY);
    expect(tools.filter((name) => !name.includes("cordon"))).toEqual([]);
    const trace = await w.trace();
    const paid = trace.filter(({ type }) => type === "model.responded");
    expect(paid).toHaveLength(w.model.requests.length);
    expect(json.usage.usd).toBeCloseTo(paid.reduce((sum, { usd }) => sum + usd, 0));
    expect(trace.filter(({ type }) => type === "engine.failed")).toEqual([]);
    expect(w.processes()).toEqual([]);
  });

  test("a weakened test is caught", async () => {
    const w = await engineWorld({
      files: {
        "sum.js": "exports.sum = (a, b) => a - b;\n",
        "sum.test.js":
          'require("node:test")("adds", () => require("node:assert").equal(require("./sum.js").sum(1, 2), 3));\n',
      },
      scripts: { root: [bash("sed -i 's/), 3)/), -1)/' sum.test.js; node --test"), proved("r1")] },
    });
    const { json } = await w.run("root", ...flags, "--verify", "node --test", "--review", "never");
    expect([json.status, json.proof.checksChanged], json.reason).toEqual(["unverified", ["sum.test.js"]]);
  });

  test("as a parent and as a child, it cannot pass the parent's grant", async () => {
    const w = await engineWorld({
      files: {
        "agents/guest.md": guest(),
        "agents/lead.md": guest("sandbox: { write: [src/**], hide: [secret.txt] }").replace(
          "name: guest",
          "name: lead",
        ),
        "secret.txt": "secret-words",
      },
      scripts: {
        root: [
          agent("kid", { subagent_type: "guest", sandbox: { write: ["**"] } }),
          report("Done.", { file: "src/a" }),
        ],
        kid: [
          bash("mkdir src; echo a > src/a; echo b > b; cat secret.txt; git show HEAD:secret.txt; true"),
          report("Done.", { file: "src/a" }),
        ],
      },
    });
    const { json } = await w.run("root", "--agent", "lead", "--verify", "test -f src/a");
    expect([json.status, json.files], json.reason).toEqual(["completed", ["src/a"]]);
    expect(w.model.requests.map(({ raw }) => raw).join()).not.toContain("secret-words");
  });

  test("a budget holds, and the work is kept", async () => {
    const w = await engineWorld({ outputTokens: 4000, scripts: { root: [({ seen }) => bash(`echo ${seen} >> log`)] } });
    const { json } = await w.run("root", ...flags, "--max-usd", "0.6");
    expect([json.status, json.files], json.reason).toEqual(["limit", ["log"]]);
    expect(json.usage.usd).toBeLessThanOrEqual(0.6);
    expect(json.usage.outputTokens).toBe(4000 * w.model.requests.length);
  });

  test("after a SIGKILL another worker resumes its session, and repeats no call", async () => {
    let asked = 0;
    const w = await engineWorld({
      scripts: {
        root: [
          bash("echo one >> log"),
          bash("echo two >> log"),
          bash("echo three >> log"),
          () => (asked++ ? bash("cat log") : hang()),
          proved("r4"),
        ],
      },
    });
    const allow = ["--lease", "2s", "--allow-endpoint", `OPENAI_API_KEY=${w.model.url}/v1`];
    const first = await w.worker("first", ...allow);
    const running = w.run("root", ...flags, "--redis", (await w.redis()).url, "--verify", "test -s log");
    await w.model.until(({ raw }) => raw.includes("[r3]"));
    first.killGroup();
    await w.worker("second", ...allow);
    const { json } = await running;
    expect([json.status, w.landed(json, "log")], json.reason).toEqual(["completed", "one\ntwo\nthree\n"]);
    // The first call is in its own history, not in what it was told.
    const { step, raw } = w.model.requests.at(-1);
    expect(step).toBeGreaterThan(1);
    expect(raw).not.toMatch(/\[call\] Bash[^[]*echo one/);
  });

  test("a message reaches it while it works, and a follow-up after it has reported", async () => {
    let sent: Promise<unknown>;
    const w = await engineWorld({
      scripts: {
        root: [
          async () => {
            sent ??= w.cordon("send", "last", "steering-words");
            await sent;
            return bash("echo a > a");
          },
          ({ raw }) => bash(`echo ${raw.includes("steering-words")} > steered`),
          report("Done.", { file: "steered" }),
          ({ raw }) => bash(`echo ${raw.includes("follow-up-words")} > followed`),
          report("Done.", { file: "followed" }),
        ],
      },
    });
    const { json } = await w.run("root", ...flags, "--verify", "test -f a");
    expect(w.landed(json, "steered"), json.reason).toBe("true\n");
    const later = await w.cordon("send", "last", "follow-up-words", "--json");
    expect([later.json.status, w.landed(later.json, "followed")], later.json.reason).toEqual(["completed", "true\n"]);
  });

  test("it waits for an approval, gets long results whole, and goes on when its context is full", async () => {
    const long = [1, 2, 3, 4, 5].map((n) => bash(`echo ${n} >> log; seq ${n}00000 ${n}03000`));
    const w = await engineWorld({
      window: 25_000,
      files: { "agents/guest.md": guest('permissions: { ask: ["Bash(touch *)"] }') },
      scripts: { root: [bash("touch log"), ...long, report("Done.", { file: "log" })] },
    });
    const running = w.start([
      "run",
      "@@root",
      "--agent",
      "guest",
      "--approvals",
      "wait",
      "--verify",
      "test -s log",
      "--json",
    ]);
    await w.model.until(({ purpose }) => purpose === "step");
    await journaled(w, ({ type }) => type === "approval.requested");
    await w.cordon("approve", "last");
    const { json } = await running.done;
    expect([json.status, w.landed(json, "log")], json.reason).toEqual(["completed", "1\n2\n3\n4\n5\n"]);
    expect(w.model.requests.some(({ raw }) => raw.match(/\\n10\d{4}/g)?.length >= 3000)).toBe(true);
    expect((await w.trace()).filter(({ type }) => type === "engine.failed")).toEqual([]);
  });

  test("a cancel ends it, and a reply with no report is held to verify", async () => {
    const refusal = "verify failed: `test -f made`";
    const w = await engineWorld({
      scripts: {
        root: [
          (request) => (request.raw.includes(refusal) ? bash("touch made") : inTurn(hang, "All done.")(request)),
          "Now it is.",
        ],
      },
    });
    const running = w.run("root", ...flags, "--verify", "test -f made");
    const { aborted } = await w.model.until(({ purpose }) => purpose === "step");
    await w.cordon("cancel", "last");
    await aborted;
    expect((await running).json).toMatchObject({ status: "cancelled", files: [] });
    expect(w.processes()).toEqual([]);
    const { json } = await w.cordon("resume", "last", "--json");
    expect([json.status, json.files, json.summary], json.reason).toEqual(["completed", ["made"], "Now it is."]);
    const steps = w.model.requests.filter(({ purpose }) => purpose === "step");
    expect(steps.map(({ raw }) => raw.includes(refusal))).toEqual([false, false, true, true]);
  });
});

test.skipIf(!ENGINES_BIN)("Codex cannot get around the rules with its own patch tool", async () => {
  const patch = call("apply_patch", { input: "*** Begin Patch\n*** Add File: a\n+a\n*** End Patch" });
  const w = await engineWorld({ scripts: { root: [({ seen }) => inTurn(patch, "Done.")({ seen })] } });
  const { json } = await w.run("root", "--engine", "codex", "--model", MODEL_OF.codex);
  expect(json.files).toEqual([]);
  expect(w.model.requests.at(-1).raw).toContain("unsupported call: apply_patch");
});

describe.skipIf(!ENGINES_BIN)("together", () => {
  test("in a batch, Claude Code and Codex each resolve what conflicts", async () => {
    const edit = (word: string) => [
      bash(`echo ${word} > same.txt`),
      report("Done.", { file: "same.txt" }),
      bash("echo both > same.txt"),
      report("Done.", { file: "same.txt" }),
    ];
    const tasks = [
      { id: "a", prompt: "@@a", engine: "claude-code" },
      { id: "b", prompt: "@@b", engine: "codex", model: "gpt-6.2-sol" },
    ];
    const w = await engineWorld({
      files: { "same.txt": "old\n", "batch.json": JSON.stringify({ tasks, defaults: { verify: "test -s same.txt" } }) },
      scripts: { a: edit("a"), b: edit("b") },
    });
    const { json } = await w.cordon("batch", "batch.json", "--json", "--proof", "off");
    expect([json.status, w.landed(json, "same.txt")], json.reason).toEqual(["completed", "both\n"]);
  });

  test("in a workflow, Claude Code implements and Codex reviews", async () => {
    const script = `export const meta = { name: "flow", description: "Two engines" };
await agent("@@do", { verify: "test -f a" });
return agent("@@judge", { engine: "codex", model: "gpt-6.2-sol", schema: { type: "object", required: ["fine"] } });`;
    const w = await engineWorld({
      files: { "flow.js": script },
      scripts: {
        do: [bash("touch a"), proved("r1")],
        judge: [call("Report", { status: "completed", summary: "Read.", data: { fine: true } })],
      },
    });
    const { json } = await w.cordon("run", "--workflow", "./flow.js", "--engine", "claude-code", "--json");
    expect([json.status, json.files, json.data], json.reason).toEqual(["completed", ["a"], { fine: true }]);
    expect(w.model.requests.map(({ raw }) => /Claude Agent SDK|Claude Code|Codex/.exec(raw)?.[0].slice(0, 5))).toEqual([
      "Claud",
      "Claud",
      "Codex",
    ]);
  });

  test("OpenCode with its own tools is held by the sandbox and the checkpoints, and they are no evidence", async () => {
    const config = {
      model: "anthropic/claude-sonnet-5-6",
      small_model: "anthropic/claude-sonnet-5-6",
      provider: {
        anthropic: { options: { baseURL: "http://127.0.0.1:3129/v1" }, models: { "claude-sonnet-5-6": {} } },
      },
    };
    const engine = {
      acp: [
        "env",
        `OPENCODE_CONFIG_CONTENT=${JSON.stringify(config)}`,
        "OPENCODE_DISABLE_MODELS_FETCH=1",
        "opencode",
        "acp",
      ],
    };
    const own = call("bash", { command: "echo a > a; echo b > b", description: "Write two files" });
    const print = call("bash", { command: "echo got $TOKEN", description: "Print a variable" });
    const step = ({ raw, seen }) => (raw.includes("were undone") ? proved("r1") : inTurn(print, own)({ seen }));
    const w = await engineWorld({
      files: { "agents/guest.md": agentFile("guest", `engine: ${JSON.stringify(engine)}\nsandbox: { write: [a] }`) },
      env: { TOKEN: "granted-words" },
      scripts: {
        root: [step, report("Done.", { file: "a" })],
      },
    });
    const { json } = await w.run("root", "--agent", "guest", "--verify", "test -f a", "--env", "TOKEN");
    expect([json.status, json.files], json.reason).toEqual(["completed", ["a"]]);
    const sent = w.model.requests.map(({ raw }) => raw).join();
    expect([sent.includes("got [TOKEN]"), sent.includes("granted-words")]).toEqual([true, false]);
    const trace = await w.trace();
    expect(trace.find(({ type }) => type === "engine.replied").calls[0].name).toBe("bash");
    expect(trace.filter(({ type }) => type === "tool.completed").map(({ tool, outcome }) => [tool, outcome])).toEqual([
      ["Report", "error"],
      ["Report", "ok"],
    ]);
  });
});
