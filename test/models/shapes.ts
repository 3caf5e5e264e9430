// The outline of a request: what it is made of, with none of its words.
import type { Request } from "../support/model.js";

const distinct = (items: string[]) => [...new Set(items)].sort();
/** Headers of the HTTP client or of the program, which say nothing to the API. */
const PRIVATE_HEADER =
  /^(x-(?!api-key|amz-date)|accept|content-|connection|host|user-agent|originator|.*(session|thread).id)/;

const partsOf = (item) => (Array.isArray(item.content) ? item.content : []);
const outline = (part) =>
  `${part.type ?? ""}(${Object.keys(part)
    .filter((key) => key !== "type")
    .sort()})`;

export function shapeOf({ url, headers, raw }: Request) {
  const body = JSON.parse(raw);
  const history = body.messages ?? body.input;
  return {
    path: url.split("?")[0],
    headers: distinct(Object.keys(headers).filter((name) => !PRIVATE_HEADER.test(name))),
    fields: distinct(Object.keys(body)),
    tools: distinct(body.tools.map(outline)),
    history: distinct(history.flatMap((item) => [item, ...partsOf(item)].map(outline))),
  };
}

/** Claude Code's variables for each of its routes. Cordon must work with the same. */
export const CLAUDE_SET_UPS = (url: string, key: string) => ({
  anthropic: {
    ANTHROPIC_BASE_URL: url,
    ANTHROPIC_API_KEY: key,
    ANTHROPIC_AUTH_TOKEN: key,
    ANTHROPIC_CUSTOM_HEADERS: "team: a",
  },
  bedrock: {
    CLAUDE_CODE_USE_BEDROCK: "1",
    ANTHROPIC_BEDROCK_BASE_URL: url,
    AWS_REGION: "eu-west-1",
    AWS_ACCESS_KEY_ID: "MADEUP",
    AWS_SECRET_ACCESS_KEY: key,
  },
  vertex: {
    CLAUDE_CODE_USE_VERTEX: "1",
    CLAUDE_CODE_SKIP_VERTEX_AUTH: "1",
    ANTHROPIC_VERTEX_BASE_URL: `${url}/v1`,
    ANTHROPIC_VERTEX_PROJECT_ID: "made-up",
    ANTHROPIC_AUTH_TOKEN: key,
  },
  foundry: {
    CLAUDE_CODE_USE_FOUNDRY: "1",
    ANTHROPIC_FOUNDRY_BASE_URL: `${url}/anthropic`,
    ANTHROPIC_FOUNDRY_API_KEY: key,
  },
});
export const CLAUDE_MODEL = "claude-opus-5-5";
