// Small pieces that every view uses.
import type { ComponentChildren } from "preact";
import { useEffect, useState } from "preact/hooks";
import type { Verdict } from "../../../core/protocol/report.js";
import type { Row, RowState } from "../data.js";
import { figure } from "./format.js";
import type { Loaded } from "./loading.js";

/** Words in backticks are set as code. Nothing else in a text is interpreted, and it never becomes a link. */
export const Prose = ({ text }: { text: string }) => (
  <span class="prose">{text.split(/`([^`\n]+)`/).map((part, index) => (index % 2 ? <code>{part}</code> : part))}</span>
);

export const ErrorNotice = ({ text }: { text?: string }) =>
  text ? (
    <p class="notice bad" role="alert">
      <Prose text={text} />
    </p>
  ) : null;

export const Empty = ({ children }: { children: ComponentChildren }) => <p class="empty">{children}</p>;

export function Await<T>({ loaded, children }: { loaded: Loaded<T>; children(value: T): ComponentChildren }) {
  if (loaded.value !== undefined) return <>{children(loaded.value)}</>;
  return loaded.error ? <ErrorNotice text={loaded.error} /> : <p class="empty loading">Loading…</p>;
}

/** A long list, a page at a time. */
export function Paged<T>(props: { items: T[]; size: number; children(item: T, index: number): ComponentChildren }) {
  const { items, size, children } = props;
  const [shown, setShown] = useState(size);
  return (
    <>
      {items.slice(0, shown).map(children)}
      {items.length > shown && (
        <button type="button" class="button more" onClick={() => setShown(shown * 2)}>
          Show more ({figure(items.length - shown)} left)
        </button>
      )}
    </>
  );
}

/** Its body is only built once it is open. */
export function Collapsible(props: {
  class: string;
  head: ComponentChildren;
  open?: boolean;
  children(): ComponentChildren;
}) {
  const [open, setOpen] = useState(props.open ?? false);
  return (
    <details class={props.class} open={open} onToggle={(event) => setOpen(event.currentTarget.open)}>
      <summary>
        <Chevron />
        {props.head}
      </summary>
      {open && props.children()}
    </details>
  );
}

export const Section = ({ title, children }: { title: string; children: ComponentChildren }) => (
  <section class="section">
    <h3>{title}</h3>
    {children}
  </section>
);

/** The tab's title counts the open questions, since the tab may be out of sight. */
export const useTitle = (title: string, questions = 0): void =>
  useEffect(() => {
    document.title = `${questions > 0 ? `(${questions}) ` : ""}${title} · Cordon`;
  }, [title, questions]);

const SETTLE_MS = 700;

/** False for a moment after a control appears or its `place` changes, when a click was meant for what was there before. */
export function useSettled(place: string): boolean {
  const [settled, setSettled] = useState<string>();
  useEffect(() => {
    const timer = setTimeout(setSettled, SETTLE_MS, place);
    return () => clearTimeout(timer);
  }, [place]);
  return settled === place;
}

// Each state has a shape as well as a colour.

type State = RowState | Verdict | "needs an answer";
type Tone = "good" | "bad" | "warn" | "live" | "quiet";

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

const STATE_STYLES: Record<State, [Tone, keyof typeof SHAPES]> = {
  completed: ["good", "tick"],
  supported: ["good", "tick"],
  failed: ["bad", "cross"],
  contradicted: ["bad", "cross"],
  unverified: ["warn", "query"],
  unsupported: ["warn", "query"],
  "needs an answer": ["warn", "query"],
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

export const toneOf = (state: string): Tone => STATE_STYLES[state as RowState]?.[0] ?? "quiet";

export const isActive = (state: RowState): boolean => ["queued", "running", "waiting"].includes(state);

export const isTask = ({ code, reviewer }: Row): boolean => !code && !reviewer;

export function Mark({ state }: { state: State }) {
  const [tone, shape] = STATE_STYLES[state];
  return (
    <svg class={`mark ${tone} ${shape}`} viewBox="0 0 16 16" role="img" aria-label={state}>
      <circle cx="8" cy="8" r="8" />
      <path d={SHAPES[shape]} />
    </svg>
  );
}

export const Pill = ({ state }: { state: State }) => <span class={`pill ${toneOf(state)}`}>{state}</span>;

export const Chevron = () => (
  <svg class="chevron" viewBox="0 0 16 16" aria-hidden="true">
    <path d="M6 4l4 4-4 4" />
  </svg>
);
