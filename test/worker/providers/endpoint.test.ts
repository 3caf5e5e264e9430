import { describe, expect, onTestFinished, test, vi } from "vitest";
import { resolveModel } from "../../../core/protocol/models.js";
import { keyProblem } from "../../../worker/models/endpoint.js";
import { KEY } from "../../support/model.js";
import { APIS, keyIn, providerAt, scripted, served } from "./fixture.js";

describe.each(["anthropic", "openai"] as const)("%s", (api) => {
  test("the window comes from config, else from the models endpoint", async () => {
    const listed = await scripted(api, [], { window: 12_000, maxOutput: 6000 });
    expect(await listed.provider.sizes()).toEqual({ window: 12_000, maxOutput: 6000 });
    const set = await providerAt(api, listed.model.url, { settings: { window: 9000, maxOutput: 5000 } });
    expect(await set.provider.sizes()).toEqual({ window: 9000, maxOutput: 5000 });
  });

  test("without a models endpoint the table serves, and it is asked once", async () => {
    let asked = 0;
    const { provider } = await served(api, (_, __, response) => response.writeHead(404).end(`${++asked}`));
    await provider.sizes();
    expect([(await provider.sizes()).window, asked]).toEqual([api === "openai" ? 32_768 : 1_000_000, 1]);
  });
});

describe.each(APIS)("%s", (api) => {
  test("a request carries the model's key or none, and no header from the SDK's variables", async () => {
    for (const name of ["ANTHROPIC_CUSTOM_HEADERS", "OPENAI_CUSTOM_HEADERS"])
      vi.stubEnv(name, "x-private: 1\nauthorization: Bearer other");
    onTestFinished(() => void vi.unstubAllEnvs());
    const received = [];
    const { fault, server } = await served(api, ({ headers }, _, response) => {
      received.push({ key: keyIn(api, headers), private: headers["x-private"] });
      response.writeHead(500).end();
    });
    await fault();
    await (await providerAt(api, server.url, { settings: { keyEnv: undefined } })).fault();
    expect(received).toEqual([{ key: KEY }, {}]);
  });

  test("an account is an endpoint and a key", async () => {
    const { provider, model } = await scripted(api, []);
    const same = await providerAt(api, model.url, { settings: { id: "another" } });
    const other = await providerAt(api, model.url, { env: { TEST_KEY: "another" } });
    expect([same, other].map((one) => one.provider.account === provider.account)).toEqual([true, false]);
  });
});

test.each([
  [{}, /needs a key. Set ANTHROPIC_API_KEY/],
  [{ ANTHROPIC_API_KEY: "Bearer a" }, /the key alone/],
  [{ ANTHROPIC_API_KEY: "a", ANTHROPIC_BASE_URL: "localhost:8080" }, /Set ANTHROPIC_BASE_URL/],
  [{ ANTHROPIC_API_KEY: "a", CORDON_MODEL_IDLE_SECONDS: "5m" }, /number of seconds/],
])("%j is refused with the cure", (env, cure) => expect(keyProblem(resolveModel("sonnet", {}), env)).toMatch(cure));

test("a key may end in a line break, and a local server needs none", () => {
  expect(keyProblem(resolveModel("sonnet", {}), { ANTHROPIC_API_KEY: "a\r\n" })).toBeUndefined();
  const local = resolveModel("m", { m: { provider: "openai" } });
  expect(keyProblem(local, { OPENAI_BASE_URL: "http://localhost:11434/v1" })).toBeUndefined();
});
