// The controls that change a run. A saved copy has none.
import { useState } from "preact/hooks";
import type { Answer } from "../../../core/protocol/mail.js";
import type { Question } from "../../../core/protocol/report.js";
import type { Row } from "../data.js";
import { shortId } from "./format.js";
import { snapshot, useAction } from "./loading.js";
import { ErrorNotice, isActive, Prose } from "./parts.js";
import { linkTo } from "./route.js";

const ANSWERS: [Answer, label: string, look: string][] = [
  ["once", "Approve", "primary"],
  ["always", "Approve for this run", ""],
  ["no", "Deny", "danger"],
];

/** The whole input is shown, since that is what is approved. */
export function Ask({ question: { id, task, tool, input, reason, key }, asker }: { question: Question; asker?: Row }) {
  const { send, busy, error } = useAction(task);
  const fields = Object.entries(input !== null && typeof input === "object" ? input : { input });
  return (
    <section class="notice warn ask" aria-label="A question">
      <p role="status">
        <a href={linkTo(task, "steps")}>{asker?.description || shortId(task)}</a> asks to use <b>{tool}</b>.{" "}
        <span class="muted">{reason}</span>
      </p>
      <dl>
        {fields.map(([name, value]) => (
          <div key={name}>
            <dt>{name}</dt>
            <dd>{typeof value === "string" ? value : JSON.stringify(value)}</dd>
          </div>
        ))}
      </dl>
      {!snapshot && (
        <div class="buttons">
          {ANSWERS.map(([answer, label, look]) => (
            <button
              key={answer}
              type="button"
              class={`button ${look}`}
              title={answer === "always" ? `Also approves each later ${key}` : undefined}
              disabled={busy}
              // The second half of a double click could land on the next question.
              onClick={(event) => event.detail < 2 && send({ kind: "answer", question: id, answer })}
            >
              {label}
            </button>
          ))}
        </div>
      )}
      <ErrorNotice text={error} />
    </section>
  );
}

export function Resume({ run, reason }: { run: string; reason: string }) {
  const { send, busy, error } = useAction(run);
  return (
    <>
      <div class="notice warn spread">
        <Prose text={reason} />
        {!snapshot && (
          <button type="button" class="button" disabled={busy} onClick={() => send({ kind: "resume" })}>
            Resume
          </button>
        )}
      </div>
      <ErrorNotice text={error} />
    </>
  );
}

/** It takes two presses, since a cancelled task stops at once. */
export function Cancel({ row: { id, parent, state } }: { row: Row }) {
  const { send, busy, error } = useAction(id);
  const [armed, setArmed] = useState(false);
  if (snapshot || !(isActive(state) || (state === "interrupted" && !parent))) return null;
  const press = () => {
    setArmed(!armed);
    if (armed) send({ kind: "cancel", task: id });
  };
  return (
    <>
      <button type="button" class="button danger" disabled={busy} onClick={press} onBlur={() => setArmed(false)}>
        {armed ? "Press again to cancel" : parent ? "Cancel task" : "Cancel run"}
      </button>
      <ErrorNotice text={error} />
    </>
  );
}

/** Unsent text, by task, so that switching tasks loses no typing. */
const drafts = new Map<string, string>();

export function Composer({ row: { id, state } }: { row: Row }) {
  const { send, busy, error } = useAction(id);
  const [text, setText] = useState(drafts.get(id) ?? "");
  const [sent, setSent] = useState(false);
  if (snapshot || state === "skipped") return null;
  const write = (draft: string) => {
    drafts.set(id, draft);
    setText(draft);
    setSent(false);
  };
  const submit = async (event: Event) => {
    event.preventDefault();
    if (busy || !text.trim() || !(await send({ kind: "send", task: id, text }))) return;
    write("");
    setSent(true);
  };
  return (
    <form class="composer" onSubmit={submit}>
      <textarea
        rows={1}
        aria-label="Message"
        placeholder={isActive(state) ? "Steer this task…" : "Give this task more to do…"}
        value={text}
        readOnly={busy}
        onInput={(event) => write(event.currentTarget.value)}
        onKeyDown={(event) => event.key === "Enter" && !event.shiftKey && !event.isComposing && submit(event)}
      />
      <span class="muted" role="status">
        {sent && "Sent"}
      </span>
      <button type="submit" class="button primary" disabled={busy || !text.trim()}>
        Send
      </button>
      <ErrorNotice text={error} />
    </form>
  );
}
