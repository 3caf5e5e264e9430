// What a task says, beside what the record holds for the claim that is chosen.
import type { Verify } from "../../../core/protocol/report.js";
import type { Detail, Row } from "../data.js";
import { Claims, Evidence } from "./evidence.js";
import { Empty, isActive, Mark, Paged, Prose, Section, toneOf } from "./parts.js";
import { linkTo } from "./route.js";

const TODO_STATES = { pending: "queued", in_progress: "running", completed: "completed" } as const;

export function ReportView({ row, detail, chosen }: { row: Row; detail: Detail; chosen?: string }) {
  const { summary, reason, claims, verify, todos, steps, denials, ref } = detail;
  const rejected = steps.flatMap((step) => (step.kind === "sent back" ? step.claims : []));
  const all = [...claims, ...rejected];
  const claim = all.find(({ key }) => key === chosen) ?? claims.find((one) => one.verdict !== "supported") ?? claims[0];
  return (
    <div class={claim ? "report split" : "report"}>
      <div>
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
        {rejected.length > 0 && (
          <Section title="Sent back to the agent">
            <Claims task={row.id} claims={rejected} chosen={claim?.key} />
          </Section>
        )}
        {verify && <Verified {...verify} />}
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
        <Evidence task={row.id} claim={claim} asked={claim.key === chosen} sentBack={rejected.includes(claim)} />
      )}
    </div>
  );
}

const Verified = ({ command, exit, output, baseExit }: Verify) => (
  <Section title="Verify">
    <p class="line">
      <Mark state={exit === 0 ? "completed" : "failed"} />
      <span>
        <code>{command}</code>{" "}
        <span class="muted">
          exited {exit} in a fresh sandbox{baseExit !== undefined && `, and ${baseExit} before any change`}
        </span>
      </span>
    </p>
    {output && <pre class="terminal text">{output}</pre>}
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
