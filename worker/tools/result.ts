// From a tool's output to a receipt.
import { basename } from "node:path/posix";
import type { Change } from "../../core/protocol/checkpoint.js";
import type { Receipt } from "../../core/protocol/events.js";
import { textBlock } from "../../core/protocol/messages.js";
import { clipMiddle, formatList, oneLine, plain } from "../../core/util/text.js";
import { OUTPUT_FOLDER } from "../../sandbox/sandbox.js";
import type { OpenCall } from "../task/calls.js";
import type { Task } from "../task/task.js";
import type { Trip } from "./road.js";
import type { Output } from "./tool.js";

/** The most characters of output that enter the context. */
export const MAX_RESULT = 30_000;

export type Result = Output & Partial<Pick<Receipt, "undone" | "output" | "saved">>;

const remark = (result: Result, text: string) => (result.notes = [...(result.notes ?? []), text]);

/** Settles the workspace, and tells the model of whatever did not make it into the checkpoint. Gives what did. */
export async function checkpoint(task: Task, result: Result, options?: { ignoreNew: boolean }): Promise<Change[]> {
  const { patch, undone, tooLarge } = await task.box.settle(options);
  const [first] = undone;
  if (first) {
    result.undone = [...(result.undone ?? []), ...undone].slice(0, 100);
    const why = task.access.whyNotWrite(first) ?? "";
    remark(
      result,
      `These changes were undone, so this receipt is stale: ${formatList(undone)}. ${why} Put scratch files in /tmp.`,
    );
  }
  // After a hook, `seen` may name a file that was only read.
  for (const path of Object.keys((!options && result.seen) || {})) {
    const kept = path.startsWith("/") || undone.includes(path) || (await task.box.workspace()).has(path);
    if (!kept && !tooLarge.includes(path)) remark(result, `git ignores ${path}, so it will not be in your result.`);
  }
  if (tooLarge.length > 0) {
    const text = `${formatList(tooLarge)} passed the limit of 100 MB for a file, and will not be handed on.`;
    remark(result, text);
    task.warn(text);
  }
  return patch.changes;
}

/** A model seldom knows what a build or a test run leaves behind, and it would land on the branch. */
export function tellOfByproducts({ tool, input }: Trip, result: Result, changes: Change[]): void {
  const command = tool.access?.(input).command;
  if (command === undefined) return;
  const made = changes.filter(({ path, before }) => !before && !command.includes(basename(path)));
  if (made.length === 0) return;
  const paths = made.map(({ path }) => path);
  remark(result, `New files, which are handed on unless you delete them: ${oneLine(formatList(paths, 5), 400)}.`);
}

/** Masks the output. If it is long, keeps its two ends and saves the whole where the agent can read it. */
export async function bound({ task, receipt }: Trip, result: Result): Promise<void> {
  result.text = task.mask(plain(result.text));
  if (result.text.length <= MAX_RESULT) return;
  const whole = Buffer.from(result.text);
  const saved = `${OUTPUT_FOLDER}/${receipt}.txt`;
  Object.assign(result, { text: clipMiddle(result.text, MAX_RESULT), output: task.journal.keep(whole) });
  try {
    await (await task.box.sandbox()).write(saved, whole);
    result.saved = saved;
    remark(result, `The whole output is in ${saved}.`);
  } catch {
    // The call itself is done, and its output is in the journal.
    remark(result, "The whole output could not be saved. Ask for less of it.");
  }
}

/** The command itself, or else the tool and what it was used on. */
function commandOf({ tool, input }: Trip): string {
  const { command, reads = [], writes = [], url, name } = tool.access?.(input) ?? {};
  const subject = [...new Set([...reads, ...writes, url ?? name ?? []].flat())].join(" ");
  return command ?? `${tool.name} ${subject}`.trim();
}

export function record(trip: Trip, result: Result): void {
  const { task, call, facts, before, startedAt } = trip;
  task.journal.add(...facts);
  task.box.record();
  complete(task, call, result, { command: commandOf(trip), before, ms: Date.now() - startedAt });
}

/** Answers a call that did not run. */
export function refuseCall(task: Task, call: OpenCall, text: string, outcome: Receipt["outcome"]): void {
  const before = task.state.files.checkpoint.id;
  const command = oneLine(`${call.tool} ${JSON.stringify(call.input)}`);
  task.box.record();
  complete(task, call, { text: task.mask(text), outcome, exit: null }, { command, before, ms: 0 });
}

function complete(task: Task, call: OpenCall, result: Result, about: Pick<Receipt, "command" | "before" | "ms">): void {
  const { receipt, callId, tool } = call;
  const { text, images = [], notes = [], exit = 0, outcome = exit ? "error" : "ok", ...rest } = result;
  const content = [textBlock(text), ...images, textBlock([...notes.map(task.mask), `[${receipt}]`].join("\n"))];
  task.journal.add({
    type: "tool.completed",
    receipt,
    tool,
    outcome,
    ...about,
    ...rest,
    exit: exit ?? undefined,
    after: task.state.files.checkpoint.id,
    result: { type: "tool_result", callId, content, isError: outcome !== "ok" },
  });
}
