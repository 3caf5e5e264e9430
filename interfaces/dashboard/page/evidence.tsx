// Claims and their evidence: a command with its exit status and output, a file's lines, or another task's report.
import { useEffect, useLayoutEffect, useRef } from "preact/hooks";
import type { CheckedEvidence } from "../../../core/protocol/report.js";
import type { EvidenceDetail, Excerpt, KeyedClaim } from "../data.js";
import { duration, figure, shortId } from "./format.js";
import { useResource } from "./loading.js";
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

function Record({ evidence, excerpt, ms }: EvidenceDetail) {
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
      {excerpt ? <Lines excerpt={excerpt} /> : found?.excerpt && <pre class="text">{found.excerpt}</pre>}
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
  return task ? `task ${shortId(task)}` : "nothing";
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

/** Numbered lines, scrolled to the quote, or else to the lines that are cited. */
export function Lines({ excerpt }: { excerpt: Excerpt }) {
  const { first, total, lines } = excerpt;
  const box = useRef<HTMLDivElement>(null);
  useLayoutEffect(() => {
    const { current } = box;
    const target = current?.querySelector("mark") ?? current?.querySelector<HTMLElement>(".cited");
    if (current && target) current.scrollTop = target.offsetTop - current.clientHeight / 2;
  }, [excerpt]);
  return (
    <>
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: the keyboard must be able to scroll it. */}
      <div ref={box} class="lines" tabIndex={0}>
        {lines.map(({ text, mark, cited }, index) => (
          <div class={cited || mark ? "cited" : undefined} data-line={first + index}>
            <span>
              {mark ? [text.slice(0, mark[0]), <mark>{text.slice(...mark)}</mark>, text.slice(mark[1])] : text}
            </span>
          </div>
        ))}
      </div>
      {lines.length < total && (
        <p class="foot muted">
          Lines {figure(first)} to {figure(first + lines.length - 1)} of {figure(total)}
        </p>
      )}
    </>
  );
}
