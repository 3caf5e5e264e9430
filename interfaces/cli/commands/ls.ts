import type { Command } from "commander";
import { dollars, oneLine } from "../../../core/util/text.js";
import { listRuns, type RunListing } from "../../api/index.js";
import { type JsonFlag, jsonFlag } from "../flags.js";
import { note, print, printJson } from "../output.js";
import { table } from "../views/layout.js";
import { mark, type Style, styleOf, tint } from "../views/style.js";

export default (command: Command) =>
  jsonFlag(command)
    .option("-a, --all", "list the runs of every repository")
    .action(async ({ json, all }: JsonFlag & { all?: boolean }) => {
      const runs = await listRuns({ all });
      if (json) return printJson({ runs });
      if (runs.length === 0)
        return note(`There are no runs${all ? "" : " in this repository"} yet. Start one with cordon run.`);
      const style = styleOf();
      const headings = ["RUN", "STATUS", "STARTED", "TASKS", "COST", ...(all ? ["REPOSITORY"] : []), "PROMPT"];
      print(table(style, [headings.map(style.dim), ...runs.map((run) => rowOf(style, run, all))]));
    });

const rowOf = (style: Style, run: RunListing, all?: boolean): string[] => [
  run.id,
  run.questions > 0 ? style.yellow("? needs approval") : `${mark(style, run.status)} ${tint(style, run.status)}`,
  ago(Date.now() - run.createdAt),
  String(run.tasks),
  dollars(run.usage.usd),
  ...(all ? [oneLine(run.repository)] : []),
  oneLine(run.prompt, 100),
];

function ago(ms: number): string {
  const minutes = Math.floor(ms / 60_000);
  if (minutes < 1) return "just now";
  if (minutes < 60) return `${minutes}m ago`;
  return minutes < 48 * 60 ? `${Math.floor(minutes / 60)}h ago` : `${Math.floor(minutes / 1440)}d ago`;
}
