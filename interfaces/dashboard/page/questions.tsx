// The calls that wait for a person, and what became of the last answer.
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { askedText } from "../../../core/protocol/ask.js";
import type { Answer } from "../../../core/protocol/mail.js";
import type { Question } from "../../../core/protocol/report.js";
import type { Row, RunHead } from "../data.js";
import { shortId } from "./format.js";
import { snapshot, useAction } from "./loading.js";
import { Paged, Prose, useSettled } from "./parts.js";
import { linkTo } from "./route.js";

interface Given {
  question: Question;
  answer: Answer;
}

export function Questions({ run, rows }: { run: RunHead; rows: Map<string, Row> }) {
  const { send, busy, error } = useAction(run.id);
  const [given, setGiven] = useState<Given>();
  const status = useRef<HTMLParagraphElement>(null);
  // The focus goes to no button, where a repeated key would answer the next question. Tab leads there.
  useLayoutEffect(() => status.current?.focus(), [given]);
  const [tone, text] = given ? outcomeOf(given, run, error) : [];
  return (
    <>
      {text && (
        <p ref={status} class={`notice answered ${tone}`} role={tone === "bad" ? "alert" : "status"} tabIndex={-1}>
          <Prose text={text} />
        </p>
      )}
      <Paged items={run.questions} size={3}>
        {(question, index) => (
          <Asked
            key={question.id}
            question={question}
            asker={rows.get(question.task)}
            place={`${index} ${given?.question.id}`}
            busy={busy || (question.id === given?.question.id && !error)}
            onAnswer={(answer, reason) => {
              setGiven({ question, answer });
              send({ kind: "answer", question: question.id, answer, reason });
            }}
          />
        )}
      </Paged>
    </>
  );
}

/** Told from the run's record, since another answer may have got there first. */
function outcomeOf(
  { question, answer }: Given,
  { answers, questions }: RunHead,
  error?: string,
): [tone: string, string] {
  const counted = answers[question.id];
  const call = askedText(question) === undefined ? `The ${question.tool} call` : "The proposal";
  if (counted) {
    const done = { once: "approved", always: "approved for this run", no: "denied" }[counted];
    if (counted === answer) return ["quiet", `${call} was ${done}.`];
    return ["bad", `Your answer came too late. ${call} had already been ${done} elsewhere.`];
  }
  if (!questions.some(({ id }) => id === question.id))
    return ["bad", "Your answer came too late. The task had stopped."];
  return error ? ["bad", error] : ["quiet", "Sending your answer…"];
}

interface AskProps {
  question: Question;
  asker?: Row;
  /** It changes when the question moves on the page. */
  place: string;
  busy: boolean;
  onAnswer(answer: Answer, reason?: string): void;
}

const Asked = (props: AskProps) =>
  askedText(props.question) === undefined ? <Ask {...props} /> : <AskInProse {...props} />;

/** A workflow's question, such as a plan. Its text can be changed before it is approved. */
function AskInProse({ question, place, busy, onAnswer }: AskProps) {
  const ready = useSettled(place) && !busy;
  const asked = askedText(question) ?? "";
  const [[text, setText], [reply, setReply]] = [useState(asked), useState("")];
  const edited = text !== asked && text.trim() ? text : undefined;
  return (
    <section class="notice warn ask" aria-label="A question">
      <p role="status">{question.reason}</p>
      {asked && (
        <textarea
          aria-label="The text to approve"
          rows={14}
          readOnly={!!snapshot}
          value={text}
          onInput={(event) => setText(event.currentTarget.value)}
        />
      )}
      {!snapshot && (
        <div class="buttons">
          <button
            type="button"
            class="button primary"
            aria-disabled={!ready}
            onClick={() => ready && onAnswer("once", edited)}
          >
            {edited ? "Approve as edited" : "Approve"}
          </button>
          <button
            type="button"
            class="button danger"
            aria-disabled={!ready}
            onClick={() => ready && onAnswer("no", reply.trim() || undefined)}
          >
            {reply.trim() ? "Send the answer" : "Refuse"}
          </button>
          <input
            aria-label="Your answer"
            placeholder="Or say what should change"
            value={reply}
            onInput={(event) => setReply(event.currentTarget.value)}
          />
        </div>
      )}
    </section>
  );
}

/** The whole input is there, since that is what is approved. Long fields come last, so that they hide no short one. */
function Ask({ question: { task, tool, input, reason, key }, asker, place, busy, onAnswer }: AskProps) {
  const ready = useSettled(place) && !busy;
  const [why, setWhy] = useState("");
  const [long, setLong] = useState(false);
  const box = useRef<HTMLDListElement>(null);
  useLayoutEffect(() => setLong(!!box.current && box.current.scrollHeight > box.current.clientHeight));
  const fields = Object.entries(input !== null && typeof input === "object" ? input : { input })
    .map(([name, value]) => ({ name, text: typeof value === "string" ? value : JSON.stringify(value) }))
    .sort((a, b) => Number(isLong(a.text)) - Number(isLong(b.text)));
  const answer = (given: Answer) => ready && onAnswer(given, (given === "no" && why.trim()) || undefined);
  const button = (given: Answer, label: string, look: string, title?: string) => (
    <button type="button" class={`button ${look}`} title={title} aria-disabled={!ready} onClick={() => answer(given)}>
      {label}
    </button>
  );
  return (
    <section class="notice warn ask" aria-label="A question">
      <p role="status">
        <a href={linkTo(task, "steps")}>{asker?.description || shortId(task)}</a> asks to use <b>{tool}</b>.{" "}
        <span class="muted">{reason}</span>
      </p>
      <dl ref={box} tabIndex={long ? 0 : undefined}>
        {fields.map(({ name, text }) => (
          <div key={name}>
            <dt>{name}</dt>
            <dd>{text}</dd>
          </div>
        ))}
      </dl>
      {long && <b>There is more than fits here. Scroll to read all of it.</b>}
      {!snapshot && (
        <div class="buttons">
          {button("once", "Approve", "primary")}
          {button("always", "Approve for this run", "", `Also approves each later ${key}`)}
          {button("no", "Deny", "danger")}
          <input
            aria-label="Reason for denying"
            placeholder="If you deny it, tell the agent why (optional)"
            value={why}
            onInput={(event) => setWhy(event.currentTarget.value)}
            onKeyDown={(event) => event.key === "Enter" && !event.isComposing && why.trim() && answer("no")}
          />
        </div>
      )}
    </section>
  );
}

const isLong = (text: string): boolean => text.length > 200 || text.includes("\n");
