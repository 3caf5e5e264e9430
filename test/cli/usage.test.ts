import { existsSync, readdirSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { report, type World, world } from "../support/world.js";
import { CORDON } from "./terminal.js";

function expectRefusal(w: World, { code, stdout, stderr }, cure: RegExp) {
  expect({ code, stdout }).toEqual({ code: 2, stdout: "" });
  expect(stderr).toMatch(/^cordon: [^\n]+\n$/);
  expect(stderr).toMatch(cure);
  expect(existsSync(join(w.state, "runs")) ? readdirSync(join(w.state, "runs")) : []).toEqual([]);
  expect(w.model.requests).toEqual([]);
}

test.each([
  [["rnu"], /Did you mean run\?/],
  [["run"], /'prompt'.*cordon run --help/],
  [["fix the tests"], /Unknown command.*cordon run "\.\.\."/],
  [["send", "do more"], /'text'.*cordon send last "\.\.\."/],
  [["run", "fix", "the", "tests"], /in quotes/],
  [["run", "- fix it"], /Put -- before/],
  [["run", " "], /prompt is empty/],
  [["run", "x", "--verfy", "true"], /Did you mean --verify\?/],
  [["run", "x", "--verify", ""], /--verify.*empty/],
  [["run", "x", "--max-usd", "lots"], /such as 5/],
  [["run", "x", "--timeout", "10"], /such as 90s/],
  [["run", "x", "--sandbox", "none"], /auto, bubblewrap, docker/],
  [["run", "x", "--agent", "nobody"], /nobody/],
  [["run", "x", "--output-schema", "missing.json"], /missing\.json does not exist/],
  [["run", "x", "--output-schema", "README.md"], /README\.md:1: .*JSON/],
  [["worker"], /--redis/],
  [["show", "zzzz"], /no runs yet.*cordon run/],
  [["completion", "tcsh"], /bash, zsh, fish/],
])("cordon %j is refused in one line", async (args, cure) => {
  const w = await world();
  expectRefusal(w, await w.cordon(...args), cure);
});

test("no key and no repository are refused in one line", async () => {
  const w = await world();
  expectRefusal(w, await w.start(["run", "x"], { ANTHROPIC_API_KEY: undefined }).done, /Set ANTHROPIC_API_KEY/);
  expectRefusal(w, await w.start(["run", "x"], {}, w.home).done, /git init/);
});

test("a rejected key and a verify that cannot start are each told once, after the opening line", async () => {
  const w = await world({ scripts: { root: ["Done."] } });
  const afterOpening = (outcome) => ({ ...outcome, stderr: outcome.stderr.replace(/^run \w+ .*\n/, "") });
  expectRefusal(
    w,
    afterOpening(await w.start(["run", "@@root"], { ANTHROPIC_API_KEY: "wrong" }).done),
    /ANTHROPIC_API_KEY/,
  );
  expectRefusal(w, afterOpening(await w.run("root", "--verify", "no-such-program")), /no-such-program/);
});

test("a value given to --env is not repeated", async () => {
  const w = await world();
  const outcome = await w.cordon("run", "x", "--env", "TOKEN=made-up-secret");
  expectRefusal(w, outcome, /TOKEN/);
  expect(outcome.stderr).not.toContain("made-up-secret");
});

test("help and the version go to standard output", async () => {
  const w = await world();
  for (const [args, text] of [
    [[], /print help\n\nMost used:\n {2}run .*\n {2}diff .*\n {2}send .*\n {2}apply .*\n {2}pr .*\n\n/],
    [["help", "run"], /--max-usd/],
    [
      ["help", "run"],
      /\nThe job:\n {2}--verify .*\nLimits:\n {2}--max-usd .*\nOptions:\n {2}-h, --help +print help\n$/s,
    ],
    [["batch", "--help"], /never\s+prompts/],
    [["worker", "--help"], /only\s+Docker\s+image/],
    [["approve", "--help"], /same\s+rule/],
    [["-V"], /^\d+\.\d+\.\d+\n$/],
  ])
    expect(await w.cordon(...args)).toEqual({ code: 0, stdout: expect.stringMatching(text), stderr: "" });
});

test("a closed pipe is no crash, and a full disk is no success", async () => {
  const summary = "word ".repeat(2000);
  const w = await world({ scripts: { root: [report(summary)] } });
  const started = w.start(["run", "@@root"]);
  started.child.stdout.destroy();
  started.child.stderr.destroy();
  expect((await started.done).code).toBe(0);
  const full = await w.launch("sh", ["-c", '"$@" show >/dev/full', "sh", ...CORDON]).done;
  expect(full).toMatchObject({ code: 1, stderr: expect.stringMatching(/^cordon: .*no space.*\n$/) });
});

test("completion knows commands, flags, choices, agents and runs", async () => {
  const w = await world({ scripts: { root: ["Done."] } });
  const { json } = await w.run("root");
  const script = `cordon() { "$NODE" "$CORDON" "$@"; }; eval "$(cordon completion bash)"
    COMP_WORDS=(cordon "$@"); COMP_CWORD=$#; _cordon; echo "\${COMPREPLY[@]}"`;
  const complete = async (...words) =>
    (
      await w.launch("bash", ["-c", script, "bash", ...words], { NODE: CORDON[0], CORDON: CORDON[1] }).done
    ).stdout.trim();
  expect(await complete("ap")).toBe("apply approve");
  expect(await complete("run", "--max")).toBe("--max-usd --max-steps");
  expect(await complete("run", "--approvals", "")).toBe("ask deny wait");
  expect(await complete("run", "--agent", "rev")).toBe("reviewer");
  expect(await complete("diff", "--json", "")).toBe(`last ${json.run}`);
  for (const command of ["fork", "drop", "approve"]) expect(await complete(command, "la")).toBe("last");
  expect(await complete("run", "--output-schema", "")).toBe("");
});
