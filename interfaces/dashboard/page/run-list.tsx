import { useEffect } from "preact/hooks";
import type { Listing } from "../data.js";
import { count, date, dollars } from "./format.js";
import { usePoll } from "./loading.js";
import { Mark, Pill } from "./marks.js";
import { Empty, Paged, Trouble } from "./parts.js";
import { linkTo } from "./route.js";
import { listRuns } from "./source.js";

const POLL_MS = 2000;

export function RunList() {
  const { value: runs, error } = usePoll(listRuns, () => POLL_MS);
  useEffect(() => {
    document.title = "Runs · Cordon";
  }, []);
  return (
    <>
      <h1>Runs</h1>
      <Trouble text={error} />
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
