// Where a host turns tracing on. OpenTelemetry is slow to load, so it loads only for a traced run.

import type { Run } from "../../core/protocol/run.js";
import { messageOf } from "../../core/util/errors.js";
import type { Env } from "../../core/util/places.js";
import { oneLine } from "../../core/util/text.js";
import { isTraced } from "./settings.js";
import type { TraceSource } from "./source.js";

/** Sends the run's trace as its archive grows. A failure is only a notice: `close` never rejects. */
export function traceRun(
  { env, notify }: { env: Env; notify(text: string): void },
  archive: TraceSource,
  run: Run,
): { close(): Promise<void> } | undefined {
  if (!isTraced(env)) return undefined;
  const ending = new AbortController();
  const sending = import("./sender.js")
    .then(({ sendTrace }) => sendTrace(env, archive, run, ending.signal))
    .catch((error: unknown) => notify(`The run's trace was not sent in full: ${oneLine(messageOf(error), 300)}`));
  return {
    close() {
      ending.abort();
      return sending;
    },
  };
}
