import { describe, expect, test, vi } from "vitest";
import { textBlock, textOf } from "../../../core/protocol/messages.js";
import { bash, call, KEY, outOfTokens, refused, stopped } from "../../support/model.js";
import { APIS, after, callsOf, keyIn, PROMPT, scripted } from "../../worker/providers/fixture.js";

describe.each(APIS)("%s", (api) => {
  test("text, calls and usage are put together from the stream", async () => {
    const usage = { input_tokens: 10, cache_read_input_tokens: 90, output_tokens: 7 };
    const { ask } = await scripted(api, [{ blocks: [textBlock("Voilà 😀"), bash("ls"), call("Read")], usage }]);
    const onStart = vi.fn();
    const reply = await ask({ onStart });
    expect([reply.stop, textOf(reply.content), onStart.mock.calls.length]).toEqual(["done", "Voilà 😀", 1]);
    expect(callsOf(reply).map(({ name, input }) => [name, input])).toEqual([
      ["Bash", { command: "ls" }],
      ["Read", {}],
    ]);
    expect(reply.tokens).toEqual({ inputTokens: 100, outputTokens: 7, cacheReadTokens: 90, cacheWriteTokens: 0 });
  });

  test("usage that never came is absent, not zero", async () => {
    const { ask } = await scripted(api, [{ blocks: [textBlock("Hi")], usage: null }]);
    expect((await ask()).tokens).toBeUndefined();
  });

  test("a request names its task and purpose", async () => {
    const { ask, model } = await scripted(api, ["Hi"]);
    await ask();
    await ask({ task: "é\n1", purpose: "compact", tools: [], system: "" });
    expect(model.requests.map(({ headers }) => headers)).toMatchObject([
      { "x-cordon-task": "t1", "x-cordon-purpose": "step" },
      { "x-cordon-task": "%C3%A9%0A1", "x-cordon-purpose": "compact" },
    ]);
    expect(keyIn(api, model.requests[0]?.headers)).toBe(KEY);
  });

  test("a refusal keeps its reason", async () => {
    const { ask } = await scripted(api, [refused("It looks like malware.")]);
    expect(await ask()).toMatchObject({ stop: "refusal", refusal: expect.stringContaining("It looks like malware.") });
  });

  test("a call that was cut off is not completed", async () => {
    const { ask } = await scripted(api, [outOfTokens(call("Bash", '{"command": "rm -r build'))]);
    const reply = await ask();
    expect([reply.stop, callsOf(reply)[0]?.input]).toEqual(["max_tokens", '{"command": "rm -r build']);
  });

  test("malformed arguments, odd names and odd ids leave a history that is accepted", async () => {
    const inputs = ["{'a': 1}", "[1]", "null", "", '{"a": "\\ud800"}'];
    const ids = ["", "functions.Bash:0", "same", "same", "x".repeat(200)];
    const calls = inputs.map((input, index) => ({ ...call("my tool!", input), id: ids[index] }));
    const { ask } = await scripted(api, [calls, calls, "Done"]);
    const first = await ask();
    expect(callsOf(first).map(({ input }) => input)).toEqual(["{'a': 1}", "[1]", "null", {}, { a: "\ufffd" }]);
    const history = after([PROMPT], first, " ");
    const second = await ask({ messages: history });
    expect(new Set([first, second].flatMap(callsOf).map(({ id }) => id)).size).toBe(10);
    expect(textOf((await ask({ messages: after(history, second, "half \ud83d") })).content)).toBe("Done");
  });

  test("an empty reply can be followed up", async () => {
    const { ask, model } = await scripted(api, [" "]);
    const { content } = await ask();
    await ask({ messages: [PROMPT, { role: "assistant", content }, { role: "user", content: [textBlock("Go on")] }] });
    expect(model.requests[1]?.last).toBe("@@job\nGo on");
  });

  test("a tool's image reaches the model", async () => {
    const { ask, model } = await scripted(api, [{ ...call("Read"), id: "a" }, "Seen"]);
    const image = { type: "image", mediaType: "image/png", base64: "AAAABBBB" } as const;
    const result = { type: "tool_result" as const, callId: "a", content: [image], isError: false };
    await ask({
      messages: [PROMPT, { role: "assistant", content: (await ask()).content }, { role: "user", content: [result] }],
    });
    expect(model.requests[1]?.raw).toContain(
      api.startsWith("openai") ? "data:image/png;base64,AAAABBBB" : '"data":"AAAABBBB"',
    );
  });

  test("a schema in another dialect is sent as a standard one", async () => {
    const { ask, model } = await scripted(api, ["Hi"]);
    const schema = { anyOf: [{ properties: { a: { type: "string", nullable: true, "x-order": 1 } } }] };
    await ask({ tools: [{ name: "mcp__a__b", description: "", schema }] });
    expect(model.requests[0]?.raw).toContain('{"type":"object","properties":{"a":{"type":["string","null"]}}}');
  });
});

test.each([
  ["anthropic", "end_turn", "done"],
  ["anthropic", "tool_use", "done"],
  ["anthropic", "stop_sequence", "done"],
  ["anthropic", "max_tokens", "max_tokens"],
  ["anthropic", "model_context_window_exceeded", "window"],
  ["anthropic", "pause_turn", "pause"],
  ["anthropic", "refusal", "refusal"],
  ["anthropic", "schema_enforcement_failed", "invalid"],
  ["anthropic", "a_newer_reason", "invalid"],
  ["openai", "stop", "done"],
  ["openai", "eos", "done"],
  ["openai", "tool_calls", "done"],
  ["openai", "length", "max_tokens"],
  ["openai", "model_length", "window"],
  ["openai", "content_filter", "refusal"],
  ["openai", "a_newer_reason", "invalid"],
  ["openai-responses", "max_tokens", "max_tokens"],
  ["openai-responses", "refusal", "refusal"],
  ["openai-responses", "a_newer_reason", "invalid"],
] as const)("%s: the stop reason %s is %s", async (api, said, stop) => {
  const { ask } = await scripted(api, [stopped(said, "Hi")]);
  expect((await ask()).stop).toBe(stop);
});
