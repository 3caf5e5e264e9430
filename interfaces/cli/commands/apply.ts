import type { Command } from "commander";
import { oneLine, plural } from "../../../core/util/text.js";
import { openRun } from "../../api/index.js";
import { type JsonFlag, jsonFlag, taskArgument } from "../flags.js";
import { note, print, printJson } from "../output.js";
import { taskOf } from "../refs.js";
import { mark, styleOf } from "../views/style.js";

export default (command: Command) =>
  jsonFlag(command)
    .addArgument(taskArgument())
    .option("--markers", "where your edits conflict, write conflict markers instead of stopping")
    .action(async (ref: string, flags: JsonFlag & { markers?: boolean }) => {
      const run = await openRun(ref);
      const { id, state } = await taskOf(run, ref);
      const { files, conflicts } = await run.apply(id, { markers: flags.markers });
      if (conflicts.length > 0) process.exitCode = 1;
      if (flags.json) return printJson({ run: run.id, task: id, files, conflicts });

      const style = styleOf();
      const clean = files.filter((file) => !conflicts.some(({ path }) => path === file));
      print([
        ...clean.map((file) => `${mark(style, "completed")} ${oneLine(file, 4096)}`),
        ...conflicts.map(({ path, reason }) => `${mark(style, "failed")} ${oneLine(path, 4096)}: ${oneLine(reason)}`),
      ]);
      note(outcome(files.length, conflicts.length, flags.markers));
      if (files.length > 0 && state !== "completed")
        note(`The status of ${id} is ${state}, so check these changes yourself.`);
    });

function outcome(files: number, conflicts: number, markers?: boolean): string {
  if (conflicts === 0)
    return files > 0
      ? `Applied ${plural(files, "file")}. Nothing is staged or committed.`
      : "There is nothing to apply: your files lack none of its changes.";
  if (markers || files > 0) return `Applied, with ${plural(conflicts, "conflict")} for you to settle.`;
  return "Nothing was applied, since your edits conflict. Add --markers to apply it with conflict markers.";
}
