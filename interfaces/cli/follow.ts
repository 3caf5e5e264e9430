// Following a run to its end, as `run`, `resume` and `watch` do.

import { setTimeout as sleep } from "node:timers/promises";
import { EXIT_CODES, type Report } from "../../core/protocol/report.js";
import { messageOf } from "../../core/util/errors.js";
import { dollars, oneLine, plural } from "../../core/util/text.js";
import { dotted, elapsed } from "../../orchestrator/run/view/format.js";
import type { RunInfo } from "../api/types.js";
import { exit, note, notice, print, printJson, say } from "./output.js";
import { type FollowedRun, plainProgress } from "./progress.js";
import { onStop } from "./terminal.js";
import { hangingIndent } from "./views/layout.js";
import { reportView } from "./views/report.js";
import { isTerminal, type Style, styleOf } from "./views/style.js";

export interface FollowOptions {
  json?: boolean;
  detach?: boolean;
  /** Ctrl-C stops watching, and does not cancel the run. */
  watchOnly?: boolean;
  /** The run started before this command, and its earlier events are not shown. */
  continued?: boolean;
  /** This machine has no archive of the run, so the report suggests no commands. */
  unarchived?: boolean;
  /** The command goes on to open the run's pull request. */
  pr?: boolean;
}

/** Shows progress, then prints the report and sets the exit code. Under `detach` it prints the run's id alone. */
export async function followRun(opening: Promise<FollowedRun>, options: FollowOptions): Promise<Report | undefined> {
  const stopListening = handleSignals(opening, options);
  try {
    const run = await opening;
    print(headerView(styleOf(process.stderr), run.info), process.stderr);
    if (options.detach) return void printDetached(run.id, options);
    const report = await showProgress(run, options);
    printReport(report, options);
    process.exitCode = report.status === "running" || report.status === "interrupted" ? 1 : EXIT_CODES[report.status];
    return report;
  } finally {
    stopListening();
  }
}

export function printReport(report: Report, { json, unarchived, pr }: FollowOptions): void {
  if (json) printJson(report);
  else print(reportView(styleOf(), report, { commands: !unarchived, opensPr: pr }));
}

function printDetached(run: string, { json }: FollowOptions): void {
  if (json) printJson({ run });
  else say(run);
  note(`It runs in the background. Follow it with: cordon watch ${run}`);
}

/** A continued run's events from before this time have been shown. A conversation follows one run many times. */
let shownUntil = performance.timeOrigin;

async function showProgress(run: FollowedRun, { continued, watchOnly }: FollowOptions): Promise<Report> {
  const since = continued ? shownUntil : 0;
  // Loaded only here, since the terminal library would slow the start of every other command.
  const progress = isTerminal(process.stderr)
    ? new (await import("./live/live-progress.js")).LiveProgress(run, { since, watchOnly })
    : plainProgress(run, since);
  let goesOn: boolean;
  try {
    for await (const update of run.watch()) progress.update(update);
  } finally {
    shownUntil = Date.now();
    goesOn = await progress.close();
  }
  return goesOn ? showProgress(run, { continued: true, watchOnly }) : run.wait();
}

function handleSignals(opening: Promise<FollowedRun>, { watchOnly }: FollowOptions): () => void {
  const leave = async (advice: (id: string) => string) => {
    // Closing stops the sandboxes and the private Redis. It gets one second, since the user has asked to leave.
    const closed = opening.then((run) => {
      notice(advice(run.id));
      return run.close();
    });
    await Promise.race([closed.catch(() => {}), sleep(1000)]);
    await exit(EXIT_CODES.cancelled);
  };
  const stopWatching = () => leave((id) => `Stopped watching. The run goes on; to stop it: cordon cancel ${id}`);
  const cancel = () => {
    const again = isTerminal(process.stderr) ? "Ctrl-C again" : "A second signal";
    notice(`Cancelling, and keeping the work so far. ${again} leaves at once.`);
    opening.then(
      (run) => run.cancel().catch((error) => notice(messageOf(error))),
      () => {},
    );
  };
  return onStop(watchOnly ? stopWatching : cancel, () => leave((id) => `Left. To carry on: cordon resume ${id}`));
}

/** What a run starts by printing: what it will use and the most that it can spend. */
function headerView(style: Style, { id, model, engine, budget, sandbox, verify, warnings }: RunInfo): string[] {
  const limits = [
    budget.usd !== undefined && dollars(budget.usd),
    budget.steps !== undefined && plural(budget.steps, "step"),
    budget.minutes !== undefined && elapsed(Math.round(budget.minutes * 60_000)).replace(/(?<=[hm])00.$/, ""),
  ].filter(Boolean);
  const facts = dotted(
    engine && `engine ${oneLine(engine, 60)}`,
    `model ${oneLine(model)}`,
    limits.length > 0 && `limit ${limits.join(", ")}`,
    budget.usd === undefined && "no money limit",
    `sandbox ${sandbox === "remote" ? "on the workers" : sandbox}`,
    verify && `verify ${oneLine(verify, 60)}`,
  );
  return [
    ...hangingIndent(style, `${style.bold(`run ${id}`)}  `, style.dim(facts)),
    ...warnings.slice(0, 5).flatMap((text) => hangingIndent(style, `${style.yellow("!")} `, oneLine(text, 500))),
    ...(warnings.length > 5 ? [style.dim(`  … and ${warnings.length - 5} more, which the report lists`)] : []),
    ...(Number.isFinite(style.width) ? [""] : []),
  ];
}
