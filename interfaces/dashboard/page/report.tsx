// What a task says, beside what the record holds for the claim that is chosen.

import type { ComponentChildren } from "preact";
import type { Detail, Row, RowState } from "../data.js";
import { Claims, Evidence } from "./evidence.js";
import { figure } from "./format.js";
import { Output } from "./output.js";
import { Chevron, Empty, ErrorNotice, isActive, Mark, Paged, Pill, Prose, Section, toneOf } from "./parts.js";
import { linkTo } from "./route.js";

const TODO_STATES = { pending: "queued", in_progress: "running", completed: "completed" } as const;

export function ReportView({ row, detail, chosen }: { row: Row; detail: Detail; chosen?: string }) {
  const { summary, reason, claims, verify, proof, files, todos, steps, denials, ref } = detail;
  const returned = steps.filter((step) => step.kind === "sent back");
  const earlier = returned.flatMap((step) => step.claims);
  const rejected = earlier.filter(({ verdict }) => verdict !== "supported");
  const problems = returned.flatMap((step) => step.problems);
  const claim = chosen
    ? [...claims, ...earlier].find(({ key }) => key === chosen)
    : (claims.find((one) => one.verdict !== "supported") ?? claims[0]);
  return (
    <div class={claim ? "report split" : "report"}>
      <div>
        {chosen && !claim && <ErrorNotice text="The link names a claim that this report does not have." />}
        {isActive(row.state) && !summary ? (
          <Empty>
            No report yet. <a href={linkTo(row.id, "steps")}>Follow its steps</a>
          </Empty>
        ) : (
          (row.state !== "completed" || !summary) && (
            <p class={`notice ${toneOf(row.state)}`}>
              <Prose text={reason} />
            </p>
          )
        )}
        {detail.failures.length > 0 && <Failures failures={detail.failures} merges={!!row.code} />}
        {(proof || verify) && <Proved task={row.id} proof={proof} verify={verify} />}
        {files.length > 0 && <Files task={row.id} files={files} />}
        {summary && (
          <Section title="Summary">
            <Prose text={summary} />
          </Section>
        )}
        {claims.length > 0 && (
          <Section title="Claims">
            <Claims task={row.id} claims={claims} chosen={claim?.key} />
          </Section>
        )}
        {problems.length > 0 && (
          <Section title="Sent back to the agent">
            {problems.map((text) => (
              <Line state="unverified">
                <Prose text={text} />
              </Line>
            ))}
            {rejected.length > 0 && <Claims task={row.id} claims={rejected} chosen={claim?.key} />}
          </Section>
        )}
        {todos.length > 0 && (
          <Section title="Plan">
            {todos.map(({ content, status }) => (
              <p key={content} class="line">
                <Mark state={status === "in_progress" && !isActive(row.state) ? "queued" : TODO_STATES[status]} />
                <Prose text={content} />
              </p>
            ))}
          </Section>
        )}
        <Points title="Risks" points={detail.risks} />
        <Points title="Next" points={detail.next} />
        <Points title="Denied" points={denials.map(({ call, reason }) => `\`${call}\`\n${reason}`)} />
        <Points title="Not merged" points={ref ? [`Its changes are kept at \`${ref}\`.`] : []} />
      </div>
      {claim && (
        <Evidence task={row.id} claim={claim} asked={claim.key === chosen} sentBack={earlier.includes(claim)} />
      )}
    </div>
  );
}

const Line = ({ state, children }: { state: RowState; children: ComponentChildren }) => (
  <p class="line">
    <Mark state={state} />
    <span>{children}</span>
  </p>
);

const Failures = ({ failures, merges }: { failures: Detail["failures"]; merges: boolean }) => (
  <Section title={merges ? "Did not land" : "Tasks that did not complete"}>
    <div class="claims failures">
      <Paged items={failures} size={20}>
        {({ id, description, status, reason }) => (
          <a key={id} href={linkTo(id)}>
            <Mark state={status} />
            <span class="what">
              <span class="clipped">{description}</span>
              <span class="reason">
                <Prose text={reason} />
              </span>
            </span>
            <Pill state={status} />
            <Chevron />
          </a>
        )}
      </Paged>
    </div>
  </Section>
);

const Proved = ({ task, proof, verify }: { task: string } & Pick<Detail, "proof" | "verify">) => (
  <Section title="Proof">
    {proof?.findings.map(({ state, text }, index) => (
      <Line key={text} state={state}>
        <Prose text={text} />
        {index === 0 && proof.fixed && <span class="muted fixed">{proof.fixed}</span>}
      </Line>
    ))}
    {(verify || proof?.command) && (
      <Line state={verify?.exit ? "failed" : "completed"}>
        <code>{verify?.command ?? proof?.command}</code>{" "}
        <span class="muted">
          exited {verify?.exit ?? 0} in a fresh sandbox
          {verify?.baseExit !== undefined && `, and ${verify.baseExit} before any change`}
        </span>
      </Line>
    )}
    {verify?.output && (
      <div class="terminal">
        <Output text={verify.output} atEnd />
      </div>
    )}
    {verify?.blob && (
      <p class="muted">
        <code>cordon show {task} verify</code> prints the whole output.
      </p>
    )}
  </Section>
);

const Files = ({ task, files }: { task: string; files: Detail["files"] }) => (
  <Section title="Files">
    <Paged items={files} size={10}>
      {({ path, kind, added, removed = 0 }) => (
        <p key={path} class="changed">
          <a class="clipped" href={linkTo(task, "diff")}>
            <code>{path}</code>
          </a>
          {kind && <span class={kind === "check" ? "pill warn" : "tag"}>{kind}</span>}
          {added !== undefined && (
            <span class="number">
              <span class="good">+{figure(added)}</span> <span class="bad">−{figure(removed)}</span>
            </span>
          )}
        </p>
      )}
    </Paged>
  </Section>
);

const Points = ({ title, points }: { title: string; points: string[] }) =>
  points.length === 0 ? null : (
    <Section title={title}>
      <ul class="bullets">
        <Paged items={points} size={20}>
          {(text) => (
            <li>
              <Prose text={text} />
            </li>
          )}
        </Paged>
      </ul>
    </Section>
  );
