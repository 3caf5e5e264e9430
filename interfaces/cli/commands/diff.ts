import type { Command } from "commander";
import { openRun } from "../../api/index.js";
import { type JsonFlag, jsonFlag, taskArgument } from "../flags.js";
import { note, print, printJson } from "../output.js";
import { taskOf } from "../refs.js";
import { revealed } from "../views/layout.js";
import { type Style, styleOf } from "../views/style.js";

export default (command: Command) =>
  jsonFlag(command)
    .addArgument(taskArgument())
    .action(async (ref: string, flags: JsonFlag) => {
      const run = await openRun(ref);
      const { id } = await taskOf(run, ref);
      const patch = await run.diff(id);
      if (flags.json) printJson({ run: run.id, task: id, patch });
      else if (patch.length === 0) note(`${id} changed no files.`);
      // Off a terminal it must be exact, for `git apply`.
      else if (!process.stdout.isTTY) process.stdout.write(patch);
      else print(patchView(styleOf(), patch));
    });

function patchView(style: Style, patch: string): string[] {
  let inHeader = false;
  const lines = revealed(patch.replaceAll("\r\n", "\n")).replace(/\n$/, "").split("\n");
  return lines.map((line) => {
    inHeader = line.startsWith("diff --git ") || (inHeader && !line.startsWith("@@"));
    const colour = inHeader ? style.bold : { "+": style.green, "-": style.red, "@": style.cyan }[line.charAt(0)];
    return colour ? colour(line) : line;
  });
}
