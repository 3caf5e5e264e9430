import { type Command, Option } from "commander";
import { siteOf } from "../../../orchestrator/run/site.js";
import { type OpenedReceipt, openRun, UsageError } from "../../api/index.js";
import { printReport } from "../attend.js";
import { checkOutputs, type OutputFlags, outputFlags, writeOutputs } from "../ci/outputs.js";
import { type JsonFlag, jsonFlag, taskArgument } from "../flags.js";
import { note, print, printJson, say } from "../output.js";
import { taskOf } from "../refs.js";
import { tellingOf } from "../views/events.js";
import { taskView } from "../views/report.js";
import { callInBrief, dotted, styleOf } from "../views/style.js";

export default (command: Command) =>
  outputFlags(jsonFlag(command))
    .addArgument(taskArgument())
    .argument("[receipt]", "one of that task's receipts, such as r3")
    .addOption(new Option("--html", "print the dashboard's view as one self-contained page").conflicts("json"))
    .action(async (ref: string, receipt: string | undefined, flags: JsonFlag & OutputFlags & { html?: boolean }) => {
      if (flags.html && receipt) throw new UsageError("--html prints a whole run. Leave out the receipt.");
      checkOutputs(flags);
      const run = await openRun(ref);
      if (flags.junit || flags.markdown) await writeOutputs(run, await run.report(), flags);
      const { id } = await taskOf(run, ref);
      if (flags.html) return printPage(id);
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

async function printPage(task: string): Promise<void> {
  const { snapshotPage } = await import("../../dashboard/snapshot.js");
  // Not through `print`, which on GitHub alters what looks like a command to the runner.
  process.stdout.write(`${await snapshotPage(siteOf({ onNotice: note }), task, { tellingOf, callInBrief })}\n`);
}

function printReceipt({ receipt, tool, command, outcome, exit, timedOut, output }: OpenedReceipt): void {
  note(`${tool === "Bash" ? "$ " : ""}${command}`);
  note(dotted(receipt, tool, outcome, exit !== undefined && `exit ${exit}`, timedOut && "timed out"));
  if (output) say(output.replace(/\n$/, ""));
}
