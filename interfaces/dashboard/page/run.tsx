// One run: its heading, what waits for a person, the tasks on a timeline, and the task that is chosen.
import { useEffect } from "preact/hooks";
import type { Detail, Row, RunHead } from "../data.js";
import { ContextView } from "./context.js";
import { Diff } from "./diff.js";
import { compact, count, date, dollars, duration, figure, percent } from "./format.js";
import { type LiveRun, runOf, snapshot, useResource, useRun } from "./loading.js";
import { Await, Collapsible, ErrorNotice, isActive, Paged, Pill, Prose } from "./parts.js";
import { ReportView } from "./report.js";
import { linkTo, type Route, TABS, type Tab } from "./route.js";
import { Ask, Cancel, Composer, Resume } from "./steering.js";
import { Steps } from "./steps.js";
import { Tasks } from "./tasks.js";

export function RunPage(route: Route & { task: string }) {
  const loaded = useRun(runOf(route.task));
  return <Await loaded={loaded}>{(live) => <Run {...live} route={route} error={loaded.error} />}</Await>;
}

function Run({ run, rows, route, error }: LiveRun & { route: Route & { task: string }; error?: string }) {
  const { id, status, questions, warnings } = run;
  const now = status === "running" && !snapshot && !error ? Math.max(run.time, Date.now() - run.zero) : run.time;
  const row = rows.get(route.task);
  useEffect(() => {
    document.title = `${questions.length > 0 ? `(${questions.length}) ` : ""}${id} ${status} · Cordon`;
  }, [id, status, questions.length]);
  return (
    <>
      <ErrorNotice text={error} />
      <header class="heading">
        <div>
          <h1 title={run.prompt}>{run.prompt}</h1>
          <p class="facts">
            <Pill state={status} />
            {run.unchanged && <b>{run.unchanged}</b>}
            <span>{date(run.createdAt)}</span>
            <span>{run.model}</span>
            <span>{run.sandbox}</span>
            {run.branch && <code title="The branch that holds the changes">{run.branch}</code>}
          </p>
        </div>
        <Figures run={run} rows={rows} now={now} />
      </header>
      {status === "interrupted" && <Resume run={id} reason={run.reason} />}
      <Paged items={questions} size={3}>
        {(question) => <Ask key={question.id} question={question} asker={rows.get(question.task)} />}
      </Paged>
      {warnings.length > 0 && <Warnings warnings={warnings} />}
      <Tasks rows={rows} workers={run.workers} now={now} route={route} />
      {row ? (
        <TaskPanel key={row.id} row={row} route={route} />
      ) : (
        <ErrorNotice text={`There is no task ${route.task}.`} />
      )}
    </>
  );
}

function Figures({ run: { usage, maxUsd }, rows, now }: { run: RunHead; rows: LiveRun["rows"]; now: number }) {
  const tasks = [...rows.values()].filter(({ reviewer }) => !reviewer);
  const active = tasks.filter(({ state }) => isActive(state) || state === "interrupted").length;
  return (
    <dl class="figures">
      <div>
        <dt>Tasks</dt>
        <dd>
          {figure(tasks.length - active)} {active > 0 && <small>of {figure(tasks.length)} ended</small>}
        </dd>
      </div>
      <div>
        <dt>Time</dt>
        <dd>{duration(now)}</dd>
      </div>
      <div>
        <dt>Tokens</dt>
        <dd>
          {compact(usage.inputTokens)} <small>in</small> {compact(usage.outputTokens)} <small>out</small>
        </dd>
      </div>
      <div>
        <dt>Cost</dt>
        <dd>
          {dollars(usage.usd)} {maxUsd !== undefined && <small>of {dollars(maxUsd)}</small>}
          {maxUsd !== undefined && (
            <span class="meter">
              <span style={{ width: percent(usage.usd, maxUsd) }} />
            </span>
          )}
        </dd>
      </div>
    </dl>
  );
}

const Warnings = ({ warnings }: { warnings: string[] }) => (
  <Collapsible class="notice warn" head={<b>{count(warnings.length, "warning")}</b>} open={warnings.length <= 3}>
    {() => (
      <ul class="bullets">
        {warnings.map((text) => (
          <li key={text}>
            <Prose text={text} />
          </li>
        ))}
      </ul>
    )}
  </Collapsible>
);

function TaskPanel({ row, route }: { row: Row; route: Route }) {
  const { id, parent, agent, description, state } = row;
  const loaded = useResource(id, `detail/${id}`, `${row.events} ${state}`);
  const counts: Partial<Record<Tab, number>> = { steps: row.steps, diff: row.files };
  const view = (detail: Detail) =>
    ({
      report: <ReportView row={row} detail={detail} chosen={route.claim} />,
      steps: <Steps row={row} steps={detail.steps} />,
      diff: <Diff row={row} />,
      context: <ContextView context={detail.context} />,
    })[route.tab];
  return (
    <section class="card task" aria-label="Task">
      <header>
        <h2 class="clipped">{parent ? description : agent}</h2>
        <p class="facts">
          <Pill state={state} />
          <code>{id}</code>
          {parent && <span>{agent}</span>}
          {loaded.value?.model && <span>{loaded.value.model}</span>}
        </p>
        <Cancel row={row} />
        <nav class="tabs" aria-label="Views of the task">
          {TABS.map((tab) => (
            <a key={tab} href={linkTo(id, tab)} aria-current={tab === route.tab ? "page" : undefined}>
              {tab}
              {counts[tab] ? <span class="count">{figure(counts[tab])}</span> : null}
            </a>
          ))}
        </nav>
      </header>
      <div class="view">
        <Await loaded={loaded}>{view}</Await>
      </div>
      <Composer row={row} />
    </section>
  );
}
