// A run's board. Each change is a letter to the root, and the board is a fold over those letters. So every task sees
// one order, a claim is atomic, and the board is archived and restored with the rest of the log.
import * as z from "zod";

/** The tools that an agent has only if its file names them. */
export const BOARD_TOOLS = ["TaskCreate", "TaskUpdate", "TaskGet", "TaskList"];
export const TEAM_TOOLS = [...BOARD_TOOLS, "SendMessage", "AwaitTeam"];

const ids = z.array(z.coerce.string()).max(100);

/** Claude Code's fields. */
export const ItemText = z.object({
  subject: z.string().min(1).max(300),
  description: z.string().max(20_000),
  activeForm: z.string().max(300).optional(),
  metadata: z.record(z.string(), z.unknown()).optional(),
});
export type ItemText = z.infer<typeof ItemText>;

export const ItemUpdate = ItemText.partial().extend({
  taskId: z.coerce.string(),
  status: z.enum(["pending", "in_progress", "completed", "deleted"]).optional(),
  owner: z.string().optional(),
  addBlocks: ids.optional(),
  addBlockedBy: ids.optional(),
});
export type ItemUpdate = z.infer<typeof ItemUpdate>;

/** What a task may not see, and which variables it has. */
export const Sight = z.object({ hidden: z.array(z.string()), variables: z.array(z.string()) });
export type Sight = z.infer<typeof Sight>;

export const BoardEntry = z.object({
  /** The task and the receipt of the call that made it. */
  by: z.string(),
  receipt: z.string(),
  sight: Sight,
  change: z.discriminatedUnion("kind", [
    z.object({ kind: z.literal("create"), item: ItemText }),
    // Its `owner` is a task's id, or empty for nobody.
    z.object({ kind: z.literal("update"), update: ItemUpdate }),
    // The task has read `letters` of its mail, and waits for more, or for the board. With `busy`, children of its own are at work.
    z.object({ kind: z.literal("wait"), taskId: z.string().optional(), letters: z.number(), busy: z.boolean() }),
  ]),
});
export type BoardEntry = z.infer<typeof BoardEntry>;
