import { expect, test } from "vitest";
import { type Message, textBlock } from "../../../core/protocol/messages.js";
import { withoutPart } from "../../../worker/models/history.js";
import { bash, type Request, stopped } from "../../support/model.js";
import { after, PROMPT, scripted } from "./fixture.js";

/** Where a request's cache breakpoints are. */
function breakpoints({ body }: Request): string[] {
  const marked = (part: unknown) => JSON.stringify(part).includes("cache_control");
  return ["tools", "system", "messages"].flatMap((field) =>
    (body[field] as unknown[]).flatMap((part, index) => (marked(part) ? `${field}.${index}` : [])),
  );
}

test("breakpoints follow the tools, the system prompt and the last two user messages", async () => {
  const { ask, model } = await scripted("anthropic", [bash("ls")]);
  let messages = [PROMPT];
  for (let step = 0; step < 3; step++) messages = after(messages, await ask({ messages }));
  await ask({ messages, purpose: "compact" });
  expect(model.requests.map(breakpoints)).toEqual(
    [["messages.0"], ["messages.0", "messages.2"], ["messages.2", "messages.4"], ["messages.4"]].map((rest) => [
      "tools.1",
      "system.0",
      ...rest,
    ]),
  );
  expect(JSON.stringify(messages)).not.toContain("cache_control");
});

test("thinking goes back unchanged, also after a trip through the journal", async () => {
  const blocks = [
    { type: "thinking", thinking: " Hm…\n", signature: "c2ln" },
    { type: "redacted_thinking", data: "opaque" },
  ];
  const { ask, model } = await scripted("anthropic", [[...blocks, bash("ls")], "Done"], { thinking: false });
  await ask({ messages: JSON.parse(JSON.stringify(after([PROMPT], await ask()))) });
  expect(model.requests[1]?.body.messages[1]?.content.slice(0, 2)).toEqual(blocks);
});

test("the scripted model refuses thinking whose prefix changed", async () => {
  const { ask, model } = await scripted("anthropic", [bash("ls")]);
  await expect(ask({ messages: after([PROMPT], await ask()), system: "Changed." })).rejects.toThrow(/different prefix/);
  expect(model.violations.splice(0)).toHaveLength(1);
});

test("unsigned thinking, and another provider's, are left out", async () => {
  const { ask, model } = await scripted("anthropic", [stopped("max_tokens", { type: "thinking", thinking: "Hm" })], {
    thinking: false,
  });
  expect((await ask()).content).toEqual([]);
  const foreign: Message = { role: "assistant", content: [{ type: "thinking", raw: { chat: {} } }, textBlock("Hi")] };
  await ask({ messages: [PROMPT, foreign, PROMPT] });
  expect(model.requests[1]?.body.messages[1]?.content).toEqual([textBlock("Hi")]);
});

test("a paused reply is sent back to be continued", async () => {
  const { ask } = await scripted("anthropic", [stopped("pause_turn", "So far"), "Done"]);
  const { content } = await ask();
  expect((await ask({ messages: [PROMPT, { role: "assistant", content }] })).stop).toBe("done");
});

test.each([
  ["sonnet", { effort: "high" }],
  ["haiku", { effort: "high" }],
  ["claude-haiku-4-5", undefined],
])("effort for %s is sent as %j", async (id, sent) => {
  const { ask, model } = await scripted("anthropic", ["Hi"], { settings: { id } });
  await ask({ effort: "high" });
  expect(model.requests[0]?.body.output_config).toEqual(sent);
});

test("blank text between thinking goes back, and only as long as the thinking does", async () => {
  const thought = { type: "thinking", thinking: "Hm", signature: "c2ln" };
  const blocks = [thought, textBlock("\n\n"), thought];
  const { ask, model } = await scripted("anthropic", [[...blocks, textBlock(" "), bash("ls")]], { thinking: false });
  const messages = after([PROMPT], await ask());
  await ask({ messages });
  await ask({ messages: withoutPart(messages, { kind: "thinking" }) });
  const sent = model.requests.slice(1).map(({ body }) => body.messages[1]?.content.slice(0, -1));
  expect(sent).toEqual([blocks, []]);
});
