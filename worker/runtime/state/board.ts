// The run's board, as a fold over its entries. Pure.

import { seesAllOf } from "../../../core/policy/sight.js";
import type { BoardEntry, ItemText, ItemUpdate, Sight } from "../../../core/protocol/board.js";
import { isWithin } from "../../../core/protocol/ids.js";
import { formatList, oneLine } from "../../../core/util/text.js";

const MOST_ITEMS = 1000;

export interface Item extends ItemText {
  id: string;
  status: NonNullable<ItemUpdate["status"]>;
  owner?: string;
  blockedBy: string[];
  /** The tasks that wrote its text. */
  writers: Reader[];
}

export type Reader = Pick<BoardEntry, "by" | "sight">;
type Wait = BoardEntry & { change: { kind: "wait" } };

/** What came of an entry: the item that it made, changed or waited for, or why it was refused. */
export type BoardResult = { item: string } | { refusal: string };

export const noSuchItem = (id: string): string => `There is no task #${oneLine(id, 40)}. TaskList shows them.`;

const isOver = ({ status }: Item) => status === "completed" || status === "deleted";
const isFreeFor = ({ status, owner }: Item, task: string) => status === "pending" && (owner ?? task) === task;

/** An agent may tell those beneath it anything, since it writes their prompts. */
const mayRead = ({ by, sight }: { by: string; sight: Sight }, { writers }: Item): boolean =>
  writers.every((writer) => isWithin(by, writer.by) || seesAllOf(sight, writer.sight));

export class Board {
  /** The AwaitTeam calls that no change to the board has answered yet, by task. */
  readonly waits = new Map<string, Wait>();
  readonly #items = new Map<string, Item>();
  readonly #results = new Map<string, BoardResult>();
  /** Of each task that has made an entry. */
  readonly #sights = new Map<string, Sight>();

  /** Absent for a wait that goes on. */
  resultOf(task: string, receipt: string): BoardResult | undefined {
    return this.#results.get(`${task} ${receipt}`);
  }

  list(reader: Reader): Item[] {
    return [...this.#items.values()].filter((item) => item.status !== "deleted" && mayRead(reader, item));
  }

  get(reader: Reader, id: string): Item | undefined {
    const item = this.#items.get(id.replace(/^#/, ""));
    return item && item.status !== "deleted" && mayRead(reader, item) ? item : undefined;
  }

  /** Those of an item's dependencies that are still open. */
  blockersOf({ blockedBy }: Item): string[] {
    return blockedBy.filter((id) => !isOver(this.#items.get(id) as Item));
  }

  /** The owners of the open items that a task's wait depends on. */
  awaitedOwners(task: string): string[] {
    const wait = this.waits.get(task);
    if (!wait) return [];
    const { taskId } = wait.change;
    const awaited = this.list(wait).filter((item) =>
      taskId === undefined ? isFreeFor(item, task) : item.id === taskId,
    );
    const ids = new Set(awaited.flatMap((item) => [item.id, ...this.#dependenciesOf(item)]));
    return [...this.#items.values()].flatMap((item) => (ids.has(item.id) && !isOver(item) && item.owner) || []);
  }

  /** Gives the tasks whose waits the entry has ended. */
  apply(entry: BoardEntry): string[] {
    const { by, receipt, change } = entry;
    this.waits.delete(by);
    this.#sights.set(by, entry.sight);
    if (this.resultOf(by, receipt)) return [];
    if (change.kind === "wait") this.waits.set(by, { ...entry, change });
    else {
      const result = change.kind === "create" ? this.#create(entry, change.item) : this.#update(entry, change.update);
      this.#results.set(`${by} ${receipt}`, result);
    }
    return [...this.waits.values()].flatMap((wait) => {
      const item = this.#awaited(wait);
      if (!item) return [];
      this.#results.set(`${wait.by} ${wait.receipt}`, { item: item.id });
      this.waits.delete(wait.by);
      return wait.by;
    });
  }

  /** The item that a wait names, once it is over, or else any that the task could begin. */
  #awaited(wait: Wait): Item | undefined {
    const { taskId } = wait.change;
    if (taskId !== undefined) return [...this.#items.values()].find((item) => item.id === taskId && isOver(item));
    return this.list(wait).find((item) => isFreeFor(item, wait.by) && this.blockersOf(item).length === 0);
  }

  #create({ by, sight }: BoardEntry, text: ItemText): BoardResult {
    if (this.#items.size >= MOST_ITEMS) return { refusal: `The board is full, with ${MOST_ITEMS} tasks.` };
    const id = String(this.#items.size + 1);
    this.#items.set(id, { ...text, id, status: "pending", blockedBy: [], writers: [{ by, sight }] });
    return { item: id };
  }

  /** All of it happens, or none. */
  #update(entry: BoardEntry, update: ItemUpdate): BoardResult {
    const { by, sight } = entry;
    const { taskId, status, owner, addBlocks = [], addBlockedBy = [], metadata, ...text } = update;
    const unknown = [taskId, ...addBlocks, ...addBlockedBy].find((id) => !this.get(entry, id));
    const item = this.get(entry, taskId);
    if (unknown !== undefined || !item) return { refusal: noSuchItem(unknown ?? "") };
    const [blocked = [], blockers = []] = [addBlocks, addBlockedBy].map((ids) =>
      ids.flatMap((id) => this.get(entry, id) ?? []),
    );
    const next: Item = {
      ...item,
      ...text,
      blockedBy: [...new Set([...item.blockedBy, ...blockers.map(({ id }) => id)])],
    };

    if (item.owner && !isWithin(item.owner, by) && (status !== undefined || owner !== undefined))
      return { refusal: `#${item.id} belongs to ${item.owner}. Take another, or write to them.` };
    const above = this.#dependenciesOf(next);
    if ([item, ...blocked].some(({ id }) => above.has(id)) || blocked.includes(item))
      return { refusal: "Those tasks would wait for each other. Leave a dependency out." };
    const open = this.blockersOf(next).map((id) => `#${id}`);
    if (open.length > 0 && (status === "in_progress" || status === "completed"))
      return { refusal: `#${item.id} waits for ${formatList(open)}. AwaitTeam waits at no cost.` };
    if (status === "in_progress" && !item.owner && item.status === "completed")
      return { refusal: `#${item.id} is completed. Take another.` };

    next.status = status ?? item.status;
    next.owner = owner === undefined ? (item.owner ?? (status === "in_progress" ? by : undefined)) : owner || undefined;
    if (metadata)
      next.metadata = Object.fromEntries(
        Object.entries({ ...item.metadata, ...metadata }).filter(([, value]) => value !== null),
      );
    if (metadata || Object.keys(text).length > 0) next.writers = [...item.writers, { by, sight }];
    const ownerSight = this.#sights.get(next.owner ?? "");
    if (next.owner && ownerSight && !isOver(next) && !mayRead({ by: next.owner, sight: ownerSight }, next))
      return {
        refusal: `${next.owner} could not read #${item.id} as its owner, since it may see less than one who wrote in it. Make another task.`,
      };
    this.#items.set(item.id, next);
    for (const other of blocked) other.blockedBy = [...new Set([...other.blockedBy, item.id])];
    return { item: item.id };
  }

  #dependenciesOf(item: Item): Set<string> {
    const found = new Set(item.blockedBy);
    for (const id of found) for (const next of this.#items.get(id)?.blockedBy ?? []) found.add(next);
    return found;
  }
}
