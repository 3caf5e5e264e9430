import type { Command } from "commander";
import { type OpenedReceipt, openRun } from "../../library/index.js";
import { printReport } from "../attend.js";
import { type JsonFlag, jsonFlag, taskArgument } from "../flags.js";
import { note, print, printJson, say } from "../output.js";
import { taskOf } from "../refs.js";
import { taskView } from "../views/report.js";
import { dotted, styleOf } from "../views/style.js";

export default (command: Command) =>
  jsonFlag(command)
    .addArgument(taskArgument())
    .argument("[receipt]", "one of that task's receipts, such as r3")
    .action(async (ref: string, receipt: string | undefined, flags: JsonFlag) => {
      const run = await openRun(ref);
      const { id } = await taskOf(run, ref);
      if (receipt) {
        const opened = await run.receipt(receipt.replace(/^\[?r?(\d+)\]?$/i, "r$1"), id);
        return flags.json ? printJson(opened) : printReceipt(opened);
      }
      const report = await run.report();
      const task = report.tasks.find((one) => one.id === id && one.parent !== null);
      if (!task) await printReport(report, flags);
      else if (flags.json) printJson(task);
      else print(taskView(styleOf(), task, report));
    });

function printReceipt({ receipt, tool, command, outcome, exit, timedOut, output }: OpenedReceipt): void {
  note(`${tool === "Bash" ? "$ " : ""}${command}`);
  note(dotted(receipt, tool, outcome, exit !== undefined && `exit ${exit}`, timedOut && "timed out"));
  if (output) say(output.replace(/\n$/, ""));
}
