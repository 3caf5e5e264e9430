// The commands that read or apply a run's results: show, trace, diff, apply and pr.

import { type Command, Option } from "commander";
import type { Event } from "../../../core/protocol/events.js";
import { isWithin } from "../../../core/protocol/ids.js";
import { oneLine, plural } from "../../../core/util/text.js";
import { receiptNamed } from "../../../orchestrator/run/archive/runs.js";
import { processContext } from "../../../orchestrator/run/context.js";
import { dotted } from "../../../orchestrator/run/view/format.js";
import { type OpenedReceipt, openRun, UsageError } from "../../api/index.js";
import { snapshotPage } from "../../dashboard/html.js";
import { checkOutputs, type OutputFlags, outputFlags, writeOutputs } from "../ci/outputs.js";
import { type JsonFlag, jsonFlag, repeated, runArgument, taskArgument } from "../flags.js";
import { printReport } from "../follow.js";
import { ImageCopies } from "../images.js";
import { findTask } from "../input.js";
import { note, print, printJson, say, toJson } from "../output.js";
import { imageLines } from "../views/claims.js";
import { showControls } from "../views/layout.js";
import { taskView } from "../views/report.js";
import { mark, type Style, styleOf } from "../views/style.js";
import { traceView } from "../views/trace.js";

export const showCommand = (command: Command) =>
  outputFlags(jsonFlag(command))
    .addArgument(taskArgument())
    .argument("[receipt]", "one of that task's receipts, such as r3, or verify for a failing verify's output")
    .addOption(new Option("--html", "print the dashboard's view as one self-contained page").conflicts("json"))
    .action(async (ref: string, receipt: string | undefined, flags: JsonFlag & OutputFlags & { html?: boolean }) => {
      if (flags.html && receipt) throw new UsageError("--html prints a whole run. Leave out the receipt.");
      checkOutputs(flags);
      const run = await openRun(ref);
      if (flags.junit || flags.markdown) await writeOutputs(run, await run.report(), flags);
      const { id } = await findTask(run, ref);
      if (flags.html) return printPage(id);
      if (receipt === "verify") {
        const output = await run.verifyOutput(id);
        return flags.json ? printJson({ run: run.id, task: id, output }) : say(output.replace(/\n$/, ""));
      }
      if (receipt) {
        const opened = await run.receipt(receiptNamed(receipt), id);
        return flags.json ? printJson(opened) : printReceipt(run.id, opened);
      }
      const report = await run.report();
      if (!flags.json) await (await ImageCopies.of(run.id)).addTo(report, id);
      const task = report.tasks.find((one) => one.id === id && one.parent !== null);
      if (!task) printReport(report, flags);
      else if (flags.json) printJson(task);
      else print(taskView(styleOf(), task, report));
    });

async function printPage(task: string): Promise<void> {
  // Not through `print`, which on GitHub alters what looks like a command to the runner.
  process.stdout.write(`${await snapshotPage(processContext({ onNotice: note }), task)}\n`);
}

async function printReceipt(run: string, opened: OpenedReceipt): Promise<void> {
  const { task, receipt, tool, command, outcome, exit, timedOut, output } = opened;
  note(`${tool === "Bash" ? "$ " : ""}${command}`);
  note(dotted(receipt, tool, outcome, exit !== undefined && `exit ${exit}`, timedOut && "timed out"));
  if (output) say(output.replace(/\n$/, ""));
  if (tool !== "Bash") print(imageLines(styleOf(), (await ImageCopies.of(run)).ofReceipt(task, receipt)));
}

export const traceCommand = (command: Command) =>
  jsonFlag(command, "print every event, one a line")
    .addArgument(taskArgument())
    .action(async (ref: string, flags: JsonFlag) => {
      const run = await openRun(ref);
      const { id } = await findTask(run, ref);
      const events: Event[] = [];
      for await (const event of run.events({ follow: false })) {
        if (!isWithin(event.task, id)) continue;
        if (flags.json) print([toJson(event)]);
        else events.push(event);
      }
      print(traceView(styleOf(), events));
    });

export const diffCommand = (command: Command) =>
  jsonFlag(command)
    .addArgument(taskArgument())
    .action(async (ref: string, flags: JsonFlag) => {
      const run = await openRun(ref);
      const { id } = await findTask(run, ref);
      const patch = await run.diff(id);
      if (flags.json) printJson({ run: run.id, task: id, patch });
      else if (patch.length === 0) note(`${id} changed no files.`);
      // Off a terminal it must be exact, for `git apply`.
      else if (!process.stdout.isTTY) process.stdout.write(patch);
      else print(patchView(styleOf(), patch));
    });

function patchView(style: Style, patch: string): string[] {
  let inHeader = false;
  const lines = showControls(patch.replaceAll("\r\n", "\n")).replace(/\n$/, "").split("\n");
  return lines.map((line) => {
    inHeader = line.startsWith("diff --git ") || (inHeader && !line.startsWith("@@"));
    const colour = inHeader ? style.bold : { "+": style.green, "-": style.red, "@": style.cyan }[line.charAt(0)];
    return colour ? colour(line) : line;
  });
}

export const applyCommand = (command: Command) =>
  jsonFlag(command)
    .addArgument(taskArgument())
    .option("--markers", "where your edits conflict, write conflict markers instead of stopping")
    .option("--path <glob>", "apply only these files, from the repository's top (repeatable)", repeated)
    .action(async (ref: string, flags: JsonFlag & { markers?: boolean; path?: string[] }) => {
      const run = await openRun(ref);
      const { id, state } = await findTask(run, ref);
      const { files, conflicts } = await run.apply(id, { markers: flags.markers, paths: flags.path });
      if (conflicts.length > 0) process.exitCode = 1;
      if (flags.json) return printJson({ run: run.id, task: id, files, conflicts });

      const style = styleOf();
      const clean = files.filter((file) => !conflicts.some(({ path }) => path === file));
      print([
        ...clean.map((file) => `${mark(style, "completed")} ${oneLine(file, 4096)}`),
        ...conflicts.map(({ path, reason }) => `${mark(style, "failed")} ${oneLine(path, 4096)}: ${oneLine(reason)}`),
      ]);
      note(applySummary(files.length, conflicts.length, flags.markers));
      if (files.length > 0 && flags.path) note("The run's checks saw all of its change, and not this part alone.");
      if (files.length > 0 && state !== "completed")
        note(`The status of ${id} is ${state}, so check these changes yourself.`);
    });

function applySummary(files: number, conflicts: number, markers?: boolean): string {
  if (conflicts === 0)
    return files > 0
      ? `Applied ${plural(files, "file")}. Nothing is staged or committed.`
      : "There is nothing to apply: your files lack none of its changes.";
  if (files > 0) return `Applied, with ${plural(conflicts, "conflict")} for you to resolve.`;
  if (markers) return `Nothing was applied. Resolve ${plural(conflicts, "conflict")} first.`;
  return "Nothing was applied, since your edits conflict. Add --markers to apply it with conflict markers.";
}

export const prCommand = (command: Command) =>
  jsonFlag(command)
    .addArgument(runArgument())
    .option("--draft", "open it as a draft")
    .action(async (ref: string, { json, draft }: JsonFlag & { draft?: boolean }) => {
      const opened = await (await openRun(ref, { onNotice: note })).pullRequest({ draft });
      if (json) printJson(opened);
      else say(opened.url);
    });
