// One run: its heading, what waits for a person, the tasks on a timeline, and the task that is chosen.
import type { Detail, Row, RunHead } from "../data.js";
import { Interrupted, TaskActions } from "./actions.js";
import { Composer } from "./composer.js";
import { ContextView } from "./context.js";
import { Diff } from "./diff.js";
import { compact, count, date, dollars, duration, figure, percent } from "./format.js";
import { type LiveRun, runOf, snapshot, useResource, useRun } from "./loading.js";
import { Await, Collapsible, ErrorNotice, isActive, isTask, Pill, Prose, useTitle } from "./parts.js";
import { Questions } from "./questions.js";
import { ReportView } from "./report.js";
import { linkTo, type Route, TABS, type Tab } from "./route.js";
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
  const state = status === "running" && questions.length > 0 ? "needs an answer" : status;
  useTitle(`${id} ${state}`, questions.length);
  return (
    <>
      <ErrorNotice text={error} />
      <header class="heading">
        <div>
          <h1 title={run.prompt}>{run.prompt}</h1>
          <p class="facts">
            <Pill state={state} />
            {run.unchanged && <b>{run.unchanged}</b>}
            <span>{date(run.createdAt)}</span>
            <span>{run.model}</span>
            <span>{run.sandbox}</span>
            {run.forkOf && <ForkOf point={run.forkOf} />}
            {run.branch && <code title="The branch that holds the changes">{run.branch}</code>}
          </p>
        </div>
        <Figures run={run} rows={rows} now={now} />
      </header>
      {status === "interrupted" && <Interrupted run={run} />}
      <Questions run={run} rows={rows} />
      {warnings.length > 0 && <Warnings warnings={warnings} />}
      <Tasks phases={run.phases} rows={rows} workers={run.workers} now={now} route={route} />
      {row ? (
        <TaskPanel key={row.id} run={run} row={row} route={route} />
      ) : (
        <ErrorNotice text={`There is no task ${route.task}.`} />
      )}
    </>
  );
}

const ForkOf = ({ point }: { point: string }) => (
  <span>
    fork of{" "}
    {snapshot ? (
      <code>{point}</code>
    ) : (
      <a href={linkTo(point.replace(/@.*/, ""), "steps")}>
        <code>{point}</code>
      </a>
    )}
  </span>
);

function Figures({ run, rows, now }: { run: RunHead; rows: LiveRun["rows"]; now: number }) {
  const { usage, planned } = run;
  const maxUsd = run.budget.usd;
  const tasks = [...rows.values()].filter(isTask);
  const ended = tasks.filter(({ state }) => !isActive(state) && state !== "interrupted").length;
  const total = Math.max(tasks.length, planned ?? 0);
  return (
    <dl class="figures">
      <div>
        <dt>Tasks</dt>
        <dd>
          {figure(ended)} {ended < total && <small>of {figure(total)} ended</small>}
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

function TaskPanel({ run, row, route }: { run: RunHead; row: Row; route: Route }) {
  const { id, parent, agent, description, state } = row;
  const loaded = useResource(id, `detail/${id}`, `${row.version} ${state}`);
  const counts: Partial<Record<Tab, number>> = { steps: row.steps, diff: row.files };
  const view = (detail: Detail) =>
    ({
      report: <ReportView row={row} detail={detail} chosen={route.claim} />,
      steps: <Steps row={row} asking={run.questions.some(({ task }) => task === id)} steps={detail.steps} />,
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
        <TaskActions row={row} run={run} />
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
      <Composer row={row} unread={loaded.value?.unread} />
    </section>
  );
}
