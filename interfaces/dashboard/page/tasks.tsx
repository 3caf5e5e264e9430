// The task tree, with each task's place on the timeline.
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import type { Row, RowState, RunHead } from "../data.js";
import { dollars, duration, figure } from "./format.js";
import { Chevron, Empty, isTask, Mark } from "./parts.js";
import { linkTo, type Route } from "./route.js";
import { Axis, Legend, Track } from "./timeline.js";

interface TasksProps {
  phases: RunHead["phases"];
  rows: Map<string, Row>;
  workers: string[];
  now: number;
  route: Route;
}

export function Tasks({ phases, rows, workers, now, route }: TasksProps) {
  const [closed, setClosed] = useState<ReadonlySet<string>>(new Set());
  const [search, setSearch] = useState("");
  const [only, setOnly] = useState<RowState>();
  const [phase, setPhase] = useState<string>();
  const wanted = search.trim().toLowerCase();
  const matches = (row: Row) =>
    (!phase || row.phase === phase) &&
    (!only || (row.state === only && isTask(row))) &&
    `${row.id} ${row.agent} ${row.description}`.toLowerCase().includes(wanted);
  const branches = layOut(rows.values(), closed, wanted || only || phase ? matches : undefined);
  const toggle = (id: string) => {
    const next = new Set(closed);
    if (!next.delete(id)) next.add(id);
    setClosed(next);
  };
  const counts = new Map<RowState, number>(only && [[only, 0]]);
  for (const { state } of [...rows.values()].filter(isTask)) counts.set(state, (counts.get(state) ?? 0) + 1);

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
      {phases.length > 0 && (
        <nav class="toolbar" aria-label="Phases">
          {phases.map(({ title, state, ended, total }) => (
            <button
              key={title}
              type="button"
              class="chip"
              aria-pressed={title === phase}
              onClick={() => setPhase(title === phase ? undefined : title)}
            >
              <Mark state={state} />
              {title} {total > 1 && `${figure(ended)}/${figure(total)}`}
            </button>
          ))}
        </nav>
      )}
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

/** In pixels. */
const ROW = 32;
const SPARE_ROWS = 6;
const PAGE_ROWS = 10;

interface RowsProps {
  branches: Branch[];
  workers: string[];
  now: number;
  route: Route;
  toggle(task: string): void;
}

/** Only the visible rows are rendered, so a thousand tasks cost what twenty do. */
function TaskRows({ branches, route, ...rest }: RowsProps) {
  const box = useRef<HTMLDivElement>(null);
  const [scrolled, setScrolled] = useState(0);
  const chosen = branches.findIndex(({ row }) => row.id === route.task);
  const inSight = Math.ceil(innerHeight / 2 / ROW) + 2 * SPARE_ROWS;
  const first = Math.max(0, Math.min(Math.floor(scrolled / ROW) - SPARE_ROWS, branches.length - inSight));

  useLayoutEffect(() => {
    const { current } = box;
    if (!current || chosen < 0) return;
    current.scrollTop = Math.min(chosen * ROW, Math.max(current.scrollTop, (chosen + 1) * ROW - current.clientHeight));
  }, [route.task]);

  function onKeyDown(event: KeyboardEvent) {
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    const { row, open } = branches[chosen] ?? {};
    const moves: Record<string, number> = {
      ArrowDown: chosen + 1,
      ArrowUp: chosen - 1,
      ArrowRight: open ? chosen + 1 : chosen,
      ArrowLeft: branches.findIndex((branch) => branch.row.id === row?.parent),
      PageDown: chosen + PAGE_ROWS,
      PageUp: chosen - PAGE_ROWS,
      Home: 0,
      End: branches.length,
    };
    const move = moves[event.key];
    if (move === undefined) return;
    event.preventDefault();
    const target = branches[Math.max(0, Math.min(move, branches.length - 1))];
    if (row && open !== undefined && event.key === (open ? "ArrowLeft" : "ArrowRight")) rest.toggle(row.id);
    else if (target) location.replace(linkTo(target.row.id, route.tab));
  }

  return (
    <div
      ref={box}
      class="rows"
      role="tree"
      aria-label="Tasks"
      aria-activedescendant={chosen < 0 ? undefined : `row-${route.task}`}
      tabIndex={0}
      onKeyDown={onKeyDown}
      onScroll={(event) => setScrolled(event.currentTarget.scrollTop)}
    >
      <div style={{ height: `${branches.length * ROW}px`, paddingTop: `${first * ROW}px` }}>
        {branches.slice(first, first + inSight).map((branch) => (
          <TaskRow key={branch.row.id} {...branch} {...rest} route={route} />
        ))}
      </div>
    </div>
  );
}

function TaskRow({ row, depth, open, usd, workers, now, route, toggle }: Branch & Omit<RowsProps, "branches">) {
  const { id, spans } = row;
  const began = spans.find((span) => "worker" in span)?.from;
  const fold = (event: Event) => {
    event.stopPropagation();
    toggle(id);
  };
  return (
    // biome-ignore lint/a11y/useKeyWithClickEvents lint/a11y/useFocusableInteractive: the tree has the focus and the keys.
    <div
      id={`row-${id}`}
      class="columns"
      style={{ height: `${ROW}px` }}
      role="treeitem"
      aria-level={depth + 1}
      aria-expanded={open}
      aria-selected={id === route.task}
      onClick={() => location.assign(linkTo(id, route.tab))}
    >
      <span class="name" style={{ "--depth": depth }}>
        <span class="twist" aria-hidden="true" onClick={open === undefined ? undefined : fold}>
          {open !== undefined && <Chevron />}
        </span>
        <Mark state={row.state} />
        <span class="clipped" title={row.description}>
          {row.parent ? row.description : row.agent}
          <span class="muted">{row.doing ?? (row.parent ? row.agent : "root")}</span>
        </span>
      </span>
      <Track row={row} workers={workers} now={now} />
      <span class="number wide">{figure(row.steps)}</span>
      <span class="number wide">{began === undefined ? "" : duration((spans.at(-1)?.to ?? now) - began)}</span>
      <span class="number" title={`${dollars(usd)} with the tasks beneath it`}>
        {dollars(open === false ? usd : row.usd)}
      </span>
    </div>
  );
}

interface Branch {
  row: Row;
  depth: number;
  /** Absent if it has no children to show. */
  open?: boolean;
  /** Of it and all beneath it. */
  usd: number;
}

/** With `matches`, only the tasks that match and those above them, whatever is closed. */
export function layOut(rows: Iterable<Row>, closed: ReadonlySet<string>, matches?: (row: Row) => boolean): Branch[] {
  const children = new Map<string | null, Row[]>();
  for (const row of rows) {
    const siblings = children.get(row.parent) ?? [];
    siblings.push(row);
    children.set(row.parent, siblings);
  }
  const visit = (row: Row, depth: number): { branches: Branch[]; usd: number } => {
    const visited = (children.get(row.id) ?? []).map((child) => visit(child, depth + 1));
    const below = visited.flatMap(({ branches }) => branches);
    const usd = visited.reduce((sum, child) => sum + child.usd, row.usd);
    if (matches && below.length === 0 && !matches(row)) return { branches: [], usd };
    const open = below.length > 0 ? matches !== undefined || !closed.has(row.id) : undefined;
    return { branches: [{ row, depth, open, usd }, ...(open ? below : [])], usd };
  };
  return (children.get(null) ?? []).flatMap((root) => visit(root, 0).branches);
}
