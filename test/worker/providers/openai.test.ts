import { expect, test } from "vitest";
import { EVENT_STREAM } from "../../../interfaces/cli/demo/model-server.js";
import { choice } from "../../support/dialect-chat.js";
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
