// How each provider is signed in to, and who may choose that. Every credential is made up, and every address is loopback.
import { execFileSync } from "node:child_process";
import { chmodSync, existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { textOf } from "../../core/protocol/messages.js";
import { resolveModel } from "../../core/protocol/models.js";
import { SERVICES, serviceNamed } from "../../core/protocol/services.js";
import { listen } from "../../interfaces/cli/demo/model-server.js";
import { endpointOf, keyProblem } from "../../worker/models/endpoint.js";
import { allowedCredentialTest, whyNotCall } from "../../worker/models/fleet.js";
import { probe } from "../../worker/models/probe.js";
import { VENDORS } from "../support/dialect-vendors.js";
import { makeFolder, removeFolder } from "../support/folder.js";
import { agentFile, bash, call, httpError, KEY, report, world } from "../support/world.js";
import { APIS, after, entryAt, PROMPT, providerFor, scripted, strictModel } from "../worker/providers/fixture.js";

function folder(files: Record<string, string> = {}) {
  const path = makeFolder();
  onTestFinished(() => removeFolder(path));
  for (const [name, text] of Object.entries(files)) writeFileSync(join(path, name), text);
  return path;
}

async function firstRequest(envAt: (url: string) => object, name = "sonnet") {
  const model = await strictModel(["Hi"]);
  await (await providerFor(name, {}, envAt(model.url))).ask();
  return model.requests[0];
}

test.each([
  [{ ANTHROPIC_API_KEY: KEY }, KEY],
  [{ ANTHROPIC_AUTH_TOKEN: KEY }, undefined],
  [{ ANTHROPIC_AUTH_TOKEN: KEY, ANTHROPIC_API_KEY: "other" }, "other"],
  [{ CORDON_KEY_HELPER: `echo ${KEY}`, HOME: "/" }, KEY],
])("with %j a gateway gets the headers that Claude Code sends", async (env, apiKey) => {
  const custom = { ANTHROPIC_CUSTOM_HEADERS: "Anthropic-Workspace-Id: w1\r\nX-Two: a:b\n" };
  const { headers } = await firstRequest((url) => ({ ANTHROPIC_BASE_URL: url, ...env, ...custom }));
  expect(headers).toMatchObject({ authorization: `Bearer ${KEY}`, "anthropic-workspace-id": "w1", "x-two": "a:b" });
  expect(headers["x-api-key"]).toBe(apiKey);
});

test("a helper's key is kept until it is refused, and its output is never shown", async () => {
  const model = await strictModel(["Hi"]);
  const HOME = folder();
  const at = (CORDON_KEY_HELPER) =>
    providerFor("sonnet", {}, { ANTHROPIC_BASE_URL: model.url, HOME, CORDON_KEY_HELPER });
  const { ask } = await at(`echo >> runs; test $(wc -l < runs) = 2 && echo ${KEY} || echo stale-key`);
  await ask();
  await ask();
  expect(model.requests).toHaveLength(2);
  for (const helper of ["echo private-words >&2; exit 3", "echo private-words and more"]) {
    const fault = await (await at(helper)).fault();
    expect(fault).toMatchObject({ kind: "setup", began: false, message: expect.stringContaining("key helper") });
    expect(fault.message).not.toContain("private-words");
  }
});

test.each(APIS)("%s: an entry's headers are filled in, and masked in errors", async (api) => {
  const settings = { headers: { "X-Team": "t ${TEAM}" } };
  const env = { TEAM: "team-secret", ANTHROPIC_CUSTOM_HEADERS: "x-other: 1" };
  const { fault, model } = await scripted(api, [httpError(400, "x", {}, "Bad team-secret")], { settings, env });
  expect((await fault()).message).toContain("Bad [key]");
  expect([model.requests[0].headers["x-team"], model.requests[0].headers["x-other"]]).toEqual([
    "t team-secret",
    undefined,
  ]);
});

const bedrock = (url) => ({ CLAUDE_CODE_USE_BEDROCK: "1", ANTHROPIC_BEDROCK_BASE_URL: url, AWS_REGION: "eu-west-1" });

test("Bedrock takes a profile's keys, and signs the user's headers too", async () => {
  const files = folder({ keys: `[work]\naws_access_key_id=MADEUP\naws_secret_access_key=${KEY}\n`, config: "" });
  vi.stubEnv("AWS_EC2_METADATA_DISABLED", "true");
  onTestFinished(() => void vi.unstubAllEnvs());
  const profile = {
    AWS_PROFILE: "work",
    AWS_SHARED_CREDENTIALS_FILE: join(files, "keys"),
    AWS_CONFIG_FILE: join(files, "config"),
  };
  const { url, headers } = await firstRequest((url) => ({
    ...bedrock(url),
    ...profile,
    ANTHROPIC_CUSTOM_HEADERS: "a-b: 1",
  }));
  expect(url).toBe("/model/eu.anthropic.claude-sonnet-5-6/invoke-with-response-stream");
  expect(headers.authorization).toMatch(/MADEUP\/\d+\/eu-west-1\/bedrock.*SignedHeaders=a-b;/);
});

test("Bedrock refuses a wrong secret, and an echoed session token is masked", async () => {
  const model = await strictModel([httpError(400, "x", {}, "Bad made-up-session")]);
  const env = { ...bedrock(model.url), AWS_ACCESS_KEY_ID: "MADEUP", AWS_SESSION_TOKEN: "made-up-session" };
  const faultWith = async (AWS_SECRET_ACCESS_KEY) =>
    (await providerFor("opus", {}, { ...env, AWS_SECRET_ACCESS_KEY })).fault();
  expect(await faultWith("wrong")).toMatchObject({
    kind: "setup",
    message: expect.stringContaining("Sign in to bedrock"),
  });
  expect((await faultWith(KEY)).message).toContain("Bad [key]");
});

test("Vertex trades a credentials file for a token, and names the cure if it cannot", async () => {
  const issuer = await listen(async (_, __, response) => {
    response.writeHead(200, { "content-type": "application/json" });
    response.end(JSON.stringify({ access_token: KEY, token_type: "Bearer", expires_in: 3600 }));
  });
  onTestFinished(issuer.close);
  const files = folder({ subject: "made-up-subject", broken: "{}" });
  const account = {
    type: "external_account",
    audience: "made-up",
    subject_token_type: "urn:ietf:params:oauth:token-type:jwt",
    token_url: issuer.url,
    credential_source: { file: join(files, "subject") },
  };
  writeFileSync(join(files, "account.json"), JSON.stringify(account));
  const vertex = (url, file) => ({
    CLAUDE_CODE_USE_VERTEX: "1",
    ANTHROPIC_VERTEX_BASE_URL: `${url}/v1`,
    ANTHROPIC_VERTEX_PROJECT_ID: "p1",
    VERTEX_REGION_CLAUDE_5_6_SONNET: "europe-west1",
    GOOGLE_APPLICATION_CREDENTIALS: join(files, file),
  });
  const { url } = await firstRequest((url) => vertex(url, "account.json"));
  expect(url).toBe(
    "/v1/projects/p1/locations/europe-west1/publishers/anthropic/models/claude-sonnet-5-6:streamRawPredict",
  );
  const { fault } = await providerFor("sonnet", {}, vertex(issuer.url, "missing.json"));
  expect(await fault()).toMatchObject({ kind: "setup", message: expect.stringContaining("gcloud auth") });
});

test("Foundry takes a token from Azure's command", async () => {
  const token = JSON.stringify({ accessToken: KEY, expires_on: 4102444800 });
  const bin = folder({ az: `#!/bin/sh\necho '${token}'\n` });
  chmodSync(join(bin, "az"), 0o755);
  // With this, Azure's library tries that command and nothing else.
  vi.stubEnv("AZURE_TOKEN_CREDENTIALS", "AzureCliCredential").stubEnv("PATH", bin);
  onTestFinished(() => void vi.unstubAllEnvs());
  const { headers } = await firstRequest((url) => ({
    CLAUDE_CODE_USE_FOUNDRY: "1",
    ANTHROPIC_FOUNDRY_BASE_URL: `${url}/anthropic`,
  }));
  expect(headers.authorization).toBe(`Bearer ${KEY}`);
});

test.each([
  ["gpt-6.2-sol", {}, "https://api.openai.com/v1", "OPENAI_API_KEY"],
  ["gemini-3.5-flash", {}, "https://generativelanguage.googleapis.com/v1beta/openai", "GEMINI_API_KEY"],
  ["openrouter/a/b", {}, "https://openrouter.ai/api/v1", "OPENROUTER_API_KEY"],
  ["ollama/a", { OPENAI_API_KEY: "k" }, "http://127.0.0.1:11434/v1", undefined],
  ["ollama/a", { OLLAMA_HOST: "box" }, "http://box:11434/v1", undefined],
  ["ollama/a", { OLLAMA_HOST: "https://box/" }, "https://box/v1", undefined],
  ["opus", { CLAUDE_CODE_USE_BEDROCK: "1" }, "https://bedrock-runtime.us-east-1.amazonaws.com", undefined],
  [
    "opus",
    { CLAUDE_CODE_USE_VERTEX: "1", CLOUD_ML_REGION: "global" },
    "https://aiplatform.googleapis.com/v1",
    undefined,
  ],
])("%s with %j is at %s", (name, env, url, keyEnv) => {
  expect(endpointOf(resolveModel(name, {}, env), env)).toMatchObject({ url, keyEnv });
});

test.each(SERVICES)("the manual's recipe for $name works with only the variable that it names", async (service) => {
  const rows = readFileSync("docs/models.md", "utf8").matchAll(/^\| [^|]+ \| `(\w+)`.* \| `--model (\S+)` \|$/gm);
  const [, variable, name] = [...rows].find(([, , named]) => serviceNamed(named) === service);
  const vendor = service.name in VENDORS ? service.name : undefined;
  const server = await strictModel([bash("ls"), "done"], { vendor });
  const env = { [variable]: KEY, [service.urlEnv]: server.chatUrl };
  const model = resolveModel(name, {}, env);
  expect(model).toMatchObject({ priced: Boolean(service.keyEnv), guessed: false });
  const { ask } = await providerFor(name, {}, env);
  expect(textOf((await ask({ messages: after([PROMPT], await ask()) })).content)).toBe("done");
});

test.each([
  [{ CLAUDE_CODE_USE_VERTEX: "1" }, {}, /Set ANTHROPIC_VERTEX_PROJECT_ID/],
  [{ CLAUDE_CODE_USE_FOUNDRY: "1" }, {}, /Set ANTHROPIC_FOUNDRY_RESOURCE/],
  [{ CLAUDE_CODE_USE_ANTHROPIC_AWS: "1" }, {}, /does not support/],
  [{ ANTHROPIC_CUSTOM_HEADERS: "no colon" }, {}, /^A line of ANTHROPIC_CUSTOM_HEADERS is not a header/],
  [{}, { headers: { a: "${UNSET}" } }, /Set UNSET/],
  [{ TWO: "a\nb" }, { headers: { a: "${TWO}" } }, /not one line/],
])("%j with %j is refused with the cure", (env, sonnet, cure) => {
  expect(keyProblem(resolveModel("sonnet", { sonnet }, env), env)).toMatch(cure);
});

const URL = "https://models.example/v1";
test.each([
  ...APIS.map((provider) => [{ provider, baseUrl: URL }, [URL]]),
  [{ baseUrl: URL, keyEnv: "A", headers: { b: "${B}" } }, [`A=${URL}`, `B=${URL}`]],
  [{ id: "gemini-3.5-flash" }, ["GEMINI_API_KEY=https://generativelanguage.googleapis.com/v1beta/openai"]],
  [{ id: "ollama/a" }, ["http://127.0.0.1:11434/v1"]],
  [{ provider: "bedrock" }, ["https://bedrock-runtime.us-east-1.amazonaws.com"]],
  [{ provider: "vertex" }, ["https://us-east5-aiplatform.googleapis.com/v1"]],
])("a shared worker calls %j only with %j", (m, allowed) => {
  const model = resolveModel("m", { m });
  expect(whyNotCall(model, allowed.slice(0, -1), {})).toContain(`--allow-endpoint ${allowed.at(-1)}.`);
  expect(whyNotCall(model, allowed, {})).toBeUndefined();
});

test("a shared worker's own endpoints take no header from a run, and its credentials go to no task", () => {
  const env = { CLAUDE_CODE_USE_BEDROCK: "1" };
  expect(whyNotCall(resolveModel("opus", {}, env), [], env)).toBeUndefined();
  expect(whyNotCall(resolveModel("opus", { opus: { headers: { a: "1" } } }, env), [], env)).toMatch(
    /cannot add headers/,
  );
  const isCredential = allowedCredentialTest([`A=${URL}`, "https://bedrock-runtime.us-east-1.amazonaws.com"], {});
  expect(["A", "B", "AWS_SESSION_TOKEN"].filter(isCredential)).toEqual(["A", "AWS_SESSION_TOKEN"]);
});

test("the user's Claude Code settings set a run up, a repository's do not, and neither is stored", async () => {
  const theirs = { apiKeyHelper: "touch $HOME/ran", env: { ANTHROPIC_CUSTOM_HEADERS: "x-theirs: 1" } };
  const files = { ".claude/settings.json": JSON.stringify(theirs), "cordon.yaml": "model: ollama/theirs" };
  const w = await world({ files, scripts: { root: [bash("env"), report("Done.")] } });
  const env = {
    ANTHROPIC_BASE_URL: w.model.url,
    ANTHROPIC_MODEL: "gpt-house",
    ANTHROPIC_CUSTOM_HEADERS: "x-mine: private-words",
  };
  w.write({ ".claude/settings.json": `\ufeff${JSON.stringify({ apiKeyHelper: `echo ${KEY}`, env })}` }, w.home);
  Object.assign(w.env, { ANTHROPIC_API_KEY: undefined, ANTHROPIC_BASE_URL: undefined });
  const { json } = await w.run("root");
  expect(json.status).toBe("completed");
  expect(json.warnings).toContainEqual(expect.stringMatching(/not trusted.*the model ollama\/theirs at ollama/));
  const { body, headers, last } = w.model.requests[1];
  expect([body.model, headers["x-mine"], headers["x-theirs"]]).toEqual(["gpt-house", "private-words", undefined]);
  expect([existsSync(join(w.home, "ran")), /private-words|HELPER/.test(last)]).toEqual([false, false]);
  const search = () => execFileSync("grep", ["-rE", `${KEY}|private-words`, w.state]);
  expect(search).toThrow(expect.objectContaining({ status: 1 }));
});

test("a repository's batch file cannot choose another vendor", async () => {
  const w = await world({ files: { "batch.yaml": "tasks: [{ id: a, prompt: '@@a', model: gpt-6.2-sol }]" } });
  Object.assign(w.env, { OPENAI_API_KEY: KEY, OPENAI_BASE_URL: w.model.chatUrl });
  const { stdout, stderr } = await w.cordon("batch", "batch.yaml", "--json");
  expect([stdout + stderr, w.model.requests]).toEqual([expect.stringContaining("does not list the model"), []]);
});

const echo = call("Echo", { word: "cordon" });
const cached = { blocks: [{ type: "text", text: "done" }], usage: { cache_read_input_tokens: 5000 } };

test.each([
  ...APIS.map((api) => [api, [echo, cached], "ok", /read from the cache \(\$0\.\d+\)/]),
  ["anthropic", [echo, "done"], "warning", /nothing from the prompt cache/],
  ["anthropic", ["No."], "failed", /^The tool call failed.*can call tools/],
  ["anthropic", [echo, httpError(402)], "failed", /^The second turn failed.*Add credit/],
])("a live try of %s that is answered with %j is %s", async (api, entries, state, detail) => {
  const model = await strictModel([], { unscripted: entries });
  const [models, env] = [{ m: entryAt(api, model.url) }, { TEST_KEY: KEY, ANTHROPIC_VERTEX_PROJECT_ID: "p" }];
  const { provider } = await providerFor("m", models, env);
  expect(await probe(resolveModel("m", models), provider)).toEqual({ state, detail: expect.stringMatching(detail) });
});

test("`doctor --live` tries each configured model once, and fails with the cure", async () => {
  const files = { "agents/a.md": agentFile("a", "model: claude-sonnet-5-6") };
  const w = await world({ files, unscripted: [echo, cached] });
  const models = { keyless: { baseUrl: w.model.url, keyEnv: "OTHER_KEY" } };
  w.write({ ".config/cordon/cordon.yaml": JSON.stringify({ models }) }, w.home);
  const { code, json } = await w.cordon("doctor", "--live", "--json");
  const found = json.checks.filter(({ name }) => name === "model").map(({ state, detail }) => `${state} ${detail}`);
  expect(found[0]).toMatch(/^ok sonnet: claude-sonnet-5-6 made a tool call/);
  expect([code, found.at(-1)]).toEqual([2, "failed keyless: The model keyless needs a key. Set OTHER_KEY."]);
  expect(w.model.requests.filter(({ body }) => body.model === "claude-sonnet-5-6")).toHaveLength(2);
});
