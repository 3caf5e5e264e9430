// A history must stay acceptable through all that happens to it, on every provider and in every vendor's dialect.
import { describe, expect, test } from "vitest";
import { type Message, textBlock, textOf } from "../../../core/protocol/messages.js";
import { pruned } from "../../../worker/engines/agent/compaction-plan.js";
import { withoutBoundThinking, withoutPart } from "../../../worker/models/history.js";
import { VENDORS } from "../../support/dialect-vendors.js";
import { bash, httpError, inTurn } from "../../support/model.js";
import { APIS, after, callsOf, PROMPT, providerAt, scripted, TOOLS } from "../../worker/providers/fixture.js";

const TARGETS = [...APIS.map((api) => [api, undefined]), ...Object.keys(VENDORS).map((vendor) => ["openai", vendor])];
const user = (text: string): Message => ({ role: "user", content: [textBlock(text)] });
const image = (base64: string) => ({ type: "image", mediaType: "image/png", base64 }) as const;

const withImage = (history: Message[], reply, base64: string, isError = false): Message[] => [
  ...history,
  { role: "assistant", content: reply.content },
  { role: "user", content: [{ type: "tool_result", callId: callsOf(reply)[0].id, content: [image(base64)], isError }] },
];

describe.each(TARGETS)("%s %s", (api, vendor) => {
  async function afterSteps(steps: number, entry = [bash("ls"), bash("pwd")]) {
    const session = await scripted(api, [entry], { vendor });
    let messages = [PROMPT];
    for (let step = 0; step < steps; step++)
      messages = after(messages, await session.ask({ messages }), "x".repeat(500));
    return { ...session, messages };
  }

  test("another worker resumes from the journal, with a message after the results", async () => {
    const { model, messages } = await afterSteps(2);
    const { ask } = await providerAt(api, model.url);
    const reply = await ask({ messages: JSON.parse(JSON.stringify([...messages, user("Also this.")])) });
    expect([callsOf(reply).length, model.requests.at(-1).step]).toEqual([2, 2]);
    expect(model.requests.at(-1).last).toContain("Also this.");
    // A rule that cannot be foreseen costs each worker one refusal.
    expect(model.objections).toHaveLength({ azure: 2, groq: 2, mistral: 1 }[vendor] ?? 0);
  });

  test("it goes on after pruning and after a summary", async () => {
    const { ask, model, messages } = await afterSteps(3);
    const before = model.objections.length;
    await ask({ messages: pruned(messages, 10) });
    expect(model.requests.at(-1).raw).toContain("Old output");
    const summarised = [PROMPT, user("A summary."), ...messages.slice(-2).map(withoutBoundThinking)];
    await ask({ messages: after(summarised, await ask({ messages: summarised })) });
    expect(model.objections).toHaveLength(before);
  });

  test("a failed call's screenshot is sent, and so is the failure", async () => {
    const { ask, model } = await afterSteps(0, [bash("ls")]);
    await ask({ messages: withImage([PROMPT], await ask(), "AAAABBBB", true) });
    expect(model.requests.at(-1).raw).toMatch(/(call failed|Error:).*AAAABBBB/);
  });

  test("a refused image is left out, and earlier ones only if that is not enough", async () => {
    const entry = ({ raw }) => (raw.includes("BAD") ? httpError(400, "x", {}, "Could not process image") : bash("ls"));
    const { ask, fault, model } = await scripted(api, [entry], { vendor });
    const first = withImage([PROMPT], await ask(), "GOOD");
    const second = withImage(first, await ask({ messages: first }), "BAD");
    const { part } = await fault({ messages: second });
    const once = withoutPart(second, part);
    await ask({ messages: once });
    await ask({ messages: withoutPart(once, part) });
    expect(model.requests.slice(-2).map(({ raw }) => raw.includes("GOOD"))).toEqual([true, false]);
  });

  test("a tool whose schema is refused is named, and the history goes on without it", async () => {
    const words = {
      gemini: "* GenerateContentRequest.tools[0].function_declarations[2].parameters.properties: should be non-empty",
      deepseek: "Invalid schema for function 'mcp__a__odd': null is not of type object",
      mistral: "function.parameters is not a valid JSON schema",
    }[vendor];
    const refusal = httpError(400, "x", {}, words ?? "tools.2.custom.input_schema: JSON schema is invalid");
    const { ask, fault } = await scripted(api, [inTurn(bash("ls"), refusal, "Done")], { vendor });
    const tools = [...TOOLS, { name: "mcp__a__odd", description: "", schema: {} }];
    const messages = after([PROMPT], await ask({ tools }));
    const { part } = await fault({ messages, tools });
    expect(part).toEqual({ kind: "tools", names: ["mcp__a__odd"] });
    expect(textOf((await ask({ messages: withoutPart(messages, part) })).content)).toBe("Done");
  });

  test.skipIf(api === "openai" && [undefined, "azure"].includes(vendor))(
    "a refused signature is left out",
    async () => {
      const refusal = httpError(400, "x", {}, "Invalid `signature` in `thinking` block");
      const { ask, fault } = await scripted(api, [inTurn(bash("ls"), refusal, "Done")], { vendor });
      const messages = after([PROMPT], await ask());
      const { part } = await fault({ messages });
      expect(part).toEqual({ kind: "thinking" });
      expect(textOf((await ask({ messages: withoutPart(messages, part) })).content)).toBe("Done");
    },
  );

  test("usage and a wrapped overflow are read", async () => {
    const usage = { input_tokens: 10, cache_read_input_tokens: 90, output_tokens: 7 };
    const overflow = httpError(400, "x", {}, "prompt is too long");
    const { ask, fault } = await scripted(api, [inTurn({ blocks: [bash("ls")], usage }, overflow)], { vendor });
    expect((await ask()).tokens).toMatchObject({ inputTokens: 100, outputTokens: 7, cacheReadTokens: 90 });
    expect(await fault()).toMatchObject({
      kind: "overflow",
      message: expect.stringMatching(/400: prompt is too long/),
    });
  });
});
