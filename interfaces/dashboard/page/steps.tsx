// A task's steps: messages, tool calls and notes.
import type { CallDetail, Row, Step } from "../data.js";
import { Claims, Lines } from "./evidence.js";
import { duration } from "./format.js";
import { snapshot, useResource } from "./loading.js";
import { Await, Collapsible, Empty, isActive, Paged, Prose, toneOf } from "./parts.js";

const AUTHORS = ["model", "prompt", "user", "parent"];

export function Steps({ row, steps }: { row: Row; steps: Step[] }) {
  if (steps.length === 0) return <Empty>It has taken no step.</Empty>;
  return (
    <div class="steps">
      <Paged items={steps} size={300}>
        {(step, index) => (
          <div key={index} class="step">
            <span class="number muted">{duration(step.time)}</span>
            <StepView row={row} step={step} />
          </div>
        )}
      </Paged>
    </div>
  );
}

function StepView({ row, step }: { row: Row; step: Step }) {
  switch (step.kind) {
    case "call":
      return <CallStep row={row} call={step} />;
    case "message":
      return <Message {...step} />;
    case "sent back":
      return (
        <div class="notice warn">
          <b>The report was sent back.</b> <Prose text={step.problems.join("\n")} />
          {step.claims.length > 0 && <Claims task={row.id} claims={step.claims} />}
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

function CallStep({ row, call: { receipt, tool, command, input, result } }: { row: Row; call: CallDetail }) {
  const ending = result && endingOf(tool, result);
  const head = (
    <>
      <b class="label">{tool}</b>
      <code class="clipped">{command}</code>
      {result?.undone && <span class="pill warn">changes undone</span>}
      {result && ending !== "ok" && <span class="pill bad">{ending}</span>}
      {!result &&
        (isActive(row.state) ? <span class="pill live">under way</span> : <span class="pill quiet">no result</span>)}
      <span class="number muted">{result ? `${duration(result.ms)} · ${receipt}` : receipt}</span>
    </>
  );
  const body = () => (
    <div class="terminal">
      <div class="title">{tool === "Bash" ? <code class="command">{command}</code> : <code>{input}</code>}</div>
      {result?.cut && !snapshot ? (
        <WholeOutput task={row.id} receipt={receipt} />
      ) : (
        result && <pre class="text">{result.output || "(no output)"}</pre>
      )}
    </div>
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

function WholeOutput({ task, receipt }: { task: string; receipt: string }) {
  const loaded = useResource(task, `output/${task}/${receipt}`);
  return <Await loaded={loaded}>{(excerpt) => <Lines excerpt={excerpt} />}</Await>;
}
