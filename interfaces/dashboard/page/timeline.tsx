// Who ran when, and on which worker.
import type { Row, Span } from "../data.js";
import { duration, percent, ticks } from "./format.js";

const COLOURS = 6;
const ROUND_MS = [0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600].map((s) => s * 1000);

const colourOf = (worker: number) => ({ "--worker": `var(--series-${worker % COLOURS})` });

export const Axis = ({ now }: { now: number }) => (
  <span class="axis">
    {ticks(now * 0.96, 7, ROUND_MS).map((time) => (
      <span key={time} style={{ left: percent(time, now) }}>
        {duration(time).replace(/ 00.$/, "")}
      </span>
    ))}
  </span>
);

export function Track({ row, workers, now }: { row: Row; workers: string[]; now: number }) {
  return (
    <span class="track">
      {row.spans.map((span) => {
        const { from, to = now } = span;
        const place = { left: percent(from, now), width: percent(to - from, now) };
        const title = `${labelOf(span, workers)}: ${duration(to - from)}, from ${duration(from)}`;
        if ("waitsFor" in span) {
          return <span class={span.waitsFor === "approval" ? "wait asks" : "wait"} style={place} title={title} />;
        }
        return (
          <span class={span.lost ? "work lost" : "work"} style={{ ...place, ...colourOf(span.worker) }} title={title} />
        );
      })}
      {row.sentBack.map((time) => (
        <span key={time} class="back" style={{ left: percent(time, now) }} title="Its work was sent back" />
      ))}
    </span>
  );
}

const labelOf = (span: Span, workers: string[]) =>
  "waitsFor" in span
    ? `Waiting for ${span.waitsFor}`
    : `On ${workers[span.worker]}${span.lost ? ", which was lost" : ""}`;

/** It names only what the timeline shows. */
export function Legend({ workers, rows }: { workers: string[]; rows: Row[] }) {
  const spans = rows.flatMap((row) => row.spans);
  const keys = [
    ["wait", "waiting", true],
    ["wait asks", "needs approval", spans.some((span) => "waitsFor" in span && span.waitsFor === "approval")],
    ["work lost", "worker lost", spans.some((span) => "lost" in span)],
    ["back", "sent back", rows.some((row) => row.sentBack.length > 0)],
  ] as const;
  return (
    <ul class="legend" aria-label="Key to the timeline">
      {workers.slice(0, COLOURS).map((name, index) => (
        <li key={name}>
          <span class="work" style={colourOf(index)} />
          {name}
        </li>
      ))}
      {workers.length > COLOURS && (
        <li title={workers.slice(COLOURS).join("\n")}>+{workers.length - COLOURS} workers</li>
      )}
      {keys.map(
        ([look, name, shown]) =>
          shown && (
            <li key={name}>
              <span class={look} />
              {name}
            </li>
          ),
      )}
    </ul>
  );
}
