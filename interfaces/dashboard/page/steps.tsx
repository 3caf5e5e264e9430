// A task's steps: messages, tool calls and notes.

import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import type { CallDetail, Row, Step } from "../data.js";
import { Fork } from "./actions.js";
import { Claims } from "./evidence.js";
import { duration, figure } from "./format.js";
import { snapshot, useResource } from "./loading.js";
import { Images, Lines, Output } from "./output.js";
import { Await, Collapsible, Empty, isActive, Paged, Prose, toneOf } from "./parts.js";

const AUTHORS = ["model", "prompt", "user", "parent"];
const PAGE = 300;

/** `asking`: one of the task's questions is open. */
export function Steps({ row, steps, asking }: { row: Row; steps: Step[]; asking: boolean }) {
  // It goes on following after the task has ended, so that the page does not jump.
  const follows = useRef(false);
  follows.current ||= isActive(row.state) && !snapshot;
  if (steps.length === 0) return <Empty>It has taken no step.</Empty>;

  const next = steps.find((step) => step.kind === "call" && !step.result);
  const progressOf = (call: Step & CallDetail): Progress => {
    if (!isActive(row.state)) return "no result";
    if (asking && call.stage === "asked") return "needs approval";
    return row.state === "running" && (call === next || call.stage === "started") ? "under way" : "waiting";
  };
  const draw = (step: Step, index: number) => (
    <div key={index} class="step">
      <span class="number muted">{duration(step.time)}</span>
      {step.kind === "call" ? (
        <CallStep row={row} call={step} progress={progressOf(step)} />
      ) : (
        <OtherStep task={row.id} step={step} />
      )}
    </div>
  );
  if (follows.current) return <Following steps={steps}>{draw}</Following>;
  return (
    <div class="steps">
      <Paged items={steps} size={PAGE}>
        {draw}
      </Paged>
    </div>
  );
}

/** The latest steps, in a box that stays at its end until the user scrolls up or opens a call. */
function Following({ steps, children }: { steps: Step[]; children(step: Step, index: number): ComponentChildren }) {
  const [first, setFirst] = useState(Math.max(0, steps.length - PAGE));
  const [box, atEnd] = [useRef<HTMLDivElement>(null), useRef(true)];
  const follow = () => void (atEnd.current && box.current?.scrollTo(0, box.current.scrollHeight));
  const notePlace = ({ currentTarget: { scrollTop, scrollHeight, clientHeight } }: { currentTarget: Element }) => {
    atEnd.current = scrollHeight - scrollTop - clientHeight < 20;
  };
  useLayoutEffect(follow, [steps]);
  useLayoutEffect(() => {
    const resizing = new ResizeObserver(follow);
    if (box.current) resizing.observe(box.current);
    return () => resizing.disconnect();
  }, []);
  return (
    <div ref={box} class="steps following" onScroll={notePlace} onToggleCapture={notePlace}>
      {first > 0 && (
        <button type="button" class="button more" onClick={() => setFirst(Math.max(0, first - PAGE))}>
          Show earlier steps ({figure(first)} left)
        </button>
      )}
      {steps.slice(first).map((step, index) => children(step, first + index))}
    </div>
  );
}

function OtherStep({ task, step }: { task: string; step: Exclude<Step, { kind: "call" }> }) {
  switch (step.kind) {
    case "message":
      return <Message {...step} />;
    case "sent back":
      return (
        <div class="notice warn">
          <b>Its work was sent back.</b> <Prose text={step.problems.join("\n")} />
          {step.claims.length > 0 && <Claims task={task} claims={step.claims} />}
        </div>
      );
    case "note":
      return (
        <p class="note">
          <span class={`label ${toneOf(step.state ?? "")}`}>{step.label}</span>
          <Prose text={step.text} />
        </p>
      );
  }
}

function Message({ from, text }: { from: string; text: string }) {
  if (AUTHORS.includes(from)) {
    return (
      <p class={`message ${from}`}>
        <span class="label">{from === "model" ? "agent" : from}</span>
        <Prose text={text} />
      </p>
    );
  }
  const head = [<span class="label">told</span>, <span class="clipped muted">{`${from}: ${text.slice(0, 200)}`}</span>];
  return (
    <Collapsible class="call" head={head}>
      {() => <pre class="terminal text">{text}</pre>}
    </Collapsible>
  );
}

const PROGRESS_TONES = { "under way": "live", "needs approval": "warn", waiting: "quiet", "no result": "quiet" };
type Progress = keyof typeof PROGRESS_TONES;

function CallStep({ row, call, progress }: { row: Row; call: CallDetail; progress: Progress }) {
  const { receipt, tool, command, input, result } = call;
  const ending = result && endingOf(tool, result);
  const head = (
    <>
      <b class="label">{tool}</b>
      <code class="clipped">{command}</code>
      {result?.undone && <span class="pill warn">changes undone</span>}
      {result && ending !== "ok" && <span class="pill bad">{ending}</span>}
      {!result && <span class={`pill ${PROGRESS_TONES[progress]}`}>{progress}</span>}
      <span class="number muted">{result ? `${duration(result.ms)} · ${receipt}` : receipt}</span>
    </>
  );
  const body = () => (
    <>
      <div class="terminal">
        <div class="title">{tool === "Bash" ? <code class="command">{command}</code> : <code>{input}</code>}</div>
        {!!result?.images && !snapshot && <CallImages task={row.id} receipt={receipt} />}
        {result?.cut && !snapshot ? (
          <WholeOutput task={row.id} receipt={receipt} atEnd={tool === "Bash"} />
        ) : (
          result && <Output text={result.output || "(no output)"} atEnd={tool === "Bash"} />
        )}
      </div>
      {result && !row.reviewer && <Fork task={row.id} receipt={receipt} />}
    </>
  );
  return (
    <Collapsible class="call" head={head}>
      {body}
    </Collapsible>
  );
}

function endingOf(tool: string, { timedOut, outcome, exit }: NonNullable<CallDetail["result"]>): string {
  if (timedOut) return "timed out";
  return tool === "Bash" && exit ? `exit ${exit}` : outcome;
}

function WholeOutput({ task, receipt, atEnd }: { task: string; receipt: string; atEnd: boolean }) {
  const loaded = useResource(task, `output/${task}/${receipt}`);
  return <Await loaded={loaded}>{(excerpt) => <Lines excerpt={excerpt} atEnd={atEnd} />}</Await>;
}

function CallImages({ task, receipt }: { task: string; receipt: string }) {
  const loaded = useResource(task, `images/${task}/${receipt}`);
  return <Await loaded={loaded}>{(images) => <Images images={images} />}</Await>;
}
