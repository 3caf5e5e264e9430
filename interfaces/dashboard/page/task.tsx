// The task that is chosen.
import type { Detail, Row } from "../data.js";
import { ContextView } from "./context.js";
import { Diff } from "./diff.js";
import { figure } from "./format.js";
import { useResource } from "./loading.js";
import { Pill } from "./marks.js";
import { Await } from "./parts.js";
import { ReportView } from "./report.js";
import { linkTo, type Route, TABS, type Tab } from "./route.js";
import { Cancel, Composer } from "./steering.js";
import { Steps } from "./steps.js";

export function TaskPanel({ row, route }: { row: Row; route: Route }) {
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
