// One whole run on each provider, set up as docs/models.md says, with made-up credentials and a loopback address.
import { execFileSync } from "node:child_process";
import { expect, test } from "vitest";
import { bash, brokenStream, call, httpError, inTurn, KEY, report, world } from "../../support/world.js";

const PNG = Buffer.from(
  "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==",
  "base64",
);

const SET_UPS = {
  anthropic: (url) => ["sonnet", "ANTHROPIC_AUTH_TOKEN", { ANTHROPIC_BASE_URL: url }],
  bedrock: (url) => [
    "sonnet",
    "AWS_SECRET_ACCESS_KEY",
    { CLAUDE_CODE_USE_BEDROCK: "1", ANTHROPIC_BEDROCK_BASE_URL: url, AWS_ACCESS_KEY_ID: "MADEUP" },
  ],
  vertex: (url) => [
    "sonnet",
    "ANTHROPIC_AUTH_TOKEN",
    {
      CLAUDE_CODE_USE_VERTEX: "1",
      CLAUDE_CODE_SKIP_VERTEX_AUTH: "1",
      ANTHROPIC_VERTEX_BASE_URL: `${url}/v1`,
      ANTHROPIC_VERTEX_PROJECT_ID: "made-up",
    },
  ],
  foundry: (url) => [
    "sonnet",
    "ANTHROPIC_FOUNDRY_API_KEY",
    { CLAUDE_CODE_USE_FOUNDRY: "1", ANTHROPIC_FOUNDRY_BASE_URL: `${url}/anthropic` },
  ],
  "openai-responses": (url) => ["gpt-6.2-sol", "OPENAI_API_KEY", { OPENAI_BASE_URL: `${url}/v1` }],
  openai: (url) => ["gemini-3.5-flash", "GEMINI_API_KEY", { GEMINI_BASE_URL: `${url}/v1` }],
};

test.each(Object.keys(SET_UPS))(
  "%s sees a job through faults, a refused image, a compaction and a resume",
  async (api) => {
    const steps = inTurn(
      bash("echo 1 > a; env"),
      brokenStream(bash("touch never")),
      call("Read", { file_path: "dot.png" }),
      ({ raw }) => httpError(400, "x", {}, raw.includes("iVBOR") ? "Could not process image" : "It was never sent"),
      httpError(400, "x", {}, "prompt is too long"),
      httpError(401, "x", {}, `${KEY} has expired`),
      report("Wrote a.", { file: "a" }),
    );
    const w = await world({ files: { "dot.png": PNG }, scripts: { root: [steps] }, vendor: "gemini" });
    const [model, keyEnv, variables] = SET_UPS[api](w.model.url);
    Object.assign(w.env, { ANTHROPIC_API_KEY: undefined, ANTHROPIC_BASE_URL: undefined, [keyEnv]: KEY }, variables);
    // Those that are never granted are refused at the flag.
    const asked = /^(AWS|GEMINI)/.test(keyEnv) ? ["--env", keyEnv] : [];

    const stopped = await w.run("root", "--model", model, ...asked);
    expect(stopped.stdout + stopped.stderr).toContain("[key] has expired");
    const { json } = await w.cordon("resume", "last", "--json");
    expect(json).toMatchObject({ status: "completed", files: ["a"] });
    expect(json.warnings).toContainEqual(expect.stringMatching(/image had to be left out.*Could not process image/));
    expect(w.model.requests.map(({ purpose }) => purpose)).toContain("compact");
    expect(w.model.requests.at(-1).raw).not.toContain("iVBOR");
    expect(w.model.objections).toEqual([]);

    expect(w.model.requests[1].last).toContain("PATH=");
    expect(w.model.requests[1].last).not.toContain(keyEnv);
    expect(() => execFileSync("grep", ["-r", KEY, w.state])).toThrow(expect.objectContaining({ status: 1 }));
  },
);
