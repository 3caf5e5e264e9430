// Each state has a shape as well as a colour.
import type { Verdict } from "../../../core/protocol/report.js";
import type { State } from "../data.js";

export type Tone = "good" | "bad" | "warn" | "live" | "quiet";

const SHAPES = {
  tick: "M5 8.2l2.1 2.1L11 6",
  cross: "M5.7 5.7l4.6 4.6M10.3 5.7l-4.6 4.6",
  bang: "M8 4.8v3.8M8 11.2v.01",
  query: "M6.3 6.4a1.75 1.75 0 1 1 2.5 1.6c-.5.3-.8.6-.8 1M8 11.4v.01",
  dash: "M5.3 8h5.4",
  clock: "M8 4.8V8l2 1.4",
  pause: "M6.5 5.7v4.6M9.5 5.7v4.6",
  arc: "M8 3.8A4.2 4.2 0 1 1 3.8 8",
};

const LOOKS: Record<State | Verdict, [Tone, keyof typeof SHAPES]> = {
  completed: ["good", "tick"],
  supported: ["good", "tick"],
  failed: ["bad", "cross"],
  contradicted: ["bad", "cross"],
  unverified: ["warn", "query"],
  unsupported: ["warn", "query"],
  stale: ["warn", "clock"],
  blocked: ["warn", "bang"],
  limit: ["warn", "bang"],
  interrupted: ["warn", "pause"],
  cancelled: ["quiet", "dash"],
  skipped: ["quiet", "dash"],
  queued: ["quiet", "clock"],
  waiting: ["live", "pause"],
  running: ["live", "arc"],
};

export const toneOf = (state: string): Tone => LOOKS[state as State]?.[0] ?? "quiet";

export const isActive = (state: State): boolean => ["queued", "running", "waiting"].includes(state);

export function Mark({ state }: { state: State | Verdict }) {
  const [tone, shape] = LOOKS[state];
  return (
    <svg class={`mark ${tone} ${shape}`} viewBox="0 0 16 16" role="img" aria-label={state}>
      <circle cx="8" cy="8" r="8" />
      <path d={SHAPES[shape]} />
    </svg>
  );
}

export const Pill = ({ state }: { state: State | Verdict }) => <span class={`pill ${toneOf(state)}`}>{state}</span>;

export const Chevron = () => (
  <svg class="chevron" viewBox="0 0 16 16" aria-hidden="true">
    <path d="M6 4l4 4-4 4" />
  </svg>
);
