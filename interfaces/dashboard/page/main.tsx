import { render } from "preact";
import { useEffect } from "preact/hooks";
import type { Listing } from "../data.js";
import { count, date, dollars } from "./format.js";
import { listRuns, runOf, snapshot, usePoll } from "./loading.js";
import { Empty, ErrorNotice, Mark, Paged, Pill } from "./parts.js";
import { linkTo, useRoute } from "./route.js";
import { RunPage } from "./run.js";

import "./styles/index.css";

function App() {
  const { task, ...route } = useRoute();
  return (
    <>
      <nav class="bar" aria-label="Breadcrumb">
        <span class="brand">
          <svg viewBox="0 0 20 20" aria-hidden="true">
            <rect x="2" y="2" width="16" height="16" rx="5" />
            <circle cx="10" cy="10" r="3" />
          </svg>
          Cordon
        </span>
        {!snapshot && <a href="#runs">Runs</a>}
        {task && <code>{runOf(task)}</code>}
        {snapshot && <span class="tag">Saved copy</span>}
      </nav>
      <main>{task ? <RunPage key={runOf(task)} task={task} {...route} /> : <RunList />}</main>
    </>
  );
}

render(<App />, document.body.appendChild(document.createElement("div")));

const POLL_MS = 2000;

function RunList() {
  const { value: runs, error } = usePoll(listRuns, () => POLL_MS);
  useEffect(() => {
    document.title = "Runs · Cordon";
  }, []);
  return (
    <>
      <h1>Runs</h1>
      <ErrorNotice text={error} />
      {runs && (
        <div class="card runs">
          {runs.length === 0 && (
            <Empty>
              No runs yet. Start one with <code>cordon run "fix the failing tests"</code> and it appears here.
            </Empty>
          )}
          <Paged items={runs} size={100}>
            {(run) => <Entry key={run.id} {...run} />}
          </Paged>
        </div>
      )}
    </>
  );
}

const Entry = ({ id, status, prompt, agent, createdAt, tasks, questions, usage }: Listing) => (
  <a href={linkTo(id)}>
    <Mark state={status} />
    <span class="what">
      <span class="clipped">{prompt}</span>
      <span class="facts">
        <code>{id}</code>
        <span>{agent}</span>
        <span>{count(tasks, "task")}</span>
        <span>{date(createdAt)}</span>
      </span>
    </span>
    {questions > 0 ? <span class="pill warn">{count(questions, "question")}</span> : <Pill state={status} />}
    <span class="number">{dollars(usage.usd)}</span>
  </a>
);
