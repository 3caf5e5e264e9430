// The two ways to leave an engine from anywhere inside it.
import type { Wait } from "../../core/protocol/events.js";
import type { Ending } from "../../core/protocol/report.js";

/** Gives up the worker's slot until mail comes, or until the time `until`. */
export class Park extends Error {
  override readonly name = "Park";

  constructor(
    readonly waitsFor: Wait,
    readonly until?: number,
  ) {
    super(`waiting for ${waitsFor}`);
  }
}

/** Ends the turn without a report. */
export class Stop extends Error {
  override readonly name = "Stop";

  constructor(readonly ending: Ending) {
    super(ending.reason);
  }
}
