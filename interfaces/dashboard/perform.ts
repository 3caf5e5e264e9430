// Does what the page asks, through the library.
import { formatList, plural } from "../../core/util/text.js";
import { type ApplyResult, forkRun, type HostOptions, openRun, startRun, UsageError } from "../api/index.js";
import type { NewRun, RunAction } from "./action.js";
import type { ActionResult } from "./data.js";

/** Runs are detached, so that closing the dashboard stops no work. A new one waits with its questions, for the page. */
const DETACHED = { detach: true } as const;
const NEW = { ...DETACHED, approvals: "wait" } as const;

export async function start({ kind, ...job }: NewRun, hosting: HostOptions): Promise<ActionResult> {
  return { run: (await startRun({ ...job, ...hosting, ...NEW })).id };
}

export async function perform(id: string, action: RunAction, hosting: HostOptions): Promise<ActionResult> {
  const notices: string[] = [];
  const onNotice = (text: string) => {
    notices.push(text);
    hosting.onNotice?.(text);
  };
  const run = await openRun(id, { ...hosting, ...DETACHED, onNotice });
  switch (action.kind) {
    case "send":
      await run.send(action.text, action.task);
      return {};
    case "answer":
      await run.answer(action.question, action.answer, action.reason);
      return {};
    case "cancel":
      await run.cancel(action.task);
      return {};
    case "resume":
      await run.resume({ budget: action.budget });
      return {};
    case "drop":
      await run.drop(action.task);
      return {};
    case "fork":
      return { run: (await forkRun(`${action.task}@${action.receipt}`, action.text, { ...hosting, ...NEW })).id };
    case "apply":
      return { text: applied(await run.apply(action.task, { markers: action.markers, paths: action.paths })) };
    case "pull request": {
      const { url, branch } = await run.pullRequest({ draft: action.draft });
      return { text: [...notices, `\`${branch}\` is pushed. Its pull request is at`].join("\n"), url };
    }
  }
}

/** Throws if conflicts kept everything out, so that the form stays for another try. */
function applied({ files, conflicts }: ApplyResult): string {
  const conflicting = formatList(conflicts.map(({ path }) => `\`${path}\``));
  if (conflicts.length === 0) {
    if (files.length === 0) return "There is nothing to apply: your files lack none of these changes.";
    return `Applied ${plural(files.length, "file")}. Nothing is staged or committed.`;
  }
  if (files.length > 0) return `Applied, with conflicts for you to resolve in ${conflicting}.`;
  throw new UsageError(
    `Nothing was applied, since your edits conflict in ${conflicting}. Allow markers, or undo those edits.`,
  );
}
