// Staying with a run until it ends, as `run`, `resume` and `watch` do.
import { setTimeout as sleep } from "node:timers/promises";
import type { Report } from "../../core/protocol/report.js";
import { EXIT_CODES } from "../../core/protocol/report.js";
import { messageOf } from "../../core/util/errors.js";
import type { RunHandle } from "../api/types.js";
import { exit, note, print, printJson, say } from "./output.js";
import { notice } from "./progress/notice.js";
import { progressView } from "./progress/progress.js";
import { onStop } from "./terminal/signals.js";
import { openingView } from "./views/opening.js";
import { isTerminal, styleOf } from "./views/style.js";

export interface Manner {
  json?: boolean;
  detach?: boolean;
  /** The run is someone else's, so Ctrl-C leaves it going. */
  onlooker?: boolean;
  /** The run had a past before this command, which its progress leaves out. */
  continued?: boolean;
}

/** Shows progress, then prints the report and sets the exit code. Under `detach` it prints the run's id alone. */
export async function attend(opening: Promise<RunHandle>, manner: Manner): Promise<Report | undefined> {
  const stopListening = heedStops(opening, manner);
  try {
    const run = await opening;
    print(openingView(styleOf(process.stderr), run.info), process.stderr);
    if (manner.detach) return void printDetached(run.id, manner);
    const report = await follow(run, manner.continued ? performance.timeOrigin : 0);
    await printReport(report, manner);
    process.exitCode = report.status === "running" || report.status === "interrupted" ? 1 : EXIT_CODES[report.status];
    return report;
  } finally {
    stopListening();
  }
}

export async function printReport(report: Report, { json }: Manner): Promise<void> {
  if (json) printJson(report);
  else print((await import("./views/report.js")).reportView(styleOf(), report));
}

function printDetached(run: string, { json }: Manner): void {
  if (json) printJson({ run });
  else say(run);
  note(`It runs in the background. Follow it with: cordon watch ${run}`);
}

async function follow(run: RunHandle, since: number): Promise<Report> {
  const progress = await progressView(run);
  try {
    for await (const { view, events } of run.watch())
      progress.update({ view, events: events.filter(({ at }) => at >= since) });
    return await run.wait();
  } finally {
    progress.close();
  }
}

function heedStops(opening: Promise<RunHandle>, { onlooker }: Manner): () => void {
  const leave = async (advice: (id: string) => string) => {
    // Closing ends the sandboxes and the private server, but nothing may keep a person who wants to go.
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
  return onStop(onlooker ? stopWatching : cancel, () => leave((id) => `Left. To carry on: cordon resume ${id}`));
}
