import type { Source } from "../../core/protocol/events.js";
import { clip, estimateTokens } from "../../core/util/text.js";

/** A piece of the system prompt. `cut` is how many tokens of it were left out. */
export interface Section extends Pick<Source, "source" | "cut"> {
  text: string;
}

/** The start of a text, with a pointer to the file that holds the rest. */
export function fit(text: string, tokens: number, file: string): Omit<Section, "source"> {
  const room = Math.max(1, Math.floor(tokens));
  const cut = estimateTokens(text) - room;
  return cut > 0 ? { text: `${clip(text, room * 4)}\n[The rest is in ${file}.]`, cut } : { text };
}
