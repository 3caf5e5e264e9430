// The list of runs. Those that wait for an answer come first.
import { useLayoutEffect } from "preact/hooks";
import type { Listing } from "../data.js";
import { NewRun } from "./actions.js";
import { count, date, dollars } from "./format.js";
import { listRuns, usePoll } from "./loading.js";
import { Empty, ErrorNotice, Mark, Paged, Pill, Prose, useTitle } from "./parts.js";
import { linkTo, STATS } from "./route.js";

const POLL_MS = 2000;
const PAGE = 100;

/** The list as it was when a run was opened, so that Back finds the same place at once. */
let left: { runs?: Listing[]; scrolled: number; shown: number } = { scrolled: 0, shown: PAGE };

export function RunList() {
  const { value: runs, error } = usePoll(listRuns, () => POLL_MS, left.runs);
  const asking = runs?.filter(({ questions }) => questions > 0) ?? [];
  useTitle(
    "Runs",
    asking.reduce((sum, { questions }) => sum + questions, 0),
  );
  useLayoutEffect(() => scrollTo(0, left.scrolled), []);
  const leave = ({ currentTarget }: { currentTarget: Element }) => {
    left = { runs, scrolled: scrollY, shown: Math.max(PAGE, currentTarget.querySelectorAll("a").length) };
  };
  return (
    <>
      <header class="spread">
        <h1>Runs</h1>
        <div class="buttons">
          <a class="button" href={STATS}>
            Spending
          </a>
          <NewRun />
        </div>
      </header>
      <ErrorNotice text={error} />
      {runs && (
        <div class="card runs" onClickCapture={leave}>
          {runs.length === 0 && (
            <Empty>
              No runs yet. Start one here, or with <code>cordon run "fix the failing tests"</code>.
            </Empty>
          )}
          <Paged items={[...asking, ...runs.filter(({ questions }) => questions === 0)]} size={left.shown}>
            {(run) => <Entry key={run.id} {...run} />}
          </Paged>
        </div>
      )}
    </>
  );
}

const Entry = ({ id, status, reason, prompt, agent, createdAt, tasks, questions, usage }: Listing) => (
  <a href={linkTo(id)}>
    <Mark state={questions > 0 ? "needs an answer" : status} />
    <span class="what">
      <span class="clipped">{prompt}</span>
      {status !== "completed" && status !== "running" && (
        <span class="reason" title={reason}>
          <Prose text={reason} />
        </span>
      )}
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
