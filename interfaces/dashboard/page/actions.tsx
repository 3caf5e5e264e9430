// What can be done to a run or a task, each where it can work.
import type { Budget } from "../../../core/protocol/grant.js";
import type { Row, RunHead } from "../data.js";
import { Check, Dialog, Field, TextField, type Values } from "./dialog.js";
import { count, dollars } from "./format.js";
import { snapshot, useAction } from "./loading.js";
import { ErrorNotice, isActive, Prose } from "./parts.js";

export function TaskActions({ row, run }: { row: Row; run: RunHead }) {
  const { parent, state, files, code } = row;
  const ended = run.status !== "running" && run.status !== "interrupted";
  const stoppedEarly = ["limit", "cancelled", "blocked"].includes(state) || (code && state === "failed");
  return (
    <div class="buttons">
      {(isActive(state) || (state === "interrupted" && !parent)) && <Cancel row={row} />}
      {ended && !parent && stoppedEarly && <Resume run={run} />}
      {ended && files > 0 && <Apply row={row} />}
      {ended && files > 0 && parent && state === "completed" && <Drop row={row} />}
      {ended && files > 0 && !parent && run.branch && <PullRequest run={run} />}
    </div>
  );
}

export const NewRun = () => (
  <Dialog
    label="New run"
    look="primary"
    title="Start a run"
    confirm="Start"
    action={({ prompt = "", agent, model, verify, readOnly, ...limits }) => ({
      ...{ kind: "start", prompt, agent, model, verify },
      readOnly: !!readOnly,
      budget: budgetOf(limits),
    })}
  >
    <TextField label="What is to be done" name="prompt" />
    <Field label="A command that must pass" name="verify" placeholder="As configured" />
    <div class="fields">
      <Field label="Agent" name="agent" placeholder="orchestrator" />
      <Field label="Model" name="model" placeholder="As configured" />
      <Limit name="usd" placeholder="As configured" />
    </div>
    <Check name="readOnly">Only answer a question, and change no file</Check>
  </Dialog>
);

export const Fork = ({ task, receipt }: { task: string; receipt: string }) => (
  <Dialog
    task={task}
    label="Fork from here"
    title={`Go another way from ${receipt}`}
    confirm="Start the fork"
    action={({ text = "" }) => ({ kind: "fork", task, receipt, text })}
  >
    <p>A new run starts with the files and the history as they were after this call. This run stays as it is.</p>
    <TextField label="What to do from there" name="text" />
  </Dialog>
);

export function Interrupted({ run: { id, reason } }: { run: RunHead }) {
  const { send, busy, error } = useAction(id);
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

function Cancel({ row: { id, parent } }: { row: Row }) {
  const what = parent ? "task" : "run";
  return (
    <Dialog
      task={id}
      label={`Cancel ${what}`}
      look="danger"
      title={`Cancel this ${what}?`}
      confirm="Stop it now"
      action={() => ({ kind: "cancel", task: id })}
    >
      <p>It stops at once, with every task beneath it. The work so far is kept.</p>
    </Dialog>
  );
}

const Resume = ({ run: { id, status, reason, budget, usage } }: { run: RunHead }) => (
  <Dialog
    task={id}
    label={status === "limit" ? "Resume with a higher limit" : "Resume"}
    look="primary"
    title="Resume the run"
    confirm="Carry on"
    action={(limits) => ({ kind: "resume", budget: budgetOf(limits) })}
  >
    <p>
      <Prose text={reason} /> It has cost {dollars(usage.usd)} so far.
    </p>
    <div class="fields">
      {LIMIT_NAMES.map((name) => (
        <Limit key={name} name={name} placeholder={String(budget[name] ?? "None")} />
      ))}
    </div>
    <p class="muted">A limit that you leave empty stays as it is. The cost limit counts what is already spent.</p>
  </Dialog>
);

const Apply = ({ row: { id, state, files } }: { row: Row }) => (
  <Dialog
    task={id}
    label="Apply"
    title="Bring the changes into your files"
    confirm="Apply them"
    action={({ markers, paths }) => ({
      kind: "apply",
      task: id,
      markers: !!markers,
      paths: paths ? [paths] : undefined,
    })}
  >
    <p>Its changes to {count(files, "file")} are merged into your working tree. Nothing is staged or committed.</p>
    {state !== "completed" && <p class="notice warn">Its status is {state}, so check these changes yourself.</p>}
    <Field label="Only these paths" name="paths" placeholder="All, or a glob such as src/**" />
    <Check name="markers">Where your edits conflict, write conflict markers</Check>
  </Dialog>
);

const Drop = ({ row: { id, files } }: { row: Row }) => (
  <Dialog
    task={id}
    label="Drop"
    look="danger"
    title="Drop this task's change?"
    confirm="Drop it"
    action={() => ({ kind: "drop", task: id })}
  >
    <p>Its changes to {count(files, "file")} are taken out of the run, and the rest is verified again.</p>
  </Dialog>
);

const PullRequest = ({ run: { id, status, branch } }: { run: RunHead }) => (
  <Dialog
    task={id}
    label="Pull request"
    title="Open a pull request"
    confirm="Push and open"
    action={({ draft }) => ({ kind: "pull request", draft: !!draft })}
  >
    <p>
      This pushes the run's change as <code>{branch}</code>, and opens its pull request or updates the one that is open.
    </p>
    {status !== "completed" && <p class="notice warn">The run's status is {status}.</p>}
    <Check name="draft">Open it as a draft</Check>
  </Dialog>
);

const LIMITS = {
  usd: { label: "Cost limit, in dollars", min: 0.0001, step: "any" },
  steps: { label: "Step limit", min: 1 },
  minutes: { label: "Time limit, in minutes", min: 0.01, step: "any" },
};
const LIMIT_NAMES = ["usd", "steps", "minutes"] as const;

const Limit = (props: { name: keyof typeof LIMITS; placeholder: string }) => (
  <Field type="number" {...LIMITS[props.name]} {...props} />
);

const budgetOf = (values: Values): Budget =>
  Object.fromEntries(LIMIT_NAMES.flatMap((name) => (values[name] ? [[name, Number(values[name])]] : [])));
