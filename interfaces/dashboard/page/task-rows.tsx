// The rows of the tree. Only those in sight exist, so a thousand tasks cost what twenty do.
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { dollars, duration, figure } from "./format.js";
import { Chevron, Mark } from "./marks.js";
import { linkTo, type Route } from "./route.js";
import { Track } from "./timeline.js";
import type { Branch } from "./tree.js";

/** In pixels. */
const ROW = 32;
const SPARE_ROWS = 6;
const PAGE_ROWS = 10;

interface Props {
  branches: Branch[];
  workers: string[];
  now: number;
  route: Route;
  toggle(task: string): void;
}

export function TaskRows({ branches, route, ...rest }: Props) {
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

function TaskRow({ row, depth, open, usd, workers, now, route, toggle }: Branch & Omit<Props, "branches">) {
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
