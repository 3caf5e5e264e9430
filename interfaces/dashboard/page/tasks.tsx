// The task tree, with each task's place on the timeline.
import { useState } from "preact/hooks";
import type { Row, State } from "../data.js";
import { figure } from "./format.js";
import { Mark } from "./marks.js";
import { Empty } from "./parts.js";
import type { Route } from "./route.js";
import { TaskRows } from "./task-rows.js";
import { Axis, Legend } from "./timeline.js";
import { layOut } from "./tree.js";

interface Props {
  rows: Map<string, Row>;
  workers: string[];
  now: number;
  route: Route;
}

export function Tasks({ rows, workers, now, route }: Props) {
  const [closed, setClosed] = useState<ReadonlySet<string>>(new Set());
  const [search, setSearch] = useState("");
  const [only, setOnly] = useState<State>();
  const wanted = search.trim().toLowerCase();
  const matches = ({ id, agent, description, state }: Row) =>
    (!only || state === only) && `${id} ${agent} ${description}`.toLowerCase().includes(wanted);
  const branches = layOut(rows.values(), closed, wanted || only ? matches : undefined);
  const toggle = (id: string) => {
    const next = new Set(closed);
    if (!next.delete(id)) next.add(id);
    setClosed(next);
  };
  const counts = new Map<State, number>(only && [[only, 0]]);
  for (const { state } of rows.values()) counts.set(state, (counts.get(state) ?? 0) + 1);

  return (
    <section class="card tasks" aria-label="Tasks">
      <div class="toolbar">
        <input
          type="search"
          aria-label="Find a task"
          placeholder="Find a task"
          value={search}
          onInput={(event) => setSearch(event.currentTarget.value)}
        />
        {[...counts].sort().map(([state, n]) => (
          <button
            key={state}
            type="button"
            class="chip"
            aria-label={`${n} ${state}`}
            aria-pressed={state === only}
            onClick={() => setOnly(state === only ? undefined : state)}
          >
            <Mark state={state} />
            {figure(n)} {state}
          </button>
        ))}
        <Legend workers={workers} rows={[...rows.values()]} />
      </div>
      <div class="columns titles" aria-hidden="true">
        <span>Task</span>
        <Axis now={now} />
        <span class="number wide">Steps</span>
        <span class="number wide">Time</span>
        <span class="number">Cost</span>
      </div>
      <TaskRows {...{ branches, workers, now, route, toggle }} />
      {branches.length === 0 && <Empty>No task matches.</Empty>}
    </section>
  );
}
