// One frame of the live tree.
import { MERGE_QUEUE } from "../../../core/protocol/run.js";
import { WORKFLOW } from "../../../core/protocol/workflow.js";
import { dollars, oneLine } from "../../../core/util/text.js";
import { dotted, elapsed } from "../../../orchestrator/run/view/format.js";
import type { QueueView } from "../../../orchestrator/run/view/queue.js";
import { phasesOf, proofActivity, type RunView, type TaskView } from "../../../orchestrator/run/view/run.js";
import { summarizeCall } from "../../../orchestrator/run/view/summary.js";
import type { RunInfo } from "../../api/types.js";
import { cut, pad, widthOf } from "./layout.js";
import { mark, type Style, tint } from "./style.js";

const SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏";

/** At most `rows` lines, none wider than the terminal. The `chosen` task is marked, and stays in sight. */
export function treeView(
  style: Style,
  view: RunView,
  { budget }: Pick<RunInfo, "budget">,
  rows: number,
  now: number,
  chosen?: TaskView,
): string[] {
  // The last column stays empty, since terminals differ on what writing there does.
  const width = Math.min(style.width, 140) - 1;
  const bar = (view.queue ? [queueBar(style, view.queue, width)] : workflowLines(style, view)).map((line) =>
    cut(line, width),
  );
  const shown = selectTasks(view, Math.max(1, rows - 2 - bar.length), chosen);
  const branches = branchesOf(view.root, shown, "", "");
  const names = branches.map(({ task, prefix }) => {
    const sign =
      task.state === "running"
        ? style.cyan(SPINNER[Math.floor(now / 100) % SPINNER.length])
        : mark(style, stateOf(task));
    const pointer = task === chosen ? style.cyan("▸ ") : chosen ? "  " : "";
    return `${pointer}${style.dim(prefix)}${sign} ${style.bold(oneLine(task.agent, 24))} ${oneLine(task.description, 60)}`;
  });

  const room = width - (width >= 60 ? 16 : 0);
  const nameWidth = Math.min(Math.max(...names.map((name) => widthOf(name))), Math.floor(room * 0.55));
  const lines = branches.map(({ task }, index) => {
    const time = task.startedAt === undefined ? "" : elapsed((task.stoppedAt ?? now) - task.startedAt);
    const cost = task.usage.usd > 0 ? dollars(task.usage.usd) : "";
    const left = cut(`${pad(cut(names[index] ?? "", nameWidth), nameWidth)}  ${activity(style, task, now)}`, room);
    return room < width ? pad(left, room) + style.dim(time.padStart(8) + cost.padStart(8)) : left;
  });

  const hidden = view.tasks.size - shown.size;
  const counts = { ...view.counts };
  for (const { reviewer, state } of view.tasks.values()) if (reviewer) counts[state] = (counts[state] ?? 0) - 1;
  const totals = dotted(
    dollars(view.usage.usd) +
      (budget.usd !== undefined && view.usage.usd <= budget.usd ? ` of ${dollars(budget.usd)}` : ""),
    ...Object.entries(counts).map(([state, n]) => n > 0 && `${n} ${state}`),
    hidden > 0 && `${hidden} not shown`,
  );
  return [...lines, "", ...bar, style.dim(cut(totals, width))].slice(0, Math.max(1, rows));
}

/** What a user can choose from, in the tree's order. Of a large run: every task at work, and a screenful of the others. */
export function choosableTasks(view: RunView, chosen: TaskView): TaskView[] {
  const { running = 0, waiting = 0 } = view.counts;
  return branchesOf(view.root, selectTasks(view, running + waiting + 30, chosen), "", "").map(({ task }) => task);
}

const stateOf = ({ state, waitsFor }: TaskView) =>
  waitsFor === "approval" ? "blocked" : state === "queued" ? "waiting" : state;

function activity(style: Style, task: TaskView, now: number): string {
  const { state, waitsFor, until, tools, sentBack, children } = task;
  const [call] = tools;
  if (waitsFor === "approval") return style.yellow(`asks: cordon approve ${task.id}`);
  const proving = proofActivity(task);
  if (proving) return proving;
  if (task.reviewer && task.outcome?.status === "completed") return style.dim(oneLine(task.outcome.reason));
  if (waitsFor === "children")
    return style.dim(`waits for ${children.filter(({ outcome }) => !outcome).length} of ${children.length}`);
  if (waitsFor) return style.dim(dotted(`waits for ${waitsFor}`, until !== undefined && elapsed(until - now)));
  if (state !== "running") return tint(style, stateOf(task), state);
  if (task.agent === MERGE_QUEUE) return "merges and verifies";
  if (task.agent === WORKFLOW) return "runs its script";
  if (task.reviewer) return "reviewing";
  if (!call) return style.dim(sentBack > 0 ? "sent back, thinking" : "thinking");
  if (call.tool === "Report") return "checking its report";
  return summarizeCall(call.tool, call.input) + (tools.length > 1 ? style.dim(` +${tools.length - 1}`) : "");
}

function urgency({ state, waitsFor }: TaskView): number {
  if (waitsFor === "approval") return 0;
  if (state === "running") return 1;
  if (state === "waiting") return 2;
  if (state === "completed") return 4;
  return state === "queued" ? 5 : 3;
}

/** As many tasks as fit, each with those above it. */
function selectTasks({ tasks, root }: RunView, limit: number, chosen?: TaskView): Set<TaskView> {
  if (tasks.size <= limit) return new Set(tasks.values());
  const shown = new Set([root]);
  const ranked = [...tasks.values()].sort((a, b) => urgency(a) - urgency(b) || (b.stoppedAt ?? 0) - (a.stoppedAt ?? 0));
  for (const task of chosen ? [chosen, ...ranked] : ranked) {
    if (shown.size >= limit) break;
    const missing: TaskView[] = [];
    for (let up: TaskView | undefined = task; up && !shown.has(up); up = tasks.get(up.parent ?? "")) missing.push(up);
    if (shown.size + missing.length <= limit) for (const one of missing) shown.add(one);
  }
  return shown;
}

function branchesOf(
  task: TaskView,
  shown: Set<TaskView>,
  prefix: string,
  indent: string,
): { task: TaskView; prefix: string }[] {
  const children = task.children.filter((child) => shown.has(child));
  return [
    { task, prefix },
    ...children.flatMap((child) =>
      child === children.at(-1)
        ? branchesOf(child, shown, `${indent}└ `, `${indent}  `)
        : branchesOf(child, shown, `${indent}├ `, `${indent}│ `),
    ),
  ];
}

export const queueCounts = ({ total, landed, dropped, rejected }: QueueView): string =>
  dotted(
    `${landed.size} of ${total} landed`,
    dropped.size > 0 && `${dropped.size} will not`,
    rejected.size > 0 && `${rejected.size} sent back`,
  );

/** The latest phases, and the script's last line of log. */
function workflowLines(style: Style, view: RunView): string[] {
  const phases = phasesOf(view)
    .slice(-5)
    .map(
      ({ title, state, ended, total }) =>
        `${mark(style, state)} ${oneLine(title)}${total > 1 ? style.dim(` ${ended}/${total}`) : ""}`,
    );
  return [phases.join("  "), view.noted.log && style.dim(oneLine(view.noted.log))].flatMap((line) => line || []);
}

function queueBar(style: Style, queue: QueueView, width: number): string {
  const cells = Math.max(5, Math.min(30, Math.floor(width / 3)));
  const upTo = (tasks: number) => Math.min(cells, Math.floor((cells * tasks) / Math.max(1, queue.total)));
  const [landed, settled] = [upTo(queue.landed.size), upTo(queue.landed.size + queue.dropped.size)];
  const bar = style.green("█".repeat(landed)) + style.red("▒".repeat(settled - landed));
  return `${bar}${style.dim("░".repeat(cells - settled))} ${queueCounts(queue)}`;
}
