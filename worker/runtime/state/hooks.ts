// What a task's hooks have said that still matters, as a fold over the journal.
import type { Event } from "../../../core/protocol/events.js";

export class HookState {
  /** What each SessionStart hook last wrote to `CLAUDE_ENV_FILE`. */
  readonly preludes = new Map<string, string>();
  /** SessionStart hooks have run in this turn. */
  sessionStarted = false;
  /** A message started this turn, and the model has been told nothing yet. */
  idle = false;
  /** The answer of the Stop hooks to the latest reply, if they have given one. */
  stop?: { refusals: string[] };
  /** How often they have refused in this turn. */
  stopRefusals = 0;

  apply(event: Event): void {
    if (event.type === "turn.started")
      Object.assign(this, { sessionStarted: false, idle: event.cause === "message", stop: undefined, stopRefusals: 0 });
    if (event.type === "message.appended") this.idle &&= ["hook", "recovery", "last turn"].includes(event.source);
    if (event.type === "model.responded" && event.purpose === "step") this.stop = undefined;
    if (event.type !== "hook.completed") return;

    if (event.event === "SessionStart") this.sessionStarted = true;
    if (event.prelude) this.preludes.set(event.handler, event.prelude);
    if (event.event !== "Stop" && event.event !== "SubagentStop") return;
    this.stop ??= { refusals: [] };
    if (event.refusal === undefined) return;
    if (this.stop.refusals.length === 0) this.stopRefusals++;
    this.stop.refusals.push(event.refusal);
  }
}
