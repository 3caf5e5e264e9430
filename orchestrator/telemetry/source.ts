import * as z from "zod";
import type { LogEntry } from "../../core/protocol/events.js";

/** The trace that the run was started in, and how many entries of its log have had their spans sent. */
export const TraceMark = z.object({
  traceparent: z.string().optional(),
  tracestate: z.string().optional(),
  sent: z.number(),
});
export type TraceMark = z.infer<typeof TraceMark>;

/** What tracing needs of a run's archive. */
export interface TraceSource {
  /** Each `read` gives the entries that were added since the last. */
  journal(): { read(): Iterable<LogEntry[]> };
  traceMark(): TraceMark | undefined;
  saveTraceMark(mark: TraceMark): void;
}
