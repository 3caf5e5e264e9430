// What Cordon knows of an external engine's conversation, as a fold over the journal.

import type { Event } from "../../../core/protocol/events.js";
import { type Message, textBlock } from "../../../core/protocol/messages.js";
import { AgentState } from "../agent/agent-state.js";

export interface Entry {
  message: Message;
  /** As in `message.appended`, or else `result`. */
  source: string;
}

export class ExternalState extends AgentState {
  /** The task's history, with the engine's own calls among it. A compaction makes a new list. */
  entries: Entry[] = [];
  saved?: Event<"engine.saved">;
  /** How often the engine has crashed since its last step. */
  crashes = 0;

  override apply(event: Event): void {
    super.apply(event);
    switch (event.type) {
      case "message.appended":
        this.entries.push(event);
        break;
      case "tool.completed":
        this.entries.push({ message: { role: "user", content: [event.result] }, source: "result" });
        break;
      case "engine.replied": {
        const calls = event.calls.map((call) => ({ type: "tool_call" as const, ...call }));
        const message: Message = { role: "assistant", content: [textBlock(event.text), ...calls] };
        if (calls.length > 0) this.entries.push({ message, source: "model" });
        break;
      }
      case "compaction.completed":
        this.entries = event.messages.map((message) => ({ message, source: "compaction" }));
        this.saved = undefined;
        break;
      case "engine.saved":
        this.saved = event;
        break;
      case "engine.failed":
        // The transcript itself may be what it cannot read.
        if (++this.crashes > 1) this.saved = undefined;
        break;
      case "turn.started":
        this.crashes = 0;
        break;
      case "model.responded":
        if (event.purpose === "step") this.crashes = 0;
        break;
    }
  }
}
