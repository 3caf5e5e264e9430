// Our requests against those of Claude Code and Codex, which do meet the real services. record-peers.ts records theirs.
import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { bash, KEY } from "../support/model.js";
import { after, PROMPT, providerFor, strictModel } from "../worker/providers/fixture.js";
import { CLAUDE_MODEL, CLAUDE_SET_UPS, shapeOf } from "./shapes.js";

const PEERS = JSON.parse(readFileSync("test/fixtures/peers.json", "utf8"));

/** `kind(a,b)` becomes `kind.a` and `kind.b`. */
const piecesOf = ({ headers, fields, tools, history }) => [
  ...headers,
  ...fields,
  ...[...tools, ...history].flatMap((outline) => {
    const [kind, ...keys] = outline.split(/[(,)]/);
    return keys.filter(Boolean).map((key) => `${kind}.${key}`);
  }),
];

/** All that we send and they do not. Each is in the vendor's own types. */
const MARKS = [".cache_control", "text.cache_control"];
const OURS_ALONE = {
  anthropic: MARKS,
  bedrock: MARKS,
  vertex: MARKS,
  foundry: MARKS,
  "openai-responses": ["instructions", "max_output_tokens"],
};

test.each(Object.keys(OURS_ALONE))("on %s we take the peer's path, and send little that it does not", async (route) => {
  const model = await strictModel([["Looking.", bash("ls")]]);
  const claude = CLAUDE_SET_UPS(model.url, KEY)[route];
  const env = claude ?? { OPENAI_BASE_URL: model.chatUrl, OPENAI_API_KEY: KEY };
  const { ask } = await providerFor(claude ? CLAUDE_MODEL : "gpt-6.2-sol", {}, env);
  await ask({ messages: after([PROMPT], await ask()), effort: "low" });
  const [ours, theirs] = [shapeOf(model.requests[1]), PEERS[route]];
  expect(ours.path).toBe(theirs.path);
  expect([...new Set(piecesOf(ours))].filter((piece) => !piecesOf(theirs).includes(piece))).toEqual(OURS_ALONE[route]);
  const signIn = ({ headers }) => headers.filter((name) => !name.startsWith("anthropic-"));
  expect(signIn(ours)).toEqual(signIn(theirs));
});
