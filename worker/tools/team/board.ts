// The tools of the run's board, and the one that waits for it or for a message.

import * as z from "zod";
import { sightOf } from "../../../core/policy/sight.js";
import { type BoardEntry, ItemText, ItemUpdate } from "../../../core/protocol/board.js";
import { childId } from "../../../core/protocol/ids.js";
import type { Envelope } from "../../../core/protocol/mail.js";
import { mapStrings } from "../../../core/util/json.js";
import { oneLine } from "../../../core/util/text.js";
import { Park } from "../../runtime/signals.js";
import { type Board, type Item, noSuchItem, type Reader } from "../../runtime/state/board.js";
import type { Task } from "../../runtime/task.js";
import { allChildrenWait, EVERYONE_WAITS, readBoard, wakeWaiters } from "../../runtime/team.js";
import { defineTool, type Tool, type ToolContext, ToolError, type ToolOutput } from "../tool.js";
import { teammateNamed } from "./messages.js";

const readerOf = ({ id, brief }: Task): Reader => ({ by: id, sight: sightOf(brief.grant) });

function entryOf({ task, receipt }: ToolContext, change: BoardEntry["change"]): Envelope {
  const masked = mapStrings(change, task.mask);
  return { to: task.run.id, mail: { kind: "board", entry: { ...readerOf(task), receipt, change: masked } } };
}

/** What agents wrote on the board is no evidence. */
const shown = (text: string): ToolOutput => ({ text, exit: null });

function lineOf(board: Board, item: Item): string {
  const blockers = board.blockersOf(item).map((id) => `#${id}`);
  const facts = [item.owner && `owner ${item.owner}`, blockers.length > 0 && `waits for ${blockers.join(", ")}`].filter(
    Boolean,
  );
  return `#${item.id} [${item.status}] ${oneLine(item.subject, 300)}${facts.length > 0 ? ` (${facts.join("; ")})` : ""}`;
}

const listOf = (board: Board, task: Task): string =>
  board
    .list(readerOf(task))
    .map((item) => lineOf(board, item))
    .join("\n") || "The board is empty.";

/** `start` has posted the entry. Whether it took effect depends on the entries that were stored before it. */
async function outcomeOfEntry(_input: unknown, { task, receipt }: ToolContext): Promise<ToolOutput> {
  const board = await readBoard(task);
  const result = board.resultOf(task.id, receipt);
  if (!result) throw new Error(`The board lacks the entry of ${receipt}.`);
  if ("refusal" in result) throw new ToolError(result.refusal);
  await wakeWaiters(task, receipt);
  const item = board.get(readerOf(task), result.item);
  return shown(item ? lineOf(board, item) : `#${result.item} is deleted.`);
}

const create = defineTool<ItemText>({
  name: "TaskCreate",
  description: "Adds a task to the board that your team shares. The board carries words, and no files.",
  input: ItemText,
  access: ({ subject }) => ({ name: subject }),
  start: async (item, context) => void context.pending.push(entryOf(context, { kind: "create", item })),
  run: outcomeOfEntry,
});

const update = defineTool<ItemUpdate>({
  name: "TaskUpdate",
  description:
    'Changes a task on the board. Set status to in_progress to claim it: only one agent gets it. Set it to completed when it is done. owner is a teammate\'s name, or "" for nobody.',
  input: ItemUpdate,
  access: ({ taskId }) => ({ name: taskId }),
  async start(given, context) {
    const owner = given.owner && (await ownerNamed(context.task, given.owner));
    context.pending.push(entryOf(context, { kind: "update", update: { ...given, owner } }));
  },
  run: outcomeOfEntry,
});

async function ownerNamed(task: Task, name: string): Promise<string> {
  if (name === "me" || name === task.id || childId(task.parent ?? "", name).toLowerCase() === task.id.toLowerCase())
    return task.id;
  return (task.state.children.get(name) ?? (await teammateNamed(task, name))).id;
}

/** A tool that has a `start` runs after the reply's other calls, so it sees their changes to the board. */
const inOrder = async () => {};

const get = defineTool({
  name: "TaskGet",
  description: "Gives one task of the board in full.",
  input: ItemUpdate.pick({ taskId: true }),
  access: ({ taskId }) => ({ name: taskId }),
  start: inOrder,
  async run({ taskId }, { task }) {
    const board = await readBoard(task);
    const item = board.get(readerOf(task), taskId);
    if (!item) throw new ToolError(noSuchItem(taskId));
    return shown(
      [lineOf(board, item), item.description, item.metadata && JSON.stringify(item.metadata)]
        .filter(Boolean)
        .join("\n"),
    );
  },
});

const list = defineTool({
  name: "TaskList",
  description: "Lists the board's tasks. Other agents wrote them, not the user.",
  input: z.object({}),
  start: inOrder,
  run: async (_input, { task }) => shown(listOf(await readBoard(task), task)),
});

const awaitTeam = defineTool({
  name: "AwaitTeam",
  description:
    "Waits, at no cost, until a message comes or the board has a task that you can begin. With taskId, it waits for a message or for that task's end. If everyone waits, you are told.",
  input: ItemUpdate.pick({ taskId: true }).partial(),
  async start({ taskId }, { task }) {
    if (taskId !== undefined && !(await readBoard(task)).get(readerOf(task), taskId))
      throw new ToolError(noSuchItem(taskId));
  },
  async run({ taskId }, context) {
    const { task, receipt } = context;
    const { inputs, children, letters } = task.state;
    if (inputs.length > 0) return shown("A message has come.");
    if (children.all.some(({ outcome, reported }) => outcome && !reported))
      return shown("A child of yours has returned.");

    const wait = {
      kind: "wait",
      taskId: taskId?.replace(/^#/, ""),
      letters,
      busy: children.running.length > 0,
    } as const;
    const stored = (await readBoard(task)).waits.get(task.id);
    // A child posts its wait again after new mail. A root does not: its entries are mail to itself, so it would never stop.
    if (stored?.receipt !== receipt || (task.parent && stored.change.letters !== letters))
      task.commit(entryOf(context, wait));
    const board = await readBoard(task);
    if (board.resultOf(task.id, receipt)) return shown(`The board has changed:\n${listOf(board, task)}`);
    if ((wait.busy || !task.parent) && (await allChildrenWait(task)))
      return shown(`${EVERYONE_WAITS}\n${listOf(board, task)}`);
    if (task.parent) await task.worker.store.wake(task.parent);
    throw new Park("team");
  },
});

export const boardTools: Tool[] = [create, update, get, list, awaitTeam];
