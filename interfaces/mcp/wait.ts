// Waits for a run up to a time limit, and reports its progress.
import { dollars, formatList, oneLine, plural } from "../../core/util/text.js";
import { proofActivity, type RunView } from "../../orchestrator/run/view/run.js";
import type { RunHandle } from "../api/types.js";

/** A client may give up on a call that stays silent, so progress is sent even when nothing has changed. */
const PROGRESS_MS = 2000;

export interface WaitOptions {
  seconds: number;
  signal: AbortSignal;
  /** The questions that the client has been shown. Any other ends the wait. */
  shown: ReadonlySet<string>;
  onProgress?(line: string): void;
}

function progressOf({ tasks, usage }: RunView): string {
  const all = [...tasks.values()].filter(({ reviewer }) => !reviewer);
  const doing = all.flatMap((task) => {
    const activity = proofActivity(task) ?? (task.state === "running" && (task.tools[0]?.tool ?? "thinking"));
    return activity ? oneLine(`${task.agent}: ${activity}`, 60) : [];
  });
  const stopped = `${all.filter(({ outcome }) => outcome).length} of ${plural(all.length, "task")} stopped`;
  return `${stopped}, ${dollars(usage.usd)} spent.${doing.length > 0 ? ` ${formatList(doing, 4)}.` : ""}`;
}

/** Gives the last line of progress. Stopping the wait never stops the run. */
export async function waitForRun(run: RunHandle, { seconds, signal, shown, onProgress }: WaitOptions): Promise<string> {
  const waiting = new AbortController();
  let seen: RunView | undefined;
  const line = () => (seen ? progressOf(seen) : "It is starting.");
  const deadline = setTimeout(() => waiting.abort(), seconds * 1000);
  const ticker = setInterval(() => onProgress?.(line()), PROGRESS_MS);
  try {
    for await (const { view } of run.watch({ signal: AbortSignal.any([signal, waiting.signal]) })) {
      if (!seen) onProgress?.(progressOf(view));
      seen = view;
      // The log is read from its start, so a question may turn out to have its answer further on.
      const asks = [...view.questions.keys()].some((id) => !shown.has(id));
      if (asks && (await run.report()).approvals.some(({ id }) => !shown.has(id))) break;
    }
    return line();
  } finally {
    clearTimeout(deadline);
    clearInterval(ticker);
  }
}
