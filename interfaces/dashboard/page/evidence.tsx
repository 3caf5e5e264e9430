// Claims and their evidence: a command with its exit status and output, a file's lines, or another task's report.

import { useEffect, useRef } from "preact/hooks";
import type { CheckedEvidence } from "../../../core/protocol/report.js";
import type { EvidenceDetail, KeyedClaim } from "../data.js";
import { duration, shortId } from "./format.js";
import { useResource } from "./loading.js";
import { Images, Lines, Output } from "./output.js";
import { Await, Chevron, Empty, ErrorNotice, Mark, Paged, Pill, Prose, toneOf } from "./parts.js";
import { linkTo } from "./route.js";

interface EvidenceProps {
  task: string;
  claim: KeyedClaim;
  /** The user selected it, so it is scrolled into view. */
  asked: boolean;
  sentBack: boolean;
}

export function Evidence({ task, claim, asked, sentBack }: EvidenceProps) {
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
        <Await loaded={loaded}>{(details) => details.map((detail) => <EvidenceItem {...detail} />)}</Await>
      </div>
    </aside>
  );
}

function EvidenceItem(detail: EvidenceDetail) {
  const { verdict, reason, warning, quote, past } = detail.evidence;
  const quoted = detail.excerpt?.lines.some(({ mark }) => mark);
  return (
    <div class="exhibit">
      {reason && (
        <p class={`notice ${toneOf(verdict)}`}>
          <Prose text={reason} />
        </p>
      )}

      <ErrorNotice text={detail.error} />
      {detail.child ? <Child {...detail.child} /> : <Record {...detail} />}
      {quote && (
        <p class="muted quoted">
          Quote {quoted ? <mark>{quote}</mark> : <code>{quote}</code>}{" "}
          {detail.excerpt && (quoted ? "found" : "not found")}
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

function Record({ evidence, excerpt, images = [], ms, error }: EvidenceDetail) {
  const { receipt, found, exit: claimed = 0 } = evidence;
  const isCommand = found?.tool === "Bash";
  return (
    <div class="terminal">
      <div class="title">
        <code class={isCommand ? "command" : ""}>{pointerOf(evidence)}</code>
        {receipt && found && (
          <>
            <span class="muted">{ms === undefined ? receipt : `${receipt} · ${duration(ms)}`}</span>
            <span class={`pill ${found.exit === claimed ? "good" : "bad"}`}>
              {found.exit === undefined ? "did not end" : `exit ${found.exit}`}
            </span>
          </>
        )}
      </div>
      <Images images={images} />
      {excerpt && <Lines excerpt={excerpt} atEnd={isCommand} />}
      {error && found?.excerpt && <Output text={found.excerpt} atEnd={isCommand} />}
    </div>
  );
}

const Child = ({ id, description, state, summary, claims }: NonNullable<EvidenceDetail["child"]>) => (
  <div class="card child">
    <p class="line">
      <Mark state={state} />
      <a href={linkTo(id)}>{description || id}</a>
    </p>
    <Prose text={summary} />
    {claims.length > 0 && <Claims task={id} claims={claims} />}
  </div>
);

/** What a piece of evidence points at. For a receipt, that is the command that really ran. */
export function pointerOf({ receipt, file, lines = [], task, found }: CheckedEvidence): string {
  if (receipt) return found?.command ?? receipt;
  if (file) return lines.length > 0 ? `${file}:${[...new Set(lines)].join("–")}` : file;
  return task ? `task ${task.includes(".") ? shortId(task) : task}` : "nothing";
}

export const Claims = ({ task, claims, chosen }: { task: string; claims: KeyedClaim[]; chosen?: string }) => (
  <div class="claims">
    <Paged items={claims} size={50}>
      {({ key, text, verdict, evidence }) => (
        <a key={key} href={linkTo(task, "report", key)} aria-current={key === chosen ? "true" : undefined}>
          <Mark state={verdict} />
          <span class="what">
            <Prose text={text} />
            <code class="clipped">{evidence.map(pointerOf).join(", ") || "no evidence"}</code>
          </span>
          {verdict !== "supported" && <span class={`pill ${toneOf(verdict)}`}>{verdict}</span>}
          <Chevron />
        </a>
      )}
    </Paged>
  </div>
);
