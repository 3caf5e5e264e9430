import { isAbsolute } from "node:path";
import type { Event } from "../../core/protocol/events.js";
import { textOf } from "../../core/protocol/messages.js";
import { estimateTokens } from "../../core/util/text.js";
import type { Context } from "./data.js";

/** The page may be published, so a file outside the repository is named without the folders above it. */
export const sourceName = (source: string): string =>
  isAbsolute(source) ? `…/${source.split("/").slice(-2).join("/")}` : source;

/** What a task's context held at each step. */
export class ContextHistory {
  readonly context: Context = { requests: [], compactions: [], sources: [] };
  readonly #keys = new WeakMap<object, string>();
  #compacting = 0;

  add(event: Event, time: number): void {
    const { requests, compactions, sources } = this.context;
    const from = requests.length;
    switch (event.type) {
      case "context.built":
        for (const source of sources) if (source.layer !== "history") source.until ??= from;
        sources.push(...event.manifest.map((one) => ({ ...one, source: sourceName(one.source), from })));
        break;
      case "message.appended": {
        if (event.message.role === "assistant") break;
        const tokens = estimateTokens(textOf(event.message.content));
        const source = { layer: "history" as const, source: sourceName(event.source), tokens, from };
        sources.push(source);
        if (event.key) this.#keys.set(source, event.key);
        break;
      }
      case "model.requested":
        if (event.purpose === "step" && event.layers) requests.push({ time, layers: event.layers });
        break;
      case "model.responded": {
        const { inputTokens: measured, cacheReadTokens: cached } = event.tokens;
        if (event.purpose === "step") Object.assign(requests.at(-1) ?? {}, { measured, cached, usd: event.usd });
        break;
      }
      case "compaction.started":
        this.#compacting = event.tokens;
        break;
      case "compaction.completed":
        compactions.push({ request: from, kind: event.kind, before: this.#compacting, after: event.tokens });
        if (event.kind === "prune") break;
        for (const source of sources) {
          const kept = source.source === "prompt" || Object.hasOwn(event.keys, this.#keys.get(source) ?? "");
          if (source.layer === "history" && !kept) source.until ??= from;
        }
        break;
    }
  }
}
