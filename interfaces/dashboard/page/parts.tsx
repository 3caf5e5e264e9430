// Small pieces that every view uses.
import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { figure } from "./format.js";
import type { Loaded } from "./loading.js";
import { Chevron } from "./marks.js";

/** Words in backticks are set as code. Nothing else in a text is interpreted, and it never becomes a link. */
export const Prose = ({ text }: { text: string }) => (
  <span class="prose">{text.split(/`([^`\n]+)`/).map((part, index) => (index % 2 ? <code>{part}</code> : part))}</span>
);

export const Trouble = ({ text }: { text?: string }) =>
  text ? (
    <p class="notice bad" role="alert">
      <Prose text={text} />
    </p>
  ) : null;

export const Empty = ({ children }: { children: ComponentChildren }) => <p class="empty">{children}</p>;

export function Await<T>({ loaded, children }: { loaded: Loaded<T>; children(value: T): ComponentChildren }) {
  if (loaded.value !== undefined) return <>{children(loaded.value)}</>;
  return loaded.error ? <Trouble text={loaded.error} /> : <p class="empty loading">Loading…</p>;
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
export function Fold(props: { class: string; head: ComponentChildren; open?: boolean; children(): ComponentChildren }) {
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
