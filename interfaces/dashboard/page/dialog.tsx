// A button that opens a form, whose values make an action. A saved copy has none.
import type { ComponentChildren, InputHTMLAttributes } from "preact";
import { useId, useLayoutEffect, useRef, useState } from "preact/hooks";
import type { Action } from "../action.js";
import type { ActionResult } from "../data.js";
import { snapshot, useAction } from "./loading.js";
import { ErrorNotice, Prose, useSettled } from "./parts.js";
import { linkTo } from "./route.js";

/** By the field's name. One that is empty or unticked is absent. */
export type Values = Partial<Record<string, string>>;

interface DialogProps {
  /** The task or run that it acts on, if any. */
  task?: string;
  /** Of the button that opens it. */
  label: string;
  look?: "primary" | "danger";
  title: string;
  /** The label of the button that acts. */
  confirm: string;
  action(values: Values): Action;
  children: ComponentChildren;
}

export function Dialog(props: DialogProps) {
  const [openings, setOpenings] = useState(0);
  if (snapshot) return null;
  return (
    <>
      <button type="button" class={`button ${props.look ?? ""}`} onClick={() => setOpenings(openings + 1)}>
        {props.label}
      </button>
      {/* It stays once it is closed, so that Escape loses no typing. */}
      {openings > 0 && <Form {...props} openings={openings} />}
    </>
  );
}

function Form({ task = "", look, title, confirm, action, children, openings }: DialogProps & { openings: number }) {
  const { send, busy, error } = useAction(task);
  const [result, setResult] = useState<ActionResult>();
  const ready = useSettled(String(openings)) && !busy;
  const [box, titleId] = [useRef<HTMLDialogElement>(null), useId()];
  useLayoutEffect(() => {
    setResult(undefined);
    box.current?.showModal();
  }, [openings]);
  const close = () => box.current?.close();

  async function submit(event: Event & { currentTarget: HTMLFormElement }) {
    event.preventDefault();
    if (!ready || result) return;
    const values: Values = {};
    new FormData(event.currentTarget).forEach((value, name) => {
      values[name] = String(value).trim() || undefined;
    });
    const done = await send(action(values));
    if (done?.text) setResult(done);
    else if (done) close();
    if (done?.run) location.assign(linkTo(done.run, "steps"));
  }

  return (
    <dialog ref={box} class="card" aria-labelledby={titleId} onCancel={(event) => busy && event.preventDefault()}>
      <form onSubmit={submit}>
        <h2 id={titleId}>{title}</h2>
        <fieldset hidden={!!result}>{children}</fieldset>
        {result && <Result {...result} />}
        <ErrorNotice text={error} />
        <div class="buttons">
          <button type="button" class="button" disabled={busy} onClick={close}>
            Close
          </button>
          {!result && (
            <button type="submit" class={`button ${look === "danger" ? look : "primary"}`} aria-disabled={!ready}>
              {busy ? "Working…" : confirm}
            </button>
          )}
        </div>
      </form>
    </dialog>
  );
}

const Result = ({ text = "", url = "" }: ActionResult) => (
  <p class="notice quiet" role="status">
    <Prose text={text} />{" "}
    {/^https?:\/\//.test(url) && (
      <a href={url} target="_blank" rel="noreferrer">
        {url}
      </a>
    )}
  </p>
);

export const Field = ({ label, ...input }: { label: string } & InputHTMLAttributes<HTMLInputElement>) => (
  <label class="field">
    {label}
    <input autocomplete="off" {...input} />
  </label>
);

export const Check = ({ name, children }: { name: string; children: string }) => (
  <label class="line">
    <input type="checkbox" name={name} />
    {children}
  </label>
);

export const TextField = ({ label, name }: { label: string; name: string }) => (
  <label class="field">
    {label}
    <textarea name={name} required />
  </label>
);
