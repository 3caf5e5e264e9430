// What the agent engine keeps for itself, as a fold over the journal.

import type { Event } from "../../../core/protocol/events.js";
import { textOf } from "../../../core/protocol/messages.js";
import type { Ending } from "../../../core/protocol/report.js";
import { oneLine } from "../../../core/util/text.js";
import { outputOf } from "../../runtime/state/calls.js";
import type { Fold } from "../../runtime/state/task-state.js";

/** Steps in a row that repeat one refused call, and steps in a row in which everything is refused. */
const MOST_REFUSED = { same: 6, any: 25 };

export class AgentState implements Fold {
  /** How the last turn ended, until the agent has been told. */
  untoldEnding?: Pick<Ending, "status" | "reason">;
  #hasStepped = false;
  /** The tool and input of each open call, by its receipt. */
  readonly #calls = new Map<string, string>();
  /** For each call that was refused, in how many steps in a row. */
  #refused = { lastStep: new Map<string, number>(), thisStep: new Map<string, number>() };
  #stepsSinceCallRan = 0;
  #lastRefusal = "";

  /** Why another step would be wasted, if it would. */
  get stuck(): string | undefined {
    const repeats = Math.max(0, ...this.#refused.thisStep.values());
    const last = `The last refusal: ${oneLine(this.#lastRefusal, 300)}`;
    if (repeats >= MOST_REFUSED.same) return `It made the same refused or malformed call ${repeats} times. ${last}`;
    if (this.#stepsSinceCallRan < MOST_REFUSED.any) return undefined;
    return `All that it tried in ${this.#stepsSinceCallRan} steps in a row was refused or malformed. ${last}`;
  }

  apply(event: Event): void {
    switch (event.type) {
      case "turn.started":
      case "input.handled":
        this.#refused.thisStep.clear();
        this.#stepsSinceCallRan = 0;
        break;
      case "turn.stopped":
        if (this.#hasStepped) this.untoldEnding = { status: event.status, reason: event.reason };
        break;
      case "model.responded":
        if (event.purpose !== "step") break;
        this.#hasStepped = true;
        this.#refused = { lastStep: this.#refused.thisStep, thisStep: new Map() };
        this.#stepsSinceCallRan++;
        break;
      case "engine.replied":
        if (event.calls.length > 0) this.#stepsSinceCallRan = 0;
        break;
      case "model.tool_requested":
        this.#calls.set(event.receipt, JSON.stringify([event.tool, event.input]));
        break;
      case "message.appended":
        if (event.source === "last turn") this.untoldEnding = undefined;
        if (event.source === "retry") this.#lastRefusal = textOf(event.message.content);
        break;
      case "tool.completed":
        this.#complete(event);
        break;
    }
  }

  #complete(event: Event<"tool.completed">): void {
    const call = this.#calls.get(event.receipt) ?? "";
    this.#calls.delete(event.receipt);
    // A call that ran and failed has an exit status.
    if (event.outcome === "ok" || event.exit !== undefined) {
      this.#stepsSinceCallRan = 0;
      if (event.before !== event.after) this.#refused = { lastStep: new Map(), thisStep: new Map() };
      return;
    }
    this.#refused.thisStep.set(call, (this.#refused.lastStep.get(call) ?? 0) + 1);
    this.#lastRefusal = outputOf(event);
  }
}
