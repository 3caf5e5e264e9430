// The model's context, as a fold over the journal.
import type { ContextLayer, Event } from "../../core/events.js";
import type { Message } from "../../core/messages.js";

/** No provider counts an image as more than this. */
const IMAGE_TOKENS = 5000;

/** An upper bound on a message's tokens: a token is at least a byte. */
export function bytesOf(message: Message): number {
  let images = 0;
  const text = JSON.stringify(message, (key, value) => (key === "base64" ? void images++ : value));
  return Buffer.byteLength(text) + images * IMAGE_TOKENS;
}

export class History {
  /** The blob of the system prompt and the tool list. */
  prefix?: string;
  messages: Message[] = [];
  /** The once-only content that is in `messages`. */
  keys = new Set<string>();
  /** What last entered it, which is why the loop goes on. */
  latest = "prompt";
  #fixed = { instructions: 0, catalog: 0 };
  /** The size that the provider last reported, if that still holds, and the bytes that came after. */
  #measured?: number;
  #added = 0;

  /** The likely size of the next request. */
  get tokens(): number {
    return (this.#measured ?? this.#fixed.instructions + this.#fixed.catalog) + Math.ceil(this.#added / 4);
  }

  /** The most that it can be, given the bytes of the prefix. */
  mostTokens(prefixBytes: number): number {
    return (this.#measured ?? prefixBytes) + this.#added;
  }

  get layers(): Record<ContextLayer, number> {
    const additions = Math.ceil(this.#added / 4);
    const history = Math.max(0, this.tokens - additions - this.#fixed.instructions - this.#fixed.catalog);
    return { ...this.#fixed, history, additions };
  }

  apply(event: Event): void {
    switch (event.type) {
      case "context.built":
        this.prefix = event.prefix;
        this.#fixed = { instructions: 0, catalog: 0 };
        for (const { layer, tokens } of event.manifest) {
          if (layer === "instructions" || layer === "catalog") this.#fixed[layer] += tokens;
        }
        break;
      case "message.appended":
        this.#append(event.message, event.source);
        if (event.key) this.keys.add(event.key);
        break;
      case "tool.completed":
        this.#append({ role: "user", content: [event.result] }, "tool results");
        break;
      case "model.responded":
        if (event.purpose !== "step" || event.tokens.inputTokens === 0) break;
        this.#measured = event.tokens.inputTokens + event.tokens.outputTokens;
        this.#added = 0;
        break;
      case "compaction.completed":
        this.messages = [];
        this.keys = new Set(event.keys);
        this.#measured = undefined;
        this.#added = 0;
        for (const message of event.messages) this.#append(message, "compaction");
        break;
    }
  }

  #append(message: Message, source: string): void {
    this.messages.push(message);
    this.#added += bytesOf(message);
    this.latest = source;
  }
}
