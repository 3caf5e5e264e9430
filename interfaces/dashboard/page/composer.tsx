// The message box, and the messages that the agent has yet to read.
import { useLayoutEffect, useReducer } from "preact/hooks";
import type { Row } from "../data.js";
import { perform, snapshot } from "./loading.js";
import { ErrorNotice, isActive, Prose } from "./parts.js";

interface Draft {
  text: string;
  state?: "Sending…" | "Sent";
  error?: string;
}

/** By task, and outside the box, since the user may switch tasks while typing or while a message is on its way. */
const drafts = new Map<string, Draft>();
let redrawBox = () => {};

export function Composer({ row: { id, state, code }, unread = [] }: { row: Row; unread?: string[] }) {
  const [, redraw] = useReducer<number, void>((n) => n + 1, 0);
  useLayoutEffect(() => {
    redrawBox = redraw;
  }, []);
  if (snapshot || code === "queue" || state === "skipped") return null;
  const { text, error, state: progress } = drafts.get(id) ?? { text: "" };
  const busy = progress === "Sending…";
  const write = (draft: Draft) => {
    drafts.set(id, draft);
    redrawBox();
  };
  const submit = async (event: Event) => {
    event.preventDefault();
    if (busy || !text.trim()) return;
    write({ text, state: "Sending…" });
    const { error } = await perform(id, { kind: "send", task: id, text });
    write(error ? { text, error } : { text: "", state: "Sent" });
  };
  return (
    <form class="composer" onSubmit={submit}>
      {unread.length > 0 && (
        <div class="unread">
          {unread.map((message) => (
            <p class="message">
              <span class="muted">Not read yet</span>
              <Prose text={message} />
            </p>
          ))}
        </div>
      )}
      <textarea
        rows={1}
        aria-label="Message"
        placeholder={isActive(state) ? "Steer this task…" : "Give this task more to do…"}
        value={text}
        readOnly={busy}
        onInput={(event) => write({ text: event.currentTarget.value })}
        onKeyDown={(event) => event.key === "Enter" && !event.shiftKey && !event.isComposing && submit(event)}
      />
      <span class="muted" role="status">
        {progress}
      </span>
      <button type="submit" class="button primary" disabled={busy || !text.trim()}>
        Send
      </button>
      <ErrorNotice text={error} />
    </form>
  );
}
