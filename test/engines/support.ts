// Worlds whose tasks run other agents' programs. `.ci/peer` installs the real ones, and names their folder.
import { type Entry, KEY, play, type Request, type Scripts } from "../support/model.js";
import type { WorldOptions } from "../support/stage.js";

export const ENGINES_BIN = process.env.CORDON_TEST_ENGINES;

export const MODEL_OF = { "claude-code": "sonnet", codex: "gpt-6.2-sol", opencode: "sonnet" };

/** A restarted engine is told of its last steps in a prompt, so a step is known by the receipts so far. */
export const receiptsIn = ({ raw }: Request): number =>
  Math.max(0, ...[...raw.matchAll(/\[r(\d+)\]/g)].map(([, digits]) => Number(digits)));

/** Entry N follows receipt N. Its calls are renamed as the engine names Cordon's tools. */
function byReceipts(scripts: Scripts): Entry {
  let latest = 0;
  return async (request) => {
    const script = /@@([\w-]+)/.exec(request.raw)?.[1] ?? "";
    const step = receiptsIn({ ...request, raw: request.raw.replaceAll("such as [r7]", "") });
    // It may be a summary, from which the script must be able to go on.
    if (request.purpose === "side") return `@@${script} got as far as [r${latest}].`;
    latest = step + 1;
    const reply = await play(scripts[script], step, request);
    const rename = (block) => {
      const name = request.tools.find((one) => new RegExp(`cordon[_/]+${block.name}$`).test(one));
      return name ? { ...block, name } : block;
    };
    return Array.isArray(reply) ? reply.map(rename) : rename(reply);
  };
}

export function engineOptions({ scripts = {}, env, ...options }: WorldOptions): WorldOptions {
  const entries = [byReceipts(scripts)];
  return {
    ...options,
    thinking: false,
    scripts: {
      ...scripts,
      ...Object.fromEntries(Object.keys(scripts).flatMap((name) => (name === "@review" ? [] : [[name, entries]]))),
    },
    unscripted: entries,
    env: { PATH: [ENGINES_BIN, process.env.PATH].filter(Boolean).join(":"), OPENAI_API_KEY: KEY, ...env },
  };
}

/** A `cordon.yaml` is not trusted with an address, so the user's own file names the scripted model. */
export const gptSettings = (url: string): string =>
  `models:\n  gpt-6.2-sol: { provider: openai-responses, baseUrl: "${url}/v1", keyEnv: OPENAI_API_KEY }\n`;
