// `cordon stats`.

import { type Command, Option } from "commander";
import { dollars, oneLine } from "../../../core/util/text.js";
import { GROUPINGS } from "../../../orchestrator/run/stats.js";
import { elapsed, figure } from "../../../orchestrator/run/view/format.js";
import { readStats, type StatsOptions, type Totals } from "../../api/index.js";
import type { JsonFlag } from "../flags.js";
import { jsonFlag, sinceFlag } from "../flags.js";
import { note, print, printJson } from "../output.js";
import { table } from "../views/layout.js";
import { styleOf } from "../views/style.js";

export const statsCommand = (command: Command) =>
  sinceFlag(jsonFlag(command))
    .addOption(new Option("--by <what>", "how to group them").choices(GROUPINGS).default("day"))
    .option("-a, --all", "count the runs of every repository")
    .action(async ({ json, by = "day", ...query }: JsonFlag & StatsOptions) => {
      const stats = await readStats({ ...query, by, onNotice: note });
      if (json) return printJson(stats);
      if (stats.total.runs === 0) return note("There are no runs to count.");
      const style = styleOf();
      // A run has many agents and models, so those are judged by their tasks.
      const ofTasks = by === "agent" || by === "model";
      const headings = [
        by.toUpperCase(),
        ofTasks ? "TASKS" : "RUNS",
        "COMPLETED",
        "SENT BACK",
        "APPLIED",
        "TIME",
        "CACHED",
        "COST",
      ];
      const rows = stats.groups.map((group) => [oneLine(group.key, 40), ...cellsOf(group, ofTasks)]);
      const total = ["total", ...cellsOf(stats.total, ofTasks)].map(style.bold);
      print(table({ ...style, width: Number.POSITIVE_INFINITY }, [headings.map(style.dim), ...rows, total]));
    });

const share = (part: number, whole: number) => (whole > 0 ? `${Math.round((100 * part) / whole)}%` : "-");

const cellsOf = (of: Totals, ofTasks: boolean): string[] => [
  figure(ofTasks ? of.tasks : of.runs),
  ofTasks ? share(of.completed, of.tasks) : share(of.runsCompleted, of.runs),
  share(of.sentBack, of.tasks),
  share(of.runsApplied, of.runs),
  elapsed(ofTasks ? of.taskMs : of.runMs),
  share(of.cacheReadTokens, of.inputTokens),
  dollars(of.usd),
];
