// What lies behind a claim: the command, its exit status and its output; a file's lines; or another task's report.
import { useEffect, useRef } from "preact/hooks";
import type { Exhibit, KeyedClaim } from "../data.js";
import { Claims, pointerOf } from "./claims.js";
import { duration } from "./format.js";
import { Lines } from "./lines.js";
import { useResource } from "./loading.js";
import { Mark, Pill, toneOf } from "./marks.js";
import { Await, Empty, Prose, Trouble } from "./parts.js";
import { linkTo } from "./route.js";

interface Props {
  task: string;
  claim: KeyedClaim;
  /** A person chose it, so it must come into sight. */
  asked: boolean;
  sentBack: boolean;
}

export function Evidence({ task, claim, asked, sentBack }: Props) {
  const loaded = useResource(task, `claim/${task}/${claim.key}`);
  const box = useRef<HTMLDivElement>(null);
  useEffect(() => {
    if (asked && loaded.value) box.current?.scrollIntoView({ block: "nearest" });
  }, [asked, loaded.value]);
  return (
    <aside aria-label="Evidence">
      <div ref={box} class="evidence">
        <h3>{sentBack ? "Evidence, as it stood when the report was sent back" : "Evidence"}</h3>
        <p class="spread claimed" aria-live="polite">
          <Prose text={claim.text} />
          <Pill state={claim.verdict} />
        </p>
        {claim.evidence.length === 0 && <Empty>The agent gave no evidence for this claim.</Empty>}
        <Await loaded={loaded}>{(exhibits) => exhibits.map((exhibit) => <Piece {...exhibit} />)}</Await>
      </div>
    </aside>
  );
}

function Piece(exhibit: Exhibit) {
  const { verdict, reason, warning, quote, past } = exhibit.evidence;
  const quoted = exhibit.passage?.lines.some(({ mark }) => mark);
  return (
    <div class="exhibit">
      {reason && (
        <p class={`notice ${toneOf(verdict)}`}>
          <Prose text={reason} />
        </p>
      )}

      <Trouble text={exhibit.trouble} />
      {exhibit.child ? <Child {...exhibit.child} /> : <Record {...exhibit} />}
      {quote && (
        <p class="muted quoted">
          Quote {quoted ? <mark>{quote}</mark> : <code>{quote}</code>}{" "}
          {exhibit.passage && (quoted ? "found" : "not found")}
        </p>
      )}
      {warning && (
        <p class="notice warn">
          <Prose text={warning} />
        </p>
      )}
      {past && <p class="muted">It is cited as the past, so it does not back the changed files.</p>}
    </div>
  );
}

function Record({ evidence, passage, ms }: Exhibit) {
  const { receipt, found, exit: claimed = 0 } = evidence;
  return (
    <div class="terminal">
      <div class="title">
        <code class={found?.tool === "Bash" ? "command" : ""}>{pointerOf(evidence)}</code>
        {receipt && found && (
          <>
            <span class="muted">{ms === undefined ? receipt : `${receipt} · ${duration(ms)}`}</span>
            <span class={`pill ${found.exit === claimed ? "good" : "bad"}`}>
              {found.exit === undefined ? "did not end" : `exit ${found.exit}`}
            </span>
          </>
        )}
      </div>
      {passage ? <Lines passage={passage} /> : found?.excerpt && <pre class="text">{found.excerpt}</pre>}
    </div>
  );
}

const Child = ({ id, description, state, summary, claims }: NonNullable<Exhibit["child"]>) => (
  <div class="card child">
    <p class="line">
      <Mark state={state} />
      <a href={linkTo(id)}>{description || id}</a>
    </p>
    <Prose text={summary} />
    {claims.length > 0 && <Claims task={id} claims={claims} />}
  </div>
);
