// A run's events as `cordon trace` prints them.

import type { Event } from "../../../core/protocol/events.js";
import { shortId } from "../../../orchestrator/run/view/format.js";
import { summarizeEvent } from "../../../orchestrator/run/view/summary.js";
import { hangingIndent } from "./layout.js";
import { type Style, tint } from "./style.js";

/** What agents did and said stands out. The runtime's own steps are dim. */
const PROMINENT = new Set(["task", "call", "says", "files", "delegates", "merged", "checked", "phase", "log"]);

/** Tasks store their events in batches, so the log's order is not quite that of time. No task's own order changes. */
function inTimeOrder(events: Event[]): Event[] {
  const latest = new Map<string, number>();
  const timed = events.map((event) => {
    const at = Math.max(event.at, latest.get(event.task) ?? 0);
    latest.set(event.task, at);
    return { event, at };
  });
  return timed.sort((a, b) => a.at - b.at).map(({ event }) => event);
}

export function traceView(style: Style, logged: Event[]): string[] {
  const events = inTimeOrder(logged);
  const start = events[0]?.at ?? 0;
  const clock = (at: number) => `${((at - start) / 1000).toFixed(2)}s`;
  const clockWidth = clock(events.at(-1)?.at ?? 0).length;
  const taskWidth = events.reduce((widest, { task }) => Math.max(widest, shortId(task).length), 0);
  return events.flatMap((event) => {
    const summary = summarizeEvent(event);
    if (!summary) return [];
    const { kind, text, state } = summary;
    const colour = (words: string) =>
      state ? tint(style, state, words) : PROMINENT.has(kind) ? words : style.dim(words);
    const when = style.dim(clock(event.at).padStart(clockWidth));
    return hangingIndent(
      style,
      `${when}  ${style.cyan(shortId(event.task).padEnd(taskWidth))}  ${colour(kind.padEnd(10))} `,
      colour(text),
    );
  });
}
