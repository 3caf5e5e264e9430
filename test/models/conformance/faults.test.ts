import { describe, expect, test } from "vitest";
import {
  bash,
  brokenStream,
  endedStream,
  hang,
  httpError,
  KEY,
  overloadedStream,
  silentStream,
} from "../../support/model.js";
import { APIS, scripted, served } from "../../worker/providers/fixture.js";

describe.each(APIS)("%s", (api) => {
  test.each([
    ["a broken stream", brokenStream(bash("ls")), { kind: "transient", began: true }],
    ["a stream that ends early", endedStream(bash("ls")), { kind: "transient", began: true }],
    ["an overload in a stream", overloadedStream(), { kind: "transient", began: true, throttled: true }],
    ["an overload", httpError(529, "overloaded_error"), { kind: "transient", began: false, throttled: true }],
    [
      "retry-after",
      httpError(429, "rate_limit_error", { "retry-after": "3600" }),
      { throttled: true, retryAfterMs: 3_600_000 },
    ],
    ["retry-after-ms", httpError(429, "x", { "retry-after": "1", "retry-after-ms": "250" }), { retryAfterMs: 250 }],
    ["a date gone by", httpError(429, "x", { "retry-after": new Date(0).toUTCString() }), { retryAfterMs: 0 }],
    ["an unreadable wait", httpError(429, "x", { "retry-after": "soon" }), { retryAfterMs: undefined }],
    ["a 429 about tokens", httpError(429, "x", {}, "Too many tokens"), { kind: "transient" }],
    ["no credit", httpError(429, "insufficient_quota"), { kind: "setup" }],
    ["a 500", httpError(500), { kind: "transient", began: false, throttled: false }],
    ["a gateway's timeout", httpError(504), { kind: "transient", began: true }],
    ["a 413", httpError(413), { kind: "overflow" }],
    ["an unknown model", httpError(404), { kind: "setup", message: expect.stringContaining("Check the model name") }],
    [
      "a bad request",
      httpError(400, "x", {}, "No such field"),
      { kind: "fatal", message: expect.stringContaining("No such field") },
    ],
    [
      "a missing workspace",
      httpError(400, "x", {}, "anthropic-workspace-id is required"),
      { kind: "setup", message: expect.stringContaining("ANTHROPIC_CUSTOM_HEADERS") },
    ],
    ["an echoed key", httpError(403, "x", {}, `Bad ${KEY}`), { message: expect.stringContaining("Bad [key]") }],
  ])("%s is sorted after one attempt", async (_, reply, detail) => {
    const { fault, model } = await scripted(api, [reply]);
    expect(await fault()).toMatchObject(detail);
    expect(model.requests).toHaveLength(1);
  });

  test.each([
    ["before", hang],
    ["during", silentStream()],
  ])("silence %s a reply is a fault", async (_, entry) => {
    const { fault } = await scripted(api, [entry], { env: { CORDON_MODEL_IDLE_SECONDS: "0.5" } });
    expect(await fault()).toMatchObject({
      kind: "transient",
      began: true,
      message: expect.stringContaining("silent for 0.5 s"),
    });
  });

  test.each([
    ["before", hang],
    ["during", silentStream()],
  ])("cancelling %s a reply hangs up", async (when, entry) => {
    const { ask, model } = await scripted(api, [entry]);
    const [control, reason] = [new AbortController(), new Error("cancelled")];
    const outcome = ask({ signal: control.signal, onStart: () => control.abort(reason) }).catch((error) => error);
    const request = await model.reached("job");
    if (when === "before") control.abort(reason);
    expect(await outcome).toBe(reason);
    await request.aborted;
  });

  test("a broken stream tells how much of it arrived", async () => {
    const { fault } = await scripted(api, [brokenStream(["x".repeat(500), bash("ls")])]);
    let outputBytes = 0;
    await fault({ onProgress: (progress) => ({ outputBytes } = progress) });
    expect(outputBytes).toBe(500 + '{"command":"ls"}'.length);
  });

  test("a prompt beyond the window is an overflow", async () => {
    const { fault } = await scripted(api, ["Hi"], { window: 10 });
    expect(await fault()).toMatchObject({ kind: "overflow", began: false });
  });

  test("a rejected key names its variable", async () => {
    const { fault } = await scripted(api, ["Hi"], { key: "another" });
    expect(await fault()).toMatchObject({
      kind: "setup",
      began: false,
      message: expect.stringContaining("Set TEST_KEY"),
    });
  });

  test.each([
    ["a redirect", 307, { location: "/elsewhere" }],
    ["a web page", 200, { "content-type": "text/html" }],
  ])("%s is a wrong address, and costs nothing", async (_, status, headers) => {
    const asked: unknown[] = [];
    const { fault } = await served(api, ({ url }, _, response) => {
      asked.push(url);
      response.writeHead(status, headers).end("<p>Welcome</p>");
    });
    expect(await fault()).toMatchObject({ kind: "setup", began: false, message: expect.stringContaining("baseUrl") });
    expect(asked).toHaveLength(1);
  });

  test("a connection that is refused costs nothing", async () => {
    const { fault, server } = await served(api, () => {});
    await server.close();
    expect(await fault()).toMatchObject({
      kind: "transient",
      began: false,
      message: expect.stringContaining("ECONNREFUSED"),
    });
  });

  test("a reused connection that the server closes at once costs nothing", async () => {
    const used = new Set();
    const { fault } = await served(api, ({ socket }, _, response) => {
      if (used.has(socket)) socket.end();
      else response.writeHead(500).end("{}");
      used.add(socket);
    });
    // A connection returns to the pool a moment after its response, so the next call may still open another.
    await expect.poll(() => fault()).toMatchObject({ began: false, message: expect.stringContaining("No answer") });
  });

  test("a connection that drops once the request is sent may be charged for", async () => {
    const { fault } = await served(api, ({ socket }) => socket.destroy());
    expect(await fault()).toMatchObject({ kind: "transient", began: true });
  });
});
