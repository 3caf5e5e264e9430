// Where a host turns tracing on. This file loads nothing of OpenTelemetry.

import type { Run } from "../../core/protocol/run.js";
import { messageOf } from "../../core/util/errors.js";
import { oneLine } from "../../core/util/text.js";
import type { Archive } from "../run/archive/archive.js";
import type { Site } from "../run/site.js";
import { isTraced } from "./settings.js";

/** Sends the run's trace as its archive grows. Whatever goes wrong is only told: `close` never rejects. */
export function traceRun(site: Site, archive: Archive, run: Run): { close(): Promise<void> } | undefined {
  if (!isTraced(site.env)) return undefined;
  const ending = new AbortController();
  const sending = import("./sender.js")
    .then(({ sendTrace }) => sendTrace(site, archive, run, ending.signal))
    .catch((error: unknown) => site.notify(`The run's trace was not sent in full: ${oneLine(messageOf(error), 300)}`));
  return {
    close() {
      ending.abort();
      return sending;
    },
  };
}
