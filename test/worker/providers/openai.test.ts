import { expect, test } from "vitest";
import { textOf } from "../../../core/protocol/messages.js";
import { EVENT_STREAM } from "../../../interfaces/cli/demo/model-server.js";
import { choice } from "../../support/dialect-chat.js";
import { bash } from "../../support/model.js";
import { after, callsOf, PROMPT, scripted, served } from "./fixture.js";

async function streaming(...deltas: object[]) {
  const bodies: string[] = [];
  const text = [...deltas.map((delta) => choice(delta)), choice({}, "stop"), "data: [DONE]\n\n"].join("");
  const { ask } = await served("openai", (_, body, response) => {
    bodies.push(body);
    response.writeHead(200, EVENT_STREAM).end(text);
  });
  return { ask, bodies };
}

const piece = (index: number | undefined, name: string | undefined, json: unknown) => ({
  tool_calls: [{ index, function: { name, arguments: json } }],
});

test.each([
  ["all have index 0", [piece(0, "Read", '{"a":1}'), piece(0, "Read", '{"a":2}')]],
  [
    "have no index",
    [piece(undefined, "Read", '{"a"'), piece(undefined, undefined, ":1}"), piece(undefined, "Read", '{"a":2}')],
  ],
  ["repeat their name", [piece(0, "Read", '{"a"'), piece(0, "Read", ":1}"), piece(1, "Read", '{"a":2}')]],
  ["are interleaved", [piece(0, "Read", '{"a"'), piece(1, "Read", '{"a":2}'), piece(0, undefined, ":1}")]],
  ["give objects as arguments", [piece(0, "Read", { a: 1 }), piece(1, "Read", { a: 2 })]],
])("calls that %s are told apart", async (_, deltas) => {
  const { ask } = await streaming(...deltas);
  expect(callsOf(await ask())).toMatchObject([1, 2].map((a) => ({ name: "Read", input: { a } })));
});

test("reasoning goes back whole", async () => {
  const detail = (fields: object) => ({ reasoning_details: [{ type: "reasoning.text", ...fields }] });
  const { ask, bodies } = await streaming(
    { reasoning_content: "One ", ...detail({ text: "One " }) },
    { reasoning_content: "two", ...detail({ text: "two", signature: "c2ln" }) },
    piece(0, "Read", "{}"),
  );
  await ask({ messages: after([PROMPT], await ask()) });
  expect(JSON.parse(bodies[1] ?? "").messages[2]).toMatchObject({
    reasoning_content: "One two",
    ...detail({ text: "One two", signature: "c2ln" }),
  });
});

test("an endpoint that names no key is sent none", async () => {
  const options = { settings: { keyEnv: undefined }, env: { OPENAI_API_KEY: "made-up-for-elsewhere" } };
  const { ask, model } = await scripted("openai", ["Hi"], options);
  await ask();
  expect(model.requests[0]?.headers).not.toHaveProperty("authorization");
});

test("content in parts is read, and all that came with a reply goes back", async () => {
  const thought = (text: string) => ({ type: "thinking", thinking: [{ type: "text", text }] });
  const { ask, bodies } = await streaming(
    { content: [thought("One ")], reasoning: "a" },
    { content: [thought("two"), { type: "text", text: "Hi" }], reasoning: "b" },
    { tool_calls: [{ ...piece(0, "Read", "{}").tool_calls[0], signed: { by: "x" } }] },
  );
  const reply = await ask();
  await ask({ messages: after([PROMPT], reply) });
  expect(textOf(reply.content)).toBe("Hi");
  expect(JSON.parse(bodies[1] ?? "").messages[2]).toMatchObject({
    reasoning: "ab",
    content: [thought("One two"), { type: "text", text: "Hi" }],
    tool_calls: [{ signed: { by: "x" } }],
  });
});

test.each([
  [`${choice({ content: "Hi" })}data: [DONE]\n\n`, { stop: "done" }],
  [choice({ content: "Hi" }), { detail: { kind: "transient" } }],
  ["data: [DONE]\n\n", { detail: { kind: "transient" } }],
  ['data: [{"error": {"code": 429, "message": "Slow"}}]\n\n', { detail: { throttled: true } }],
])("the stream %j, with no finish reason, gives %j", async (text, outcome) => {
  const { ask } = await served("openai", (_, __, response) => response.writeHead(200, EVENT_STREAM).end(text));
  expect(await ask().catch((error) => error)).toMatchObject(outcome);
});

test.each([
  ["STOP", "done"],
  ["end_turn", "done"],
  ["eos_token", "done"],
  ["MAX_TOKENS", "max_tokens"],
  ["insufficient_system_resource", "invalid"],
])("the finish reason %s is %s", async (reason, stop) => {
  const text = choice({ content: "Hi" }, reason);
  const { ask } = await served("openai", (_, __, response) => response.writeHead(200, EVENT_STREAM).end(text));
  expect((await ask()).stop).toBe(stop);
});

test.each([
  ["anthropic/claude-opus-5.6", [0, 3, 5]],
  ["qwen/qwen3", []],
])("for %s the messages %j are marked for the cache", async (id, marked) => {
  const { ask, model } = await scripted("openai", [bash("ls")], { settings: { id }, vendor: "openrouter" });
  let messages = [PROMPT];
  for (let step = 0; step < 3; step++) messages = after(messages, await ask({ messages }));
  const sent = model.requests[2].body.messages.map((message) => JSON.stringify(message));
  expect(sent.flatMap((text, index) => (text.includes("cache_control") ? index : []))).toEqual(marked);
});

test("Responses gets its reasoning and each item's own fields back, and stores nothing", async () => {
  const { ask, model } = await scripted("openai-responses", [["Looking.", bash("ls")]], {
    settings: { id: "gpt-6.2-sol" },
  });
  await ask({ messages: after([PROMPT], await ask()), effort: "max" });
  expect(model.requests[1].body).toMatchObject({
    store: false,
    reasoning: { effort: "max" },
    input: [
      { role: "user" },
      { type: "reasoning", encrypted_content: expect.stringContaining("sealed") },
      { role: "assistant", phase: "commentary" },
      { type: "function_call", id: expect.stringMatching(/^fc_/) },
      { type: "function_call_output", output: "ok" },
    ],
  });
});
