// A batch as `--dry-run` shows it.
import type { Budget } from "../../../core/protocol/grant.js";
import { dollars, oneLine, plural } from "../../../core/util/text.js";
import { dotted, elapsed } from "../../../orchestrator/run/view/format.js";
import type { BatchPlan } from "../../api/types.js";
import { printable, showControls, table, warningSection } from "./layout.js";
import type { Style } from "./style.js";

const limitsOf = ({ usd, steps, minutes, depth, tasks }: Budget): string =>
  dotted(
    usd !== undefined && dollars(usd),
    steps !== undefined && plural(steps, "step"),
    minutes !== undefined && elapsed(minutes * 60_000),
    depth !== undefined && `depth ${depth}`,
    tasks !== undefined && `agents may start ${plural(tasks, "task")}`,
  );

export function planView(style: Style, { tasks, verify, budget, warnings }: BatchPlan): string[] {
  const rows = (...all: string[][]) =>
    table(
      style,
      all.filter(([, value]) => value),
      { indent: "  ", wrap: true },
    );
  return [
    ...tasks.flatMap((task) => [
      `${style.bold(task.name)}  ${style.dim(dotted(oneLine(task.agent), oneLine(task.model)))}`,
      ...rows(
        ["prompt", printable(task.prompt)],
        ["needs", task.needs.join(", ")],
        ["verify", showControls(task.verify ?? "")],
        ["budget", limitsOf(task.budget)],
        ...task.grant.map(({ part, value, from }) => [
          part,
          `${showControls(value)}  ${style.dim(`(${oneLine(from)})`)}`,
        ]),
      ),
      "",
    ]),
    `${style.bold(plural(tasks.length, "task"))}  ${style.dim("This was a dry run, and nothing started.")}`,
    ...rows(["verify", showControls(verify ?? "none: no check runs on the merged tree")], ["budget", limitsOf(budget)]),
    ...warningSection(style, warnings),
  ];
}
