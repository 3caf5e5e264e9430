import { describe, expect, test } from "vitest";
import { unenforceableRule } from "../../worker/engines/external/fit.js";
import { retell } from "../../worker/engines/external/transcript.js";
import {
  forwarded,
  inputTokens,
  partsOf,
  whyRefuse,
  withCordonToolsOnly,
  withMaskedResults,
  withoutLongCache,
} from "../../worker/engines/external/wire.js";

const user = (...content: object[]) => ({ role: "user", content });

describe("the gateway", () => {
  test("masks the results of a program's own tools, and leaves the model's words and images alone", () => {
    const image = { type: "image", source: { type: "base64", data: "secret" } };
    const said = { role: "assistant", content: [{ type: "text", text: "secret" }] };
    const body = (word: string) => ({
      messages: [
        said,
        user({ type: "tool_result", content: word }, { type: "tool_result", content: [{ text: word }, image] }),
      ],
      input: [
        { type: "function_call", arguments: "secret" },
        { type: "function_call_output", output: word },
        { type: "custom_tool_call_output", output: [{ type: "input_text", text: word }] },
      ],
    });
    expect(withMaskedResults(body("secret"), (text) => text.replace("secret", "[NAME]"))).toEqual(body("[NAME]"));
  });

  test.each([
    { model: "other" },
    { mcp_servers: [{ url: "https://example.com" }] },
    { previous_response_id: "resp_1" },
    { tools: [{ type: "web_search" }] },
    { tools: [{ type: "code_execution_20260101" }] },
    { tools: [{ type: "tool_search" }] },
    { tools: [{ type: "namespace", tools: [{ type: "mcp" }] }] },
    { input: [{ type: "additional_tools", tools: [{ type: "image_generation" }] }] },
    {
      messages: [{ role: "system", content: [{ type: "tool_addition", tool: { definition: { type: "web_fetch" } } }] }],
    },
    { messages: [user({ type: "document", source: { type: "base64", media_type: "application/pdf" } })] },
    { input: [{ id: "msg_1" }] },
    { input: [user({ type: "input_image", image_url: "https://example.com/a.png" })] },
    { input: [{ type: "function_call_output", output: [{ type: "input_file", file_id: "file_1" }] }] },
    {
      messages: [
        user({
          type: "tool_result",
          content: [{ type: "image", source: { type: "url", url: "https://example.com" } }],
        }),
      ],
    },
    {
      messages: [
        user({ type: "document", source: { type: "content", content: [{ type: "image", source: { type: "file" } }] } }),
      ],
    },
    { context_management: { edits: [{ type: "compact_20260112" }] } },
  ])("refuses %j", (fields) => expect(whyRefuse({ model: "m", ...fields }, "m")).toBeTypeOf("string"));

  test.each([
    { tools: [{ name: "a", input_schema: { properties: { file_id: {} } } }, { type: "bash_20250124" }] },
    {
      tools: [
        { type: "namespace", tools: [{ type: "function" }] },
        { type: "tool_search", execution: "client" },
      ],
    },
    {
      messages: [
        {
          role: "assistant",
          content: [{ type: "tool_use", id: "a", input: { file_id: "1", source: { type: "url" } } }],
        },
      ],
    },
    { input: [user({ type: "input_image", image_url: "data:image/png;base64,AAAA" })] },
  ])("lets %j through", (fields) => expect(whyRefuse({ model: "m", ...fields }, "m")).toBeUndefined());

  test("offers a named engine's model only Cordon's tools", () => {
    const [ours, theirs] = [
      [{ name: "cordon_Bash" }, { name: "mcp__cordon" }],
      [{ name: "apply_patch" }, { name: "cordoned" }],
    ];
    const offering = (tools) => ({ tools, input: [{ type: "additional_tools", tools }, user()] });
    expect(withCordonToolsOnly(offering([...ours, ...theirs]))).toEqual(offering(ours));
  });

  test("forwards nothing that would cost more than was reserved", () => {
    const asked = {
      model: "m",
      max_tokens: 128_000,
      speed: "fast",
      service_tier: "priority",
      thinking: { budget_tokens: 30_000 },
    };
    expect(forwarded("messages", asked, 8000)).toEqual({
      model: "m",
      stream: true,
      max_tokens: 8000,
      thinking: { budget_tokens: 4000 },
    });
    expect(forwarded("responses", { model: "m", store: true }, 8000)).toEqual({
      model: "m",
      stream: true,
      store: false,
      max_output_tokens: 8000,
    });
    expect(JSON.parse('{"cache_control":{"type":"ephemeral","ttl":"1h"}}', withoutLongCache)).toEqual({
      cache_control: { type: "ephemeral" },
    });
  });

  test("bounds the input by what was counted and the bytes of what is new, a repeat included", () => {
    const text = { type: "text", text: "x".repeat(40_000) };
    const sizeOf = (messages, last?) => inputTokens(partsOf("messages", { messages }), last).most;
    const last = { parts: partsOf("messages", { messages: [user({ ...text, cache_control: {} })] }), tokens: 10_000 };
    expect(sizeOf([user(text)])).toBeGreaterThan(40_000);
    expect(sizeOf([user(text)], last)).toBe(11_000);
    expect(sizeOf([user(text), user(text)], last)).toBeGreaterThan(50_000);
    expect(sizeOf([user({ type: "image", source: { data: "A".repeat(1e6) } })])).toBeLessThan(7000);
  });

  const long = "x".repeat(40_000);
  const result = user({ type: "tool_result", content: long });
  const pictures = (data: string) => [user(...Array(8).fill({ type: "image", source: { data } }))];
  test.each([
    ["cleared results", { messages: [result], context_management: { edits: [{ type: "clear_tool_uses_20250919" }] } }],
    ["deferred tools", { messages: [result], tools: [{ name: "a", description: long, defer_loading: true }] }],
    ["a compaction", { messages: [result, { role: "assistant", content: [{ type: "compaction", content: "a" }] }] }],
    ["other images", { messages: pictures("small") }, { messages: pictures("large") }],
  ])("does not go by the count of a request with %s", (_, earlier, next = { messages: [result] }) => {
    const last = { parts: partsOf("messages", earlier), tokens: 100 };
    expect(inputTokens(partsOf("messages", next), last).most).toBeGreaterThan(40_000);
  });
});

test.each([
  [
    { deny: ["Read(.env)", "Edit(docs/**)", "WebFetch(domain:example.com)", "Agent", "mcp__db"], allow: ["Bash"] },
    undefined,
  ],
  [{ deny: ["Bash(git push *)"] }, "Bash(git push *)"],
  [{ deny: ["Edit"] }, "Edit"],
  [{ deny: ["Read(.env)"], ask: ["Edit(src/**)"] }, "Edit(src/**)"],
  [
    {
      ordered: [
        { effect: "deny", rule: "Edit(**)" },
        { effect: "allow", rule: "Edit(src/**)" },
      ],
    },
    "Edit(**)",
  ],
])("of %j, an engine's own tools would get around %s", (permissions, text) =>
  expect(unenforceableRule([{ kind: "run", from: "a test", permissions }])?.text).toBe(text),
);

test("a restarted engine gets its steps as a quotation, and the user's words outside it", () => {
  const entry = (source, role, block) => ({ source, message: { role, content: [block] } });
  const told = retell(
    [
      entry("model", "assistant", { type: "tool_call", id: "a", name: "Bash", input: { command: "ls" } }),
      entry("result", "user", { type: "tool_result", callId: "a", content: [{ type: "text", text: "a.txt" }] }),
      entry("user", "user", { type: "text", text: "Now b." }),
      entry("attachment", "user", { type: "image" }),
    ],
    () => "/tmp/1.png",
  );
  expect(told).toMatch(
    /<history>\n\[call\] Bash {"command":"ls"}\n\n\[result\] a.txt\n<\/history>\n\nNow b.\n\n.*\/tmp\/1.png/,
  );
});
