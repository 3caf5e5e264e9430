// Bare `cordon`: a job, its run and its report, and then whatever the user does with it.

import { matchesKey } from "@earendil-works/pi-tui";
import { CommanderError } from "commander";
import type { Report } from "../../core/protocol/report.js";
import { messageOf, UsageError } from "../../core/util/errors.js";
import { oneLine } from "../../core/util/text.js";
import { dotted } from "../../orchestrator/run/view/format.js";
import { openRun, startRun } from "../api/index.js";
import { runOptions } from "./flags.js";
import { followRun } from "./follow.js";
import { currentRepository } from "./input.js";
import { draft } from "./live/draft.js";
import { Screen } from "./live/screen.js";
import { note, notice, print } from "./output.js";
import { createProgram } from "./program.js";
import { commandTable } from "./views/report.js";
import { styleOf } from "./views/style.js";

/** Each is the command of that name on the present run, and takes its flags. */
const RUN_COMMANDS = {
  "/diff": "read the changes",
  "/apply": "merge them into your files",
  "/pr": "push them and open a pull request",
  "/resume": "carry on a run that was cut short",
  "/show": "print the report, or a receipt such as r3",
  "/trace": "print each step",
};
const COMMANDS = { ...RUN_COMMANDS, "/new": "start afresh, with another run", "/quit": "leave" };

/** During a run these cancel it, and the conversation ends after the report. */
const ENDING_SIGNALS = ["SIGTERM", "SIGHUP"];

export async function converse(): Promise<void> {
  const { root } = await currentRepository().catch((error) => {
    note(`${messageOf(error)}\n`);
    return createProgram().help();
  });
  const style = styleOf(process.stderr);
  print([`${style.bold("Cordon")} ${style.dim(`in ${oneLine(root)}`)}`, ""], process.stderr);

  let report: Report | undefined;
  let ending = false;
  const end = () => {
    ending = true;
  };
  while (!ending) {
    process.exitCode = 0;
    const line = await nextLine(offer(report));
    if (line === undefined || line === "/quit" || line === "/exit") return;
    draft.record(line);
    for (const signal of ENDING_SIGNALS) process.on(signal, end);
    try {
      report = await act(line, report);
    } catch (error) {
      // Commander has printed its own message.
      if (error instanceof CommanderError) print([""], process.stderr);
      else notice(`cordon: ${messageOf(error)}`);
      if (!line.startsWith("/")) draft.restore(line);
    } finally {
      for (const signal of ENDING_SIGNALS) process.off(signal, end);
    }
  }
}

/** Returns the report of the run that the conversation is about from now on. */
async function act(line: string, report?: Report): Promise<Report | undefined> {
  const [word = "", ...rest] = line.split(/\s+/);
  if (line === "/new") return undefined;
  if (line === "/help") {
    print([...commandTable(styleOf(process.stderr), Object.entries(COMMANDS)), ""], process.stderr);
    return report;
  }
  const isCommand = Object.hasOwn(RUN_COMMANDS, word);
  if (report) {
    const words = isCommand ? [word.slice(1), report.run, ...rest] : ["send", "--", report.run, line];
    await createProgram(words[0]).parseAsync(words, { from: "user" });
  } else if (isCommand) throw new UsageError(`There is no run to ${word} yet. Describe a job first.`);
  const latest = report
    ? await (await openRun(report.run)).report()
    : await followRun(startRun({ ...runOptions({}), prompt: line }), {});
  print([""], process.stderr);
  return latest;
}

function offer(report?: Report): string {
  if (!report) return dotted("Describe a job or ask a question", "/help", "Ctrl-D leaves");
  const wasCutShort = ["cancelled", "interrupted", "limit", "blocked"].includes(report.status);
  const commands = [...(wasCutShort ? ["/resume"] : []), ...(report.branch ? ["/diff", "/apply", "/pr"] : [])];
  return dotted(`Type a follow-up, or ${[...commands, "/new", "/help"].join(" ")}`, "Ctrl-D leaves");
}

/** Undefined if the user leaves. */
const nextLine = (hint: string) =>
  new Promise<string | undefined>((resolve) => {
    const finish = (line?: string) => {
      screen.close();
      resolve(line);
    };
    const screen = new Screen({
      listens: true,
      render: (style) => draft.render(style, hint),
      onKey(key) {
        const interrupts = matchesKey(key, "ctrl+c");
        if (!draft.text && (interrupts || matchesKey(key, "ctrl+d"))) return finish();
        if (interrupts) return draft.clear();
        const line = draft.press(key);
        if (line !== undefined) finish(line);
      },
    });
  });
