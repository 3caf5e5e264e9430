// The model's context, as a fold over the journal.
import type { ContextLayer, Event } from "../../../core/protocol/events.js";
import { type Message, textOf } from "../../../core/protocol/messages.js";
import { withoutPart } from "../../models/history.js";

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
  /** The once-only content that is in `messages`, and where. */
  keys = new Map<string, number>();
  /** The text of each skill that was loaded, and of each later message. These outlast compactions. */
  readonly skills = new Map<string, string>();
  readonly receivedMessages: string[] = [];
  /** The files that the last step's calls read or changed. */
  readonly touched = new Set<string>();
  /** Why it was compacted, if no step has followed yet. */
  compacted?: Event<"compaction.started">["reason"];
  /** Its size when the model last declined to summarise it. */
  unsummarisedAt?: number;
  /** The tools whose schemas the provider refused. */
  readonly refusedTools = new Set<string>();
  /** What last entered it, which is why the loop goes on. */
  latest = "prompt";
  #fixed = { instructions: 0, catalog: 0 };
  /** The size that the provider last reported, if that still holds, and the bytes that came after. */
  #measured?: number;
  #added = 0;
  /** The part of those bytes that a compaction kept, which is history and no addition. */
  #kept = 0;
  #changed: string[] = [];
  #compacting?: History["compacted"];

  /** The likely size of the next request. */
  get tokens(): number {
    return (this.#measured ?? this.#fixed.instructions + this.#fixed.catalog) + Math.ceil(this.#added / 4);
  }

  /** The most that it can be, given the bytes of the prefix. */
  mostTokens(prefixBytes: number): number {
    return (this.#measured ?? prefixBytes) + this.#added;
  }

  get layers(): Record<ContextLayer, number> {
    const additions = Math.ceil((this.#added - this.#kept) / 4);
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
        if (event.key) this.keys.set(event.key, this.messages.length - 1);
        if (event.key?.startsWith("skill ")) this.skills.set(event.key, textOf(event.message.content));
        if (["user", "parent", "rework", "attachment"].includes(event.source))
          this.receivedMessages.push(textOf(event.message.content));
        break;
      case "files.changed":
        this.#changed = event.changes.map(({ path }) => path);
        break;
      case "tool.completed":
        this.#append({ role: "user", content: [event.result] }, "tool results");
        // What a merge brings is a child's work, under the rules that the child was given.
        for (const path of event.tool === "Bash" ? this.#changed : Object.keys(event.seen ?? {}))
          this.touched.add(path);
        this.#changed = [];
        break;
      case "context.refused":
        this.messages = withoutPart(this.messages, event.part);
        if (event.part.kind === "tools") for (const name of event.part.names) this.refusedTools.add(name);
        break;
      case "model.responded":
        if (event.purpose !== "step") break;
        this.touched.clear();
        this.compacted = undefined;
        if (event.tokens.inputTokens === 0) break;
        this.#measured = event.tokens.inputTokens + event.tokens.outputTokens;
        this.#added = this.#kept = 0;
        break;
      case "compaction.started":
        this.#compacting = event.reason;
        break;
      case "compaction.declined":
        this.unsummarisedAt = this.tokens;
        break;
      case "compaction.completed":
        this.compacted = this.#compacting;
        this.unsummarisedAt = undefined;
        this.messages = [];
        this.keys = new Map(Object.entries(event.keys));
        this.#measured = undefined;
        this.#added = 0;
        for (const message of event.messages) this.#append(message, "compaction");
        this.#kept = this.#added;
        break;
    }
  }

  #append(message: Message, source: string): void {
    this.messages.push(message);
    this.#added += bytesOf(message);
    this.latest = source;
  }
}
